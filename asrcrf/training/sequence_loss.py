"""The conditional-likelihood loss of a transcript, whatever model scores the frames."""

import operator
from typing import NamedTuple

import numpy as np

from asrcrf.search.forward_backward import forward_backward
from asrcrf.search.graph import Graph, expand
from asrcrf.search.phone_bigram import phone_loop, restrict_loop
from asrcrf.search.topology import HmmSet


class Loss(NamedTuple):
    """A loss, and its gradient with respect to each of these."""

    value: float
    scores: np.ndarray
    transitions: np.ndarray
    bigram: np.ndarray


class SequenceLoss:
    """log Z(all phone strings) - log Z(those that spell the transcript).

    The second sum's paths are among the first's, so the loss is never negative, up to what the
    beam drops.
    """

    def __init__(self, hmms: HmmSet, beam: float) -> None:
        self._hmms, self._beam = hmms, beam
        self.all_strings = expand(phone_loop(len(hmms.phones)), hmms)

    def transcript_graph(self, phone_arcs: np.ndarray) -> Graph:
        return expand(restrict_loop(len(self._hmms.phones), phone_arcs), self._hmms)

    def __call__(
        self,
        transcript: Graph,
        scores: np.ndarray,
        transitions: np.ndarray,
        bigram: np.ndarray,
        margins: np.ndarray | float = 0.0,
    ) -> Loss:
        """`margins` (frames, columns) favour rivals, so that the transcript must win by more."""

        def expectations(graph: Graph, scores: np.ndarray) -> Loss:
            paths = forward_backward(graph, graph.weigh(transitions, bigram), scores, self._beam)
            return Loss(
                paths.total,
                paths.columns,
                graph.tally("label", paths.arcs, len(transitions)),
                graph.tally("feature", paths.arcs, len(bigram)),
            )

        free, clamped = (
            expectations(self.all_strings, scores + margins),
            expectations(transcript, scores),
        )
        return Loss(*map(operator.sub, free, clamped))
