"""The total score of a graph's paths, and the posteriors that are its gradient.

With `t` frames read, `alpha[t, n]` sums the paths from the start to node n, and `beta[t, n]`
those from n to the end. For an arc m -> n of weight w:

    alpha[t, n] += alpha[t - 1, m] * w * p[t, column[n]]      if n has a column
    alpha[t, n] += alpha[t, m] * w                            if n is a junction

Each row is divided by its peak, and only the band of nodes within the beam is kept, so a long
transcript costs time and memory in proportion to its length.

The kernel is written once for two kinds of number. Plain probabilities are several times faster
and serve whenever the beam fits in a float's range; logarithms serve otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.search.graph import Graph

WIDEST_PLAIN_BEAM = 300.0
_SMALLEST_SAFE = 1e-290
_QUICK_CELLS = 1 << 22  # Frames times nodes, up to which the full sum costs little.
_WIDENINGS = (1, 4, 16, 64, 256)


class Posteriors(NamedTuple):
    """With no path at all, `total` is minus infinity and the rest is zero."""

    total: float  # the log of the summed scores of all paths
    columns: np.ndarray  # (frames, columns): the probability that a frame reads a column
    arcs: np.ndarray  # (arcs,): the expected number of times that an arc is taken


def forward_backward(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, beam: float = math.inf
) -> Posteriors:
    """Sum over paths, given arc `weights` and (frames, columns) `scores` in natural log.

    Partial paths more than `beam` below the best are dropped. If none then reaches the end, the
    sum is done again in full or, for a long utterance, first with wider and wider beams.
    """
    graph.check(weights, scores)
    is_long = len(scores) * len(graph.column) > _QUICK_CELLS
    widths = [beam * factor for factor in _WIDENINGS] if is_long else [beam]
    for width in sorted({*widths, math.inf}):
        if (found := _sum_within(graph, weights, scores, width)).total > -math.inf:
            break
    return found


def _sum_within(graph: Graph, weights: np.ndarray, scores: np.ndarray, beam: float) -> Posteriors:
    structure = graph.first_arc, graph.targets, graph.column
    if beam > WIDEST_PLAIN_BEAM:
        logs = np.ascontiguousarray(scores, np.float64)
        return Posteriors(*_sum_paths(*structure, weights.astype(np.float64), logs, -beam, True))
    offset, plain = _below_peaks(scores)
    np.exp(plain, out=plain)
    total, columns, arcs = _sum_paths(*structure, np.exp(weights), plain, math.exp(-beam), None)
    return Posteriors(total + offset, columns, arcs)


@vector_kernel
def _below_peaks(scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Subtract each frame's best score. Return the sum of those, and what is left."""
    total, relative = 0.0, np.empty(scores.shape)
    for t in range(len(scores)):
        peak = np.float32(-1e30)  # A frame with no possible column must not give NaN.
        for column in range(scores.shape[1]):
            peak = max(peak, scores[t, column])
        for column in range(scores.shape[1]):
            relative[t, column] = np.float64(scores[t, column]) - peak
        total += float(peak)
    return total, relative


# `logs` is None or True. Those are different types, so numba compiles away the other branch.


@vector_kernel
def _times(a: float, b: float, logs: bool | None) -> float:
    return a * b if logs is None else a + b


@vector_kernel
def _plus(a: float, b: float, logs: bool | None) -> float:
    return a + b if logs is None else np.logaddexp(a, b)


@vector_kernel
def _inverse(a: float, logs: bool | None) -> float:
    return 1.0 / a if logs is None else -a


@vector_kernel
def _as_plain(a: float, logs: bool | None) -> float:
    return a if logs is None else math.exp(a)


@vector_kernel
def _as_log(a: float, logs: bool | None) -> float:
    return math.log(a) if logs is None else a


@vector_kernel
def _sum_paths(
    first_arc: np.ndarray,
    targets: np.ndarray,
    column: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    beam: float,
    logs: bool | None,
) -> tuple[float, np.ndarray, np.ndarray]:
    frames, nodes = len(scores), len(column)
    zero, one = (0.0, 1.0) if logs is None else (-np.inf, 0.0)
    column_posteriors = np.zeros(scores.shape, np.float32)
    arc_counts = np.zeros(len(weights))

    # Row t of alpha covers the nodes from low[t], and lies at alphas[row[t]:row[t + 1]].
    alphas = np.empty((frames + 1) * min(nodes, 256) + nodes)
    row = np.zeros(frames + 2, np.int64)
    low = np.zeros(frames + 1, np.int64)
    rescale = np.empty(frames + 1)
    now, later = np.full(nodes, zero), np.full(nodes, zero)
    now[0] = one
    first, last = 0, 0
    total, reached = 0.0, zero

    for t in range(frames + 1):
        peak = one if t == 0 else zero
        if t > 0:
            for node in range(first, last + 1):
                if column[node] >= 0:
                    now[node] = _times(now[node], scores[t - 1, column[node]], logs)
                    peak = max(peak, now[node])
        floor = _times(peak, beam, logs)
        if not peak > zero or (logs is None and floor < _SMALLEST_SAFE):
            return -np.inf, column_posteriors, arc_counts
        rescale[t] = _inverse(peak, logs)
        total += _as_log(peak, logs)
        if row[t] + nodes > len(alphas):
            alphas = np.concatenate((alphas, np.empty(len(alphas))))

        low[t] = node = first
        base = row[t] - first
        next_first, next_last = nodes, -1
        while node <= last:
            value, now[node] = now[node], zero
            # The end is never pruned: it is only reached by paths that the beam has kept.
            if value > floor or node == nodes - 1:
                for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
                    target = targets[arc]
                    now[target] = _plus(now[target], _times(value, weights[arc], logs), logs)
                    last = max(last, int(target))
                value = _times(value, rescale[t], logs)
                for arc in range(first_arc[2 * node], first_arc[2 * node + 1]):
                    target = targets[arc]
                    later[target] = _plus(later[target], _times(value, weights[arc], logs), logs)
                    next_first = min(next_first, int(target))
                    next_last = max(next_last, int(target))
            else:
                value = zero
            alphas[base + node] = value
            node += 1
        row[t + 1] = base + node
        reached = alphas[base + last] if last == nodes - 1 else zero
        now, later = later, now
        first, last = next_first, next_last

    if not reached > (_SMALLEST_SAFE if logs is None else zero):
        return -np.inf, column_posteriors, arc_counts

    # `now` holds beta for this row; `later` holds beta times the frame's score for the next one.
    now[:] = zero
    later[:] = zero
    for t in range(frames, -1, -1):
        base, last = row[t] - low[t], low[t] + row[t + 1] - row[t] - 1
        for node in range(last, low[t] - 1, -1):
            alpha, beta = alphas[base + node], zero
            if alpha > zero:
                if t == frames and node == nodes - 1:
                    beta = _inverse(reached, logs)
                for arc in range(first_arc[2 * node], first_arc[2 * node + 1]):
                    onward = _times(weights[arc], later[targets[arc]], logs)
                    beta = _plus(beta, onward, logs)
                    arc_counts[arc] += _as_plain(_times(alpha, onward, logs), logs)
                for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
                    onward = _times(weights[arc], now[targets[arc]], logs)
                    beta = _plus(beta, onward, logs)
                    arc_counts[arc] += _as_plain(_times(alpha, onward, logs), logs)
                if column[node] >= 0:
                    posterior = _as_plain(_times(alpha, beta, logs), logs)
                    column_posteriors[t - 1, column[node]] += posterior
                    score = _times(scores[t - 1, column[node]], rescale[t], logs)
                    beta = _times(beta, score, logs)
            now[node] = beta
        if t < frames:
            later[low[t + 1] : low[t + 1] + row[t + 2] - row[t + 1]] = zero
        now, later = later, now
    return total + _as_log(reached, logs), column_posteriors, arc_counts
