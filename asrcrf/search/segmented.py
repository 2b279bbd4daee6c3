"""Graphs for speech whose phone boundaries are given.

The HMMs are left-to-right monophones with equally many states. A phone's prior is the row of the
phone bigram for the start of an utterance, since every segment stands alone.
"""

from dataclasses import dataclass

import numpy as np

from asrcrf.data.ragged import owned_ranges
from asrcrf.search.arcs import NONE, arc_columns
from asrcrf.search.forward_backward import Posteriors, forward_backward
from asrcrf.search.graph import Graph, expand
from asrcrf.search.topology import HmmSet, left_to_right, monophones

_ONE_FRAME = ((NONE, 0), (0, NONE))


@dataclass(frozen=True, eq=False)
class SegmentedTranscript(Graph):
    lengths: np.ndarray  # Of the segments, in frames.


def states_of(hmms: HmmSet) -> int:
    return int(hmms.first_state[1])


def is_plain(hmms: HmmSet) -> bool:
    """Whether the HMMs are of the one kind that these graphs take."""
    plain = monophones(hmms.phones, [left_to_right(states_of(hmms))] * len(hmms.phones))
    same_phones = np.array_equal(hmms.tying, plain.tying)
    return same_phones and np.array_equal(hmms.transitions, plain.transitions)


def stretch(edges: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames of segments `edges[k]:edges[k + 1]`, end to end, and how many each has.

    A segment with fewer than `least` frames repeats them evenly. One with none takes the frame at
    which it lies.
    """
    own = np.diff(edges)
    lengths = np.maximum(own, least)
    segment, place = owned_ranges(np.zeros_like(lengths), lengths)
    frames = edges[segment] + (2 * place + 1) * own[segment] // (2 * lengths[segment])
    return np.minimum(frames, edges[-1] - 1), lengths


def segmented_transcript(
    hmms: HmmSet, phones: np.ndarray, lengths: np.ndarray, *, priors: bool
) -> SegmentedTranscript:
    """The paths in which phone `k` takes exactly `lengths[k]` frames, with or without its prior.

    A node is a state together with the number of loops taken so far in its segment, so the graph
    keeps time by itself, and any trainer can use it.
    """
    states = states_of(hmms)
    sizes = (lengths - states + 1) * states
    junctions = np.cumsum([0, *(sizes + 1)])
    segment, node = owned_ranges(junctions[:-1] + 1, sizes)
    loops, state = np.divmod(node - junctions[segment] - 1, states)
    column = np.full(junctions[-1] + 1, NONE, np.int32)
    column[node] = hmms.state_column[hmms.first_state[phones[segment]] + state]

    entry = hmms.first_transition[phones]
    loop = entry[segment] + 1 + 2 * state
    may_loop = loops < lengths[segment] - states
    may_advance = (state < states - 1) | ~may_loop
    feature = _prior_features(hmms)[phones] if priors else NONE
    arcs = np.concatenate(
        [
            arc_columns(junctions[:-1], target=junctions[:-1] + 1, label=entry, feature=feature),
            arc_columns(node, target=node + states, label=loop)[may_loop],
            arc_columns(node, target=node + 1, label=loop + 1)[may_advance],
        ]
    )
    return SegmentedTranscript(arcs[np.argsort(arcs["source"], kind="stable")], column, lengths)


class SegmentLoop:
    """Any phone in each segment.

    One pass serves a whole utterance: an extra frame lies between segments, which only a separator
    with a column of its own can read.
    """

    def __init__(self, hmms: HmmSet) -> None:
        count = len(hmms.phones)
        topologies = [left_to_right(states_of(hmms))] * count
        phone_arcs = [
            arc_columns(
                np.zeros(count), target=1, label=np.arange(count), feature=_prior_features(hmms)
            ),
            arc_columns(np.ones(2), target=np.array([0, 2]), label=np.array([count, NONE])),
        ]
        graph = expand(
            np.concatenate(phone_arcs), monophones([*hmms.phones, ""], [*topologies, _ONE_FRAME])
        )
        arcs = graph.arcs.copy()
        arcs["label"][arcs["label"] >= len(hmms.transitions)] = NONE
        self.graph, self._hmms = Graph(arcs, graph.column), hmms

    def sum_paths(
        self, weights: np.ndarray, scores: np.ndarray, lengths: np.ndarray, beam: float
    ) -> Posteriors:
        """As `forward_backward`. The total is the sum of the segments' totals."""
        rows = np.arange(len(scores)) + np.repeat(np.arange(len(lengths)), lengths)
        spaced = np.full((rows[-1] + 1, scores.shape[1] + 1), -np.inf, np.float32)
        spaced[rows, :-1] = scores
        spaced[np.cumsum(lengths + 1)[:-1] - 1, -1] = 0
        paths = forward_backward(self.graph, weights, spaced, beam)
        return paths._replace(columns=paths.columns[rows, :-1])

    def phone_posteriors(
        self, weights: np.ndarray, scores: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """(segments, phones), with nothing pruned."""
        columns = self.sum_paths(weights, scores, lengths, np.inf).columns
        first_states = self._hmms.state_column[self._hmms.first_state[:-1]]
        return columns[np.cumsum(lengths) - lengths][:, first_states]


def _prior_features(hmms: HmmSet) -> np.ndarray:
    count = len(hmms.phones)
    return count * (count + 1) + np.arange(count)
