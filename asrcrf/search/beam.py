"""The best path through a graph: Viterbi search, with a beam."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.search.graph import Graph


class BestPath(NamedTuple):
    score: float  # minus infinity if no path reads every frame
    arcs: np.ndarray  # the rows of the graph's arc table, in order
    complete: bool  # whether it reaches the end node


class Trellis(NamedTuple):
    """Every state that survived: those after `t` frames are `first[t]:first[t + 1]`.

    Within a frame, a state comes before the junctions that it leads to.
    """

    first: np.ndarray
    node: np.ndarray
    score: np.ndarray  # of the best path from the start


@dataclass(frozen=True)
class Beam:
    """At each frame, only about `max_active` states within `width` of the best go on."""

    width: float = math.inf
    max_active: int = 2**31


EXACT = Beam()


def best_path(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float = 1.0, beam: Beam = EXACT
) -> BestPath:
    """Maximise arc `weights` plus `scale` times (frames, columns) `scores`.

    If no surviving path reaches the end, the best unfinished one is returned.
    """
    return _best_of(graph, *_run(graph, weights, scores, scale, beam, keep_all=False))


def trellis(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float, beam: Beam
) -> tuple[BestPath, Trellis]:
    """Search as `best_path` does, and keep all that it saw."""
    tokens, first, token_scores = _run(graph, weights, scores, scale, beam, keep_all=True)
    nodes = np.append(0, graph.targets[tokens[1 : first[-1], _ARC]])
    best = _best_of(graph, tokens, first, token_scores[first[-2] :])
    return best, Trellis(first, nodes, token_scores)


def forced_path(graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float) -> BestPath:
    """The best path through a transcript's graph, widening the beam until the end is reached."""
    for width in _ALIGNMENT_BEAMS:
        if (path := best_path(graph, weights, scores, scale, Beam(width))).complete:
            break
    return path


_ALIGNMENT_BEAMS = (20.0, 80.0, 320.0, math.inf)
_NO_TOKEN = -1
_ARC, _PREVIOUS = 0, 1
_HISTOGRAM_BINS = 256


def _best_of(
    graph: Graph, tokens: np.ndarray, first: np.ndarray, last_scores: np.ndarray
) -> BestPath:
    if first[-1] == first[-2]:
        return BestPath(-math.inf, graph.arcs[:0], False)
    last_arc = tokens[first[-1] - 1, _ARC]
    complete = last_arc != _NO_TOKEN and graph.targets[last_arc] == len(graph.column) - 1
    winner = len(last_scores) - 1 if complete else last_scores.argmax()
    arcs = graph.arcs[_trace_back(tokens, first[-2] + winner)]
    return BestPath(float(last_scores[winner]), arcs, bool(complete))


def _run(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float, beam: Beam, keep_all: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    graph.check(weights, scores)
    return _search(
        graph.first_arc,
        graph.targets,
        graph.column,
        np.ascontiguousarray(weights, np.float64),
        np.ascontiguousarray(scores, np.float32),
        float(scale),
        float(beam.width),
        max(int(beam.max_active), 1),
        keep_all,
    )


@kernel
def _search(
    first_arc: np.ndarray,
    targets: np.ndarray,
    column: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    scale: float,
    beam: float,
    max_active: int,
    keep_all: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Token passing. A token records the arc into a surviving node and the token before it.

    Returns the tokens, where each frame's begin, and their scores. Without `keep_all`, dead tokens
    are forgotten, and only the last frame's places and scores hold.
    """
    frames, nodes = len(scores), len(column)
    # The best offer so far for each node, and the arc and token that made it.
    offer = np.full(nodes, -np.inf)
    offered_by = np.empty((nodes, 2), np.int32)
    offered, junctions = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    # Survivors have consecutive tokens, from `first_token`.
    survivors, survivor_scores = np.empty(nodes, np.uint32), np.empty(nodes)
    tokens = np.empty((1 << 16, 2), np.int32)
    first_token, survived = 0, 0
    first, kept_scores = np.zeros(frames + 2, np.int64), np.empty(0)

    offer[0], offered[0], count = 0.0, 0, 1
    offered_by[0, _ARC] = offered_by[0, _PREVIOUS] = _NO_TOKEN
    for t in range(frames + 1):
        best = 0.0 if t == 0 else -np.inf
        if t > 0:
            for node in offered[:count]:
                offer[node] += scale * scores[t - 1, column[node]]
                best = max(best, offer[node])
        if not best > -np.inf:
            return tokens, np.zeros_like(first), kept_scores[:0]
        floor = best - beam if t < frames else -np.inf
        if count > max_active and t < frames:
            floor = _crowded_floor(offer, offered[:count], best, floor, max_active)

        # Survivors pass on to junctions, and junctions, lowest first, to higher ones.
        first_token += survived
        survived, waiting, place = 0, 0, 0
        while place < count or waiting > 0:
            if place < count:
                node = offered[place]
                place += 1
            else:
                node = _pop(junctions, waiting)
                waiting -= 1
            score, offer[node] = offer[node], -np.inf
            if not score > floor:
                continue
            token = first_token + survived
            if token == len(tokens):
                tokens = np.concatenate((tokens, tokens))
            tokens[token, _ARC] = offered_by[node, _ARC]
            tokens[token, _PREVIOUS] = offered_by[node, _PREVIOUS]
            survivors[survived], survivor_scores[survived] = node, score
            survived += 1
            for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
                target, onward = targets[arc], score + weights[arc]
                if onward > max(offer[target], floor):
                    if offer[target] == -np.inf:
                        _push(junctions, waiting, target)
                        waiting += 1
                    offer[target] = onward
                    offered_by[target, _ARC], offered_by[target, _PREVIOUS] = arc, token

        if keep_all:
            if len(kept_scores) < len(tokens):
                kept_scores = np.concatenate(
                    (kept_scores, np.empty(len(tokens) - len(kept_scores)))
                )
            for place in range(survived):
                kept_scores[first_token + place] = survivor_scores[place]
        elif first_token > max(len(tokens) // 2, 1 << 21):
            first_token = _forget_dead_tokens(tokens, first_token, survived)
            if first_token > len(tokens) // 4:
                tokens = np.concatenate((tokens, tokens))
        first[t], first[t + 1] = first_token, first_token + survived

        count = 0
        for place in range(survived if t < frames else 0):
            node = survivors[place]
            for arc in range(first_arc[2 * node], first_arc[2 * node + 1]):
                target, onward = targets[arc], survivor_scores[place] + weights[arc]
                if onward > offer[target]:
                    if offer[target] == -np.inf:
                        offered[count] = target
                        count += 1
                    offer[target] = onward
                    offered_by[target, _ARC] = arc
                    offered_by[target, _PREVIOUS] = first_token + place

    return tokens, first, kept_scores[: first[-1]] if keep_all else survivor_scores[:survived]


@kernel
def _crowded_floor(
    offer: np.ndarray, nodes: np.ndarray, best: float, floor: float, max_active: int
) -> float:
    """Raise the floor until about `max_active` of `nodes` are above it."""
    worst = best
    for node in nodes:
        if offer[node] > floor:
            worst = min(worst, offer[node])
    step = (best - worst) / _HISTOGRAM_BINS + 1e-9
    histogram = np.zeros(_HISTOGRAM_BINS + 1, np.int64)
    for node in nodes:
        if offer[node] > floor:
            histogram[int((best - offer[node]) / step)] += 1
    above = 0
    for place in range(_HISTOGRAM_BINS):
        above += histogram[place]
        if above >= max_active:
            return max(floor, best - (place + 1) * step)
    return floor


@kernel
def _push(heap: np.ndarray, size: int, node: int) -> None:
    while size > 0 and heap[(size - 1) // 2] > node:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = node


@kernel
def _pop(heap: np.ndarray, size: int) -> int:
    lowest, moved, place, child = heap[0], heap[size - 1], 0, 1
    while child < size - 1:
        child += child + 2 < size and heap[child + 1] < heap[child]
        if heap[child] >= moved:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = moved
    return lowest


@kernel
def _forget_dead_tokens(tokens: np.ndarray, first_alive: int, alive: int) -> int:
    """Keep the newest tokens and their ancestors. Return the new place of `first_alive`."""
    used = first_alive + alive
    moved_to = np.full(used, _NO_TOKEN, np.int32)
    moved_to[first_alive:] = 0
    for token in range(used - 1, 0, -1):
        if moved_to[token] != _NO_TOKEN:
            moved_to[tokens[token, _PREVIOUS]] = 0
    kept = 1  # The start token, the ancestor of all, stays in place.
    for token in range(1, used):
        if moved_to[token] != _NO_TOKEN:
            moved_to[token] = kept
            tokens[kept, _ARC] = tokens[token, _ARC]
            tokens[kept, _PREVIOUS] = moved_to[tokens[token, _PREVIOUS]]
            kept += 1
    return kept - alive


@kernel
def _trace_back(tokens: np.ndarray, last: int) -> np.ndarray:
    length, token = 0, last
    while token > 0:
        length, token = length + 1, tokens[token, _PREVIOUS]
    arcs, token = np.empty(length, np.int64), last
    for place in range(length - 1, -1, -1):
        arcs[place], token = tokens[token, _ARC], tokens[token, _PREVIOUS]
    return arcs
