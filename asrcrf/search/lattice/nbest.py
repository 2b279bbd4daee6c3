"""The best paths with distinct word strings."""

import heapq

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import EPSILON, LatticeGraph, Lattices
from asrcrf.data.ragged import offsets
from asrcrf.search.lattice.best import path_lattices
from asrcrf.search.lattice.paths import Paths, best_scores
from asrcrf.search.lattice.scales import UNSCALED, Scales


def nbest_paths(lattices: Lattices, n: int, scales: Scales = UNSCALED) -> tuple[Paths, np.ndarray]:
    """Up to `n` paths of each lattice, best first, and (lattices,) how many each has.

    An empty lattice has one, with no end, so that no utterance is lost.
    """
    arc_scores, final_scores = scales.scores(lattices)
    _, to_end = best_scores(lattices.graph, arc_scores, final_scores)
    first_out = np.searchsorted(lattices.arc_source, np.arange(len(to_end) + 1))
    words = lattices.arc_word.astype(np.int64)  # As wide as the other half of a key.
    counts, lengths, arcs, ends, scores = _search(
        lattices.graph, first_out, words, arc_scores, final_scores, to_end, n
    )
    return Paths(offsets(lengths), arcs, ends, scores), counts


def nbest_list(lattices: Lattices, n: int, scales: Scales = UNSCALED) -> Lattices:
    """Each path as a lattice named `ID-RANK`, from 1."""
    paths, counts = nbest_paths(lattices, n, scales)
    pairs = zip(lattices.ids, counts, strict=True)
    ids = [f"{key}-{rank + 1}" for key, count in pairs for rank in range(count)]
    return path_lattices(lattices, paths, ids)


@kernel
def _search(
    graph: LatticeGraph,
    first_out: np.ndarray,
    words: np.ndarray,
    arc_scores: np.ndarray,
    final_scores: np.ndarray,
    to_end: np.ndarray,
    n: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A* with the exact score to the end, so that partial paths leave the queue best first.

    A partial path is dropped if a better one had the same node and words, or if `n` better ones
    had the same node. That bounds the work by `n` times the arcs, however many paths tie.
    A queue entry is (cost of the best completion, the step before, arc or -1 to end); a step is
    (the step before, arc, node, words so far as a number), with its score in `reached`.
    """
    counts = np.zeros(len(graph.first_node) - 1, np.int64)
    visits = np.zeros(len(to_end), np.int64)
    lengths, arcs, ends, scores = [0][:0], [0][:0], [0][:0], [0.0][:0]
    for lattice in range(len(counts)):
        start = graph.first_node[lattice]
        steps, reached, queue = [(-1, -1, start, 0)], [0.0], [(0.0, 0, 0)][:0]
        strings, seen = {(-1, -1): 0}, {(-2, -2): True}
        is_new = start < graph.first_node[lattice + 1]
        while counts[lattice] < n:
            if is_new:
                step, node = len(steps) - 1, steps[-1][2]
                for arc in range(first_out[node], first_out[node + 1]):
                    ahead = arc_scores[arc] + to_end[graph.target[arc]]
                    heapq.heappush(queue, (-(reached[step] + ahead), step, arc))
                if final_scores[node] > -np.inf:
                    heapq.heappush(queue, (-(reached[step] + final_scores[node]), step, -1))
            if not queue:
                break
            cost, step, arc = heapq.heappop(queue)
            node, string = graph.target[arc] if arc >= 0 else -1, steps[step][3]
            if arc >= 0 and words[arc] != EPSILON:
                string = strings.setdefault((string, words[arc]), len(strings))
            is_new = (node, string) not in seen and (arc < 0 or visits[node] < n)
            seen[node, string] = True
            if is_new and arc >= 0:
                visits[node] += 1
                steps.append((step, arc, node, string))
                reached.append(reached[step] + arc_scores[arc])
            elif is_new:
                is_new, before = False, len(arcs)
                counts[lattice] += 1
                ends.append(steps[step][2])
                scores.append(-cost)
                while step:
                    arcs.insert(before, steps[step][1])
                    step = steps[step][0]
                lengths.append(len(arcs) - before)
        if not counts[lattice]:
            counts[lattice] = 1
            lengths.append(0)
            ends.append(-1)
            scores.append(-np.inf)
    return counts, np.array(lengths), np.array(arcs), np.array(ends), np.array(scores)
