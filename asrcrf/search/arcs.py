"""The arc table that word graphs, phone graphs and state graphs share.

A graph starts at node 0 and ends at its highest node. An arc has:

    label    what it reads: a word, a phone or an HMM transition, by the graph's level
    word     the word that it writes, on or just before one of that word's own phones
    marks    whether it begins a word, ends one, or both
    feature  the trainable language-model weight that it adds
    weight   a fixed score, in natural log; higher is better

`NONE` stands for no label (an epsilon arc), no word or no feature.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel

NONE = -1
WORD_BEGIN = 1
WORD_END = 2


class Arc(NamedTuple):
    source: int
    target: int
    label: int = NONE
    word: int = NONE
    marks: int = 0
    feature: int = NONE
    weight: float = 0.0


ARC = np.dtype([(name, np.float64 if name == "weight" else np.int32) for name in Arc._fields])


def arc_table(arcs: Iterable[Arc]) -> np.ndarray:
    return np.array(list(arcs), ARC)


def arc_columns(source: np.ndarray, **fields: np.ndarray | int | float) -> np.ndarray:
    """Make a table from whole columns; those left out take `Arc`'s defaults."""
    arcs = np.empty(len(source), ARC)
    for name, values in {**Arc._field_defaults, "source": source, **fields}.items():
        arcs[name] = values
    return arcs


def end_node(arcs: np.ndarray) -> int:
    return int(arcs["target"].max())


def sort_epsilons(arcs: np.ndarray) -> np.ndarray:
    """Renumber the nodes so that every epsilon arc leads to a higher node.

    No epsilon arc may enter the start node or leave the end node; those two keep their places.
    """
    epsilons = arcs[arcs["label"] == NONE]
    if np.all(epsilons["source"] < epsilons["target"]):
        return arcs
    number = np.argsort(epsilon_order(epsilons, end_node(arcs)))
    renumbered = arcs.copy()
    renumbered["source"], renumbered["target"] = number[arcs["source"]], number[arcs["target"]]
    return renumbered


def epsilon_order(epsilons: np.ndarray, end: int) -> np.ndarray:
    """The nodes from 0 to `end`, in an order in which all these arcs lead onwards."""
    depth = _depths(epsilons["source"].copy(), epsilons["target"].copy(), end + 1)
    depth[end] = end + 1
    return np.argsort(depth, kind="stable")


@kernel
def _depths(sources: np.ndarray, targets: np.ndarray, nodes: int) -> np.ndarray:
    """The most arcs on any path into each node. A node is taken once all arcs into it are."""
    waiting, latest = np.zeros(nodes, np.int64), np.full(nodes, -1, np.int64)
    earlier = np.empty(len(sources), np.int64)  # With `latest`, a list of each node's arcs.
    for arc in range(len(sources)):
        waiting[targets[arc]] += 1
        earlier[arc], latest[sources[arc]] = latest[sources[arc]], arc
    depth, ready, count = np.zeros(nodes, np.int64), np.empty(nodes, np.int64), 0
    for node in range(nodes):
        if waiting[node] == 0:
            ready[count] = node
            count += 1
    for place in range(nodes):
        if place == count:
            raise ValueError("the graph has a cycle of epsilon arcs")
        arc = latest[ready[place]]
        while arc >= 0:
            target = targets[arc]
            depth[target] = max(depth[target], depth[sources[arc]] + 1)
            waiting[target] -= 1
            if waiting[target] == 0:
                ready[count] = target
                count += 1
            arc = earlier[arc]
    return depth
