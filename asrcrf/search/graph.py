"""The time-synchronous graph of HMM states on which every search runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.search.arcs import ARC, NONE
from asrcrf.search.context import choose_hmms
from asrcrf.search.states import lay_out_states
from asrcrf.search.topology import HmmSet

_NO_FEATURES = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Graph:
    """Arcs labelled with transition ids, between nodes that read a score column or nothing.

    An arc into a node with a column takes a frame and adds that column's score. An arc into a
    node without one (a junction) takes no time, and always leads to a higher node. Arcs are
    sorted by source, those that take a frame first. Building a graph checks all this, since the
    kernels check nothing.
    """

    arcs: np.ndarray
    column: np.ndarray

    def __post_init__(self) -> None:
        if not (
            self.arcs.dtype == ARC
            and self.column.dtype == np.int32
            and self.column.min() >= NONE == self.column[0] == self.column[-1]
            and len(self.first_arc)
        ):
            raise ValueError("the graph's arcs are out of range or out of order")

    @cached_property
    def first_arc(self) -> np.ndarray:
        """Where node n's arcs start: [2n] those that take a frame, [2n + 1] the others."""
        return _first_arcs(self.arcs, self.column)

    @cached_property
    def depth(self) -> np.ndarray:
        """The most arcs that lead to each node without taking a frame. The end is deepest."""
        return _depths(self.first_arc, self.targets)

    @cached_property
    def extent(self) -> tuple[int, int, int]:
        """How many transitions, words and features the arcs need."""
        return _extent(self.arcs)

    @cached_property
    def targets(self) -> np.ndarray:
        """Unsigned, so that kernels index with them without testing for negative numbers."""
        return self.arcs["target"].astype(np.uint32)

    @cached_property
    def columns_read(self) -> np.ndarray:
        return np.unique(self.column)[1:]

    @cached_property
    def last_column(self) -> int:
        return int(self.column.max())

    def __getstate__(self) -> dict[str, Any]:
        """Training reads a graph from disk in every pass, so what searches need goes with it."""
        for name in ("depth", "columns_read", "last_column"):
            getattr(self, name)
        return vars(self)

    def columns_along(self, path: np.ndarray) -> np.ndarray:
        """The column that each frame reads, given the arcs of a path."""
        columns = self.column[path["target"]]
        return columns[columns != NONE]

    def weigh(
        self, transitions: np.ndarray, features: np.ndarray = _NO_FEATURES, word_bonus: float = 0.0
    ) -> np.ndarray:
        """Each arc's score: its fixed weight, its transition's, its LM feature's and any bonus."""
        return _weigh(self.arcs, transitions, features, float(word_bonus))

    def tally(
        self, arc_counts: np.ndarray, transitions: np.ndarray, features: np.ndarray = _NO_FEATURES
    ) -> None:
        """Add `arc_counts` to those of each arc's transition and feature: `weigh` in reverse."""
        _tally(self.arcs, arc_counts, transitions, features)

    def check(self, weights: np.ndarray, scores: np.ndarray) -> None:
        """Refuse arc weights and frame scores that would take a kernel out of bounds."""
        if weights.shape != self.arcs.shape:
            raise ValueError(f"{weights.shape} weights for {len(self.arcs)} arcs")
        if scores.ndim != 2 or self.last_column >= scores.shape[1]:
            raise ValueError(f"scores of shape {scores.shape} lack columns that the graph reads")


def expand(phone_arcs: np.ndarray, hmms: HmmSet) -> Graph:
    """Replace each phone of a phone graph by the states of its HMM."""
    return expand_hmms(choose_hmms(hmms.place_in_words(phone_arcs), hmms.tying), hmms)


def expand_hmms(hmm_arcs: np.ndarray, hmms: HmmSet) -> Graph:
    """Replace each HMM by its states."""
    return Graph(*lay_out_states(hmm_arcs, hmms))


def sorted_graph(arcs: np.ndarray, column: np.ndarray) -> Graph:
    runs = 2 * arcs["source"].astype(np.int64) + (column[arcs["target"]] == NONE)
    return Graph(arcs[np.argsort(runs, kind="stable")], column)


@kernel
def _first_arcs(arcs: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Empty if an arc is out of range or out of order."""
    first, run = np.zeros(2 * len(column) + 1, np.uint32), 0
    for place, arc in enumerate(arcs):
        if min(arc.source, arc.target) < 0 or max(arc.source, arc.target) >= len(column):
            return first[:0]
        takes_time = column[arc.target] != NONE
        own_run = 2 * arc.source + (not takes_time)
        if own_run < run or not (takes_time or arc.source < arc.target):
            return first[:0]
        while run < own_run:
            run += 1
            first[run] = place
    first[run + 1 :] = len(arcs)
    return first


@kernel
def _depths(first_arc: np.ndarray, targets: np.ndarray) -> np.ndarray:
    depth, deepest = np.zeros(len(first_arc) // 2, np.int32), 0
    for node in range(len(depth)):
        deepest = max(deepest, depth[node])
        for arc in range(first_arc[2 * node + 1], first_arc[2 * node + 2]):
            depth[targets[arc]] = max(depth[targets[arc]], depth[node] + 1)
    depth[-1] = deepest + 1
    return depth


@kernel
def _extent(arcs: np.ndarray) -> tuple[int, int, int]:
    label = word = feature = NONE
    for arc in arcs:
        if min(arc.label, arc.word, arc.feature) < NONE or not np.isfinite(arc.weight):
            raise ValueError("the graph has a negative index, or a weight that is not finite")
        label, word, feature = max(label, arc.label), max(word, arc.word), max(feature, arc.feature)
    return label + 1, word + 1, feature + 1


@kernel
def _weigh(
    arcs: np.ndarray, transitions: np.ndarray, features: np.ndarray, word_bonus: float
) -> np.ndarray:
    weights = np.empty(len(arcs))
    for place, arc in enumerate(arcs):
        _check_indices(arc, len(transitions), len(features))
        weights[place] = arc.weight
        if arc.label >= 0:
            weights[place] += transitions[arc.label]
        if arc.feature >= 0:
            weights[place] += features[arc.feature]
        if arc.word >= 0:
            weights[place] += word_bonus
    return weights


@kernel
def _tally(
    arcs: np.ndarray, counts: np.ndarray, transitions: np.ndarray, features: np.ndarray
) -> None:
    for arc, count in zip(arcs, counts):  # noqa: B905 (numba's zip has no `strict`)
        _check_indices(arc, len(transitions), len(features))
        if arc.label >= 0:
            transitions[arc.label] += count
        if arc.feature >= 0:
            features[arc.feature] += count


@subroutine
def _check_indices(arc: np.record, transitions: int, features: int) -> None:
    if arc.label >= transitions or arc.feature >= features:
        raise ValueError("the graph needs more weights than were given")
