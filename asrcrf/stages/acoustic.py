"""Stages that train acoustic models."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Annotated

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Moments
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.recognition.saved import load_model, save_model
from asrcrf.search.graph import expand
from asrcrf.search.pronouncing import Pronouncer, phone_lexicon
from asrcrf.search.topology import HmmSet, left_to_right, monophones
from asrcrf.stages.artifacts import Codec
from asrcrf.training import hmm
from asrcrf.training.examples import Example, align, make_examples
from asrcrf.training.hidden_crf import HiddenCrfSchedule, train_hidden_crf
from asrcrf.training.mixtures import flat_gaussians
from asrcrf.training.pronunciations import weigh_variants
from asrcrf.training.sequence_loss import SequenceLoss

log = logging.getLogger(__name__)

ACOUSTIC_MODEL = Codec(load=load_model, save=save_model)

_HMM_ACOUSTIC_SCALE = 0.1
_FIRST_LOOP_ODDS = 3.0


def train_hmm(
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None = None,
    *,
    states: Annotated[int, Option("states in each phone", 1, 9)] = 3,
    silence: Annotated[str, Option("the phone for pauses; added if the lexicon lacks it")] = "SIL",
    silence_probability: Annotated[
        float, Option("of a pause before, between or after words; 0 for none", 0, 0.99)
    ] = 0.5,
    schedule: hmm.HmmSchedule,
) -> AcousticModel:
    """Train a monophone GMM-HMM from a flat start.

    Without a lexicon, the transcripts are taken to be phones.
    """
    require_same_utterances(data, feats)
    lexicon = lexicon or phone_lexicon(sorted(set[str]().union(*data.values())))
    alike = [phone for phone in lexicon.phones if phone.casefold() == silence.casefold()]
    silence = alike[0] if len(alike) == 1 else silence
    phones = sorted({*lexicon.phones, silence} if silence_probability else lexicon.phones)
    if not phones:
        raise InputError("every transcript is empty, so there is nothing to train")
    hmms = monophones(phones, [left_to_right(states)] * len(phones))
    flat = replace(
        flat_model(feats, hmms),
        silence=silence if silence in phones else None,
        silence_probability=silence_probability,
    )
    return hmm.train_hmm(flat, word_examples(flat, data, feats, lexicon), schedule)


def train_hcrf(
    init: AcousticModel,
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None = None,
    perturbed: Sequence[Features] = (),
    *,
    schedule: HiddenCrfSchedule,
) -> AcousticModel:
    """Train a Gaussian hidden CRF, starting from a GMM-HMM.

    `perturbed` are other versions of `feats`, such as with a warped frequency axis.
    """
    require_hcrf_inputs(init, feats, perturbed)
    loss = SequenceLoss(init.hmms, schedule.beam)
    examples = loss_examples(init, loss, data, feats, lexicon)
    return train_hidden_crf(init, loss, examples, perturbed, schedule)


def weigh_lexicon(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon
) -> Lexicon:
    """Learn from aligned speech how likely each pronunciation of a word is."""
    examples = word_examples(model, data, feats, lexicon)
    return weigh_variants(lexicon, model.hmms, align(model, examples))


def flat_model(feats: Features, hmms: HmmSet) -> AcousticModel:
    """Where training starts: every state has one Gaussian, which fits all frames."""
    moments = reduce(add, map(Moments.of, feats.values()))
    loops = hmms.transitions[:, 0] == hmms.transitions[:, 1]
    return AcousticModel(
        FrontEnd.from_settings(feats.settings),
        hmms,
        flat_gaussians(hmms.columns, moments.mean, np.sqrt(moments.variance)),
        hmms.normalise(np.where(loops, _FIRST_LOOP_ODDS, 1.0)),
        np.zeros((len(hmms.phones) + 1,) * 2),
        silence=None,
        silence_probability=0.0,
        acoustic_scale=_HMM_ACOUSTIC_SCALE,
    )


def word_examples(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None
) -> list[Example]:
    """Examples whose graphs mark words, for aligning."""
    pronouncer, transcripts = _pronounced(model, data, feats, lexicon)
    return make_examples(
        feats, transcripts, lambda words: expand(pronouncer.transcript(words), model.hmms)
    )


def loss_examples(
    model: AcousticModel,
    loss: SequenceLoss,
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None,
) -> list[Example]:
    """Examples whose graphs are part of the loss's graph of all phone strings."""
    pronouncer, transcripts = _pronounced(model, data, feats, lexicon)
    return make_examples(
        feats, transcripts, lambda words: loss.transcript_graph(pronouncer.transcript(words))
    )


def require_hcrf_inputs(
    init: AcousticModel, feats: Features, perturbed: Sequence[Features]
) -> None:
    if not isinstance(init.scorer, Gaussians) or init.acoustic_scale == 1:
        raise InputError("`init` is a CRF already; give the GMM-HMM that train-hmm makes")
    require_versions(feats, perturbed)


def require_fit(model: AcousticModel, feats: Features) -> None:
    require_features(model.front_end, model.scorer.dimension, feats)


def require_versions(feats: Features, perturbed: Sequence[Features]) -> None:
    """Check that each of `perturbed` can stand in for `feats`."""
    for version in perturbed:
        require_features(FrontEnd.from_settings(feats.settings), feats.dimension, version)
        version.require_lengths(feats.lengths, "`feats`")


def require_features(front_end: FrontEnd, dimension: int, feats: Features) -> None:
    """An archive does not say how its features were made, so only their width can be checked."""
    theirs = FrontEnd.from_settings(feats.settings)
    if front_end.extraction and theirs.extraction:
        front_end.require_same(theirs)
    elif (front_end.extraction or theirs.extraction) and feats.dimension == dimension:
        log.warning(
            "%s an archive, which does not say how features were made; check that these are "
            "made as the training features were",
            "the features come from" if front_end.extraction else "the model was made from",
        )
    if feats.dimension != dimension:
        raise InputError(
            f"the features have {feats.dimension} dimensions, but the model takes "
            f"{dimension}; make them as its training features were made"
        )


def require_same_utterances(data: Mapping[str, object], feats: Features) -> None:
    problems = [f"{key} has no features" for key in data if key not in feats.lengths]
    problems += [f"{key} has no transcript" for key in feats if key not in data]
    if problems:
        heading = "transcripts and features must be of the same utterances; add or remove these"
        raise InputError(itemize(heading, problems))


def _pronounced(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None
) -> tuple[Pronouncer, dict[str, tuple[str, ...]]]:
    require_fit(model, feats)
    require_same_utterances(data, feats)
    phones = model.hmms.phones
    known = lexicon or phone_lexicon(phones)
    try:
        transcripts = known.respell({key: data[key] for key in feats})
    except InputError as error:
        if lexicon is None:
            error.add_note("Without `lexicon`, transcripts must be in the model's phones; give one")
        raise
    return Pronouncer(known, phones, model.silence, model.silence_probability), transcripts
