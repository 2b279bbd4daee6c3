"""The best paths through a trellis."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.search.chain.trellis import Trellis


def best_paths(trellis: Trellis) -> tuple[np.ndarray, np.ndarray]:
    """Viterbi: the state at each frame, and each sequence's score (minus infinity if no path).

    Ties go to the lowest state, from the last frame backwards.
    """
    best = _prefix_scores(trellis)
    path = _trace_back(*trellis.arcs.incoming, trellis.arc_scores, trellis.bounds, best)
    return path, best[trellis.bounds[1:] - 1].max(axis=1)


def n_best_paths(trellis: Trellis, n: int) -> list[list[tuple[np.ndarray, float]]]:
    """For each sequence, the states and score of up to `n` paths, best first."""
    return [list(itertools.islice(paths, n)) for paths in ranked_paths(trellis)]


def ranked_paths(trellis: Trellis) -> list[Iterator[tuple[np.ndarray, float]]]:
    """As `n_best_paths`, but each next path is found only when it is asked for."""
    best, spans = _prefix_scores(trellis), itertools.pairwise(trellis.bounds.tolist())
    return [_ranked_paths(trellis, best, start, end) for start, end in spans]


def _ranked_paths(
    trellis: Trellis, best: np.ndarray, start: int, end: int
) -> Iterator[tuple[np.ndarray, float]]:
    """A* from the last frame. The prefix scores are exact, so no step is wasted.

    A suffix's regret is how far its best completion falls short of the best path. Among equal
    regrets the longest suffix goes first, so ties do not widen the search.
    """
    first, arcs, sources = trellis.arcs.incoming
    top, serial = float(best[end - 1].max()), itertools.count()
    queue: list[tuple[float, int, int, int, Iterator[tuple[float, int]], Any]] = []

    def ranked(scores: np.ndarray, states: np.ndarray, regret: float) -> Iterator[Any]:
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -np.inf)]
        regrets = regret + (scores[order[:1]] - scores[order])
        return zip(regrets, states[order], strict=True)

    def offer(choices: Iterator[tuple[float, int]], frame: int, suffix: Any) -> None:
        if choice := next(choices, None):
            heapq.heappush(queue, (choice[0], frame, next(serial), choice[1], choices, suffix))

    offer(ranked(best[end - 1], np.arange(best.shape[1]), 0.0), end - 1, None)
    while queue:
        regret, frame, _, state, others, suffix = heapq.heappop(queue)
        offer(others, frame, suffix)
        suffix = (state, suffix)
        if frame > start:
            into = slice(first[state], first[state + 1])
            steps = trellis.arc_scores[min(frame, len(trellis.arc_scores) - 1), arcs[into]]
            scores = best[frame - 1, sources[into]] + steps
            offer(ranked(scores, sources[into], regret), frame - 1, suffix)
        else:
            path = np.empty(end - start, np.int64)
            for place in range(len(path)):
                path[place], suffix = suffix
            yield path, top - float(regret)


def _prefix_scores(trellis: Trellis) -> np.ndarray:
    """best[t, j] = max over arcs i -> j of (best[t-1, i] + arc score) + state score."""
    best = np.empty(trellis.state_scores.shape)
    _maximise(
        *trellis.arcs.outgoing, trellis.state_scores, trellis.arc_scores, trellis.bounds, best
    )
    return best


@vector_kernel
def _maximise(
    first: np.ndarray,
    targets: np.ndarray,
    state_scores: np.ndarray,
    arc_scores: np.ndarray,
    bounds: np.ndarray,
    best: np.ndarray,
) -> None:
    size = best.shape[1]
    reached = np.empty(size)
    for sequence in range(len(bounds) - 1):
        for t in range(bounds[sequence], bounds[sequence + 1]):
            row, opening = min(t, len(arc_scores) - 1), t == bounds[sequence]
            reached[:] = 0.0 if opening else -np.inf
            for i in range(0 if opening else size):
                value, start = best[t - 1, i], first[i]
                if first[i + 1] - start == size:
                    for j in range(size):
                        reached[j] = max(reached[j], value + arc_scores[row, start + j])
                else:
                    for arc in range(start, first[i + 1]):
                        target = targets[arc]
                        reached[target] = max(reached[target], value + arc_scores[row, arc])
            for j in range(size):
                best[t, j] = reached[j] + state_scores[t, j]


@vector_kernel
def _trace_back(
    first: np.ndarray,
    arcs: np.ndarray,
    sources: np.ndarray,
    arc_scores: np.ndarray,
    bounds: np.ndarray,
    best: np.ndarray,
) -> np.ndarray:
    """Finding each winner again costs less than keeping back-pointers for every state."""
    path = np.zeros(len(best), np.int64)
    for sequence in range(len(bounds) - 1):
        last = bounds[sequence + 1] - 1
        for j in range(best.shape[1]):
            if best[last, j] > best[last, path[last]]:
                path[last] = j
        for t in range(last, bounds[sequence], -1):
            row, top = min(t, len(arc_scores) - 1), -np.inf
            for place in range(first[path[t]], first[path[t] + 1]):
                score = best[t - 1, sources[place]] + arc_scores[row, arcs[place]]
                if score > top:
                    top, path[t - 1] = score, sources[place]
    return path
