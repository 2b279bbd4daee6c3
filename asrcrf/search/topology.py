"""Which states and transitions each phone has, and which score column each state reads."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asrcrf.search.arcs import NONE

# A phone's transitions, as (state, next state). NONE is outside: before entry and after exit.
Topology = tuple[tuple[int, int], ...]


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

    A transition's place in the table is its transition id.
    """

    phones: tuple[str, ...]
    tying: np.ndarray
    first_state: np.ndarray
    state_column: np.ndarray
    first_transition: np.ndarray
    transitions: np.ndarray

    @property
    def columns(self) -> int:
        return int(self.state_column.max()) + 1

    @cached_property
    def hmm_phone(self) -> np.ndarray:
        phones = np.zeros(len(self.first_state) - 1, np.int32)
        phones[self.tying] = np.arange(len(self.phones))[:, None]
        return phones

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


def tied_hmms(
    phones: Sequence[str], topologies: Sequence[Topology], columns: Sequence[np.ndarray]
) -> HmmSet:
    """One HMM for each distinct row of `columns[phone]`, which is (lefts, rights, states)."""
    state_columns: list[np.ndarray] = []
    tying, transitions = [], []
    states = 0
    for topology, table in zip(topologies, columns, strict=True):
        rows, row_of = np.unique(table.reshape(-1, table.shape[-1]), axis=0, return_inverse=True)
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
