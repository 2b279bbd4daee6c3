"""The total score of a graph's paths, and the posteriors that are its gradient.

With `t` frames read, `alpha[t, n]` sums the paths from the start to node n, and `beta[t, n]`
those from n to the end. For an arc m -> n of weight w:

    alpha[t, n] += alpha[t - 1, m] * w * p[t, column[n]]      if n has a column
    alpha[t, n] += alpha[t, m] * w                            if n is a junction

Each row is divided by its peak, and only the nodes within the beam are visited and kept. So a long
transcript costs in proportion to its length, and a large graph by the part of it that is alive.

The kernel is written once for two kinds of number. Plain probabilities are several times faster
and serve whenever the beam fits in a float's range; logarithms serve otherwise.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from asrcrf.compiled import subroutine, vector_kernel
from asrcrf.search.graph import Graph

WIDEST_PLAIN_BEAM = 300.0
_SMALLEST_SAFE = 1e-290
_QUICK_CELLS = 1 << 22  # Frames times nodes, up to which the full sum costs little.
_WIDENINGS = (2, 4, 16, 64, 256)
_ONE, _SIX, _LOW_BITS = np.uint64(1), np.uint64(6), np.uint64(63)  # Unsigned, for sets of bits.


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
    sum is done again with wider and wider beams, and at last in full.
    """
    graph.check(weights, scores)
    widest = math.inf if len(scores) * len(graph.column) > _QUICK_CELLS else WIDEST_PLAIN_BEAM
    wider = [beam * factor for factor in _WIDENINGS if beam * factor <= widest]
    for width in sorted({beam, *wider, math.inf}):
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


@subroutine
def _times(a: float, b: float, logs: bool | None) -> float:
    return a * b if logs is None else a + b


@subroutine
def _plus(a: float, b: float, logs: bool | None) -> float:
    return a + b if logs is None else np.logaddexp(a, b)


@subroutine
def _inverse(a: float, logs: bool | None) -> float:
    return 1.0 / a if logs is None else -a


@subroutine
def _as_plain(a: float, logs: bool | None) -> float:
    return a if logs is None else math.exp(a)


@subroutine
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

    # Row t of alpha is kept[row[t]:row[t + 1]]: states, then junctions in rising order.
    kept = np.empty((frames + 1) * min(nodes, 64) + nodes, np.uint32)
    alphas = np.empty(len(kept))
    row = np.zeros(frames + 2, np.int64)
    rescale = np.empty(frames + 1)
    sums = np.full(nodes, zero)  # Of what has reached each state in `offered`, or each junction.
    offered = np.empty(len(targets) + 1, np.uint32)
    waiting = np.zeros(nodes // 64 + 1, np.uint64)  # A bit for each junction that has a sum.
    offered[0], sums[0], count = 0, one, np.uint64(1)
    total = 0.0

    for t in range(frames + 1):
        if row[t] + count + nodes > len(kept):
            kept = np.concatenate((kept, np.empty(len(kept) + int(count), np.uint32)))
            alphas = np.concatenate((alphas, np.empty(len(alphas) + int(count))))
        start = end = np.uint64(row[t])
        peak = zero
        for offer in range(count):
            node = offered[offer]
            value, sums[node] = sums[node], zero
            if t > 0:
                value = _times(value, scores[t - 1, np.uint32(column[node])], logs)
            alphas[start + offer], peak = value, max(peak, value)
        floor = _times(peak, beam, logs)
        if not peak > zero or (logs is None and floor < _SMALLEST_SAFE):
            return -np.inf, column_posteriors, arc_counts
        rescale[t] = _inverse(peak, logs)
        total += _as_log(peak, logs)
        for offer in range(count):
            value = alphas[start + offer]
            kept[end], alphas[end] = offered[offer], _times(value, rescale[t], logs)
            end += np.uint64(value > floor)

        count, place = np.uint64(0), start
        word, last_word = np.uint64(len(waiting)), np.uint64(0)
        while place < end or word <= last_word:
            if place == end:
                if not waiting[word]:
                    word += _ONE
                    continue
                junction = (word << _SIX) + trailing_zeros(waiting[word])  # type: ignore[call-arg]
                waiting[word] &= waiting[word] - _ONE
                value, sums[junction] = sums[junction], zero
                # The end is never pruned: it is only reached by paths that the beam has kept.
                if not (value > beam or junction == nodes - 1):
                    continue
                kept[end], alphas[end] = junction, value
                end += _ONE
            node, value = kept[place], alphas[place]
            place += _ONE
            for arc in range(first_arc[2 * node], first_arc[2 * node + 1]):
                offered[count] = target = targets[arc]
                count += np.uint64(sums[target] == zero)
                sums[target] = _plus(sums[target], _times(value, weights[arc], logs), logs)
            for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
                onto = np.uint64(targets[arc])
                sums[onto] = _plus(sums[onto], _times(value, weights[arc], logs), logs)
                waiting[onto >> _SIX] |= _ONE << (onto & _LOW_BITS)
                word, last_word = min(word, onto >> _SIX), max(last_word, onto >> _SIX)
        row[t + 1] = end

    reached = alphas[row[-1] - 1] if kept[row[-1] - 1] == nodes - 1 else zero
    if not reached > (_SMALLEST_SAFE if logs is None else zero):
        return -np.inf, column_posteriors, arc_counts

    # `now` holds beta for this row; `later` holds beta times the frame's score for the next one.
    now, later = np.full(nodes, zero), np.full(nodes, zero)
    for t in range(frames, -1, -1):
        for back in range(row[t + 1] - row[t]):
            place = np.uint64(row[t + 1] - 1 - back)
            node, alpha = kept[place], alphas[place]
            beta = _inverse(reached, logs) if t == frames and back == 0 else zero
            for arc in range(first_arc[2 * node], first_arc[2 * node + 1]):
                onward = _times(weights[arc], later[targets[arc]], logs)
                beta = _plus(beta, onward, logs)
                arc_counts[arc] += _as_plain(_times(alpha, onward, logs), logs)
            for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
                onward = _times(weights[arc], now[targets[arc]], logs)
                beta = _plus(beta, onward, logs)
                arc_counts[arc] += _as_plain(_times(alpha, onward, logs), logs)
            if column[node] >= 0:
                read = np.uint32(column[node])
                column_posteriors[t - 1, read] += _as_plain(_times(alpha, beta, logs), logs)
                beta = _times(beta, _times(scores[t - 1, read], rescale[t], logs), logs)
            now[node] = beta
        if t < frames:
            for node in kept[row[t + 1] : row[t + 2]]:
                later[node] = zero
        now, later = later, now
    return total + _as_log(reached, logs), column_posteriors, arc_counts
