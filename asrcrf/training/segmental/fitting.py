"""Find the weights that minimise the penalised loss of batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import SHARD_ARCS
from asrcrf.models.segmental.design import is_general
from asrcrf.models.segmental.features import LM_NAMES
from asrcrf.models.segmental.model import Weights
from asrcrf.parallel import runs_of, sum_shards
from asrcrf.spool import Spool
from asrcrf.training.optimisers import Stopping, lbfgs
from asrcrf.training.segmental.loss import Batch
from asrcrf.training.segmental.spooled import SpooledBatch

# A general feature is seen in every utterance, so it needs little penalty. This is its weight's
# unit: it pays a tenth of the L1 and a hundredth of the L2.
GENERAL_UNIT = 10.0
SCALES = ("word", "graph", "acoustic", *LM_NAMES)
_MOST_PIECES = 256

# Some batches, and the place of each one's names among all.
Piece = tuple[Sequence[SpooledBatch], Sequence[np.ndarray]]


class Penalties(NamedTuple):
    """The objective is the summed loss at `margin`, plus l1 * sum|w| + l2 * sum w^2."""

    margin: float
    l1: float
    l2: float

    def __str__(self) -> str:
        return f"margin {self.margin:g}, l1 {self.l1:g}, l2 {self.l2:g}"


class Problem:
    """Batches that share one vector of weights."""

    def __init__(self, batches: Sequence[SpooledBatch]) -> None:
        numbers: dict[str, int] = {}
        columns = Spool(
            np.array([numbers.setdefault(one, len(numbers)) for one in batch.names])
            for batch in batches
        )
        self.names = list(numbers)
        self._unit = np.array([GENERAL_UNIT if is_general(name) else 1.0 for name in self.names])
        # Each piece costs a gradient vector, which must stay small beside the piece's own work.
        size = 1 + max(len(batches) // _MOST_PIECES, len(numbers) // (4 * SHARD_ARCS))
        self._pieces = list(zip(runs_of(size, batches), runs_of(size, columns), strict=True))

    def loss(self, weights: np.ndarray, margin: float) -> tuple[float, np.ndarray]:
        return self._sum(lambda batch, own: batch.loss(own, margin), weights)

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
        return self._sum(lambda batch, own: (0.0, batch.curvature(own)), weights)[1]

    def _sum(
        self, measure: Callable[[Batch, np.ndarray], tuple[float, np.ndarray]], weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """`measure` takes a batch's own weights, and gives a number and one for each of them."""

        def sum_piece(piece: Piece) -> tuple[float, np.ndarray]:
            total, vector = 0.0, np.zeros(len(weights))
            for batch, columns in zip(*piece, strict=True):
                number, numbers = measure(batch.nameless, weights[columns])
                total += number
                np.add.at(vector, columns, numbers)
            return total, vector

        return sum_shards(sum_piece, self._pieces)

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
