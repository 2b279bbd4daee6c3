"""Forward-backward.

The fast form multiplies scaled probabilities. It bounds its own loss to underflow, and a sequence
where that could matter is done again in logs.
"""

from typing import NamedTuple

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.search.chain.log_sums import sum_in_logs
from asrcrf.search.chain.trellis import Trellis

# Factors are at most 1, so underflow takes under _LOST from any forward value. That changes Z by
# the share _LOST * backward / scale, which is negligible while backward / scale <= _TRUSTED.
_LOST = 1e-140
_TRUSTED = 1e120
# One matrix product beats a walk over the arcs when this share of all state pairs are arcs.
_DENSE_SHARE = 0.125
_ROWS_AT_ONCE = 8


class Posteriors(NamedTuple):
    """`log_z` is (sequences,); `states` and `arcs` are shaped like the scores, and are the
    gradient of the summed `log_z`. So a single row of arc scores gets expected counts.

    A sequence with no path has `log_z` of minus infinity and zero posteriors.
    """

    log_z: np.ndarray
    states: np.ndarray
    arcs: np.ndarray


def forward_backward(trellis: Trellis) -> Posteriors:
    """Sum over paths. With factors E = exp(state scores) and M = exp(arc scores):

    forward[t]    = (forward[t-1] @ M[t]) * E[t] / scale[t], which sums to 1
    onward[t]     = backward[t] * E[t] / scale[t]
    backward[t-1] = M[t] @ onward[t]
    p(state j at t) = forward[t, j] * backward[t, j]
    p(arc i -> j into t) = forward[t-1, i] * M[t, i, j] * onward[t, j]
    """
    arcs, bounds = trellis.arcs, trellis.bounds
    onward, state_peaks = _factors(trellis.state_scores)
    factors, arc_peaks = _factors(trellis.arc_scores)
    dense = len(factors) == 1 and len(arcs) >= _DENSE_SHARE * arcs.states**2
    padded = -(-arcs.states // _ROWS_AT_ONCE) * _ROWS_AT_ONCE if dense else 0
    matrices = np.zeros((2, padded, arcs.states))
    if dense:
        matrices[0, arcs.sources, arcs.targets] = factors[0]
        matrices[1, arcs.targets, arcs.sources] = factors[0]

    forward, states, scales = np.empty_like(onward), np.empty_like(onward), np.ones(len(onward))
    trusted = _scaled(*arcs.outgoing, factors, matrices, bounds, onward, forward, states, scales)
    if dense:
        factors *= (forward[:-1].T @ onward[1:])[arcs.sources, arcs.targets]
    else:
        factors *= _arc_products(*arcs.outgoing, forward, onward, len(factors))

    logs = np.log(scales) + state_peaks + arc_peaks
    logs[bounds[:-1]] = np.log(scales[bounds[:-1]]) + state_peaks[bounds[:-1]]
    posteriors = Posteriors(np.add.reduceat(logs, bounds[:-1]), states, factors)
    for sequence in np.flatnonzero(~trusted):
        frames = slice(bounds[sequence], bounds[sequence + 1])
        rows = frames if len(factors) > 1 else slice(None)
        posteriors.log_z[sequence] = sum_in_logs(
            *arcs.outgoing,
            trellis.state_scores[frames],
            trellis.arc_scores[rows],
            posteriors.states[frames],
            posteriors.arcs[rows],
        )
    return posteriors


def _factors(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(scores - peak) and the peak of each row. numpy's exp vectorises; numba's does not."""
    shifted, peaks = np.empty(scores.shape), np.empty(len(scores))
    _shift(scores, shifted, peaks)
    with np.errstate(under="ignore"):
        return np.exp(shifted, out=shifted), peaks


@vector_kernel
def _shift(scores: np.ndarray, shifted: np.ndarray, peaks: np.ndarray) -> None:
    for t in range(len(scores)):
        peak = -np.inf
        for j in range(scores.shape[1]):
            peak = max(peak, scores[t, j])
        peaks[t] = peak = peak if peak > -np.inf else 0.0
        for j in range(scores.shape[1]):
            shifted[t, j] = scores[t, j] - peak


@vector_kernel
def _scaled(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    matrices: np.ndarray,
    bounds: np.ndarray,
    onward: np.ndarray,
    forward: np.ndarray,
    posteriors: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Fill the last three arrays, and turn `onward` from E into what its name says.

    `matrices` is M and its transpose, or is empty. Return which sequences can be trusted; the
    others, and all first frames, get zero `onward` so that they count towards no arc.
    """
    size, dense = onward.shape[1], matrices.shape[1] > 0
    ahead, behind = matrices[0], matrices[1]
    given, result = np.zeros(size + _ROWS_AT_ONCE), np.empty(size)
    trusted = np.ones(len(bounds) - 1, np.bool_)
    for sequence in range(len(trusted)):
        start, end = bounds[sequence], bounds[sequence + 1]
        for t in range(start, end):
            if t == start:
                result[:] = 1.0
            elif dense:
                _times_matrix(given, ahead, result)
            else:
                _along_arcs(first, targets, factors[min(t, len(factors) - 1)], given, result)
            total = 0.0
            for j in range(size):
                result[j] *= onward[t, j]
                total += result[j]
            scales[t] = max(total, _LOST)
            inverse = 1 / scales[t]
            for j in range(size):
                forward[t, j] = given[j] = result[j] * inverse if result[j] > _LOST else 0.0

        # Adding `lost` keeps `backward` an upper bound, so no path hides from the test.
        result[:], lost = 1.0, 0.0
        for t in range(end - 1, start - 1, -1):
            total, inverse = 0.0, 1 / scales[t]
            for j in range(size):
                posteriors[t, j] = forward[t, j] * result[j]
                backward = (result[j] + lost) * inverse
                onward[t, j] = given[j] = onward[t, j] * backward
                total += backward
            if not total <= _TRUSTED:
                trusted[sequence] = False
                break
            lost = _LOST * total
            if dense:
                _times_matrix(given, behind, result)
            else:
                _against_arcs(first, targets, factors[min(t, len(factors) - 1)], given, result)
        onward[start : start + 1 if trusted[sequence] else end] = 0.0
    return trusted


@vector_kernel
def _times_matrix(vector: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    """Several rows in each pass, so that `result` is loaded and stored less often."""
    for j in range(len(result)):
        result[j] = 0.0
    for block in range(len(matrix) // _ROWS_AT_ONCE):
        i = block * _ROWS_AT_ONCE
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        e, f, g, h = vector[i + 4], vector[i + 5], vector[i + 6], vector[i + 7]
        for j in range(len(result)):
            result[j] += (
                (a * matrix[i, j] + b * matrix[i + 1, j])
                + (c * matrix[i + 2, j] + d * matrix[i + 3, j])
                + (e * matrix[i + 4, j] + f * matrix[i + 5, j])
                + (g * matrix[i + 6, j] + h * matrix[i + 7, j])
            )


@vector_kernel
def _along_arcs(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    result: np.ndarray,
) -> None:
    result[:] = 0.0
    for i in range(len(result)):
        value, start = vector[i], first[i]
        if first[i + 1] - start == len(result):
            for j in range(len(result)):
                result[j] += value * factors[start + j]
        elif value > 0:
            for arc in range(start, first[i + 1]):
                result[targets[arc]] += value * factors[arc]


@vector_kernel
def _against_arcs(
    first: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(len(result)):
        total, start = 0.0, first[i]
        if first[i + 1] - start == len(result):
            for j in range(len(result)):
                total += factors[start + j] * vector[j]
        else:
            for arc in range(start, first[i + 1]):
                total += factors[arc] * vector[targets[arc]]
        result[i] = total


@vector_kernel
def _arc_products(
    first: np.ndarray, targets: np.ndarray, forward: np.ndarray, onward: np.ndarray, rows: int
) -> np.ndarray:
    """forward[t-1, source] * onward[t, target] for each arc; summed over t if `rows` is 1."""
    products, size = np.zeros((rows, len(targets))), forward.shape[1]
    for t in range(1, len(forward)):
        row = min(t, rows - 1)
        for i in range(size):
            value, start = forward[t - 1, i], first[i]
            if first[i + 1] - start == size:
                for j in range(size):
                    products[row, start + j] += value * onward[t, j]
            elif value > 0:
                for arc in range(start, first[i + 1]):
                    products[row, arc] += value * onward[t, targets[arc]]
    return products
