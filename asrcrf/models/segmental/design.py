"""The feature values of lattices, kept as two sparse factors.

Many arcs share a segment, and many segments share a word and its detections, so each distinct row
of values is stored once. An *item* is an arc or, after all the arcs, the ending at a node.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from asrcrf.data.lattice import Lattices
from asrcrf.data.ragged import offsets


class Table(NamedTuple):
    """Thing `i` has the features `amount[i] * values[row[i]]`, or none if `row[i]` is -1."""

    names: list[str]
    values: sparse.csr_array  # (rows, names)
    row: np.ndarray
    amount: np.ndarray | None = None  # 1 by default

    def through(self, origin: np.ndarray) -> "Table":
        """The table of other things, each like thing `origin[i]`, or featureless at -1."""
        amount = None if self.amount is None else np.append(self.amount, 0)[origin]
        return self._replace(row=np.append(self.row, -1)[origin], amount=amount)


def measure(name: str, amounts: np.ndarray) -> Table:
    """One real feature."""
    return Table([name], sparse.csr_array([[1.0]]), np.where(amounts != 0, 0, -1), amounts)


def indicators(names: list[str], which: np.ndarray) -> Table:
    """Thing `i` has the feature `names[which[i]]`, or none at -1."""
    return Table(names, sparse.eye_array(len(names), format="csr"), which)


def is_general(name: str) -> bool:
    """A name is a kind, then any words or units that the feature is for, parted by spaces."""
    return " " not in name


@dataclass(frozen=True, eq=False)
class Design:
    """The features of the items of `lattices` are `uses @ values`."""

    lattices: Lattices
    names: list[str]
    uses: sparse.csr_array  # (items, rows)
    values: sparse.csr_array  # (rows, names)

    @classmethod
    def of(cls, lattices: Lattices, tables: Sequence[Table]) -> "Design":
        """Each table has a row for the first few items, such as the arcs, or for all."""
        items = len(lattices.arc_word) + len(lattices.node_time)
        first_row = offsets([table.values.shape[0] for table in tables])
        rows = np.full((items, len(tables)), -1, np.int32)
        amounts = np.ones(rows.shape)
        for place, (_, _, row, amount) in enumerate(tables):
            rows[: len(row), place] = np.where(row >= 0, row + first_row[place], -1)
            amounts[: len(row), place] = 1 if amount is None else amount
        is_used = rows >= 0
        starts = offsets(is_used.sum(axis=1)).astype(np.int32)
        uses = sparse.csr_array((amounts[is_used], rows[is_used], starts), (items, first_row[-1]))
        values = sparse.csr_array(
            sparse.block_diag([table.values for table in tables]), dtype=float
        )
        return cls(lattices, [name for table in tables for name in table.names], uses, values)

    def vector(self, weights: Mapping[str, float]) -> np.ndarray:
        """A feature that has no weight counts for nothing."""
        return np.array([weights.get(name, 0.0) for name in self.names])

    def scores(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(arcs,) and (nodes,), as `asrcrf.search.lattice.paths` takes them."""
        scores, arcs = self.uses @ (self.values @ weights), len(self.lattices.arc_word)
        return scores[:arcs], np.where(self.lattices.is_final, scores[arcs:], -np.inf)

    def totals(self, counts: np.ndarray) -> np.ndarray:
        """(names,) the sum of the features, with each item taken `counts[i]` times."""
        values, uses = self._transposes
        return values @ (uses @ counts)

    @cached_property
    def _transposes(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        """These share their arrays, but take as long to make as a small product does."""
        return self.values.T, self.uses.T
