"""Clique templates: weights that are tied across the factors of any number of graphs.

A template joins variables of given kinds. Each of its cliques gets the table

    weights[0] + features @ weights[1:]        weights: (1 + features, states, states, ...)
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asrcrf.data.ragged import offsets
from asrcrf.errors import InputError, unknown
from asrcrf.products import product
from asrcrf.search.factors.layout import LARGEST_GRAPH, Group, Layout, table_size, whole_numbers

_LARGEST_FEATURE = 1e15  # Its products stay within float32.


class Cliques(NamedTuple):
    """Where a template applies in one graph.

    Attributes:
        variables: (cliques, arity). Each kind of variable is numbered from 0.
        features: (cliques, features), or None if all cliques have the same table.
    """

    variables: Any
    features: Any = None


class Template(NamedTuple):
    kinds: tuple[str, ...]
    width: int  # How many features a clique has.
    forbidden: tuple[int, ...]  # Entries of the flattened table.


class Unrolled(NamedTuple):
    """One graph. `variables[kind]` are its variables of that kind."""

    layout: Layout
    variables: Mapping[str, slice]
    features: Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Templates:
    """`states[kind]` is how many states such a variable has. Weights are one flat vector."""

    states: Mapping[str, int]
    templates: Mapping[str, Template]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each template's weights."""
        shapes = {}
        for name, (kinds, width, _) in self.templates.items():
            table = tuple(self.states[kind] for kind in kinds)
            if (1 + width) * table_size(name, table) > LARGEST_GRAPH:
                raise InputError(
                    f"{name!r} would have more than {LARGEST_GRAPH:,} weights; "
                    "give it fewer features"
                )
            shapes[name] = (1 + width, *table)
        return shapes

    def __len__(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def shares(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Views of each template's weights, as (1 + features, table entries)."""
        parts = np.split(weights, offsets([*map(math.prod, self.shapes.values())])[1:-1])
        return {
            name: part.reshape(shape[0], -1)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def unroll(self, cliques: Mapping[str, Cliques]) -> Unrolled:
        """The graph of some cliques, as `read_cliques` gives them."""
        counts = [self._count(kind, cliques) for kind in self.states]
        starts = offsets(counts).tolist()
        variables = dict(zip(self.states, map(slice, starts, starts[1:]), strict=True))
        groups, features = {}, {}
        for name, (kinds, width, _) in self.templates.items():
            if name in cliques:
                members, features[name] = cliques[name]
                if features[name].shape[1] != width:
                    raise InputError(
                        f"{name!r} has {features[name].shape[1]} features here, but {width} in "
                        "the model; make all examples alike"
                    )
                members = members + [variables[kind].start for kind in kinds]
                groups[name] = Group(members, self.shapes[name][1:], tied=not width)
        sizes = np.repeat([*self.states.values()], counts)
        return Unrolled(Layout(sizes, groups), variables, features)

    def scores(self, graph: Unrolled, weights: np.ndarray) -> np.ndarray:
        scores, shares = np.empty(graph.layout.group_starts[-1]), self.shares(weights)
        for name, tables in graph.layout.split(scores).items():
            share, features = shares[name], graph.features[name]
            rows = tables.reshape(-1, share.shape[1])
            rows[:] = share[0]
            if len(share) > 1:
                rows += product(features, share[1:].astype(features.dtype))
            rows[:, self.templates[name].forbidden] = -np.inf
        return scores

    def gradient(self, graph: Unrolled, counts: np.ndarray) -> np.ndarray:
        """From the gradient with respect to the scores, that with respect to the weights."""
        gradient = np.zeros(len(self))
        shares = self.shares(gradient)
        for name, tables in graph.layout.split(counts).items():
            share, features = shares[name], graph.features[name]
            rows = tables.reshape(-1, share.shape[1])
            share[0] = np.ones(len(rows)) @ rows
            if len(share) > 1:
                share[1:] = product(features.T, rows.astype(features.dtype))
        return gradient

    def _count(self, kind: str, cliques: Mapping[str, Cliques]) -> int:
        mentions = [
            each.variables[:, place]
            for name, each in cliques.items()
            for place, wanted in enumerate(self.templates[name].kinds)
            if wanted == kind
        ]
        numbers = np.concatenate([np.empty(0, np.int64), *mentions])
        known = np.bincount(np.minimum(numbers, len(numbers)))
        if not known.all():
            raise unknown_variable(kind, int(known.argmin()))
        return len(known)


def unknown_variable(kind: str, number: int) -> InputError:
    return InputError(f"no factor knows {kind!r} {number}; put it in a clique, or remove it")


def read_cliques(given: Any, kinds: Mapping[str, tuple[str, ...]]) -> dict[str, Cliques]:
    """Checked arrays for each template that has cliques. Features may have no columns."""
    if not isinstance(given, Mapping):
        raise InputError("expected a dict of each template's name and its Cliques")
    cliques = {}
    for name, each in given.items():
        if name not in kinds:
            raise InputError(unknown("template", str(name), kinds))
        variables, features = each if isinstance(each, Cliques) else Cliques(each)
        variables = whole_numbers(variables, 2, f"the variables of {name!r}")
        if not variables.size:
            continue
        if variables.shape[1] != len(kinds[name]) or variables.min() < 0:
            raise InputError(
                f"each clique of {name!r} must be {len(kinds[name])} variables, numbered from 0"
            )
        if features is None:
            features = np.empty((len(variables), 0))
        features = read_features(features, 2, f"the features of {name!r}")
        if len(features) != len(variables):
            raise InputError(
                f"{name!r} has {len(variables)} cliques but {len(features)} rows of features"
            )
        cliques[name] = Cliques(variables, features)
    return cliques


def read_features(values: Any, dimensions: int, what: str) -> np.ndarray:
    """As float64, unless they are float32 already."""
    try:
        array = np.asarray(values)
        array = array if array.dtype == np.float32 else array.astype(np.float64, casting="safe")
    except (ValueError, TypeError):
        raise InputError(f"{what} must be an array of numbers, in rows of one length") from None
    if array.ndim != dimensions:
        raise InputError(f"{what} must have {dimensions} axes, not the shape {array.shape}")
    if not max(array.max(initial=0), -array.min(initial=0)) <= _LARGEST_FEATURE:
        raise InputError(f"{what} hold NaN, infinity or a huge value; scale them to a size near 1")
    return array
