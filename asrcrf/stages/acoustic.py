"""Stages that train acoustic models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import affine
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.fmllr import speaker_transforms
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.recognition.saved import load_model, save_model
from asrcrf.search.graph import Graph, expand
from asrcrf.search.pronouncing import Pronouncer, phone_lexicon
from asrcrf.search.topology import HmmSet, left_to_right, monophones
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.fitting import (
    brought_to,
    require_same_utterances,
    require_versions,
    speakers_of,
    transformed,
)
from asrcrf.training import hmm
from asrcrf.training.aligned import realign
from asrcrf.training.best_paths import align
from asrcrf.training.examples import Examples, make_examples, spooled_graphs
from asrcrf.training.hidden_crf import HiddenCrfSchedule, train_hidden_crf
from asrcrf.training.mixtures import flat_gaussians_for, flat_transitions
from asrcrf.training.pronunciations import weigh_variants
from asrcrf.training.sequence_loss import SequenceLoss
from asrcrf.training.triphones import TriphoneSchedule, train_triphones
from asrcrf.training.tying import aligned_contexts

ACOUSTIC_MODEL = Codec(load=load_model, save=save_model, also_loads=("Recognizer",))

_HMM_ACOUSTIC_SCALE = 0.1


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


def train_tri(
    init: AcousticModel,
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None = None,
    *,
    schedule: TriphoneSchedule,
) -> AcousticModel:
    """Train a triphone GMM-HMM with LDA, MLLT and speaker-adaptive training.

    `init` is a GMM-HMM that aligns the speech, such as train-hmm's.
    """
    require_hcrf_inputs(init, feats, ())
    examples = word_examples(init, data, feats, lexicon)
    contexts = aligned_contexts(realign(init, examples))
    pronouncer, transcripts = _pronounced(init, data, feats, lexicon)

    def graphs_for(hmms: HmmSet) -> Mapping[str, Graph]:
        return spooled_graphs(transcripts, lambda words: expand(pronouncer.transcript(words), hmms))

    return train_triphones(
        init,
        contexts,
        replace(examples, frames=feats),
        FrontEnd.from_settings(feats.settings),
        graphs_for,
        feats.speakers,
        schedule,
    )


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
    loss = SequenceLoss(init.hmms, schedule.sum_beam)
    examples = loss_examples(init, loss, data, feats, lexicon)
    perturbed = [brought_to(init, version) for version in perturbed]
    if init.adapter:
        # A speaker's own transform leaves a perturbation in place. No transform is one more.
        examples, transforms = _adapted(init, examples, feats)
        perturbed = [
            *(transformed(each, transforms) for each in perturbed),
            brought_to(init, feats),
        ]
    return train_hidden_crf(init, loss, examples, perturbed, schedule)


def weigh_lexicon(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon
) -> Lexicon:
    """Learn from aligned speech how likely each pronunciation of a word is."""
    examples = word_examples(model, data, feats, lexicon)
    return weigh_variants(lexicon, model.hmms, align(model, examples))


def flat_model(feats: Features, hmms: HmmSet) -> AcousticModel:
    """Where training starts: every state has one Gaussian, which fits all frames."""
    return AcousticModel(
        FrontEnd.from_settings(feats.settings),
        hmms,
        flat_gaussians_for(hmms.columns, feats.values()),
        flat_transitions(hmms),
        np.zeros((len(hmms.phones) + 1,) * 2),
        silence=None,
        silence_probability=0.0,
        acoustic_scale=_HMM_ACOUSTIC_SCALE,
    )


def word_examples(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None
) -> Examples:
    """Examples whose graphs mark words, for aligning."""
    pronouncer, transcripts = _pronounced(model, data, feats, lexicon)
    examples = make_examples(
        brought_to(model, feats),
        transcripts,
        lambda words: expand(pronouncer.transcript(words), model.hmms),
    )
    return _adapted(model, examples, feats)[0] if model.adapter else examples


def loss_examples(
    model: AcousticModel,
    loss: SequenceLoss,
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None,
) -> Examples:
    """Examples whose graphs are part of the loss's graph of all phone strings."""
    pronouncer, transcripts = _pronounced(model, data, feats, lexicon)
    return make_examples(
        brought_to(model, feats),
        transcripts,
        lambda words: loss.transcript_graph(pronouncer.transcript(words)),
    )


def require_hcrf_inputs(
    init: AcousticModel, feats: Features, perturbed: Sequence[Features]
) -> None:
    if not isinstance(init.scorer, Gaussians) or not init.scorer.is_normalised:
        raise InputError("`init` is a CRF already; give a GMM-HMM, such as train-hmm makes")
    require_versions(feats, perturbed)


def _adapted(
    model: AcousticModel, examples: Examples, feats: Features
) -> tuple[Examples, dict[str, np.ndarray]]:
    """The examples with their frames transformed for their speaker, and those transforms."""
    assert model.adapter
    columns = realign(model.adapter.first_pass, examples).columns
    transforms = speaker_transforms(model.adapter, examples.frames, columns, speakers_of(feats))
    return examples.converted(lambda key, frames: affine(transforms[key], frames)), transforms


def _pronounced(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None
) -> tuple[Pronouncer, dict[str, tuple[str, ...]]]:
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
