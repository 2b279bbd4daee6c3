"""What a new feature would gain in likelihood, if frames were independent and all else frozen.

With marginals q, pairing a test with label j gains, over the frames t where the test holds,

    max over u of  sum_t (u * [y_t = j] - log(1 + q_t(j) * (e^u - 1))) - l2 * u^2

A test's gain is the sum of these over the labels that it is seen with.
"""

import heapq
import math
from typing import Any

import numpy as np

from asrcrf.compiled import vector_kernel

_NEGLIGIBLE = 0.01  # A smaller residual is left out of the estimates, which keeps them sparse.
_LEAST_PENALTY = 1e-3
_LEAST_GAIN = 2.0  # In natural logs. Chance alone often gives less.
_SHORTLIST = 5  # Tests that are weighed exactly, for each that is wanted.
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

    def choose(self, holds: Any, count: int) -> list[int]:
        """Up to `count` tests, each the best given those before it.

        A chosen test's weights enter the labels' odds, so that near copies of it gain nothing more.
        That seldom raises another's gain, so only the leading candidate is weighed again.
        """
        holds, chosen = holds.tocsc(), list[int]()
        estimates = self.estimates(holds)
        estimates.data[estimates.data < _LEAST_GAIN / 2] = 0  # Not worth weighing exactly.
        estimates.eliminate_zeros()
        summed = estimates.sum(axis=1)
        best = np.argsort(-summed, kind="stable")[: count * _SHORTLIST]
        queue = list(zip((-summed[best]).tolist(), best.tolist(), strict=True))
        while queue and len(chosen) < count:
            _, test = heapq.heappop(queue)
            frames = _entries(holds, test)
            gain, weights = self._weigh(frames, _entries(estimates, test))
            if not weights:
                continue
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, test))
            else:
                chosen.append(test)
                for label, weight in weights.items():
                    self._odds[label, frames] *= math.exp(weight)
        return chosen

    def _weigh(self, frames: np.ndarray, labels: np.ndarray) -> tuple[float, dict[int, float]]:
        """The gain of a test that holds at `frames`, and its weights for the labels that gain."""
        total, weights = 0.0, {}
        hits = np.bincount(self._truth[frames], minlength=len(self._odds))
        for label in labels[hits[labels] > 0].tolist():
            gain, weight = best_gain(self._odds[label].take(frames), int(hits[label]), self._l2)
            if gain >= _LEAST_GAIN:
                total, weights[label] = total + gain, weight
        return total, weights


def _entries(matrix: Any, line: int) -> np.ndarray:
    """The columns in a row of a CSR matrix, or the rows in a column of a CSC one."""
    return matrix.indices[matrix.indptr[line] : matrix.indptr[line + 1]]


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
