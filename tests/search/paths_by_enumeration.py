"""Slow and plain references for the graph kernels: every path, listed one by one."""

import numpy as np

from asrcrf.search.arcs import NONE, Arc, arc_table
from asrcrf.search.graph import expand
from asrcrf.search.topology import left_to_right, monophones

SKIPPING = ((NONE, 0), (NONE, 1), (0, 0), (0, 1), (1, 0), (1, 1), (0, NONE), (1, NONE))
HMMS = monophones("abc", [left_to_right(1), left_to_right(2), SKIPPING])


def all_paths(graph, frames):
    """Each complete path of so many frames, as its arcs and the columns that it reads."""

    def extend(node, arcs, columns):
        if node == len(graph.column) - 1 and len(columns) == frames:
            yield arcs, columns
        for arc in np.flatnonzero(graph.arcs["source"] == node):
            target = graph.arcs["target"][arc]
            read = columns if graph.column[target] == NONE else [*columns, graph.column[target]]
            if len(read) <= frames:
                yield from extend(target, [*arcs, arc], read)

    return list(extend(0, [], []))


def path_score(path, weights, scores):
    arcs, columns = path
    return weights[arcs].sum() + scores[np.arange(len(columns)), columns].sum(dtype=float)


def strings(arcs, longest):
    """Each complete path of a phone graph, as its labels, its words and its weight."""
    end = arcs["target"].max()

    def extend(node, labels, words, weight):
        if node == end:
            yield labels, words, weight
        for arc in arcs[arcs["source"] == node]:
            more = labels + (int(arc["label"]),) * int(arc["label"] != NONE)
            if len(more) <= longest:
                written = words + (int(arc["word"]),) * int(arc["word"] != NONE)
                yield from extend(arc["target"], more, written, weight + arc["weight"])

    return list(extend(0, (), (), 0.0))


def random_phone_graph(random):
    """Four nodes with loops, and epsilon arcs that go against the numbering."""
    arcs = [Arc(0, 1, 0), Arc(2, 1, weight=-1.0), Arc(1, 3), Arc(0, 2, weight=-0.5)]
    for word in range(3):
        source, target = random.integers(0, 3, 2)
        arcs.append(Arc(source, target, random.integers(3), word, weight=random.normal()))
    return arc_table(arcs)


def random_problem(seed, spread=1.0):
    random = np.random.default_rng(seed)
    graph = expand(random_phone_graph(random), HMMS)
    weights = graph.weigh(random.normal(size=len(HMMS.transitions)))
    scores = spread * random.normal(size=(1 + seed % 4, HMMS.columns))
    return graph, weights, scores.astype(np.float32)
