"""Adapting Gaussians by moving their means: MAP, and affine maps `W . [mean, 1]`.

Means are those of the standardised frames. A hidden CRF's come from its moment weights.
"""

from collections.abc import Callable

import numpy as np

from asrcrf.models.gaussians import Gaussians, split_moments
from asrcrf.training.optimisers import Stopping, lbfgs

_RIDGE = 1e-6


def with_means(gaussians: Gaussians, means: np.ndarray) -> Gaussians:
    """Variances and mixture weights stay, so the occupancy weights follow the means."""
    weights, _, variances = gaussians.moments()
    edges, centre, spread = gaussians.first_component, gaussians.centre, gaussians.spread
    return Gaussians.from_moments(weights, means, variances, edges, centre, spread)


def map_means(gaussians: Gaussians, statistics: np.ndarray, prior_frames: float) -> Gaussians:
    """Each mean as if it had seen `prior_frames` frames at its old place, and then the new ones."""
    counts, sums, _ = split_moments(statistics)
    means = (prior_frames * gaussians.moments()[1] + sums) / (prior_frames + counts)
    return with_means(gaussians, means)


def mllr(
    gaussians: Gaussians, statistics: np.ndarray, moved: np.ndarray, prior_frames: float
) -> Gaussians:
    """Map the components that `moved` marks, so as to raise the likelihood of `statistics`.

    `prior_frames` imaginary frames, shared evenly, lie at the old means.
    """
    _, means, variances = gaussians.moments()
    counts, sums, _ = split_moments(statistics[moved])
    extended, precisions = _extended(means[moved]), 1 / variances[moved]
    prior = prior_frames / len(counts)
    linear = (precisions * (sums - counts * means[moved])).T @ extended
    change = np.linalg.solve(_grams(extended, precisions * (counts + prior)), linear[:, :, None])
    means[moved] += extended @ change[:, :, 0].T
    return with_means(gaussians, means)


class MeanRegression:
    """Gaussians as a function of one map W of all the means.

    Offsets from the identity are in units that move the average mean by one standard deviation.
    """

    def __init__(self, start: Gaussians) -> None:
        _, self._means, variances = start.moments()
        self._start, self._extended, self._precisions = start, _extended(self._means), 1 / variances
        grams = _grams(self._extended, self._precisions / len(variances))
        self._units = np.linalg.inv(np.linalg.cholesky(grams))
        self.size = self._units[:, 0].size

    def gaussians(self, offsets: np.ndarray) -> Gaussians:
        return with_means(self._start, self._moved(offsets))

    def gradient(self, offsets: np.ndarray, weight_gradient: np.ndarray) -> np.ndarray:
        """From the gradient with respect to the weights, that with respect to `offsets`."""
        occupancy, first, _ = split_moments(weight_gradient)
        by_mean = (first - occupancy * self._moved(offsets)) * self._precisions
        return np.einsum("dij,dj->di", self._units, by_mean.T @ self._extended).ravel()

    def _moved(self, offsets: np.ndarray) -> np.ndarray:
        change = np.einsum("di,dij->dj", offsets.reshape(len(self._units), -1), self._units)
        return self._means + self._extended @ change.T


def mcllr(
    gaussians: Gaussians,
    measure: Callable[[Gaussians], tuple[float, np.ndarray]],
    l2: float,
    iterations: int,
) -> Gaussians:
    """Map all the means so as to lower a loss. `measure` gives it, and its weights' gradient."""
    regression = MeanRegression(gaussians)

    def objective(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        loss, moments = measure(regression.gaussians(offsets))
        gradient = regression.gradient(offsets, moments)
        return loss + l2 * offsets @ offsets, gradient + 2 * l2 * offsets

    found = lbfgs(objective, np.zeros(regression.size), Stopping(iterations))
    return regression.gaussians(found.weights)


def _extended(means: np.ndarray) -> np.ndarray:
    return np.column_stack([means, np.ones(len(means))])


def _grams(extended: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column of `weights`, the weighted sum of the rows' outer products."""
    grams = np.stack([(extended.T * each) @ extended for each in weights.T])
    return grams + _RIDGE * weights.sum(axis=0)[:, None, None] * np.eye(extended.shape[1])
