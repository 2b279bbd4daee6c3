"""The time-synchronous graph of HMM states on which every search runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.ragged import owned_ranges
from asrcrf.search.arcs import ARC, NONE, WORD_BEGIN, WORD_END, arc_columns, end_node, sort_epsilons
from asrcrf.search.context import choose_hmms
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
        source, target, nodes = self.arcs["source"], self.arcs["target"], len(self.column)
        if not (
            self.arcs.dtype == ARC
            and self.column.dtype == np.int32
            and min(source.min(), target.min(), self.column.min() + 1) >= 0
            and max(source.max(), target.max()) < nodes
            and self.column[0] == self.column[-1] == NONE
            and np.all((self.column[target] != NONE) | (source < target))
            and np.all(np.diff(_run_of(self.arcs, self.column)) >= 0)
        ):
            raise ValueError("the graph's arcs are out of range or out of order")

    @cached_property
    def first_arc(self) -> np.ndarray:
        """Where node n's arcs start: [2n] those that take a frame, [2n + 1] the others."""
        runs = np.arange(2 * len(self.column) + 1)
        return np.searchsorted(_run_of(self.arcs, self.column), runs).astype(np.uint32)

    @cached_property
    def targets(self) -> np.ndarray:
        """Unsigned, so that kernels index with them without testing for negative numbers."""
        return self.arcs["target"].astype(np.uint32)

    @cached_property
    def columns_read(self) -> np.ndarray:
        return np.unique(self.column)[1:]

    @cached_property
    def _last_column(self) -> int:
        return int(self.column.max())

    def columns_along(self, path: np.ndarray) -> np.ndarray:
        """The column that each frame reads, given the arcs of a path."""
        columns = self.column[path["target"]]
        return columns[columns != NONE]

    def weigh(self, transitions: np.ndarray, features: np.ndarray = _NO_FEATURES) -> np.ndarray:
        """Each arc's score: its fixed weight, its transition's and its LM feature's."""
        return _weigh(self.arcs, transitions, features)

    def tally(
        self, arc_counts: np.ndarray, transitions: np.ndarray, features: np.ndarray = _NO_FEATURES
    ) -> None:
        """Add `arc_counts` to those of each arc's transition and feature: `weigh` in reverse."""
        _tally(self.arcs, arc_counts, transitions, features)

    def check(self, weights: np.ndarray, scores: np.ndarray) -> None:
        """Refuse arc weights and frame scores that would take a kernel out of bounds."""
        if weights.shape != self.arcs.shape:
            raise ValueError(f"{weights.shape} weights for {len(self.arcs)} arcs")
        if scores.ndim != 2 or self._last_column >= scores.shape[1]:
            raise ValueError(f"scores of shape {scores.shape} lack columns that the graph reads")


def expand(phone_arcs: np.ndarray, hmms: HmmSet) -> Graph:
    """Replace each phone of a phone graph by the states of its HMM."""
    return expand_hmms(choose_hmms(hmms.place_in_words(phone_arcs), hmms.tying), hmms)


def expand_hmms(hmm_arcs: np.ndarray, hmms: HmmSet) -> Graph:
    """Replace each HMM by its states.

    Arcs that take the same HMM to the same node share one copy of its states, so a phone bigram
    costs one copy per phone. A copy sits just before that node, which keeps the nodes of a
    transcript in the order of time.
    """
    arcs = sort_epsilons(hmm_arcs)
    is_epsilon = arcs["label"] == NONE
    epsilons, spoken = arcs[is_epsilon], arcs[~is_epsilon]
    junctions = end_node(arcs) + 1

    shape = (junctions, len(hmms.hmm_phone), WORD_END + 1)
    keys = (spoken["target"], spoken["label"], spoken["marks"] & WORD_END)
    copies, copy_of_arc = np.unique(np.ravel_multi_index(keys, shape), return_inverse=True)
    exit_junction, hmm, end_mark = np.unravel_index(copies, shape)

    # One new start node comes first, since phones may lead back into the old one.
    sizes = np.diff(hmms.first_state)[hmm]
    junction_node = np.cumsum(np.bincount(exit_junction, sizes, junctions).astype(int) + 1)
    state_offset = np.cumsum(sizes) - sizes + exit_junction + 1 - hmms.first_state[hmm]
    copy, state = owned_ranges(hmms.first_state[hmm], sizes)
    column = np.full(junction_node[-1] + 1, NONE, np.int32)
    column[state + state_offset[copy]] = hmms.state_column[state]

    def transitions_of(copies: np.ndarray, entering: bool) -> tuple[np.ndarray, np.ndarray]:
        ids = np.flatnonzero((hmms.transitions[:, 0] == NONE) == entering)
        first = np.searchsorted(ids, hmms.first_transition)
        owner, place = owned_ranges(first[hmm[copies]], np.diff(first)[hmm[copies]])
        return owner, ids[place]

    arc, transition = transitions_of(copy_of_arc, entering=True)
    entries = spoken[arc]
    entries["source"] = junction_node[entries["source"]]
    entries["target"] = hmms.transitions[transition, 1] + state_offset[copy_of_arc[arc]]
    entries["label"] = transition
    entries["marks"] &= WORD_BEGIN

    copy, transition = transitions_of(np.arange(len(copies)), entering=False)
    left, entered = hmms.transitions[transition].T
    exits = entered == NONE
    inside = arc_columns(
        left + state_offset[copy],
        target=np.where(exits, junction_node[exit_junction[copy]], entered + state_offset[copy]),
        label=transition,
        marks=exits * end_mark[copy],
    )

    epsilons["source"] = junction_node[epsilons["source"]]
    epsilons["target"] = junction_node[epsilons["target"]]
    start = arc_columns(np.zeros(1), target=junction_node[0])
    return sorted_graph(np.concatenate([start, entries, inside, epsilons]), column)


def sorted_graph(arcs: np.ndarray, column: np.ndarray) -> Graph:
    return Graph(arcs[np.argsort(_run_of(arcs, column), kind="stable")], column)


def _run_of(arcs: np.ndarray, column: np.ndarray) -> np.ndarray:
    return 2 * arcs["source"].astype(np.int64) + (column[arcs["target"]] == NONE)


@kernel
def _weigh(arcs: np.ndarray, transitions: np.ndarray, features: np.ndarray) -> np.ndarray:
    weights = np.empty(len(arcs))
    for place, arc in enumerate(arcs):
        _check_indices(arc, len(transitions), len(features))
        weights[place] = arc.weight
        if arc.label >= 0:
            weights[place] += transitions[arc.label]
        if arc.feature >= 0:
            weights[place] += features[arc.feature]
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


@kernel
def _check_indices(arc: np.record, transitions: int, features: int) -> None:
    if arc.label >= transitions or arc.feature >= features:
        raise ValueError("the graph needs more weights than were given")
