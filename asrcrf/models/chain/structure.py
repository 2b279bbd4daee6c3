"""A chain CRF without its weights: the map from weights and observations to a trellis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asrcrf.models.chain.features import Biases, Table
from asrcrf.models.chain.labels import LabelGraph, Tier
from asrcrf.models.chain.sequences import BATCH_SCORES, Sequences
from asrcrf.search.chain import Trellis


@dataclass(frozen=True, eq=False)
class Structure:
    """The weight vector is the tables' weights, end to end. A tier's biases come last in it."""

    graph: LabelGraph
    tables: tuple[Table, ...]

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def shares(self, vector: np.ndarray) -> Iterator[tuple[Table, np.ndarray]]:
        """Each table, with a view of its part of `vector`."""
        start = 0
        for table in self.tables:
            yield table, vector[start : start + len(table)]
            start += len(table)

    def batches(self, sequences: Sequences) -> Iterator[tuple[slice, Sequences]]:
        observed = (table.outcomes for table in self.tables if not isinstance(table, Biases))
        return sequences.batches(max(1, BATCH_SCORES // max([self.graph.arcs.states, *observed])))

    def scores(self, batch: Sequences, weights: np.ndarray) -> list[np.ndarray]:
        """Each tier's scores, as `LabelGraph.trellis` takes them."""
        found: dict[Tier, np.ndarray] = {}
        for table, share in self.shares(weights):
            scores = table.scores(batch.rows, share)
            if found.setdefault(table.tier, scores) is not scores:
                found[table.tier] += scores
        return [
            found[tier]
            if tier in found
            else np.zeros((len(batch.rows) if tier == Tier.LABEL else 1, len(outcomes)))
            for tier, outcomes in zip(Tier, self.graph.outcomes, strict=True)
        ]

    def trellis(self, batch: Sequences, weights: np.ndarray) -> Trellis:
        return self.graph.trellis(self.scores(batch, weights), batch.bounds)

    def accumulate(
        self, batch: Sequences, counts: Sequence[np.ndarray], totals: np.ndarray
    ) -> None:
        """Add each feature's value times the count of its outcome, over all frames, to `totals`."""
        for table, share in self.shares(totals):
            table.accumulate(batch.rows, counts[table.tier], share)
