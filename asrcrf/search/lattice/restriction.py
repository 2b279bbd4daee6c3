"""The paths of lattices that spell given words, each exactly once."""

from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import EPSILON, LatticeGraph


class Restriction(NamedTuple):
    """A graph whose nodes pair an old node with the number of words said so far."""

    graph: LatticeGraph
    arc_origin: np.ndarray
    node_origin: np.ndarray
    is_complete: np.ndarray  # (nodes,) have all the words been said?

    def scores(self, arcs: np.ndarray, endings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores of the old arcs and endings, for this graph."""
        return arcs[self.arc_origin], np.where(self.is_complete, endings[self.node_origin], -np.inf)


def restrict(
    graph: LatticeGraph, is_final: np.ndarray, arc_word: np.ndarray, sentences: list[list[int]]
) -> Restriction:
    """Lattice `i` keeps the paths that spell `sentences[i]`, and is empty if none does."""
    if (len(sentences), len(is_final), len(arc_word)) != (
        len(graph.first_node) - 1, graph.first_node[-1], len(graph.source),
    ):  # fmt: skip
        raise ValueError("there must be a sentence for each lattice and a word for each arc")
    nodes, arcs = [np.zeros((0, 2), np.int64)], [np.zeros((0, 3), np.int64)]
    first_node, first_arc = [0], [0]
    for lattice, sentence in enumerate(sentences):
        words = np.array(sentence, np.int64)
        new_nodes, new_arcs = _restrict(graph, is_final, arc_word, lattice, words)
        new_arcs[:, 1:] += first_node[-1]
        nodes.append(new_nodes)
        arcs.append(new_arcs)
        first_node.append(first_node[-1] + len(new_nodes))
        first_arc.append(first_arc[-1] + len(new_arcs))
    node_origin, remaining = np.concatenate(nodes).T.copy()
    arc_origin, source, target = np.concatenate(arcs).T.astype(np.int32, order="C")
    arrays = np.array(first_node), np.array(first_arc), source, target
    for array in arrays:  # As in `Lattices`, so that the same compiled kernels serve both.
        array.flags.writeable = False
    return Restriction(LatticeGraph(*arrays), arc_origin, node_origin, remaining == 0)


@kernel
def _restrict(
    graph: LatticeGraph, is_final: np.ndarray, arc_word: np.ndarray, lattice: int, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (old node, words remaining) and of (old arc, source, target).

    `ends[n, j]` says that some path from node n to an ending spells `words[j:]`.
    """
    start, size = graph.first_node[lattice], len(words)
    count = graph.first_node[lattice + 1] - start
    first, last = graph.first_arc[lattice], graph.first_arc[lattice + 1]
    ends = np.zeros((count, size + 1), np.bool_)
    for node in range(count):
        ends[node, size] = is_final[start + node]
    room = 0
    for arc in range(last - 1, first - 1, -1):
        step = int(arc_word[arc] != EPSILON)
        for j in range(size + 1 - step):
            if ends[graph.target[arc] - start, j + step] and (
                not step or words[j] == arc_word[arc]
            ):
                ends[graph.source[arc] - start, j] = True
                room += 1

    reached, number = np.zeros_like(ends), np.empty(ends.shape, np.int32)
    nodes, arcs = np.empty((room + 1, 2), np.int64), np.empty((room, 4), np.int64)
    node_count = arc_count = 0
    if count:
        reached[0, 0] = ends[0, 0]
    for node in range(count):
        end = first
        while end < last and graph.source[end] == start + node:
            end += 1
        for j in range(size + 1):
            if reached[node, j]:
                number[node, j] = node_count
                nodes[node_count, 0], nodes[node_count, 1] = start + node, size - j
                for arc in range(first, end):
                    target, after = graph.target[arc] - start, j + int(arc_word[arc] != EPSILON)
                    is_next = after == j or (j < size and words[j] == arc_word[arc])
                    if is_next and ends[target, after]:
                        reached[target, after] = True
                        arcs[arc_count, 0], arcs[arc_count, 1] = arc, node_count
                        arcs[arc_count, 2], arcs[arc_count, 3] = target, after
                        arc_count += 1
                node_count += 1
        first = end
    for arc in range(arc_count):
        arcs[arc, 2] = number[arcs[arc, 2], arcs[arc, 3]]
    return nodes[:node_count], arcs[:arc_count, :3]
