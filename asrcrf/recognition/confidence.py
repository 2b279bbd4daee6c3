"""The probability that a recognised word is right: a logistic function of a few clues."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from asrcrf.data.lattice import Lattices
from asrcrf.metrics.edits import CORRECT, DELETION, align
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.recognition.heard import Tier, means_over
from asrcrf.search.lattice.paths import forward_backward

LATTICE_BEAM = 10.0

# Each clue's usual weight, and how far from that one model's may be expected to lie.
_PRIOR = {
    "constant": (0.0, 1.0),
    "posterior": (0.5, 0.3),
    "flattened posterior": (0.3, 0.3),
    "phones": (0.6, 0.4),
    "misfit": (-1.5, 0.7),
}
_USUAL, _SPREAD = np.array(list(_PRIOR.values())).T
_FLATTENING = 0.5
_LEAST = 1e-3  # No word is surer, or less sure, than this allows.
_NEWTON_STEPS, _LONGEST_STEP = 50, 0.25


@dataclass(frozen=True)
class Calibration:
    """A weight for each clue. `scored_as` maps words that scoring takes for others, such as OH."""

    weights: tuple[float, ...] = tuple(_USUAL.tolist())
    scored_as: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.weights) != len(_PRIOR) or not np.isfinite(self.weights).all():
            raise ValueError("the confidences' weights are not finite, or of other clues")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        if not settings:
            return cls()
        return cls(tuple(map(float, settings["weights"])), dict(settings["scored_as"]))

    @classmethod
    def under(cls, rules: Normalisation, words: Sequence[str]) -> Self:
        """The usual weights, for words that are scored by `rules`."""
        forms = {word: "".join(rules.apply([word])) for word in words}
        return cls(scored_as={word: form for word, form in forms.items() if form != word})

    def clues(
        self, words: Tier, lattice: Lattices, phones: np.ndarray, misfit: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """(words, clues), given one lattice whose costs are scaled.

        phones  how many each word has
        misfit  how far below the best state's score its frames lie, on average
        """
        odds = [
            np.log((posterior + _LEAST) / (1 - posterior + _LEAST))
            for posterior in self._posteriors(words, lattice)
        ]
        columns = np.broadcast_arrays(1.0, *odds, np.log(np.maximum(phones, 1)), misfit)
        return np.column_stack(columns)

    def confidences(self, clues: np.ndarray) -> np.ndarray:
        return _logistic(clues @ self.weights).clip(_LEAST, 1 - _LEAST)

    def fitted(
        self,
        clues: Sequence[np.ndarray],
        hypotheses: Sequence[Sequence[str]],
        references: Sequence[Sequence[str]],
    ) -> "Calibration":
        """Fit the weights to utterances, whose `references` are in the form that is scored.

        The prior keeps them finite and near the usual ones if there are few errors, or none.
        """
        forms = [[self.scored_as.get(word, word) for word in words] for words in hypotheses]
        rows = np.vstack(clues)[[bool(form) for words in forms for form in words]]
        edits, _ = align(references, [[*filter(None, words)] for words in forms], "sclite")
        is_right = edits[edits != DELETION] == CORRECT
        weights = _USUAL
        for _ in range(_NEWTON_STEPS):
            expected = _logistic(rows @ weights)
            slope = rows.T @ (is_right - expected) - (weights - _USUAL) / _SPREAD**2
            curvature = (rows.T * expected * (1 - expected)) @ rows + np.diag(_SPREAD**-2)
            step = np.linalg.solve(curvature, slope)
            weights = weights + step / max(1, np.abs(step).max() / _LONGEST_STEP)
        return Calibration(tuple(weights.round(6).tolist()), self.scored_as)

    def _posteriors(self, words: Tier, lattice: Lattices) -> list[np.ndarray]:
        """The share of paths that have the same word on a frame, averaged over the word's frames.

        That is found twice, the second time with flattened scores. An empty lattice tells nothing.
        """
        if not len(lattice.arc_word) or not len(words.labels):
            return [np.full(len(words.labels), 0.5)] * 2
        forms = [self.scored_as.get(word, word) for word in words.labels]
        row_of = {form: row for row, form in enumerate(dict.fromkeys(forms))}
        used, arc_used = np.unique(lattice.arc_word, return_inverse=True)
        names = (lattice.words[word] for word in used.tolist())
        rows = np.array([row_of.get(self.scored_as.get(one, one), len(row_of)) for one in names])
        # Each form has a row of frames, and the rows lie end to end.
        width = max(int(lattice.lengths[0]), int(words.spans.end[-1])) + 1
        starts = rows[arc_used] * width + lattice.node_time[lattice.arc_source]
        own = np.array([row_of[form] for form in forms]) * width
        spans = words.spans._replace(start=own + words.spans.start, end=own + words.spans.end)
        scores = (
            -(lattice.arc_graph + lattice.arc_acoustic),
            -(lattice.final_graph + lattice.final_acoustic),
        )
        found, size = [], (len(row_of) + 1) * width
        for scale in (1, _FLATTENING):
            arcs = forward_backward(lattice.graph, scale * scores[0], scale * scores[1]).arc
            steps = np.bincount(starts, arcs, size)
            steps -= np.bincount(starts + lattice.arc_frames, arcs, size)
            found.append(means_over(spans, np.cumsum(steps)).clip(0, 1))
        return found


def _logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)
