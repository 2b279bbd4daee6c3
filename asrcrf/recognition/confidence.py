"""The probability that a recognised word is right: a logistic function of a few clues."""

from collections.abc import Iterable, Mapping, Sequence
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
    "constant": (0.8, 1.0),
    "posterior": (0.4, 0.25),
    "flattened posterior": (0.4, 0.25),
    "phones": (0.6, 0.3),
    "misfit": (-3.0, 1.0),
}
_USUAL, _SPREAD = np.array(list(_PRIOR.values())).T
_OFFSET_SPREAD = 0.7
_USUAL_MISFIT = 0.25
_FLATTENING = 0.5
_LEAST = 1e-3  # No word is surer, or less sure, than this allows.
_NEWTON_STEPS, _LONGEST_STEP = 100, 0.25


@dataclass(frozen=True)
class Calibration:
    """The log odds that a word is right are `clues @ weights`, plus its offset if it has one.

    `scored_as` maps the words that scoring takes for others, such as OH for O.
    """

    weights: tuple[float, ...] = tuple(_USUAL.tolist())
    offsets: Mapping[str, float] = field(default_factory=dict)
    scored_as: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        numbers = [*self.weights, *self.offsets.values()]
        if len(self.weights) != len(_PRIOR) or not np.isfinite(numbers).all():
            raise ValueError("the confidences' weights are not finite, or of other clues")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """A model that was never calibrated has no settings, and takes the usual weights."""
        settings = dict(settings)
        return cls(
            tuple(map(float, settings.get("weights", cls.weights))),
            {word: float(offset) for word, offset in dict(settings.get("offsets", {})).items()},
            dict(settings.get("scored_as", {})),
        )

    @classmethod
    def under(cls, rules: Normalisation, words: Sequence[str]) -> Self:
        """The usual weights, for words that are scored by `rules`."""
        forms = {word: "".join(rules.apply([word])) for word in words}
        return cls(scored_as={word: form for word, form in forms.items() if form != word})

    def clues(
        self,
        words: Tier,
        lattice: Lattices,
        phones: np.ndarray,
        misfit: np.ndarray | float = _USUAL_MISFIT,
    ) -> np.ndarray:
        """(words, clues), given one lattice whose costs are scaled.

        phones  how many each word has
        misfit  how far below the best state's score its phones lie, on average
        """
        odds = [
            np.log((posterior + _LEAST) / (1 - posterior + _LEAST))
            for posterior in self._posteriors(words, lattice)
        ]
        columns = np.broadcast_arrays(1.0, *odds, np.log(np.maximum(phones, 1)), misfit)
        return np.column_stack(columns)

    def confidences(self, words: Sequence[str], clues: np.ndarray) -> np.ndarray:
        offsets = [self.offsets.get(form, 0.0) for form in self._forms(words)]
        return _logistic(clues @ self.weights + offsets).clip(_LEAST, 1 - _LEAST)

    def fitted(
        self,
        clues: Sequence[np.ndarray],
        hypotheses: Sequence[Sequence[str]],
        references: Sequence[Sequence[str]],
    ) -> "Calibration":
        """Fit the weights to utterances, whose `references` are in the form that is scored.

        The prior keeps them finite and near the usual ones if there are few errors, or none.
        """
        forms = [self._forms(words) for words in hypotheses]
        rows = np.vstack(clues)[[bool(form) for words in forms for form in words]]
        forms = [[*filter(None, words)] for words in forms]
        edits, _ = align(references, forms, "sclite")
        names, word = np.unique([form for words in forms for form in words], return_inverse=True)
        weights, offsets = _most_probable(rows, word, edits[edits != DELETION] == CORRECT)
        by_name = dict(zip(names.tolist(), offsets.round(4).tolist(), strict=True))
        return Calibration(tuple(weights.round(4).tolist()), by_name, self.scored_as)

    def _forms(self, words: Iterable[str]) -> list[str]:
        return [self.scored_as.get(word, word) for word in words]

    def _posteriors(self, words: Tier, lattice: Lattices) -> list[np.ndarray]:
        """The share of paths that have the same word on a frame, averaged over the word's frames.

        That is found twice, the second time with flattened scores. An empty lattice tells nothing.
        """
        if not len(lattice.arc_word) or not len(words.labels):
            return [np.full(len(words.labels), 0.5)] * 2
        forms = self._forms(words.labels)
        row_of = {form: row for row, form in enumerate(dict.fromkeys(forms))}
        used, arc_used = np.unique(lattice.arc_word, return_inverse=True)
        rivals = self._forms(lattice.words[word] for word in used.tolist())
        rows = np.array([row_of.get(form, len(row_of)) for form in rivals])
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


def _most_probable(
    clues: np.ndarray, word: np.ndarray, is_right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights, and an offset for each word, by short Newton steps on each in turn."""
    weights, offsets = _USUAL, np.zeros(word.max(initial=-1) + 1)
    for _ in range(_NEWTON_STEPS):
        expected = _logistic(clues @ weights + offsets[word])
        slope = clues.T @ (is_right - expected) - (weights - _USUAL) / _SPREAD**2
        curvature = (clues.T * expected * (1 - expected)) @ clues + np.diag(_SPREAD**-2)
        step = np.linalg.solve(curvature, slope)
        weights = weights + step / max(1, np.abs(step).max() / _LONGEST_STEP)

        expected = _logistic(clues @ weights + offsets[word])
        slope = np.bincount(word, is_right - expected) - offsets / _OFFSET_SPREAD**2
        curvature = np.bincount(word, expected * (1 - expected)) + _OFFSET_SPREAD**-2
        offsets += (slope / curvature).clip(-_LONGEST_STEP, _LONGEST_STEP)
    return weights, offsets


def _logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)
