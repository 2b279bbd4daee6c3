"""Binary tests on a sequence's inputs, with time shifts and conjunctions.

The atom (column, shift) holds at frame t if that input exceeds 0.5 at frame t + shift, and never
beyond the ends of the sequence. A test is a tuple of atoms, and holds where they all do.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from asrcrf.compiled import kernel, vector_kernel
from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import Encoder
from asrcrf.models.chain.sequences import Sequences, SparseRows
from asrcrf.models.chain.templates import MAX_OFFSET

THRESHOLD = 0.5
Test = tuple[tuple[int, int], ...]


class _Index(NamedTuple):
    """Atoms as `column * len(shifts) + place of the shift`, a test to a row.

    `tests[first[a] : first[a + 1]]` are those whose last atom is a; `atoms` is in the same order.
    """

    shifts: np.ndarray
    atoms: np.ndarray
    first: np.ndarray
    tests: np.ndarray


@dataclass(frozen=True, eq=False)
class Conjunctions:
    inputs: int
    tests: Sequence[Test]

    def __post_init__(self) -> None:
        for test in self.tests:
            if not test or not all(0 <= c < self.inputs and abs(s) <= MAX_OFFSET for c, s in test):
                raise InputError(
                    f"the test {test} must be pairs of a column from 0 to {self.inputs - 1} and a "
                    f"shift of at most {MAX_OFFSET}"
                )

    def to_array(self) -> np.ndarray:
        """(tests, atoms, 2), in which a shorter test repeats its last atom."""
        longest = max(map(len, self.tests), default=1)
        padded = [(*test, *test[-1:] * (longest - len(test))) for test in self.tests]
        return np.array(padded, np.int64).reshape(-1, longest, 2)

    @classmethod
    def of_array(cls, inputs: int, array: np.ndarray) -> Self:
        return cls(inputs, [tuple(dict.fromkeys(map(tuple, test))) for test in array.tolist()])

    def holding(self, flags: Sequences, frames: np.ndarray | None = None) -> SparseRows:
        """The tests that hold at each of `frames`, by default all. `flags` is `thresholded`."""
        assert isinstance(flags.rows, SparseRows)
        assert flags.rows.columns.max(initial=0) < self.inputs
        frames = np.arange(len(flags.rows)) if frames is None else frames
        ends = np.searchsorted(flags.bounds, frames, side="right")
        spans = np.column_stack([flags.bounds[ends - 1], frames, flags.bounds[ends]])
        first, tests = _holding(flags.rows.first, flags.rows.columns, spans, *self._index)
        return SparseRows(first, tests, np.ones(len(tests), np.float32))

    def weigh(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each frame of one sequence, sum the rows of `weights` whose tests hold."""
        assert len(weights) == len(self.tests)
        rows = self.holding(thresholded(Sequences(inputs, np.array([0, len(inputs)]))))
        sums = np.zeros((len(rows), weights.shape[1]), np.float32)
        _add_rows(rows.first, rows.columns, weights, sums)
        return sums

    @cached_property
    def _index(self) -> _Index:
        columns, offsets = self.to_array().transpose(2, 0, 1)
        shifts = np.unique(offsets)
        atoms = columns * len(shifts) + np.searchsorted(shifts, offsets)
        order = np.argsort(atoms[:, -1], kind="stable")
        first = np.searchsorted(atoms[order, -1], np.arange(self.inputs * len(shifts) + 1))
        return _Index(shifts, np.ascontiguousarray(atoms[order]), first, order.astype(np.uint32))


@dataclass(frozen=True, eq=False)
class ConjunctionEncoder:
    """A column for each test on the inputs that `base` reads."""

    base: Encoder
    conjunctions: Conjunctions

    @property
    def width(self) -> int:
        return len(self.conjunctions.tests)

    @property
    def names(self) -> Sequence[Hashable]:
        inputs = self.base.names
        return [tuple((inputs[c], shift) for c, shift in test) for test in self.conjunctions.tests]

    def encode(self, sequences: Sequence[Any]) -> Sequences:
        return self.apply(thresholded(self.base.encode(sequences)))

    def apply(self, flags: Sequences) -> Sequences:
        return Sequences(self.conjunctions.holding(flags), flags.bounds)


def thresholded(sequences: Sequences) -> Sequences:
    """Sparse rows of the inputs that exceed the threshold."""
    rows, entries = sequences.rows, np.flatnonzero(sequences.values > THRESHOLD)
    if isinstance(rows, SparseRows):
        starts, columns = rows.first, rows.columns[entries]
    else:
        starts, columns = np.arange(len(rows) + 1) * rows.shape[1], entries % rows.shape[1]
    first, ones = np.searchsorted(entries, starts), np.ones(len(entries), np.float32)
    return Sequences(SparseRows(first, columns.astype(np.uint32), ones), sequences.bounds)


@kernel
def _holding(
    row_first: np.ndarray,
    columns: np.ndarray,
    spans: np.ndarray,
    shifts: np.ndarray,
    atoms: np.ndarray,
    first: np.ndarray,
    tests: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A row of `spans` is a frame, between the start and the end of its sequence.

    A test is tried only where its last atom holds, so the work does not grow with rare tests.
    """
    held_at, held = np.full(len(first), -1), np.empty(len(first), np.int64)
    starts, found, size = np.zeros(len(spans) + 1, np.int64), np.empty(0, np.uint32), 0
    for row in range(len(spans)):
        count = 0
        for place in range(len(shifts)):
            t = spans[row, 1] + shifts[place]
            if spans[row, 0] <= t < spans[row, 2]:
                for entry in range(row_first[t], row_first[t + 1]):
                    atom = columns[entry] * len(shifts) + place
                    if held_at[atom] != row:
                        held_at[atom], held[count] = row, atom
                        count += 1
        if size + len(tests) > len(found):
            found = np.concatenate((found, np.empty(size + len(tests), np.uint32)))
        for atom in held[:count]:
            for k in range(first[atom], first[atom + 1]):
                holds = True
                for place in range(atoms.shape[1] - 1):
                    holds &= held_at[np.uint64(atoms[k, place])] == row
                found[size] = tests[k]
                size += holds
        starts[row + 1] = size
    return starts, found[:size].copy()


@vector_kernel
def _add_rows(first: np.ndarray, tests: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for t in range(len(sums)):
        for test in tests[first[t] : first[t + 1]]:
            for column in range(sums.shape[1]):
                sums[t, column] += weights[test, column]
