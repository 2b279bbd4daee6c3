"""Sequences of observations, end to end, and their cutting into batches."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

# Scores of a batch should stay in the processor's cache.
BATCH_SCORES = 1 << 17
PART_FRAMES = 1 << 14


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row t holds `values[k]` in `columns[k]` for `first[t] <= k < first[t + 1]`."""

    first: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.first) - 1

    def __getitem__(self, rows: slice) -> "SparseRows":
        first = self.first[rows.start : rows.stop + 1]
        entries = slice(first[0], first[-1])
        return SparseRows(first - first[0], self.columns[entries], self.values[entries])

    def take(self, rows: np.ndarray) -> "SparseRows":
        lengths = np.diff(self.first)[rows]
        first = np.append(0, np.cumsum(lengths))
        entries = np.arange(first[-1]) + np.repeat(self.first[rows] - first[:-1], lengths)
        return SparseRows(first, self.columns[entries], self.values[entries])


Rows = np.ndarray | SparseRows


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Stands in for rows that do not fit in memory, and can only be sliced between sequences.

    `read(numbers)` makes the rows of a slice of the sequences, which `bounds` parts.
    """

    read: Callable[[slice], Rows]
    bounds: np.ndarray

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, rows: slice) -> Rows:
        first, last = np.searchsorted(self.bounds, [rows.start, rows.stop]).tolist()
        assert (self.bounds[first], self.bounds[last]) == (rows.start, rows.stop)
        return self.read(slice(first, last))


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence n is rows `bounds[n]` up to `bounds[n + 1]`, and may be empty."""

    rows: Rows
    bounds: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.rows.values if isinstance(self.rows, SparseRows) else self.rows

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.rows, LazyRows)

    def parts(self) -> Iterator[tuple[slice, "Sequences"]]:
        """As `batches`, each as long as fits in memory."""
        return self.batches(PART_FRAMES if self.is_lazy else max(len(self.rows), 1))

    def with_values(self, values: np.ndarray) -> "Sequences":
        if isinstance(self.rows, SparseRows):
            return Sequences(SparseRows(self.rows.first, self.rows.columns, values), self.bounds)
        return Sequences(values, self.bounds)

    def batches(self, frames: int) -> Iterator[tuple[slice, "Sequences"]]:
        """Runs of about `frames` rows, and where each lies. They hold no empty sequence."""
        bounds = np.unique(self.bounds)
        cuts = np.flatnonzero(np.diff(bounds[:-1] // frames, prepend=-1)).tolist()
        for first, last in itertools.pairwise([*cuts, len(bounds) - 1]):
            span = slice(int(bounds[first]), int(bounds[last]))
            yield span, Sequences(self.rows[span], bounds[first : last + 1] - span.start)


def sparse_matrix(rows: Rows, width: int) -> Any:
    """The rows as SciPy's CSR array."""
    from scipy.sparse import csr_array

    if not isinstance(rows, SparseRows):
        return csr_array(rows)
    return csr_array((rows.values, rows.columns, rows.first), shape=(len(rows), width))


def bounds_of(lengths: Iterator[int]) -> np.ndarray:
    return np.fromiter(itertools.accumulate(lengths, initial=0), np.int64)


def locate(bounds: np.ndarray, row: int) -> str:
    """Name a row by its sequence and its place there, both counted from 0."""
    sequence = np.searchsorted(bounds, row, side="right") - 1
    return f"sequence {sequence}, item {row - bounds[sequence]}"
