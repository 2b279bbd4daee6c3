"""The softmax-margin loss of lattices, which at a margin of 0 is -log p(target words).

    loss = log sum over all paths of exp(score + margin * cost)
         - log sum over the paths that spell the target of exp(score)

The second paths are among the first and no cost is negative, so neither is the loss.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_words import WordTable
from asrcrf.metrics.edits import count_errors
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.models.segmental.design import Design
from asrcrf.models.segmental.segments import segments_of, spans_of
from asrcrf.search.lattice.paths import forward_backward
from asrcrf.search.lattice.restriction import Restriction, restrict

Targets = Mapping[str, Sequence[Token]]

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Batch:
    """A shard of lattices, ready to train on."""

    design: Design
    numerator: Restriction
    costs: np.ndarray  # (arcs,)

    @classmethod
    def of(cls, design: Design, targets: Targets, normalisation: Normalisation) -> "Batch":
        """Words that `normalisation` makes equal are equally right."""
        lattices, table = design.lattices, WordTable(frozenset([""]))

        def form(word: str) -> str:
            return "".join(normalisation.apply([word]))

        used, arc_word = np.unique(lattices.arc_word, return_inverse=True)
        numbers = [table.number(form(lattices.words[word]) if word else "") for word in used]
        sentences = [
            [
                table.number(word)
                for word in normalisation.apply([one.label for one in targets[key]])
            ]
            for key in lattices.ids
        ]
        arc_word = np.array(numbers, np.int64)[arc_word]
        numerator = restrict(lattices.graph, lattices.is_final, arc_word, sentences)
        return cls(design, numerator, word_costs(lattices, targets, form))

    def loss(self, weights: np.ndarray, margin: float) -> tuple[float, np.ndarray]:
        """The summed loss and its gradient, for weights in the order of the design's names."""
        losses, excess = self._compare(weights, margin)
        return float(losses.sum()), self.design.totals(excess)

    def curvature(self, weights: np.ndarray) -> np.ndarray:
        """Each utterance's gradient squared, summed: a stand-in for the Hessian's diagonal."""
        lattices, excess = self.design.lattices, self._compare(weights, 0.0)[1]
        owner = np.concatenate([lattices.arc_lattice, lattices.node_lattice])
        shape = len(lattices), len(excess)
        by_utterance = sparse.csr_array((excess, (owner, np.arange(len(excess)))), shape)
        return (by_utterance @ self.design.uses @ self.design.values).power(2).sum(axis=0)

    def _compare(self, weights: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """Each lattice's loss, and each item's posterior less that among the target's paths."""
        arcs, endings = self.design.scores(weights)
        every = forward_backward(self.design.lattices.graph, arcs + margin * self.costs, endings)
        right = forward_backward(self.numerator.graph, *self.numerator.scores(arcs, endings))
        kept = (
            right.log_total > -np.inf
        )  # Only an empty lattice has no path that spells its target.
        losses = every.log_total[kept] - right.log_total[kept]
        assert (losses >= -_ROUNDING * (1 + np.abs(every.log_total[kept]))).all()
        excess = np.concatenate([every.arc, every.final])
        excess[: len(arcs)] -= np.bincount(self.numerator.arc_origin, right.arc, len(arcs))
        excess[len(arcs) :] -= np.bincount(self.numerator.node_origin, right.final, len(endings))
        return losses, excess


def word_costs(lattices: Lattices, targets: Targets, form: Callable[[str], str]) -> np.ndarray:
    """(arcs,) the edits between each arc's word and the target words whose midpoints it covers.

    Along a path these add up to at least its word errors, and to just that if the times agree.
    """
    if not lattices.arc_frames.any():
        return np.zeros(len(lattices.arc_word))
    segments = segments_of(lattices, form)
    spans = spans_of(segments, targets, form)
    said = [
        () if word == EPSILON or not name else (name,) for word, name in enumerate(segments.words)
    ]
    pairs = zip(spans.word.tolist(), spans.span.tolist(), strict=True)
    costs = np.array([count_errors(spans.units[span], said[word]) for word, span in pairs], float)
    return np.append(costs[spans.of_segment], 0.0)[segments.of_arc]
