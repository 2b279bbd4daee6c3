"""From an alignment to a set of tied triphone HMMs."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import map_in_order
from asrcrf.search.arcs import NONE
from asrcrf.search.paths import phone_spans
from asrcrf.search.topology import HmmSet, Topology, tied_hmms
from asrcrf.training.aligned import Columns
from asrcrf.training.examples import Example, pieces
from asrcrf.training.mixtures import flat_gaussians_for
from asrcrf.training.trees import ContextSums, grow_trees

_PIECE_FRAMES = 50_000

Contexts = Mapping[str, np.ndarray]  # By utterance, each frame's phone, state, left and right.


def aligned_contexts(
    hmms: HmmSet, examples: Sequence[Example], paths: Sequence[np.ndarray]
) -> Contexts:
    contexts = {}
    for (key, _, graph), path in zip(examples, paths, strict=True):
        phones, starts, ends = phone_spans(graph, hmms, path)
        padded = np.pad(phones, 1, constant_values=len(hmms.phones))
        phone, left, right = np.repeat([phones, padded[:-2], padded[2:]], ends - starts, axis=1)
        taken = path["label"][graph.column[path["target"]] != NONE]
        state = hmms.transitions[taken, 1] - hmms.first_state[hmms.transition_hmm[taken]]
        contexts[key] = np.column_stack([phone, state, left, right]).astype(np.int16)
    return contexts


def tie_states(
    model: AcousticModel, examples: Sequence[Example], contexts: Contexts, leaves: int
) -> tuple[HmmSet, Columns]:
    """HMMs for `model`'s phones, and the alignment in their terms. Silence ignores its context."""
    standard = flat_gaussians_for(1, (example.frames for example in examples))

    def gather(piece: list[Example]) -> ContextSums:
        return ContextSums.merged((contexts[key], standard.expand(x)) for key, x, _ in piece)

    parts = map_in_order(gather, pieces(examples, _PIECE_FRAMES))
    seen = reduce(lambda *both: ContextSums.merged(both), parts)
    phones = model.hmms.phones
    topologies = [_topology(model.hmms, phone) for phone in range(len(phones))]
    states = [int(np.max(topology)) + 1 for topology in topologies]
    silences = [phones.index(model.silence)] if model.silence else []
    hmms = tied_hmms(phones, topologies, grow_trees(seen, states, leaves, silences))

    def columns(context: np.ndarray) -> np.ndarray:
        phone, state, left, right = context.T
        return hmms.state_column[hmms.first_state[hmms.tying[left, phone, right]] + state]

    return hmms, {key: columns(context) for key, context in contexts.items()}


def _topology(hmms: HmmSet, phone: int) -> Topology:
    """That of the phone's longest HMM, since HTK's models of one phone may differ."""
    hmm = np.argmax(np.diff(hmms.first_state) * (hmms.hmm_phone == phone))
    own = hmms.transitions[hmms.transition_hmm == hmm]
    return tuple(map(tuple, np.where(own == NONE, NONE, own - hmms.first_state[hmm]).tolist()))
