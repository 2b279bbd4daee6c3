"""Kaldi's transition ids, which follow from a set of HMMs alone.

Kaldi sorts the distinct triples (phone, HMM state, pdf), and numbers the transitions out of each
from 1. Its phones are the places on the middle axis of `HmmSet.tying`, counted from 1, and its
pdfs are score columns. So a model that came from Kaldi has Kaldi's own ids without storing them.
"""

from functools import cached_property

import numpy as np

from asrcrf.data.ragged import offsets
from asrcrf.data.transition_model import Hmm, HmmState, TransitionModel
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE
from asrcrf.search.context import number_rows
from asrcrf.search.paths import Spans
from asrcrf.search.topology import HmmSet

# Kaldi's graphs scale the choice between staying and leaving by this, and other choices by 1.
SELF_LOOP_SCALE = 0.1
_FIRST_LOOP_PROBABILITY = 0.75


class KaldiIds:
    """`of_transition` holds the id of each transition of `hmms`; entering a phone has 0."""

    def __init__(self, hmms: HmmSet) -> None:
        self.hmms = hmms
        state_hmm = np.repeat(np.arange(len(hmms.hmm_variant)), np.diff(hmms.first_state))
        place = np.arange(len(state_hmm)) - hmms.first_state[state_hmm]
        triples = np.column_stack([hmms.hmm_variant[state_hmm] + 1, place, hmms.state_column])
        triple_of_state = number_rows(*triples.T[::-1])
        examples = np.unique(triple_of_state, return_index=True)[1]
        self._triples = triples[examples]

        leaves, enters = hmms.transitions.T
        inner = np.flatnonzero(leaves != NONE)
        inner = inner[np.argsort(leaves[inner], kind="stable")]
        ways_out = np.bincount(leaves[inner], minlength=len(state_hmm))
        rank = np.arange(len(inner)) - offsets(ways_out)[leaves[inner]]
        self.of_transition = np.zeros(len(leaves), np.int32)
        first_id = 1 + offsets(ways_out[examples])
        self.of_transition[inner] = first_id[triple_of_state[leaves[inner]]] + rank
        self._triple_of_id = np.repeat(np.arange(len(examples)), ways_out[examples])
        self._is_loop = np.zeros(first_id[-1], bool)
        self._is_loop[self.of_transition[leaves == enters]] = True

        entries = enters[leaves == NONE]
        self.is_expressible = bool(
            np.array_equal(entries, hmms.first_state[:-1])
            and np.array_equal(ways_out, ways_out[examples][triple_of_state])
        )

    @cached_property
    def transition(self) -> np.ndarray:
        """By id, one of the transitions that have it."""
        return np.unique(self.of_transition, return_index=True)[1]

    def require_expressible(self) -> None:
        if not self.is_expressible:
            raise InputError(
                "Kaldi has no transition ids for this model, whose phones begin in several states "
                "or change shape with their context; use a Gaussian model"
            )

    def of_frames(self, transitions: np.ndarray) -> np.ndarray:
        """The ids of whole phones, given the transitions along a path through them.

        As in Kaldi's own files, the way out of a state is written before its self-loops.
        """
        ids = self.of_transition[transitions[transitions != NONE]]
        ids = ids[ids > 0]
        is_loop = self._is_loop[ids]
        visit = np.cumsum(~is_loop) - ~is_loop
        return ids[np.argsort(2 * visit + is_loop, kind="stable")]

    def phones_of(self, ids: np.ndarray) -> Spans:
        """The phones of an alignment, whether self-loops come after the way out or before it."""
        if not (len(ids) and ids.min() > 0 and ids.max() < len(self.transition)):
            raise InputError(f"expected transition ids from 1 to {len(self.transition) - 1}")
        transitions, is_loop = self.transition[ids], self._is_loop[ids]
        triple = self._triple_of_id[ids - 1]
        changes = np.append(True, triple[1:] != triple[:-1])
        is_reordered = not is_loop[changes].any()
        begins_visit = ~is_loop if is_reordered else np.append(True, ~is_loop[:-1])
        exits = self.hmms.transitions[transitions[~is_loop], 1] == NONE
        visits = np.flatnonzero(begins_visit)
        if len(visits) != len(exits) or not exits[-1] or (changes & ~begins_visit).any():
            raise InputError("it is no path through the model's HMMs")
        starts = visits[np.append(True, exits[:-1])]
        phones = self.hmms.hmm_phone[self.hmms.transition_hmm[transitions]]
        ends = np.append(starts[1:], len(ids))
        if not np.array_equal(phones, np.repeat(phones[starts], ends - starts)):
            raise InputError("it is no path through the model's HMMs")
        return Spans(phones[starts], starts, ends)

    def weights(self, log_probability: np.ndarray) -> np.ndarray:
        """The transition weights that, times SELF_LOOP_SCALE, are those of Kaldi's graphs."""
        logs, is_loop = log_probability[1:].astype(np.float64), self._is_loop[1:]
        leaving = self._log_sums(np.where(is_loop, -np.inf, logs))
        weights = np.where(is_loop, logs, leaving + (logs - leaving) / SELF_LOOP_SCALE)
        return np.append(0.0, weights)[self.of_transition]

    def transition_model(self, weights: np.ndarray) -> TransitionModel:
        """The inverse of `weights`. Those that share an id are averaged, and all are normalised."""
        self.require_expressible()
        ids, is_loop = self.of_transition, self._is_loop[1:]
        mean = np.bincount(ids, weights)[1:] / np.bincount(ids)[1:]
        choices = np.where(is_loop, -np.inf, SELF_LOOP_SCALE * mean)
        leaving = self._log_sums(choices)
        logs = np.where(is_loop, mean, choices - leaving + leaving / SELF_LOOP_SCALE)
        states = tuple((phone, state, pdf, pdf) for phone, state, pdf in self._triples.tolist())
        return TransitionModel(self.topology, states, np.append(0, logs - self._log_sums(logs)))

    @cached_property
    def topology(self) -> dict[int, Hmm]:
        examples = np.unique(self.hmms.hmm_variant, return_index=True)[1]
        return {phone: self._states_of(hmm) for phone, hmm in enumerate(examples.tolist(), 1)}

    def _states_of(self, hmm: int) -> Hmm:
        """With the probabilities that Kaldi's training starts from."""
        hmms, states = self.hmms, []
        first, end = hmms.first_state[hmm : hmm + 2].tolist()
        own = hmms.transitions[slice(*hmms.first_transition[hmm : hmm + 2])]
        for state in range(end - first):
            entered = own[own[:, 0] == first + state, 1]
            targets = (np.where(entered == NONE, end, entered) - first).tolist()
            shares = [1 / len(targets)] * len(targets)
            if len(targets) == 2 and targets[0] == state:
                shares = [_FIRST_LOOP_PROBABILITY, 1 - _FIRST_LOOP_PROBABILITY]
            states.append(HmmState(state, state, tuple(zip(targets, shares, strict=True))))
        return (*states, HmmState(-1, -1, ()))

    def _log_sums(self, logs: np.ndarray) -> np.ndarray:
        """For each id from 1, the log-sum over the ids out of the same triple."""
        sums = np.full(len(self._triples), -np.inf)
        np.logaddexp.at(sums, self._triple_of_id, logs)
        return sums[self._triple_of_id]
