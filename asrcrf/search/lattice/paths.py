"""Forward-backward and Viterbi on acyclic graphs, under any scores.

A path's score is the sum of its arcs' scores and its last node's final score. Scores are natural
logs, higher is better, and -inf forbids an arc or an ending. Where a lattice has no allowed path,
its total is -inf, its posteriors are zero and its best path is empty.
"""

from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.data.lattice import LatticeGraph
from asrcrf.errors import InputError


class Posteriors(NamedTuple):
    """These are also the derivatives of `log_total.sum()` by the arc and final scores."""

    log_total: np.ndarray  # (lattices,) log of the sum of exp(score) over paths
    arc: np.ndarray  # (arcs,) the probability that the path takes this arc
    final: np.ndarray  # (nodes,) the probability that it ends here


class Paths(NamedTuple):
    """Path `i` takes `arcs[first[i]:first[i + 1]]`, in order."""

    first: np.ndarray  # (paths + 1,)
    arcs: np.ndarray
    end: np.ndarray  # (paths,) the last node, or -1 where there is no path
    score: np.ndarray  # (paths,)


def forward_backward(
    graph: LatticeGraph, arc_scores: np.ndarray, final_scores: np.ndarray
) -> Posteriors:
    arc_scores, final_scores = checked_scores(graph, arc_scores, final_scores)
    result = Posteriors(
        np.full(len(graph.first_node) - 1, -np.inf),
        np.empty(len(arc_scores)),
        np.empty(len(final_scores)),
    )
    _forward_backward(graph, arc_scores, final_scores, *result)
    return result


def viterbi(graph: LatticeGraph, arc_scores: np.ndarray, final_scores: np.ndarray) -> Paths:
    """The best path of each lattice. Earlier arcs win ties."""
    arc_scores, final_scores = checked_scores(graph, arc_scores, final_scores)
    return Paths(*_trace(graph, final_scores, *_best_from_start(graph, arc_scores)))


def best_scores(
    graph: LatticeGraph, arc_scores: np.ndarray, final_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(nodes,) twice: the best score from the start to each node, and from there to an end."""
    arc_scores, final_scores = checked_scores(graph, arc_scores, final_scores)
    return _best_from_start(graph, arc_scores)[0], _best_to_end(graph, arc_scores, final_scores)


def checked_scores(
    graph: LatticeGraph, arc_scores: np.ndarray, final_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores as kernels take them."""
    if (arc_scores.shape, final_scores.shape) != (graph.source.shape, (graph.first_node[-1],)):
        raise ValueError("there must be one score for each arc, and one for each node")
    if not (arc_scores.max(initial=0) < np.inf and final_scores.max(initial=0) < np.inf):
        raise InputError("a lattice score is NaN or too large; check the scales and weights")
    return np.ascontiguousarray(arc_scores, float), np.ascontiguousarray(final_scores, float)


@kernel
def _forward_backward(
    graph: LatticeGraph,
    arc_scores: np.ndarray,
    final_scores: np.ndarray,
    log_total: np.ndarray,
    arc_share: np.ndarray,
    final_share: np.ndarray,
) -> None:
    """beta[n] = logsumexp(final[n], score[a] + beta[target[a]] for each arc a that leaves n).

    Each term's share of that sum is the probability of leaving n that way. So the forward pass
    only multiplies probabilities, and an arc costs one exponential in all.
    """
    source, target = graph.source, graph.target
    beta, occupancy = np.empty(len(final_scores)), np.zeros(len(final_scores))
    for lattice in range(len(log_total)):
        start, stop = graph.first_node[lattice], graph.first_node[lattice + 1]
        first = graph.first_arc[lattice + 1]
        for node in range(stop - 1, start - 1, -1):
            end, peak = first, final_scores[node]
            while first > 0 and source[first - 1] == node:
                first -= 1
                arc_share[first] = arc_scores[first] + beta[target[first]]
                peak = max(peak, arc_share[first])
            shift = peak if peak > -np.inf else 0.0
            total = ending = _relative(final_scores[node], shift)
            for arc in range(first, end):
                arc_share[arc] = _relative(arc_share[arc], shift)
                total += arc_share[arc]
            beta[node] = peak + np.log(total) if total > 1 else peak
            scale = 1 / max(total, 1.0)
            final_share[node] = ending * scale
            for arc in range(first, end):
                arc_share[arc] *= scale
        if start < stop:
            log_total[lattice], occupancy[start] = beta[start], 1.0
        for arc in range(first, graph.first_arc[lattice + 1]):
            arc_share[arc] *= occupancy[source[arc]]
            occupancy[target[arc]] += arc_share[arc]
        for node in range(start, stop):
            final_share[node] *= occupancy[node]


@subroutine
def _relative(score: float, peak: float) -> float:
    """exp(score - peak), which most often is 1 or 0."""
    if score == peak:
        return 1.0
    return np.exp(score - peak) if score > -np.inf else 0.0


@kernel
def _best_from_start(graph: LatticeGraph, arc_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """best[n] = max(best[source[a]] + score[a] for each arc a that enters n), and that arc."""
    best = np.full(graph.first_node[-1], -np.inf)
    entered_by = np.full(len(best), -1, np.int64)
    for start in graph.first_node:
        if start < len(best):
            best[start] = 0.0
    for arc in range(len(arc_scores)):
        score, target = best[graph.source[arc]] + arc_scores[arc], graph.target[arc]
        entered_by[target] = arc if score > best[target] else entered_by[target]
        best[target] = max(best[target], score)
    return best, entered_by


@kernel
def _best_to_end(
    graph: LatticeGraph, arc_scores: np.ndarray, final_scores: np.ndarray
) -> np.ndarray:
    best = final_scores.copy()
    for arc in range(len(arc_scores) - 1, -1, -1):
        source = graph.source[arc]
        best[source] = max(best[source], arc_scores[arc] + best[graph.target[arc]])
    return best


@kernel
def _trace(
    graph: LatticeGraph, final_scores: np.ndarray, best: np.ndarray, entered_by: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count = len(graph.first_node) - 1
    first, arcs = np.zeros(count + 1, np.int64), np.empty(len(best), np.int64)
    end, score = np.full(count, -1, np.int64), np.full(count, -np.inf)
    for lattice in range(count):
        for node in range(graph.first_node[lattice], graph.first_node[lattice + 1]):
            if best[node] + final_scores[node] > score[lattice]:
                end[lattice], score[lattice] = node, best[node] + final_scores[node]
        node, low, high = end[lattice], first[lattice], first[lattice]
        while node >= 0 and entered_by[node] >= 0:
            arcs[high] = entered_by[node]
            node = graph.source[arcs[high]]
            high += 1
        first[lattice + 1] = high
        for step in range((high - low) // 2):
            arcs[low + step], arcs[high - 1 - step] = arcs[high - 1 - step], arcs[low + step]
    return first, arcs[: first[-1]], end, score
