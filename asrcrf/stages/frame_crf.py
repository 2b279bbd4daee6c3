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
from asrcrf.models.detectors import Affine, Detectors
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.search.topology import left_to_right, monophones
from asrcrf.stages.acoustic import loss_examples, require_features, require_versions
from asrcrf.training.frame_crf.labelled import Design, FrameCrfSettings, fit_frame_crf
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
    phones = tuple(sorted({*phones_in(segments.values()), *(like.hmms.phones if like else ())}))
    outputs = map_in_order(lambda key: detectors.outputs(feats[key], settings.inputs), segments)
    inputs = dict(zip(segments, track(outputs, "detecting", len(segments)), strict=True))
    crf = fit_frame_crf(inputs, segments, phones, settings)
    return AcousticModel(
        detectors.front_end,
        crf.hmms,
        DetectorScorer(detectors, settings.inputs, crf.linear),
        crf.transitions,
        crf.phone_bigram,
        like.silence if like else _silence_among(phones),
        like.silence_probability if like else _SILENCE_PROBABILITY,
        acoustic_scale=1.0,
    )


def train_unaligned_crf(
    data: Transcripts,
    feats: Features,
    detectors: Detectors | None = None,
    init: AcousticModel | None = None,
    lexicon: Lexicon | None = None,
    perturbed: Sequence[Features] = (),
    *,
    design: Design,
    schedule: UnalignedSchedule,
) -> AcousticModel:
    """Train a frame CRF on transcripts alone, with the alignment hidden.

    Give `detectors` to start from zero weights, or a frame CRF as `init`, which keeps its own
    inputs and states. Without a lexicon, the transcripts are taken to be phones.
    """
    if detectors and not init:
        init = _flat_crf(detectors, data, lexicon, design)
    elif detectors or not init:
        raise InputError("give either `detectors` or `init`, and not both")
    if not isinstance(init.scorer, DetectorScorer) or init.hmms.tying.shape[2] > 1:
        raise InputError("`init` must be a frame CRF of order 1, as train-frame-crf makes")
    require_versions(feats, perturbed)
    loss = SequenceLoss(init.hmms, schedule.beam)
    # Transcripts that are phones hold their own silences.
    pronouncing = init if lexicon else replace(init, silence_probability=0.0)
    examples = loss_examples(pronouncing, loss, data, feats, lexicon)
    return train_unaligned(init, loss, examples, perturbed, schedule)


def _flat_crf(
    detectors: Detectors, data: Transcripts, lexicon: Lexicon | None, design: Design
) -> AcousticModel:
    phones = set(lexicon.phones) if lexicon else set[str]().union(*data.values())
    if not phones:
        raise InputError("every transcript is empty, so there is nothing to train")
    silence = _silence_among(phones)
    if lexicon and not silence and (silence := _silence_among(detectors.members[-1].values)):
        phones.add(silence)
    hmms = monophones(sorted(phones), [left_to_right(design.states)] * len(phones))
    linear = Affine.checked(np.zeros((detectors.width, hmms.columns)), np.zeros(hmms.columns))
    return AcousticModel(
        detectors.front_end,
        hmms,
        DetectorScorer(detectors, design.inputs, linear),
        hmms.normalise(np.ones(len(hmms.transitions))),
        np.full((len(phones) + 1,) * 2, -np.log(len(phones) + 1)),
        silence,
        _SILENCE_PROBABILITY,
        acoustic_scale=1.0,
    )


def _silence_among(phones: Collection[str]) -> str | None:
    return min((phone for phone in phones if phone.casefold() == "sil"), default=None)
