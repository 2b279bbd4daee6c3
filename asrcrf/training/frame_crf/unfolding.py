"""A trained chain CRF as phone HMMs, so that the graph search can join it to a lexicon and an LM.

Label `phone * states + state` is a left-to-right state; the number after the last label is the
edge of the utterance. Every labelling keeps its score:

- State features give a frame's score, and pair biases weigh transitions and the phone bigram.
- Features of a pair need the label before. A state then splits in two, for its first frame and
  for the rest, and a phone has an HMM for each phone to its left.
- Biases of a triple weigh the transitions between split states, and need the phone to the right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from asrcrf.models.chain.conjunctions import ConjunctionEncoder, Conjunctions
from asrcrf.models.detectors import Affine
from asrcrf.search.arcs import NONE
from asrcrf.search.phone_bigram import estimate_bigram
from asrcrf.search.topology import HmmSet, left_to_right
from asrcrf.training.chain.estimator import ChainCRF

# With one state, a doubled phone has the labels of a long one, so the CRF has no score for it.
_DOUBLING = -20.0


class Unfolded(NamedTuple):
    hmms: HmmSet
    linear: Affine  # from the CRF's inputs to the score columns
    transitions: np.ndarray
    phone_bigram: np.ndarray
    column_labels: np.ndarray
    tests: Conjunctions | None  # If there are any, they are the CRF's inputs.


@dataclass(frozen=True)
class Layout:
    phones: tuple[str, ...]
    states: int

    @property
    def edge(self) -> int:
        return len(self.phones) * self.states

    @property
    def firsts(self) -> np.ndarray:
        """The label that begins each phone, and then the edge."""
        return np.arange(0, self.edge + 1, self.states)

    @property
    def lasts(self) -> np.ndarray:
        return np.append(self.firsts[1:] - 1, self.edge)

    def allowed_pairs(self) -> list[tuple[int | None, int | None]]:
        """As `ChainCRF` takes them, with None for the edge."""
        loops = [(label, label) for label in range(self.edge)]
        steps = [(label - 1, label) for label in range(self.edge) if label % self.states]
        ends, starts = ([*labels[:-1].tolist(), None] for labels in (self.lasts, self.firsts))
        return [*loops, *steps, *product(ends, starts)][:-1]


def unfold(crf: ChainCRF, layout: Layout, strings: Sequence[np.ndarray]) -> Unfolded:
    """`crf` was trained on these strings of phone numbers."""
    weights = _Weights(crf, layout.edge)
    hmms, before, label, right = _structure(layout, weights.has_observed, weights.has_triples)
    source, target = hmms.transitions.T
    hmm, enters, exits = hmms.transition_hmm, source == NONE, target == NONE

    crossings = weights.pairs[np.ix_(layout.lasts, layout.firsts)]
    leaving, entering = _phone_terms(crossings, strings)
    bigram = crossings - leaving[:, None] - entering
    if layout.states == 1:
        np.fill_diagonal(bigram[:-1, :-1], _DOUBLING)
    phone = hmms.hmm_phone[hmm]
    inside = weights.pairs[label[source], label[target]]
    transitions = np.select([enters, exits], [entering[phone], leaving[phone]], inside)
    if weights.has_triples:
        after = np.where(exits, right[hmm], label[target])
        transitions += np.where(enters, 0, weights.triples[before[source], label[source], after])

    _, readers = np.unique(hmms.state_column, return_index=True)
    columns = weights.states[:, label[readers]]
    if weights.has_observed:
        columns[: len(weights.observed)] += weights.observed[:, before[readers], label[readers]]
    encoder, tests = crf.model_.encoder, None
    if isinstance(encoder, ConjunctionEncoder):
        used = np.flatnonzero(columns.any(axis=1))
        kept = [encoder.conjunctions.tests[number] for number in used.tolist()]
        tests, columns = Conjunctions(encoder.base.width, kept), columns[used]
    linear = Affine.checked(columns, np.zeros(len(readers)))
    return Unfolded(hmms, linear, transitions, bigram, label[readers], tests)


class _Weights:
    """A CRF's weights as arrays over all labels. Those that it never saw have weights of zero."""

    def __init__(self, crf: ChainCRF, edge: int) -> None:
        def table(named: dict, *shape: int) -> np.ndarray:
            array = np.zeros(shape)
            for key, weight in named.items():
                if len(key) == len(shape):
                    array[tuple(edge if part is None else part for part in key)] = weight
            return array

        pairs, seen, size = crf.transition_features_, np.array(crf.classes_), edge + 1
        observed = max((cast(int, key[0]) + 1 for key in pairs if len(key) == 3), default=0)
        self.has_observed, self.has_triples = observed > 0, crf.order == 2
        self.states = np.zeros((crf.model_.encoder.width, size))
        self.states[:, seen] = crf.state_weights_
        self.pairs = table(pairs, size, size)
        self.pairs[edge, seen], self.pairs[seen, edge] = np.nan_to_num(
            [crf.start_weights_, crf.end_weights_], neginf=0
        )
        self.observed = table(pairs, observed, size, size)
        self.triples = table(crf.triple_features_, *[size * self.has_triples] * 3)


def _structure(
    layout: Layout, observed: bool, triples: bool
) -> tuple[HmmSet, np.ndarray, np.ndarray, np.ndarray]:
    """The HMMs; each state's earlier label and own label; and the label that follows each HMM."""
    split, phones = observed or triples, len(layout.phones)
    steps = left_to_right(layout.states)
    if split:  # A node is a step that enters a state, and a transition is two steps in a row.
        nodes = steps[:-1]
        local = [(NONE, 0)] + [
            (nodes.index(step), nodes.index(following) if following in nodes else NONE)
            for step, following in product(nodes, steps)
            if step[1] == following[0]
        ]
    else:
        nodes, local = tuple((state, state) for state in range(layout.states)), list(steps)
    shape = (phones + 1 if split else 1, phones, phones + 1 if triples else 1)
    left, phone, right = np.indices(shape).reshape(3, -1, 1)
    earlier, own = np.transpose(nodes)
    label = (layout.firsts[phone] + own).ravel()
    before = np.where(earlier == NONE, layout.lasts[left], layout.firsts[phone] + earlier).ravel()
    keys = before * layout.edge + label if observed else label
    first_state = np.arange(len(phone) + 1, dtype=np.int32) * len(nodes)
    transitions = np.where(np.equal(local, NONE), NONE, first_state[:-1, None, None] + local)
    hmms = HmmSet(
        layout.phones,
        np.arange(len(phone), dtype=np.int32).reshape(shape),
        first_state,
        np.unique(keys, return_inverse=True)[1].astype(np.int32),
        np.arange(len(phone) + 1, dtype=np.int32) * len(local),
        transitions.reshape(-1, 2).astype(np.int32),
    )
    return hmms, before, label, layout.firsts[right.ravel()]


def _phone_terms(
    crossings: np.ndarray, strings: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `crossings[a, b] = leaving[a] + entering[b] + log P(b | a)` by least squares.

    A word LM replaces the phone bigram, so what the CRF's biases say of single phones must first
    move into their HMMs. Pairs count by their frequency, and the edge's terms stay in the bigram.
    """
    size = len(crossings)
    bigram = estimate_bigram(size - 1, strings)
    counts = np.bincount(np.concatenate(strings), minlength=size) + 1
    trust = np.sqrt(counts[:, None] * np.exp(bigram) * (1 - np.eye(size))).reshape(-1, 1)
    terms = np.hstack([np.eye(size)[side] for side in np.indices((size, size)).reshape(2, -1)])
    fitted = np.linalg.lstsq(trust * terms, trust[:, 0] * (crossings - bigram).ravel())[0]
    leaving, entering = fitted.reshape(2, size)
    leaving[-1] = entering[-1] = 0
    return leaving, entering
