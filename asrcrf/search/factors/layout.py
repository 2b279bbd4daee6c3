"""The shape of a factor graph, checked and laid out flat for the kernels."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asrcrf.data.ragged import offsets
from asrcrf.errors import InputError
from asrcrf.search.factors.forests import Cover, cover_with_forests

LARGEST_TABLE = 1 << 22
LARGEST_GRAPH = 1 << 27  # Of table entries, and of message entries.

# An edge joins a factor to one of its variables. A factor's edges are adjacent.
EDGE = np.dtype(
    [
        ("variable", np.uint32),
        ("size", np.uint32),  # How many states the variable has,
        ("state", np.uint32),  # and where they start among all states.
        ("message", np.uint32),  # Where the factor's message to the variable starts.
        ("table", np.uint32),  # Where the factor's table starts,
        ("stride", np.uint32),  # and the step in it from one of these states to the next.
        ("first", np.uint32),  # The factor's first edge, which stands for the factor,
        ("arity", np.uint32),  # and how many it has.
    ]
)


class Group(NamedTuple):
    """Factors with tables of one shape. `variables` is (factors, arity)."""

    variables: np.ndarray
    shape: tuple[int, ...]
    tied: bool  # They share one table.

    @property
    def tables(self) -> int:
        return 1 if self.tied else len(self.variables)


def table_size(name: str, shape: Sequence[int]) -> int:
    if (size := math.prod(shape)) > LARGEST_TABLE:
        raise InputError(
            f"a table of {name!r} would have {' x '.join(map(str, shape))} entries, and the limit "
            f"is {LARGEST_TABLE:,}; split it into factors of fewer variables, or use fewer states"
        )
    return size


def whole_numbers(values: Any, dimensions: int, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} have rows of unequal length; make them alike") from None
    if array.size and (array.dtype.kind not in "iu" or array.ndim != dimensions):
        raise InputError(
            f"{what} must be a {dimensions}-D array of whole numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array.astype(np.int64, copy=False)


class Layout:
    """Variable `v` has `sizes[v]` states. Scores are one vector: the groups' tables in order."""

    def __init__(self, sizes: np.ndarray, groups: Mapping[str, Group]) -> None:
        self.sizes, self.groups = sizes, groups
        entries = [group.tables * table_size(name, group.shape) for name, group in groups.items()]
        self.message_size = sum(len(each.variables) * sum(each.shape) for each in groups.values())
        if max(sum(entries), self.message_size) > LARGEST_GRAPH:
            raise InputError(
                f"the graph's tables or messages would have more than {LARGEST_GRAPH:,} entries; "
                "cut it into smaller graphs"
            )
        self.group_starts, self.state_starts = offsets(entries), offsets(sizes)
        self.largest_table = max((math.prod(each.shape) for each in groups.values()), default=1)
        self.edges = self._edges()
        self.degrees = np.bincount(self.edges["variable"], minlength=len(sizes))
        if not self.degrees.all():
            raise InputError(
                f"no factor knows variable {self.degrees.argmin()}; give it one, or remove it"
            )

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a vector like the scores: a table, or one for each factor, by group."""
        parts = np.split(flat, self.group_starts[1:])
        return {
            name: part.reshape(group.shape if group.tied else (-1, *group.shape))
            for (name, group), part in zip(self.groups.items(), parts, strict=False)
        }

    def entries(self, states: np.ndarray) -> np.ndarray:
        """Which of the scores each factor takes when the variables have these states."""
        steps = states[self.edges["variable"]] * self.edges["stride"]
        return self.edges["table"][self.factors] + np.add.reduceat(steps, self.factors)

    @cached_property
    def factors(self) -> np.ndarray:
        return np.flatnonzero(self.edges["first"] == np.arange(len(self.edges))).astype(np.uint32)

    @cached_property
    def table_starts(self) -> np.ndarray:
        """Where each table starts among the scores, and where the last one ends."""
        groups = self.groups.values()
        sizes = np.array([math.prod(group.shape) for group in groups], np.int64)
        return offsets(sizes.repeat([group.tables for group in groups]))

    @cached_property
    def lone_edges(self) -> np.ndarray:
        """Those of factors with one variable, whose messages never change."""
        return np.flatnonzero(self.edges["arity"] == 1).astype(np.uint32)

    @cached_property
    def shared_edges(self) -> np.ndarray:
        return np.flatnonzero(self.edges["arity"] > 1).astype(np.uint32)

    @cached_property
    def cover(self) -> Cover:
        return cover_with_forests(self.edges, self.factors, len(self.sizes))

    def _edges(self) -> np.ndarray:
        bounds = offsets([group.variables.size for group in self.groups.values()])
        edges = np.empty(bounds[-1], EDGE)
        for place, (name, group) in enumerate(self.groups.items()):
            self._check(name, group)
            count, arity = group.variables.shape
            rows = np.arange(count)[:, None]
            own = edges[bounds[place] : bounds[place + 1]].reshape(count, arity)
            own["variable"], own["size"] = group.variables, group.shape
            own["state"] = self.state_starts[group.variables]
            step = 0 if group.tied else math.prod(group.shape)
            own["table"] = self.group_starts[place] + rows * step
            own["stride"] = [math.prod(group.shape[axis + 1 :]) for axis in range(arity)]
            own["first"], own["arity"] = bounds[place] + rows * arity, arity
        edges["message"] = offsets(edges["size"])[:-1]
        return edges

    def _check(self, name: str, group: Group) -> None:
        def refuse(wrong: np.ndarray, fault: str) -> None:
            if wrong.any():
                row = wrong.any(axis=1).argmax()
                raise InputError(
                    f"factor {row} of {name!r} has the variables "
                    f"{group.variables[row].tolist()}, {fault}"
                )

        variables, count = group.variables, len(self.sizes)
        refuse((variables < 0) | (variables >= count), f"but there are only 0 to {count - 1}")
        refuse(self.sizes[variables] != group.shape, f"whose states do not number {group.shape}")
        for axis in range(1, len(group.shape)):
            refuse(variables[:, :axis] == variables[:, axis, None], "but each may occur only once")
