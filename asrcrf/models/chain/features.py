"""Tables of features. Each is a linear map from its weights to the scores of one tier.

`scores` applies the map. `accumulate` adds its transpose, applied to counts of outcomes, to
`totals`. `features` gives the attribute (-1 for none) and the outcome of each weight.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.models.chain.labels import Tier
from asrcrf.models.chain.sequences import Rows, SparseRows
from asrcrf.products import product

# Smaller counts are dropped, since subnormal float32 numbers slow a matrix product many times.
_NEGLIGIBLE = 1e-20


@dataclass(frozen=True, eq=False)
class Biases:
    """A weight for each outcome, whatever the observation."""

    tier: Tier
    outcomes: int

    def __len__(self) -> int:
        return self.outcomes

    def scores(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        return weights[None].copy()

    def accumulate(self, rows: Rows, counts: np.ndarray, totals: np.ndarray) -> None:
        totals += counts.sum(axis=0)

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        return np.full(self.outcomes, -1), np.arange(self.outcomes)


@dataclass(frozen=True, eq=False)
class DenseTable:
    """A weight for each of `columns`, which rise, with each outcome.

    Products are in the precision of the rows, and sums over batches in float64.
    """

    tier: Tier
    outcomes: int
    columns: np.ndarray

    def __len__(self) -> int:
        return len(self.columns) * self.outcomes

    def scores(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        chosen = self._chosen(rows)
        with np.errstate(over="ignore"):  # The trellis reports an overflow.
            matrix = weights.reshape(len(self.columns), self.outcomes).astype(chosen.dtype)
        return product(chosen, matrix)

    def accumulate(self, rows: Rows, counts: np.ndarray, totals: np.ndarray) -> None:
        chosen = self._chosen(rows)
        rounded = np.empty(counts.shape, chosen.dtype)
        _round(counts.ravel(), rounded.ravel())
        totals += product(chosen.T, rounded).ravel()

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        outcomes = np.tile(np.arange(self.outcomes), len(self.columns))
        return np.repeat(self.columns, self.outcomes), outcomes

    def _chosen(self, rows: Rows) -> np.ndarray:
        assert isinstance(rows, np.ndarray)
        return rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]


@dataclass(frozen=True, eq=False)
class SparseTable:
    """Weight k pairs attribute a with outcome `paired[k]`, for `first[a] <= k < first[a + 1]`.

    Both arrays are uint32, and an attribute's outcomes rise.
    """

    tier: Tier
    outcomes: int
    first: np.ndarray
    paired: np.ndarray

    def __post_init__(self) -> None:
        rising = (self.first[:-1] <= self.first[1:]).all() and self.first[-1] == len(self.paired)
        if not rising or (self.paired >= self.outcomes).any():
            raise ValueError("a table of features points outside itself")

    @classmethod
    def of_keys(cls, tier: Tier, outcomes: int, attributes: int, keys: np.ndarray) -> Self:
        """A weight for each `attribute * outcomes + outcome` of `keys`, which rise."""
        first = np.searchsorted(keys, np.arange(attributes + 1) * outcomes)
        return cls(tier, outcomes, first.astype(np.uint32), (keys % outcomes).astype(np.uint32))

    def __len__(self) -> int:
        return len(self.paired)

    def scores(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(rows), self.outcomes))
        _gather(*self._arrays(rows), weights, scores)
        return scores

    def accumulate(self, rows: Rows, counts: np.ndarray, totals: np.ndarray) -> None:
        assert counts.shape == (len(rows), self.outcomes)
        _scatter(*self._arrays(rows), np.ascontiguousarray(counts), totals)

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first)), self.paired

    def _arrays(self, rows: Rows) -> tuple[Any, Any, Any, Any, Any]:
        assert isinstance(rows, SparseRows)
        return rows.first, rows.columns, rows.values, self.first, self.paired


Table = Biases | DenseTable | SparseTable


@vector_kernel
def _round(counts: np.ndarray, rounded: np.ndarray) -> None:
    for k in range(len(counts)):
        rounded[k] = counts[k] if abs(counts[k]) > _NEGLIGIBLE else 0.0


@vector_kernel
def _gather(
    row_first: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    paired: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    outcomes = scores.shape[1]
    for t in range(len(scores)):
        for entry in range(row_first[t], row_first[t + 1]):
            value, start, end = values[entry], first[columns[entry]], first[columns[entry] + 1]
            if value == 0:
                continue
            if end - start == outcomes:
                for j in range(outcomes):
                    scores[t, j] += value * weights[start + j]
            else:
                for k in range(start, end):
                    scores[t, paired[k]] += value * weights[k]


@vector_kernel
def _scatter(
    row_first: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    paired: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    outcomes = counts.shape[1]
    for t in range(len(counts)):
        for entry in range(row_first[t], row_first[t + 1]):
            value, start, end = values[entry], first[columns[entry]], first[columns[entry] + 1]
            if value == 0:
                continue
            if end - start == outcomes:
                for j in range(outcomes):
                    totals[start + j] += value * counts[t, j]
            else:
                for k in range(start, end):
                    totals[k] += value * counts[t, paired[k]]
