"""What a new feature would gain in likelihood, if frames were independent and all else frozen.

With marginals q, pairing a test with label j gains, over the frames t where the test holds,

    max over u of  sum_t (u * [y_t = j] - log(1 + q_t(j) * (e^u - 1))) - l2 * u^2
"""

import heapq
import math
from collections.abc import Container
from typing import Any

import numpy as np

from asrcrf.compiled import vector_kernel

_NEGLIGIBLE = 0.01  # A smaller residual is left out of the estimates, which keeps them sparse.
_LEAST_PENALTY = 1e-3
_LEAST_GAIN = 2.0  # In natural logs. Chance alone often gives less.
_SHORTLIST = 30  # Pairings that are weighed exactly, for each that is wanted.
_SUREST, _WIDEST_STEP, _PRECISION, _MOST_STEPS = 1e-9, 2.0, 1e-4, 50


class Gains:
    """`marginals` is (frames, labels), and tests come as a sparse matrix (frames, tests)."""

    def __init__(self, marginals: np.ndarray, truth: np.ndarray, l2: float) -> None:
        from scipy.sparse import csr_array

        self._truth, self._l2 = truth, max(float(l2), _LEAST_PENALTY)
        residuals = -marginals
        residuals[np.arange(len(truth)), truth] += 1
        counted = np.abs(residuals) > _NEGLIGIBLE
        # As one complex matrix, a single product sums both slopes and curvatures.
        self._terms = csr_array(counted * (residuals + 1j * marginals * (1 - marginals)))
        bounded = np.ascontiguousarray(marginals.T).clip(_SUREST, 1 - _SUREST)
        self._odds = bounded / (1 - bounded)

    def estimates(self, holds: Any) -> Any:
        """Each pairing's gain by one Newton step, as a sparse matrix (tests, labels)."""
        sums = holds.T.tocsr() @ self._terms
        sums.data = sums.data.real**2 / (2 * sums.data.imag + 4 * self._l2)
        return sums

    def choose(
        self, holds: Any, count: int, taken: Container[tuple[int, int]]
    ) -> list[tuple[int, int]]:
        """Up to `count` pairs of a test and a label, each the best given those before it.

        A chosen weight enters its label's odds, so that near copies of its test gain nothing more.
        That seldom raises another's gain, so only the leading candidate is weighed again.
        """
        holds, chosen = holds.tocsc(), list[tuple[int, int]]()
        estimates = self.estimates(holds).tocoo()
        best = np.argsort(-estimates.data, kind="stable")[: count * _SHORTLIST]
        parts = (-estimates.data, estimates.row, estimates.col)
        queue = list(zip(*(part[best].tolist() for part in parts), strict=True))
        while queue and len(chosen) < count:
            _, test, label = heapq.heappop(queue)
            if (test, label) in taken:
                continue
            frames = holds.indices[holds.indptr[test] : holds.indptr[test + 1]]
            hits = int(np.count_nonzero(self._truth[frames] == label))
            gain, weight = best_gain(self._odds[label, frames], hits, self._l2)
            if gain < _LEAST_GAIN:
                continue
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, test, label))
            else:
                chosen.append((test, label))
                self._odds[label, frames] *= math.exp(weight)
        return chosen


@vector_kernel
def best_gain(odds: np.ndarray, hits: int, l2: float) -> tuple[float, float]:
    """The gain and its u, from q / (1 - q) at each frame and how many frames have the label.

    Newton's steps are limited, and one that leaves the bracket of the root gives way to bisection.
    """
    weight, low, high = 0.0, -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        slope, curvature, factor = hits - 2 * l2 * weight, 2 * l2, math.exp(weight)
        for t in range(len(odds)):
            p = odds[t] * factor / (1 + odds[t] * factor)
            slope -= p
            curvature += p * (1 - p)
        low, high = (weight, high) if slope > 0 else (low, weight)
        step = min(max(slope / curvature, -_WIDEST_STEP), _WIDEST_STEP)
        if abs(step) < _PRECISION:
            break
        weight = weight + step if low < weight + step < high else (low + high) / 2
    gain, factor = hits * weight - l2 * weight**2, math.exp(weight)
    for t in range(len(odds)):
        gain -= math.log((1 + odds[t] * factor) / (1 + odds[t]))
    return gain, weight
