"""Coordinates in which a hidden CRF's Gaussian weights are easy to train.

Raw moment weights are badly conditioned: a step that barely moves a broad component wrecks a
narrow one. So each component is moved in terms of its own standard score u = (z - mean) / sd:

    score = scale * (the HMM's score + a + b . u + d . (u^2 - 1))
    d = c / sqrt 2 where c < 0, and elsewhere (1 - exp(-c * sqrt 2)) / 2

Under the HMM, the terms of a, b and c are uncorrelated and of unit size. As d stays below 1/2,
second-moment weights stay negative, and every component remains a Gaussian. Narrowing is linear,
since an exponential would make steps ever larger, and a long training would diverge.
"""

from dataclasses import replace

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.errors import InputError
from asrcrf.models.gaussians import Gaussians, split_moments

_ROOT_TWO = np.sqrt(2.0)


class Whitened:
    """Gaussians at `offsets`, rows of [a, b, c], from those of an HMM."""

    def __init__(self, start: Gaussians, scale: float) -> None:
        _, self._means, variances = start.moments()
        self._start, self._scale, self._gains = start, scale, variances**-0.5

    def gaussians(self, offsets: np.ndarray) -> Gaussians:
        narrowing = np.minimum(split_moments(offsets)[2], 0) / _ROOT_TWO
        widening = (1 - self._remainder(offsets)) / 2 + narrowing
        weights = _weights(self._start.weights, self._means, self._gains, offsets, widening)
        if not np.isfinite(weights).all():
            raise InputError("training diverged; lower learning-rate, or raise l2")
        weights *= self._scale
        return replace(self._start, weights=weights)

    def gradient(self, offsets: np.ndarray, weight_gradient: np.ndarray) -> np.ndarray:
        """From the gradient with respect to the weights, that with respect to `offsets`."""
        slopes = self._remainder(offsets) / _ROOT_TWO
        return _gradient(self._scale, self._means, self._gains, slopes, weight_gradient)

    def _remainder(self, offsets: np.ndarray) -> np.ndarray:
        return np.exp(-_ROOT_TWO * np.maximum(split_moments(offsets)[2], 0))


@vector_kernel
def _weights(
    start: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
    offsets: np.ndarray,
    widening: np.ndarray,
) -> np.ndarray:
    weights, dimension = np.empty_like(start), means.shape[1]
    for row in range(len(start)):
        constant = offsets[row, 0]
        for d in range(dimension):
            mean, gain = means[row, d], gains[row, d]
            linear, square = offsets[row, 1 + d] * gain, widening[row, d] * gain * gain
            constant += (square * mean - linear) * mean - widening[row, d]
            weights[row, 1 + d] = start[row, 1 + d] + linear - 2 * square * mean
            weights[row, 1 + dimension + d] = start[row, 1 + dimension + d] + square
        weights[row, 0] = start[row, 0] + constant
    return weights


@vector_kernel
def _gradient(
    scale: float, means: np.ndarray, gains: np.ndarray, slopes: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    gradient, dimension = np.empty_like(moments), means.shape[1]
    for row in range(len(moments)):
        count = moments[row, 0]
        gradient[row, 0] = scale * count
        for d in range(dimension):
            mean, gain, total = means[row, d], gains[row, d], moments[row, 1 + d]
            scatter = moments[row, 1 + dimension + d] - mean * (2 * total - mean * count)
            gradient[row, 1 + d] = scale * gain * (total - mean * count)
            gradient[row, 1 + dimension + d] = scale * slopes[row, d] * (scatter * gain**2 - count)
    return gradient
