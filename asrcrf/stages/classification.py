"""Stages that classify phones whose boundaries are given.

A classifier is a recogniser whose phone bigram is only a prior, so `transcribe` takes one too.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated

import numpy as np

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.ctm_store import gathered_ctm
from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.metrics.score import Score
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.progress import track
from asrcrf.recognition.recognizer import Recognizer, phone_recognizer
from asrcrf.search.segmented import SegmentLoop, is_plain, states_of
from asrcrf.search.topology import left_to_right, monophones
from asrcrf.stages.acoustic import flat_model, require_hcrf_inputs
from asrcrf.stages.fitting import require_fit, require_same_utterances
from asrcrf.stages.scoring import score
from asrcrf.training.classification import (
    ClassificationLoss,
    StretchedFrames,
    segment_examples,
    with_prior,
)
from asrcrf.training.hidden_crf import HiddenCrfSchedule, train_hidden_crf
from asrcrf.training.hmm import HmmSchedule, train_hmm
from asrcrf.training.segments import phones_in, segments_of

# Given boundaries leave less to find, so both models need less training than for recognition.
_HMM_SCHEDULE = HmmSchedule(flat_passes=4, rounds=10)
_HCRF_SCHEDULE = HiddenCrfSchedule(epochs=6, margin=0.1)


def train_hmm_classifier(
    marks: Ctm,
    feats: Features,
    *,
    states: Annotated[int, Option("states in each phone", 1, 9)] = 3,
    acoustic_scale: Annotated[
        float, Option("weight of a segment's likelihood against the prior", 0.001, 0.999)
    ] = 0.3,
    schedule: HmmSchedule = _HMM_SCHEDULE,
) -> Recognizer:
    """Train a GMM-HMM for each phone on the segments that time marks give it."""
    segments = segments_of(marks, feats)
    phones = phones_in(segments.values())
    hmms = monophones(phones, [left_to_right(states)] * len(phones))
    examples = segment_examples(hmms, feats, segments, priors=False)
    model = train_hmm(flat_model(feats, hmms), examples, schedule)
    counts = Counter(phone for each in segments.values() for phone in each.phones)
    prior = np.log([counts[phone] / counts.total() for phone in phones])
    return phone_recognizer(with_prior(replace(model, acoustic_scale=acoustic_scale), prior))


def train_hcrf_classifier(
    init: Recognizer,
    marks: Ctm,
    feats: Features,
    perturbed: Sequence[Features] = (),
    *,
    schedule: HiddenCrfSchedule = _HCRF_SCHEDULE,
) -> Recognizer:
    """Train a Gaussian hidden CRF to classify segments, starting from an HMM classifier.

    `perturbed` are other versions of `feats`, such as with a warped frequency axis.
    """
    hmm = _classifier(init, feats)
    require_hcrf_inputs(hmm, feats, perturbed)
    segments = segments_of(marks, feats)
    if unknown := set(phones_in(segments.values())).difference(hmm.hmms.phones):
        raise InputError(
            f"the marks have phones that `init` lacks: {' '.join(sorted(unknown))}; "
            "train both on the same marks"
        )
    model = train_hidden_crf(
        hmm,
        ClassificationLoss(hmm.hmms, schedule.sum_beam),
        segment_examples(hmm.hmms, feats, segments, priors=True),
        [StretchedFrames(version, segments, states_of(hmm.hmms)) for version in perturbed],
        schedule,
    )
    return phone_recognizer(with_prior(model, model.phone_bigram[-1, :-1]))


def classify(classifier: Recognizer, marks: Ctm, feats: Features) -> Ctm:
    """Give each marked segment its most probable phone, with that probability as confidence.

    Only the times of `marks` are read, not their labels.
    """
    model = _classifier(classifier, feats)
    require_same_utterances(marks, feats)
    stretched = StretchedFrames(feats, segments_of(marks, feats), states_of(model.hmms))
    loop, scale = SegmentLoop(model.hmms), model.acoustic_scale
    weights = loop.graph.weigh(scale * model.transitions, model.phone_bigram.ravel())

    def relabel(key: str) -> tuple[Token, ...]:
        scores = scale * model.scorer.scores(stretched[key])
        posteriors = loop.phone_posteriors(weights, scores, stretched.lengths(key))
        return tuple(
            token._replace(label=model.hmms.phones[row.argmax()], confidence=float(row.max()))
            for token, row in zip(marks[key], posteriors, strict=True)
        )

    parts = map_shards(lambda keys: [(key, relabel(key)) for key in keys], feats.shards)
    return gathered_ctm(chain.from_iterable(track(parts, "classifying", len(feats.shards))))


def score_segments(ref: Ctm, hyp: Ctm, *, normalisation: Normalisation = PLAIN) -> Score:
    """Count the segments that are labelled wrongly, given two CTM files with the same segments.

    A segment whose reference label is ignored is not scored.
    """
    if unlike := [key for key in {**ref, **hyp} if _starts(ref, key) != _starts(hyp, key)]:
        heading = "these utterances have other segments in `hyp`; classify the marks of `ref`"
        raise InputError(itemize(heading, unlike))
    said, heard = _by_segment(ref), _by_segment(hyp)
    scored = [key for key, label in normalisation.apply_to_all(said).items() if label]
    return score(
        Transcripts({key: said[key] for key in scored}),
        Transcripts({key: heard[key] for key in scored}),
        normalisation=normalisation,
        unit="phone",
    )


def _classifier(recognizer: Recognizer, feats: Features) -> AcousticModel:
    model = recognizer.model
    cure = "give a classifier, such as train-hmm-classifier makes"
    if np.ptp(model.phone_bigram, axis=0).any():
        raise InputError(f"this model has a phone bigram, not a prior; {cure}")
    if model.adapter or not is_plain(model.hmms):
        raise InputError(f"this model is not of plain left-to-right monophones; {cure}")
    require_fit(model, feats)
    return model


def _starts(marks: Ctm, key: str) -> list[float]:
    return [round(token.start, 3) for token in marks.get(key, ())]


def _by_segment(marks: Ctm) -> Mapping[str, tuple[str]]:
    """A line for each segment, so that no alignment can pair a label with its neighbour's."""
    return {
        f"{key}-{place:04d}": (token.label,)
        for key, tokens in marks.items()
        for place, token in enumerate(tokens, 1)
    }
