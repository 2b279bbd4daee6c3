"""The best path through a graph: Viterbi search, with a beam."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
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
    """At each frame, only about `max_active` states within `width` of the best go on.

    The width grows where it would leave fewer than about `min_active`.
    """

    width: float = math.inf
    max_active: int = 2**31
    min_active: int = 0


EXACT = Beam()


def best_path(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float = 1.0, beam: Beam = EXACT
) -> BestPath:
    """Maximise arc `weights` plus `scale` times (frames, columns) `scores`.

    If no surviving path reaches the end, the best unfinished one is returned.
    """
    return _run(graph, weights, scores, scale, beam, keep_all=False)[0]


def trellis(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float, beam: Beam
) -> tuple[BestPath, Trellis]:
    """Search as `best_path` does, and keep all that it saw."""
    return _run(graph, weights, scores, scale, beam, keep_all=True)


def forced_path(graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float) -> BestPath:
    """The best path through a transcript's graph, widening the beam until the end is reached."""
    for width in _ALIGNMENT_BEAMS:
        if (path := best_path(graph, weights, scores, scale, Beam(width))).complete:
            break
    return path


_ALIGNMENT_BEAMS = (20.0, 80.0, 320.0, math.inf)
_HISTOGRAM_BINS = 256
_TOKENS_BETWEEN_SWEEPS = 1 << 19  # Few enough to stay in the cache.
_ZERO, _ONE, _TWO = np.uint64(0), np.uint64(1), np.uint64(2)  # Unsigned indices need no sign test.

# A token is a way into a node: its arc in the high half, and the token before it in the low half.
_HALF, _LOW_HALF, _NEXT_ARC = np.uint64(32), np.uint64(2**32 - 1), np.uint64(2**32)


class _Offers(NamedTuple):
    """The best way so far into each node that is reached but not yet admitted.

    Places count from 1. Place 0 takes the writes that would otherwise need a branch.
    """

    place: np.ndarray  # (nodes,): 0 where there is no offer
    node: np.ndarray
    score: np.ndarray
    token: np.ndarray


def _run(
    graph: Graph, weights: np.ndarray, scores: np.ndarray, scale: float, beam: Beam, keep_all: bool
) -> tuple[BestPath, Trellis]:
    graph.check(weights, scores)
    # The system maps memory only when it is touched, so a large graph costs by its active part.
    room = len(graph.column) + 2
    offers = _Offers(
        np.zeros(room, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room),
        np.empty(room, np.uint64),
    )
    score, arcs, complete, first, nodes, node_scores = _search(
        graph.first_arc,
        graph.targets,
        graph.column,
        graph.depth,
        np.ascontiguousarray(weights, np.float64),
        np.ascontiguousarray(scores, np.float32),
        float(scale),
        float(beam.width),
        max(int(beam.max_active), 1),
        int(beam.min_active),
        keep_all,
        offers,
    )
    return BestPath(score, graph.arcs[arcs], complete), Trellis(first, nodes, node_scores)


@kernel
def _search(
    first_arc: np.ndarray,
    targets: np.ndarray,
    column: np.ndarray,
    depth: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    scale: float,
    beam: float,
    max_active: int,
    min_active: int,
    keep_all: bool,
    offers: _Offers,
) -> tuple[float, np.ndarray, bool, np.ndarray, np.ndarray, np.ndarray]:
    """Token passing. Returns the fields of a `BestPath` and, with `keep_all`, of a `Trellis`.

    A mispredicted branch costs more than all else that an arc needs. So each step is a flat loop
    that writes every result, and moves on only past those that count.
    """
    frames, nodes = len(scores), len(column)
    # The nodes that are alive in this frame. Their tokens lie in the same order from `oldest`.
    alive, alive_score = np.empty(nodes + 1, np.uint32), np.empty(nodes + 1)
    tokens, oldest, living = np.empty(1 << 16, np.uint64), _ZERO, _ZERO
    steps, sweep_at = np.empty(len(targets) + 2, np.uint64), np.int64(_TOKENS_BETWEEN_SWEEPS)
    first, kept, kept_score = np.zeros(frames + 2, np.int64), alive[:0], alive_score[:0]

    offers.node[1], offers.score[1], offers.token[1], offered = 0, 0.0, 0, _ONE
    for t in range(frames + 1):
        best = _add_frame(offers, offered, column, scores[t - 1], scale) if t else 0.0
        if not best > -np.inf:
            no_states = np.zeros(frames + 2, np.int64)
            return best, first[:0], False, no_states, kept[:0], kept_score[:0]
        floor = best - beam if t < frames else -np.inf
        if min_active > 0:
            wide = _crowded_floor(offers.score[1 : offered + _ONE], best, -np.inf, min_active)
            floor = min(floor, wide)
        if offered > max_active and t < frames:
            floor = _crowded_floor(offers.score[1 : offered + _ONE], best, floor, max_active)

        # States pass on to junctions, and junctions to deeper ones.
        oldest, living, level = oldest + living, _ZERO, 0
        while offered:
            if oldest + living + offered >= len(tokens):
                tokens = _enlarged(tokens, oldest + living, oldest + living + offered)
            admitted = living
            living, offered = _admit(
                offers, offered, depth, level, floor, alive, alive_score, tokens[oldest:], living
            )
            count = _list_steps(first_arc[1:], alive, admitted, living, steps)
            offered = _offer(offers, offered, steps[:count], targets, weights, alive_score, oldest)
            level = _shallowest(offers, offered, depth)

        if keep_all:
            first[t + 1] = end = first[t] + np.int64(living)
            if end > len(kept):
                expected = end * (frames + 1) // (t + 1) // 2
                kept = _enlarged(kept, first[t], max(end, expected))
                kept_score = _enlarged(kept_score, first[t], max(end, expected))
            for place in range(living):
                kept[np.uint64(first[t]) + place] = alive[place]
                kept_score[np.uint64(first[t]) + place] = alive_score[place]
        if t < frames:
            if oldest > sweep_at:
                oldest = _forget_dead_tokens(tokens, oldest, living)
                sweep_at = 2 * np.int64(oldest) + _TOKENS_BETWEEN_SWEEPS
            count = _list_steps(first_arc, alive, _ZERO, living, steps)
            offered = _offer(offers, _ZERO, steps[:count], targets, weights, alive_score, oldest)

    complete = alive[living - _ONE] == nodes - 1
    winner = living - _ONE if complete else _best_place(alive_score[:living])
    arcs, end = _trace_back(tokens, oldest + winner), first[-1]
    return alive_score[winner], arcs, complete, first, kept[:end], kept_score[:end]


@subroutine
def _add_frame(
    offers: _Offers, offered: np.uint64, column: np.ndarray, frame: np.ndarray, scale: float
) -> float:
    best = -np.inf
    for place in range(_ONE, offered + _ONE):
        offers.score[place] += scale * frame[np.uint32(column[offers.node[place]])]
        best = max(best, offers.score[place])
    return best


@subroutine
def _crowded_floor(scores: np.ndarray, best: float, floor: float, max_active: int) -> float:
    """Raise the floor until about `max_active` of the scores are above it."""
    worst = floor
    if floor == -np.inf:
        worst = best
        for score in scores:
            worst = min(worst, score if score > floor else best)
    step = (best - worst) / _HISTOGRAM_BINS + 1e-9
    histogram, per_step = np.zeros(_HISTOGRAM_BINS + 1, np.int32), 1 / step
    for score in scores:
        below = (best - score) * per_step
        histogram[np.uint32(below if below < _HISTOGRAM_BINS else _HISTOGRAM_BINS)] += 1
    above = 0
    for place in range(_HISTOGRAM_BINS):
        above += histogram[place]
        if above >= max_active:
            return max(floor, best - (place + 1) * step)
    return floor


@subroutine
def _admit(
    offers: _Offers,
    offered: np.uint64,
    depth: np.ndarray,
    level: int,
    floor: float,
    alive: np.ndarray,
    alive_score: np.ndarray,
    tokens: np.ndarray,
    living: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """Of the offers above `floor`, those as deep as `level` come alive, and deeper ones wait."""
    waiting = _ONE
    for place in range(_ONE, offered + _ONE):
        node, score, token = offers.node[place], offers.score[place], offers.token[place]
        alive[living], alive_score[living], tokens[living] = node, score, token
        if level == 0:
            living += np.uint64(score > floor)
            offers.place[node] = 0
        else:
            is_due = depth[node] == level
            living += np.uint64((score > floor) & is_due)
            waits = np.uint64((score > floor) & (not is_due))
            offers.node[waiting], offers.score[waiting], offers.token[waiting] = node, score, token
            offers.place[node] = waiting * waits
            waiting += waits
    return living, waiting - _ONE


@subroutine
def _shallowest(offers: _Offers, offered: np.uint64, depth: np.ndarray) -> int:
    level = depth[-1]
    for place in range(_ONE, offered + _ONE):
        level = min(level, depth[offers.node[place]])
    return level


@subroutine
def _list_steps(
    first_arc: np.ndarray, alive: np.ndarray, start: np.uint64, end: np.uint64, steps: np.ndarray
) -> np.uint64:
    """List the arcs that leave `alive[start:end]`, each paired with that place like a token."""
    count = _ZERO
    for place in range(start, end):
        run = _TWO * alive[place]
        step = np.uint64(first_arc[run]) << _HALF | place
        arcs = np.uint64(first_arc[run + _ONE] - first_arc[run])
        steps[count], steps[count + _ONE] = step, step + _NEXT_ARC  # Few nodes have more.
        for more in range(_TWO, arcs):
            steps[count + more] = step + more * _NEXT_ARC
        count += arcs
    return count


@subroutine
def _offer(
    offers: _Offers,
    offered: np.uint64,
    steps: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    alive_score: np.ndarray,
    oldest: np.uint64,
) -> np.uint64:
    for step in steps:
        node = targets[step >> _HALF]
        score = alive_score[step & _LOW_HALF] + weights[step >> _HALF]
        offers.score[offered + _ONE] = -np.inf
        is_new = np.uint64(offers.place[node] == 0)
        offered += is_new
        offers.place[node] = place = offers.place[node] + is_new * offered
        offers.node[place] = node
        rival = offers.score[place]
        offers.token[place * np.uint64(score > rival)] = step + oldest
        offers.score[place] = score if score > rival else rival
    return offered


@subroutine
def _enlarged(array: np.ndarray, used: int | np.uint64, needed: int | np.uint64) -> np.ndarray:
    larger = np.empty(2 * np.int64(needed) + 1, array.dtype)
    for place in range(np.uint64(used)):
        larger[place] = array[place]
    return larger


@subroutine
def _forget_dead_tokens(tokens: np.ndarray, oldest: np.uint64, living: np.uint64) -> np.uint64:
    """Keep the living tokens and their ancestors. Return the new place of the `oldest` living."""
    used = oldest + living
    moved_to = np.zeros(used, np.uint32)
    moved_to[oldest:] = 1
    needed, count = np.empty(used, np.uint32), 0
    for token in range(np.int64(used) - 1, 0, -1):
        if moved_to[token]:
            moved_to[tokens[token] & _LOW_HALF], needed[count] = 1, token
            count += 1
    moved_to[0] = 0  # The start token, the ancestor of all, stays in place.
    for place in range(1, count + 1):
        token = tokens[needed[count - place]]
        moved_to[needed[count - place]] = place
        tokens[place] = token & ~_LOW_HALF | moved_to[token & _LOW_HALF]
    return np.uint64(count + 1) - living


@subroutine
def _best_place(scores: np.ndarray) -> np.uint64:
    best = 0
    for place in range(len(scores)):
        best = place if scores[place] > scores[best] else best
    return np.uint64(best)


@subroutine
def _trace_back(tokens: np.ndarray, last: np.uint64) -> np.ndarray:
    length, token = 0, last
    while token:
        length, token = length + 1, tokens[token] & _LOW_HALF
    arcs, token = np.empty(length, np.int64), last
    for place in range(length - 1, -1, -1):
        arcs[place], token = tokens[token] >> _HALF, tokens[token] & _LOW_HALF
    return arcs
