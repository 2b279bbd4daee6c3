"""Stages that train a frame CRF on the outputs of detectors."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from asrcrf.data.ctm import Ctm
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.detectors import Detectors
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.models.neural import NeuralScorer
from asrcrf.search.topology import HmmSet, left_to_right, monophones
from asrcrf.stages.acoustic import loss_examples
from asrcrf.stages.fitting import brought_to, require_features, require_versions
from asrcrf.training.frame_crf.hybrid import hybrid_scorer
from asrcrf.training.frame_crf.labelled import Design, FrameCrfSettings, fit_frame_crf
from asrcrf.training.frame_crf.streamed import for_each_utterance
from asrcrf.training.frame_crf.unaligned import UnalignedSchedule, train_unaligned
from asrcrf.training.segments import phones_in, segments_of
from asrcrf.training.sequence_loss import SequenceLoss

_SILENCE_PROBABILITY = 0.5


def train_frame_crf(
    detectors: Detectors,
    marks: Ctm,
    feats: Features,
    like: AcousticModel | None = None,
    *,
    settings: FrameCrfSettings,
) -> AcousticModel:
    """Train a frame CRF on detectors and time-marked phones, with re-alignment.

    The CRF takes the silence of the model `like`, and any phones of it that the marks lack.
    """
    require_features(detectors.front_end, detectors.dimension, feats)
    segments = segments_of(marks, feats, settings.states)
    phones = with_phones_of(like, phones_in(segments.values()))
    inputs = for_each_utterance(
        lambda key: detectors.outputs(feats[key], settings.form), list(segments), "detecting"
    )
    crf = fit_frame_crf(detectors, inputs, segments, phones, settings)
    scorer = DetectorScorer(detectors, settings.form, crf.linear, crf.tests)
    return crf_model(crf.hmms, scorer, crf.transitions, crf.phone_bigram, like)


def train_unaligned_crf(
    data: Transcripts,
    feats: Features,
    detectors: Detectors | None = None,
    init: AcousticModel | None = None,
    lexicon: Lexicon | None = None,
    like: AcousticModel | None = None,
    perturbed: Sequence[Features] = (),
    *,
    design: Design,
    schedule: UnalignedSchedule,
) -> AcousticModel:
    """Train a frame CRF on transcripts alone, with the alignment hidden.

    Give `detectors` to start from the phone detector's own opinion, or a frame CRF as `init`,
    which keeps its inputs and states. Without a lexicon, the transcripts are taken to be phones.
    `like` is as for train-frame-crf.
    """
    if detectors and not init:
        phones = set(lexicon.phones) if lexicon else set[str]().union(*data.values())
        if lexicon and not _silences(phones):
            phones |= _silences(detectors.members[-1].values)
        init = _hybrid(detectors, phones, like, design)
    elif detectors or not init:
        raise InputError("give either `detectors` or `init`, and not both")
    if not isinstance(init.scorer, DetectorScorer) or init.hmms.tying.shape[2] > 1:
        raise InputError("`init` must be a frame CRF of order 1, as train-frame-crf makes")
    if init.scorer.tests:
        raise InputError("`init` has binary tests; train it with features=outputs")
    require_versions(feats, perturbed)
    loss = SequenceLoss(init.hmms, schedule.beam)
    # Transcripts that are phones hold their own silences.
    pronouncing = init if lexicon else replace(init, silence_probability=0.0)
    examples = loss_examples(pronouncing, loss, data, feats, lexicon)
    perturbed = [brought_to(init, version) for version in perturbed]
    return train_unaligned(init, loss, examples, perturbed, schedule, is_hybrid=bool(detectors))


def _hybrid(
    detectors: Detectors, phones: Collection[str], like: AcousticModel | None, design: Design
) -> AcousticModel:
    """The phone detector's outputs as the scores of HMMs whose transitions are all free."""
    if not (phones := with_phones_of(like, phones)):
        raise InputError("every transcript is empty, so there is nothing to train")
    hmms = monophones(phones, [left_to_right(design.states)] * len(phones))
    scorer, transitions = hybrid_scorer(detectors, phones, design), np.zeros(len(hmms.transitions))
    return crf_model(hmms, scorer, transitions, np.zeros((len(phones) + 1,) * 2), like)


def crf_model(
    hmms: HmmSet,
    scorer: DetectorScorer | NeuralScorer,
    transitions: np.ndarray,
    phone_bigram: np.ndarray,
    like: AcousticModel | None,
) -> AcousticModel:
    return AcousticModel(
        scorer.detectors.front_end,
        hmms,
        scorer,
        transitions,
        phone_bigram,
        like.silence if like else min(_silences(hmms.phones), default=None),
        like.silence_probability if like else _SILENCE_PROBABILITY,
        acoustic_scale=1.0,
    )


def with_phones_of(like: AcousticModel | None, phones: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({*phones, *(like.hmms.phones if like else ())}))


def _silences(phones: Collection[str]) -> set[str]:
    return {phone for phone in phones if phone.casefold() == "sil"}
