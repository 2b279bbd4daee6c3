"""Generalised iterative scaling."""

from collections.abc import Iterator

import numpy as np

from asrcrf.errors import InputError
from asrcrf.search.chain import best_paths
from asrcrf.training.chain.likelihood import Likelihood
from asrcrf.training.optimisers import Point

_NEWTON_STEPS = 20


def scaling_iterates(likelihood: Likelihood, weights: np.ndarray) -> Iterator[Point]:
    """Add to each weight the u that solves `O - 2 * l2 * (w + u) = E * exp(C * u)`.

    O and E are the feature's observed and expected totals, and C bounds the total of all features
    on any path. The loss never rises, but C grows with the longest sequence, so steps are small.
    """
    if (likelihood.sequences.values < 0).any():
        raise InputError("gis needs features that are never negative; use lbfgs")
    observed, bound, decay = likelihood.observed(), _largest_total(likelihood), 2 * likelihood.l2
    while True:
        point = Point(weights, *likelihood(weights))
        yield point
        target = observed - decay * weights
        expected = np.maximum(point.gradient + target, 0.0)
        exponent = np.zeros_like(weights)
        for _ in range(_NEWTON_STEPS):
            scaled = expected * np.exp(exponent)
            excess = target - decay / bound * exponent - scaled
            exponent += np.minimum(excess / (scaled + decay / bound + 1e-300), 1.0)
        weights = weights + exponent / bound


def _largest_total(likelihood: Likelihood) -> float:
    """With all weights at 1, a path's score is the total of its features."""
    structure = likelihood.structure
    ones = np.ones(len(structure))
    batches = structure.batches(likelihood.sequences)
    totals = (best_paths(structure.trellis(batch, ones))[1].max() for _, batch in batches)
    return float(max(totals)) or 1.0
