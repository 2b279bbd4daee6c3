"""From an alignment to a set of tied triphone HMMs."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.search.arcs import NONE
from asrcrf.search.topology import HmmSet, Topology, tied_hmms
from asrcrf.spool import Lookup, spooled
from asrcrf.training.aligned import Alignment, Columns
from asrcrf.training.examples import Examples
from asrcrf.training.mixtures import flat_gaussians_for
from asrcrf.training.trees import ContextSums, grow_trees

_PIECE_FRAMES = 50_000

Contexts = Mapping[str, np.ndarray]  # By utterance, each frame's phone, state, left and right.


def aligned_contexts(alignment: Alignment) -> Contexts:
    hmms = alignment.hmms

    def contexts_of(key: str) -> np.ndarray:
        taken = alignment.taken[key]
        taken = taken[hmms.transitions[taken, 1] != NONE]  # Those that read a frame.
        begun = hmms.phones_entered(taken)
        phones = np.pad(begun[begun != NONE], 1, constant_values=len(hmms.phones))
        place = np.cumsum(begun != NONE)
        state = hmms.transitions[taken, 1] - hmms.first_state[hmms.transition_hmm[taken]]
        contexts = phones[place], state, phones[place - 1], phones[place + 1]
        return np.column_stack(contexts).astype(np.int16)

    return Lookup(alignment.taken, contexts_of)


def tie_states(
    model: AcousticModel, examples: Examples, contexts: Contexts, leaves: int
) -> tuple[HmmSet, Columns]:
    """HMMs for `model`'s phones, and the alignment in their terms. Silence ignores its context."""
    standard = flat_gaussians_for(1, map(examples.frames.__getitem__, examples.ids))

    def gather(piece: Examples) -> ContextSums:
        frames = piece.frames
        return ContextSums.merged(
            (contexts[key], standard.expand(frames[key])) for key in piece.ids
        )

    parts = examples.map(gather, _PIECE_FRAMES)
    seen = reduce(lambda *both: ContextSums.merged(both), parts)
    phones = model.hmms.phones
    topologies = [_topology(model.hmms, phone) for phone in range(len(phones))]
    states = [int(np.max(topology)) + 1 for topology in topologies]
    silences = [phones.index(model.silence)] if model.silence else []
    hmms = tied_hmms(phones, topologies, grow_trees(seen, states, leaves, silences))

    def columns(context: np.ndarray) -> np.ndarray:
        phone, state, left, right = context.T
        return hmms.state_column[hmms.first_state[hmms.tying[left, phone, right]] + state]

    return hmms, spooled(contexts, map(columns, contexts.values()))


def _topology(hmms: HmmSet, phone: int) -> Topology:
    """That of the phone's longest HMM, since HTK's models of one phone may differ."""
    hmm = np.argmax(np.diff(hmms.first_state) * (hmms.hmm_phone == phone))
    own = hmms.transitions[hmms.transition_hmm == hmm]
    return tuple(map(tuple, np.where(own == NONE, NONE, own - hmms.first_state[hmm]).tolist()))
