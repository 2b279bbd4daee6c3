"""Find the weights that minimise the penalised loss of batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.models.segmental.design import is_general
from asrcrf.models.segmental.features import LM_NAMES
from asrcrf.models.segmental.model import Weights
from asrcrf.parallel import map_in_order
from asrcrf.training.optimisers import Stopping, lbfgs
from asrcrf.training.segmental.loss import Batch

# A general feature is seen in every utterance, so it needs little penalty. This is its weight's
# unit: it pays a tenth of the L1 and a hundredth of the L2.
GENERAL_UNIT = 10.0
SCALES = ("word", "graph", "acoustic", *LM_NAMES)


class Penalties(NamedTuple):
    """The objective is the summed loss at `margin`, plus l1 * sum|w| + l2 * sum w^2."""

    margin: float
    l1: float
    l2: float

    def __str__(self) -> str:
        return f"margin {self.margin:g}, l1 {self.l1:g}, l2 {self.l2:g}"


class Problem:
    """Batches that share one vector of weights."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        numbers: dict[str, int] = {}
        self._parts = [
            (batch, np.array([numbers.setdefault(one, len(numbers)) for one in batch.design.names]))
            for batch in batches
        ]
        self.names = list(numbers)
        self._unit = np.array([GENERAL_UNIT if is_general(name) else 1.0 for name in self.names])

    def loss(self, weights: np.ndarray, margin: float) -> tuple[float, np.ndarray]:
        results = map_in_order(lambda part: part[0].loss(weights[part[1]], margin), self._parts)
        total, gradient = 0.0, np.zeros(len(weights))
        for (_, columns), (loss, slopes) in zip(self._parts, results, strict=True):
            total += loss
            np.add.at(gradient, columns, slopes)
        return total, gradient

    def path(
        self, start: Weights, candidates: Sequence[Penalties], stopping: Stopping
    ) -> Iterator[dict[str, float]]:
        """The non-zero weights under each candidate. Each search starts where the last ended."""
        weights = np.array([start.get(name, 0.0) for name in self.names])
        for place, penalties in enumerate(candidates):
            if place < 2:  # It changes much in the first search, and little after that.
                curvature = self._curvature(weights)
            weights = self._minimise(weights, curvature, penalties, stopping)
            yield {name: one for name, one in zip(self.names, weights.tolist(), strict=True) if one}

    def _curvature(self, weights: np.ndarray) -> np.ndarray:
        results = map_in_order(lambda part: part[0].curvature(weights[part[1]]), self._parts)
        curvature = np.zeros(len(weights))
        for (_, columns), part in zip(self._parts, results, strict=True):
            np.add.at(curvature, columns, part)
        return curvature

    def _minimise(
        self, start: np.ndarray, curvature: np.ndarray, penalties: Penalties, stopping: Stopping
    ) -> np.ndarray:
        unit, (margin, l1, l2) = self._unit, penalties

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self.loss(scaled * unit, margin)
            return loss + l2 * float(scaled @ scaled), gradient * unit + 2 * l2 * scaled

        diagonal = curvature * unit**2 + max(2 * l2, 1.0)
        return lbfgs(objective, start / unit, stopping, l1=l1, curvature=diagonal).weights * unit

    def recalibrated(self, weights: Weights, margin: float, stopping: Stopping) -> dict[str, float]:
        """Refit only the word bonus and the scales of the first pass and the LMs.

        Those depend on the models that made the lattices, which for training lattices saw less
        data. Each pays the square of its relative change, so a few utterances move it little.
        """
        start = np.array([weights.get(name, 0.0) for name in self.names])
        free = [place for place, name in enumerate(self.names) if name in SCALES]
        unit = np.maximum(np.abs(start[free]), [self.names[place] == "word" for place in free])

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            moved = start.copy()
            moved[free] += change * unit
            loss, gradient = self.loss(moved, margin)
            return loss + float(change @ change), gradient[free] * unit + 2 * change

        found = start[free] + lbfgs(objective, np.zeros(len(free)), stopping).weights * unit
        return {
            **weights,
            **{self.names[n]: one for n, one in zip(free, found.tolist(), strict=True)},
        }
