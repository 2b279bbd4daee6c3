"""The conditional-likelihood loss of a transcript, whatever model scores the frames."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.search.forward_backward import Posteriors, forward_backward
from asrcrf.search.graph import Graph, expand
from asrcrf.search.hmm_loop import hmm_loop
from asrcrf.search.phone_bigram import restrict_loop
from asrcrf.search.topology import HmmSet
from asrcrf.training.examples import Example, Examples, spans

_TRANSCRIPT_BEAM = 15.0  # At least. Its graph is small, and its best path may be far behind.
_WIDENINGS, _SLACK = (1, 2, 4, 16), 0.1


class Loss(NamedTuple):
    """A loss, and its gradient with respect to each of these."""

    value: float
    scores: np.ndarray
    transitions: np.ndarray
    bigram: np.ndarray


class SequenceLoss:
    """log Z(all phone strings) - log Z(those that spell the transcript).

    The second sum's paths are among the first's, so the loss is never negative. If it seems to
    be, the beam has dropped them, and is widened: else training would raise them without end.
    """

    def __init__(self, hmms: HmmSet, beam: float) -> None:
        self._hmms, self._beam = hmms, beam
        self.all_strings = hmm_loop(hmms)

    def transcript_graph(self, phone_arcs: np.ndarray) -> Graph:
        hmms = self._hmms
        return expand(restrict_loop(len(hmms.phones), phone_arcs, len(hmms.variants) > 0), hmms)

    def narrow_to(self, examples: Examples) -> None:
        """With word positions, most HMMs serve no transcript. Spare the sums those."""
        if len(self._hmms.variants):
            self.all_strings = hmm_loop(self._hmms, map(examples.graphs.__getitem__, examples.ids))

    def sum_rivals(
        self, transcript: Graph, weights: np.ndarray, scores: np.ndarray, beam: float
    ) -> Posteriors:
        """Sum over the paths of `all_strings` that compete with `transcript`: here, all of them."""
        return forward_backward(self.all_strings, weights, scores, beam)

    def __call__(
        self,
        transcript: Graph,
        scores: np.ndarray,
        transitions: np.ndarray,
        bigram: np.ndarray,
        margins: np.ndarray | float = 0.0,
    ) -> Loss:
        """`margins` (frames, columns) favour rivals, so that the transcript must win by more."""
        weights = transcript.weigh(transitions, bigram)
        clamped = forward_backward(transcript, weights, scores, max(self._beam, _TRANSCRIPT_BEAM))
        weights, favoured = self.all_strings.weigh(transitions, bigram), scores + margins
        for factor in _WIDENINGS:
            free = self.sum_rivals(transcript, weights, favoured, factor * self._beam)
            if free.total > clamped.total - _SLACK:
                break
        counts = np.zeros(len(transitions)), np.zeros(len(bigram))
        self.all_strings.tally(free.arcs, *counts)
        transcript.tally(-clamped.arcs, *counts)
        return Loss(free.total - clamped.total, free.columns - clamped.columns, *counts)

    def of_batch(
        self,
        model: AcousticModel,
        examples: Sequence[Example],
        scores: np.ndarray,
        references: Mapping[str, np.ndarray],
        margin: float,
    ) -> Loss:
        """The summed loss of examples whose `scores` lie end to end.

        A rival gets `margin` for each frame on which it leaves the columns of `references`.
        """
        margins = np.full_like(scores, margin)
        reference = np.concatenate([references[example.id] for example in examples])
        margins[np.arange(len(scores)), reference] = 0
        weights = model.transitions, model.phone_bigram.ravel()
        places = spans([len(example.frames) for example in examples])
        losses = [
            self(example.graph, scores[span], *weights, margins[span])
            for example, span in zip(examples, places, strict=True)
        ]
        values, shares, transitions, bigram = zip(*losses, strict=True)
        return Loss(sum(values), np.concatenate(shares), np.sum(transitions, 0), np.sum(bigram, 0))
