"""Maximum-likelihood updates of Gaussian mixtures, and their growth by splitting."""

import heapq
from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from asrcrf.features.steps import Moments
from asrcrf.models.gaussians import Gaussians, split_moments
from asrcrf.search.topology import HmmSet

VARIANCE_FLOOR = 0.01  # As a share of the variance of all frames.
FEWEST_FRAMES = 3.0  # A component that sees fewer keeps its mean and variance.
FRAMES_PER_SPLIT = 20.0  # A state gets at most one component for this many frames.
_FIRST_LOOP_ODDS = 3.0
_ALLOCATION_POWER = 0.25
_SPLIT_DISTANCE = 0.2  # In standard deviations.


def flat_gaussians(columns: int, centre: np.ndarray, spread: np.ndarray) -> Gaussians:
    """Every column has the mean and the variance of all frames."""
    ones = np.ones((columns, len(centre)))
    return Gaussians.from_moments(
        ones[:, 0], 0 * ones, ones, np.arange(columns + 1), centre, spread
    )


def flat_gaussians_for(columns: int, utterances: Iterable[np.ndarray]) -> Gaussians:
    moments = reduce(add, map(Moments.of, utterances))
    return flat_gaussians(columns, moments.mean, np.sqrt(moments.variance))


def flat_transitions(hmms: HmmSet) -> np.ndarray:
    loops = hmms.transitions[:, 0] == hmms.transitions[:, 1]
    return hmms.normalise(np.where(loops, _FIRST_LOOP_ODDS, 1.0))


def reestimate(gaussians: Gaussians, statistics: np.ndarray, smoothing: float = 0.0) -> Gaussians:
    """EM's update. `smoothing` frames' worth of its state's mean variance steadies a component."""
    counts, sums, squares = split_moments(statistics)
    old_weights, old_means, old_variances = gaussians.moments()

    def state_total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, gaussians.first_component[:-1])[gaussians.component_column]

    seen = np.maximum(counts, 1e-10)
    means = sums / seen
    scatter = squares - seen * means**2
    variances = (scatter + smoothing * state_total(scatter) / state_total(seen)) / (
        seen + smoothing
    )
    enough = counts >= FEWEST_FRAMES
    # One frame shared as before keeps every weight positive, and an unseen state as it was.
    weights = counts[:, 0] + np.maximum(old_weights, 1e-5)
    return Gaussians.from_moments(
        weights / state_total(weights),
        np.where(enough, means, old_means),
        np.maximum(np.where(enough, variances, old_variances), VARIANCE_FLOOR),
        gaussians.first_component,
        gaussians.centre,
        gaussians.spread,
    )


def split(
    gaussians: Gaussians, counts: np.ndarray, total: int, random: np.random.Generator
) -> Gaussians:
    """Grow towards `total` components, each state splitting its heaviest ones."""
    weights, means, variances = gaussians.moments()
    edges = gaussians.first_component
    sizes = _allocate(np.diff(edges), counts, total)
    components = []
    for column, size in enumerate(sizes):
        state = [(weights[c], means[c], variances[c]) for c in range(*edges[column : column + 2])]
        while len(state) < size:
            state.sort(key=lambda component: component[0])
            weight, mean, variance = state.pop()
            step = _SPLIT_DISTANCE * np.sqrt(variance) * random.standard_normal(len(mean))
            state += [(weight / 2, mean + step, variance), (weight / 2, mean - step, variance)]
        components += state
    weights, means, variances = map(np.array, zip(*components, strict=True))
    edges = np.cumsum([0, *sizes])
    return Gaussians.from_moments(
        weights, means, variances, edges, gaussians.centre, gaussians.spread
    )


def _allocate(current: np.ndarray, counts: np.ndarray, total: int) -> list[int]:
    """Share components out in proportion to a small power of each state's frames."""
    sizes, claims = current.tolist(), (counts + 1e-10) ** _ALLOCATION_POWER
    queue = sorted(zip((current / claims).tolist(), range(len(sizes)), strict=True))
    spare = total - sum(sizes)
    while queue and spare > 0:
        _, column = heapq.heappop(queue)
        if (sizes[column] + 1) * FRAMES_PER_SPLIT <= counts[column]:
            sizes[column] += 1
            spare -= 1
            heapq.heappush(queue, (sizes[column] / claims[column], column))
    return sizes
