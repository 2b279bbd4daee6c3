"""Which states and transitions each phone has, and which score column each state reads."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END
from asrcrf.search.context import number_rows

# A phone's transitions, as (state, next state). NONE is outside: before entry and after exit.
Topology = tuple[tuple[int, int], ...]

# A phone's position in its word is the marks on its arc. This further one is that of a pause.
NO_WORD = (WORD_BEGIN | WORD_END) + 1


def left_to_right(states: int) -> Topology:
    """Each state loops or moves on, so the phone lasts at least `states` frames."""
    inside = [(state, state + step) for state in range(states) for step in (0, 1)]
    return ((NONE, 0), *inside[:-1], (states - 1, NONE))


@dataclass(frozen=True, eq=False)
class HmmSet:
    """The structure of a set of phone HMMs, without any weight.

    tying             (lefts, phones, rights): the HMM of a phone between two neighbours. An outer
                      axis has length 1 where that side is ignored. Otherwise it has one place per
                      phone and a last one for the edge of the utterance.
    first_state       (hmms + 1,): HMM `h` owns states `first_state[h]:first_state[h + 1]`
    state_column      (states,): the score column that a state reads; tied states share one
    first_transition  (hmms + 1,): likewise for transitions
    transitions       (transitions, 2): the state that each leaves and enters; NONE is outside
    variants          (variants, 2): a phone and its position in the word; empty if position is
                      ignored. Otherwise the places on the axes of `tying` are these variants.

    A transition's place in the table is its transition id.
    """

    phones: tuple[str, ...]
    tying: np.ndarray
    first_state: np.ndarray
    state_column: np.ndarray
    first_transition: np.ndarray
    transitions: np.ndarray
    variants: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))

    def __post_init__(self) -> None:
        if not self._holds_together():
            raise ValueError("the HMMs' arrays are out of range, or do not fit one another")

    def _holds_together(self) -> bool:
        """Kernels follow these indices without checking them."""
        places, hmms = len(self.variants) or len(self.phones), len(self.first_state) - 1
        lefts, middles, rights = self.tying.shape
        if not (
            middles == places
            and {lefts, rights} <= {1, places + 1}
            and _within(self.tying, 0, hmms)
            and _within(self.variants, 0, [len(self.phones), NO_WORD + 1])
            and _within(self.state_column, 0, np.inf)
            and self.first_transition.shape == (hmms + 1,)
            and _cuts(self.first_state, len(self.state_column))
            and _cuts(self.first_transition, len(self.transitions))
            and self.state_column.ndim == 1
            and self.transitions.shape[1:] == self.variants.shape[1:] == (2,)
        ):
            return False
        owner = np.repeat(np.arange(hmms), np.diff(self.first_transition))[:, None]
        first, outside = self.first_state[owner], self.transitions == NONE
        states = np.where(outside, first, self.transitions)
        return _within(states, first, self.first_state[owner + 1]) and not outside.all(axis=1).any()

    @property
    def columns(self) -> int:
        return int(self.state_column.max()) + 1

    @cached_property
    def hmm_variant(self) -> np.ndarray:
        """Each HMM's place on the middle axis of `tying`."""
        variants = np.zeros(len(self.first_state) - 1, np.int32)
        variants[self.tying] = np.arange(self.tying.shape[1])[:, None]
        return variants

    @cached_property
    def hmm_phone(self) -> np.ndarray:
        return self.variants[self.hmm_variant, 0] if len(self.variants) else self.hmm_variant

    @cached_property
    def variant_at(self) -> np.ndarray:
        """(phones, marks): the variant that an arc stands for.

        A pause and the inside of a word both have no marks. A phone that can be either is a pause.
        """
        phone, position = self.variants.T
        table = np.full((len(self.phones), NO_WORD + 1), NONE, np.int32)
        table[phone, position] = np.arange(len(phone))
        table, pause = table[:, :NO_WORD], table[:, NO_WORD:]
        table[pause[:, 0] != NONE, 0] = NONE
        return np.where(table == NONE, pause, table)

    def place_in_words(self, phone_arcs: np.ndarray) -> np.ndarray:
        """Relabel a phone graph with the places that `tying` is indexed by."""
        if not len(self.variants):
            return phone_arcs
        arcs, spoken = phone_arcs.copy(), phone_arcs["label"] != NONE
        arcs["label"][spoken] = self.variant_at[arcs["label"][spoken], arcs["marks"][spoken]]
        return arcs

    @cached_property
    def transition_hmm(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.hmm_phone)), np.diff(self.first_transition))

    @cached_property
    def column_phone(self) -> np.ndarray:
        phones = np.zeros(self.columns, np.int32)
        phones[self.state_column] = np.repeat(self.hmm_phone, np.diff(self.first_state))
        return phones

    def phones_entered(self, transition_ids: np.ndarray) -> np.ndarray:
        """The phone that each transition begins, or NONE."""
        begins = (transition_ids != NONE) & (self.transitions[transition_ids, 0] == NONE)
        return np.where(begins, self.hmm_phone[self.transition_hmm[transition_ids]], NONE)

    def normalise(self, counts: np.ndarray) -> np.ndarray:
        """Log probabilities of the transitions, in proportion to counts from the same state."""
        leaving = self.transitions[:, 0]
        group = np.where(leaving == NONE, len(self.state_column) + self.transition_hmm, leaving)
        return np.log(counts / np.bincount(group, counts)[group])


def _within(indices: np.ndarray, start: ArrayLike, end: ArrayLike) -> bool:
    return indices.dtype.kind == "i" and bool(np.all(indices >= start) and np.all(indices < end))


def _cuts(edges: np.ndarray, total: int) -> bool:
    """Whether `edges` cut `total` things into runs, of which none is empty."""
    rising = edges.ndim == 1 and np.all(np.diff(edges) > 0)
    return bool(rising and _within(edges, 0, total + 1) and (edges[0], edges[-1]) == (0, total))


def tied_hmms(
    phones: Sequence[str], topologies: Sequence[Topology], columns: Sequence[np.ndarray]
) -> HmmSet:
    """One HMM for each distinct row of `columns[phone]`, which is (lefts, rights, states)."""
    state_columns: list[np.ndarray] = []
    tying, transitions = [], []
    states = 0
    for topology, table in zip(topologies, columns, strict=True):
        contexts = table.reshape(-1, table.shape[-1])
        row_of = number_rows(*contexts.T[::-1])
        rows = contexts[np.unique(row_of, return_index=True)[1]]
        tying.append(len(state_columns) + row_of.reshape(table.shape[:2]))
        local = np.array(topology)
        for row in rows:
            state_columns.append(row)
            transitions.append(np.where(local == NONE, NONE, local + states))
            states += len(row)
    return HmmSet(
        tuple(phones),
        np.stack(tying, axis=1).astype(np.int32),
        np.cumsum([0, *map(len, state_columns)], dtype=np.int32),
        np.concatenate(state_columns).astype(np.int32),
        np.cumsum([0, *map(len, transitions)], dtype=np.int32),
        np.concatenate(transitions).astype(np.int32),
    )


def monophones(phones: Sequence[str], topologies: Sequence[Topology]) -> HmmSet:
    """HMMs that ignore context, with a column for each state."""
    edges = np.cumsum([0, *(np.max(topology) + 1 for topology in topologies)])
    columns = [np.arange(start, end)[None, None] for start, end in itertools.pairwise(edges)]
    return tied_hmms(phones, topologies, columns)
