"""The frame CRF that simply believes its phone detector: where training on transcripts starts."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.detectors import Affine, Detectors
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.training.frame_crf.labelled import Design

log = logging.getLogger(__name__)

_LOG_WEIGHT = 0.6  # Neighbouring frames say much the same, so a log posterior counts under 1.
_FLAG_WEIGHT = 4.0  # For an input between 0 and 1.
_PRIOR_WEIGHT = 0.3
_LEAST_PRIOR = 0.05  # Of the mean prior, so that a state which is never seen gains little.


def hybrid_scorer(detectors: Detectors, phones: Sequence[str], design: Design) -> DetectorScorer:
    """Score each state by the phone detector's output for the part of the phone that it covers.

    A phone that the detector does not know scores the mean of those outputs.
    """
    detector, states = detectors.members[-1], design.states
    if unknown := [phone for phone in phones if phone not in detector.values]:
        problem = f"the phone detector was not trained on {' '.join(unknown)}"
        if 2 * len(unknown) > len(phones):
            raise InputError(f"{problem}; spell the phones as in its time marks")
        log.warning("%s, so expect errors on those phones", problem)
    size = len(detector.values) * detector.parts
    shares = np.full((size, len(phones), states), 1 / size)
    parts = ((np.arange(states) + 0.5) * detector.parts / states).astype(int)
    for number, phone in enumerate(phones):
        if phone in detector.values:
            first = detector.values.index(phone) * detector.parts
            shares[:, number] = np.eye(size)[:, first + parts]
    weights = np.pad(shares.reshape(size, -1), ((detectors.width - size, 0), (0, 0)))
    weights *= _FLAG_WEIGHT if design.inputs in ("posterior", "binary") else _LOG_WEIGHT
    biases = np.zeros(weights.shape[1])
    if design.inputs == "klt":
        weights = detectors.klt.weights.T @ weights
        biases = -detectors.klt.biases @ weights
    return DetectorScorer(detectors, design.inputs, Affine.checked(weights, biases))


def with_priors(hybrid: AcousticModel, counts: np.ndarray, bigram: np.ndarray) -> AcousticModel:
    """Discount the states that are common in an alignment, and take up its phone bigram."""
    scorer = cast(DetectorScorer, hybrid.scorer)
    discount = _PRIOR_WEIGHT * np.log(counts / counts.mean() + _LEAST_PRIOR)
    linear = Affine.checked(scorer.linear.weights, scorer.linear.biases - discount)
    return replace(hybrid, scorer=replace(scorer, linear=linear), phone_bigram=bigram)
