"""The training objective: summed -log p(labels | observations) + l2 * |w|^2."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.models.chain.features import Biases
from asrcrf.models.chain.labels import Path
from asrcrf.models.chain.sequences import LazyRows, Sequences
from asrcrf.models.chain.structure import Structure
from asrcrf.parallel import map_in_order, map_shards
from asrcrf.search.chain import Posteriors, ScoreOverflowError, Trellis, forward_backward
from asrcrf.spool import Spool

_USUAL_SHARDS, _MAX_SHARDS = 32, 256
_LARGE_BLOCK = 30 << 20
_SHARD_BATCHES = 100  # There are more shards than usual only if each still has so many.


class Batch(NamedTuple):
    sequences: Sequences
    reference: Path


def labelled_batches(
    structure: Structure, truth: np.ndarray, pieces: Iterator[tuple[slice, Sequences]]
) -> Sequence[Batch]:
    """Batches of lazy rows are made once, and then wait in a scratch file."""
    batches = (Batch(part, structure.graph.path(truth[span], part.bounds)) for span, part in pieces)
    return Spool(batches) if isinstance(truth, LazyRows) else list(batches)


@kernel
def _add_path(path: Path, amount: float, states: np.ndarray, arcs: np.ndarray) -> None:
    for t in range(len(states)):
        states[t, path.states[t]] += amount
        if path.arcs[t] >= 0:
            arcs[min(t, len(arcs) - 1), path.arcs[t]] += amount


class Likelihood:
    """Sums over shards that depend on the data alone, so threads do not change the result."""

    def __init__(
        self, structure: Structure, sequences: Sequences, truth: np.ndarray, l2: float
    ) -> None:
        self.structure, self.sequences, self.truth, self.l2 = structure, sequences, truth, l2
        sizes: list[int] = []

        def pieces() -> Iterator[tuple[slice, Sequences]]:
            for span, part in structure.batches(sequences):
                sizes.append(part.values.size)
                yield span, part

        self._batches = labelled_batches(structure, truth, pieces())
        # Each shard costs a gradient vector, which must stay small beside the shard's own work.
        work = sum(sizes) + len(truth) * len(structure.graph.arcs) // 8
        most = min(max(_USUAL_SHARDS, len(sizes) // _SHARD_BATCHES), _MAX_SHARDS)
        shards = min(len(sizes), most, max(2, work // (4 * len(structure) + 1)))
        # Once glibc has seen a large block freed, it keeps freed memory. Otherwise each batch's
        # arrays go back to the system, and page faults take a third of the time.
        np.empty(_LARGE_BLOCK, np.uint8)
        self._shards = [range(first, len(sizes), shards) for first in range(shards)]

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            loss, gradient = self._sum(partial(self.add_gradient, weights), 2 * self.l2 * weights)
        except ScoreOverflowError:
            return np.inf, np.zeros_like(weights)
        return loss + self.l2 * float(weights @ weights), gradient

    def add_gradient(self, weights: np.ndarray, batch: Batch, totals: np.ndarray) -> float:
        """Add one batch's gradient to `totals`, and return its loss. Neither has the penalty."""
        trellis = self.structure.trellis(batch.sequences, weights)
        loss, counts = self.residuals(trellis, batch.reference)
        self.structure.accumulate(batch.sequences, counts, totals)
        return loss

    def residuals(self, trellis: Trellis, path: Path) -> tuple[float, list[np.ndarray]]:
        """-log p of the reference, and each tier's expected counts minus the reference's."""
        log_z, states, arcs = posteriors = forward_backward(trellis)
        losses = log_z - self._subtract_reference(trellis, path, posteriors)
        if not losses.sum() < np.inf:
            raise ScoreOverflowError
        # The reference is among the paths summed, so only rounding can make its loss negative.
        assert (losses >= -1e-6 * (1 + np.abs(log_z))).all()
        counts = self.structure.graph.counts(states, arcs, trellis.bounds)
        return float(losses.clip(min=0).sum()), counts

    def _subtract_reference(self, trellis: Trellis, path: Path, counts: Posteriors) -> np.ndarray:
        """Take its states and arcs from `counts`, and return its score in each sequence."""
        _add_path(path, -1.0, counts.states, counts.arcs)
        return trellis.path_scores(*path)

    def observed(self) -> np.ndarray:
        """Each feature's total over the references."""

        def add(batch: Batch, totals: np.ndarray) -> float:
            trellis = self.structure.trellis(batch.sequences, zeros)
            states, arcs = np.zeros(trellis.state_scores.shape), np.zeros(trellis.arc_scores.shape)
            _add_path(batch.reference, 1.0, states, arcs)
            counts = self.structure.graph.counts(states, arcs, trellis.bounds)
            self.structure.accumulate(batch.sequences, counts, totals)
            return 0.0

        zeros = np.zeros(len(self.structure))
        return self._sum(add, zeros.copy())[1]

    def curvature(self, weights: np.ndarray) -> np.ndarray:
        """Like the Hessian's diagonal: each feature's variance, summed as if frames were
        independent. A bias takes its expected count, which bounds that sum.
        """

        def add(batch: Batch, totals: np.ndarray) -> float:
            part = batch.sequences
            _, states, arcs = forward_backward(self.structure.trellis(part, weights))
            counts = self.structure.graph.counts(states, arcs, part.bounds)
            squares = part.with_values(np.square(part.values.clip(-1e15, 1e15))).rows
            for table, share in self.structure.shares(totals):
                p = counts[table.tier]
                table.accumulate(squares, p if isinstance(table, Biases) else p * (1 - p), share)
            return 0.0

        curvature = self._sum(add, np.full(len(weights), 2.0 * self.l2))[1]
        return curvature.clip(1e-3, 1e30)

    def _sum(
        self, add: Callable[[Batch, np.ndarray], float], vector: np.ndarray
    ) -> tuple[float, np.ndarray]:
        def sum_shard(shard: range) -> tuple[float, np.ndarray]:
            totals = np.zeros(len(self.structure))
            return sum(add(self._batches[number], totals) for number in shard), totals

        # Only batches that lie in a file are within reach of a cluster's workers.
        total, mapper = 0.0, map_shards if self.sequences.is_lazy else map_in_order
        for part, totals in mapper(sum_shard, self._shards):
            total += part
            vector += totals
        return total, vector
