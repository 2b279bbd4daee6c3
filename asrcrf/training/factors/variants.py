"""Well-known shapes of CRF, each a few clique templates."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.cliques import Cliques, read_features
from asrcrf.search.factors.layout import whole_numbers
from asrcrf.training.factors.estimator import ByKind, Design, GraphEstimator
from asrcrf.training.factors.general import read_names
from asrcrf.training.factors.labels import as_array

_LABEL = "label"


class Variant(GraphEstimator):
    """An input's labels are one array. With one kind of variable, results are not by kind."""

    @abstractmethod
    def _kinds(self, x: Any) -> np.ndarray:
        """In the shape of the labels: the kind of each, counted in the order of the design."""

    @property
    def classes_(self) -> Any:
        return super().classes_[_LABEL] if self._design().kinds == [_LABEL] else super().classes_

    def _by_kind(self, x: Any, y: Any) -> ByKind:
        kinds, labels = self._kinds(x), as_array(y)
        if labels.shape != kinds.shape and (labels.size or kinds.size):
            raise InputError(f"its labels have the shape {labels.shape}, and need {kinds.shape}")
        labels = labels.reshape(kinds.shape)
        return {kind: labels[kinds == number] for number, kind in enumerate(self._design().kinds)}

    def _shape_labels(self, x: Any, labels: ByKind) -> Any:
        kinds = self._kinds(x)
        merged = np.empty(kinds.shape, object)
        for number, each in enumerate(labels.values()):
            merged[kinds == number] = each
        return merged.tolist()

    def _shape_marginals(self, x: Any, marginals: ByKind) -> Any:
        if [*marginals] != [_LABEL]:
            return marginals
        return marginals[_LABEL].reshape(*self._kinds(x).shape, len(self.classes_))


@dataclass(eq=False, repr=False)
class FactorialCRF(Variant):
    """Parallel chains, of which the first is coupled to each of the others at every frame.

    An input is (frames, inputs). Its labels are a tuple for each frame, with one for each chain.
    """

    chains: Sequence[str] = ("first", "second")

    def _design(self) -> Design:
        first, *others = chains = read_names(self.chains, "chains")
        links = [*zip(chains, chains, strict=True), *((first, other) for other in others)]
        return _linked(chains, links)

    def _cliques(self, x: Any) -> dict[str, Cliques]:
        features, (first, *others) = read_features(x, 2, "the inputs"), self.chains
        frames = np.arange(len(features))
        return (
            {chain: _each(features) for chain in self.chains}
            | {f"{chain}-{chain}": _pairs(frames[:-1], frames[1:]) for chain in self.chains}
            | {f"{first}-{other}": _pairs(frames, frames) for other in others}
        )

    def _kinds(self, x: Any) -> np.ndarray:
        return np.tile(np.arange(len(self.chains)), (len(x), 1))

    def _shape_labels(self, x: Any, labels: ByKind) -> list[tuple[Any, ...]]:
        return [*map(tuple, super()._shape_labels(x, labels))]


class GridCRF(Variant):
    """Cells linked to their four neighbours.

    A link sees the mean of its two cells' inputs, their difference, and the size of that.

    An input is (rows, columns, inputs). Its labels are an array (rows, columns).
    """

    def _design(self) -> Design:
        return Design({"cell": (_LABEL,), "across": (_LABEL,) * 2, "down": (_LABEL,) * 2})

    def _cliques(self, x: Any) -> dict[str, Cliques]:
        grid = read_features(x, 3, "the inputs")
        cells = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
        features = grid.reshape(cells.size, grid.shape[2])

        def links(first: np.ndarray, second: np.ndarray) -> Cliques:
            pairs = _pairs(first.ravel(), second.ravel()).variables
            before, after = features[pairs.T]
            rise = after - before
            return Cliques(pairs, np.hstack([before + rise / 2, rise, np.abs(rise)]))

        return {
            "cell": _each(features),
            "across": links(cells[:, :-1], cells[:, 1:]),
            "down": links(cells[:-1], cells[1:]),
        }

    def _kinds(self, x: Any) -> np.ndarray:
        return np.zeros(np.shape(x)[:2], np.int8)

    def _shape_labels(self, x: Any, labels: ByKind) -> np.ndarray:
        return labels[_LABEL].reshape(np.shape(x)[:2])


@dataclass(eq=False, repr=False)
class TreeCRF(Variant):
    """Nodes linked to their parents. Each level has labels and weights of its own.

    An input is `(features, parents)`: (nodes, inputs), and each node's parent, or -1 for a root.
    Roots are of the first level. The labels are a list, with one for each node.
    """

    levels: Sequence[str] = ("parent", "child")

    def _design(self) -> Design:
        levels = read_names(self.levels, "levels")
        return _linked(levels, pairwise(levels))

    def _cliques(self, x: Any) -> dict[str, Cliques]:
        features, parents = _items(x, "parents", 1)
        depths = self._kinds(x)
        nodes = {level: np.flatnonzero(depths == depth) for depth, level in enumerate(self.levels)}
        cliques = {level: _each(features[own]) for level, own in nodes.items()}
        for upper, lower in pairwise(self.levels):
            above = np.searchsorted(nodes[upper], parents[nodes[lower]])
            cliques[f"{upper}-{lower}"] = _pairs(above, np.arange(len(above)))
        return cliques

    def _kinds(self, x: Any) -> np.ndarray:
        parents = whole_numbers(x[1], 1, "the parents")
        if ((parents < -1) | (parents >= len(parents))).any():
            raise InputError(f"a parent must be -1, or a node from 0 to {len(parents) - 1}")
        depths, above = np.zeros(len(parents), np.int64), parents
        for _ in self.levels[1:]:
            depths += above >= 0
            above = np.where(above >= 0, parents[above], -1)
        if (above >= 0).any():
            raise InputError(
                f"node {(above >= 0).argmax()} is on a cycle, or deeper than the "
                f"{len(self.levels)} levels; correct its parent, or name more levels"
            )
        return depths


class SkipChainCRF(Variant):
    """A chain in which each item is also linked to the next one with the same key.

    An input is `(features, keys)`: (items, inputs), and a key such as its word for each item. An
    item whose key is None has no such link. The labels are a list.
    """

    def _design(self) -> Design:
        return Design({"item": (_LABEL,), "next": (_LABEL,) * 2, "skip": (_LABEL,) * 2})

    def _cliques(self, x: Any) -> dict[str, Cliques]:
        features, keys = _items(x, "keys", 1)
        items = np.arange(len(keys))
        chain = _pairs(items[:-1], items[1:])
        return {"item": _each(features), "next": chain, "skip": _joined(keys[:, None])}

    def _kinds(self, x: Any) -> np.ndarray:
        return np.zeros(len(x[0]), np.int8)


@dataclass(eq=False, repr=False)
class RelationalCRF(Variant):
    """The rows of a table. Each join links a row to the next that agrees with it in some fields.

    An input is `(features, table)`: (rows, inputs), and (rows, fields). None agrees with nothing.
    The labels are a list. A join is a tuple of `fields`, and its template is named `a+b`.
    """

    fields: Sequence[str] = ("key",)
    joins: Sequence[Sequence[str]] = (("key",),)

    def _design(self) -> Design:
        fields = read_names(self.fields, "fields")
        if not isinstance(self.joins, list | tuple):
            raise InputError(f"joins must be a list of tuples of fields, not {self.joins!r}")
        for join in self.joins:
            if missing := set(read_names(join, "a join")).difference(fields):
                raise InputError(f"a join names {min(missing)!r}, which is not among {fields}")
        links = (("+".join(join), (_LABEL,) * 2) for join in self.joins)
        return _named([("row", (_LABEL,)), *links])

    def _cliques(self, x: Any) -> dict[str, Cliques]:
        features, table = _items(x, "table", 2)
        if table.shape[1] != len(self.fields):
            raise InputError(f"the table needs a column for each of {tuple(self.fields)}")
        return {"row": _each(features)} | {
            "+".join(join): _joined(table[:, [*map(self.fields.index, join)]])
            for join in self.joins
        }

    def _kinds(self, x: Any) -> np.ndarray:
        return np.zeros(len(x[0]), np.int8)


def _linked(kinds: Sequence[str], links: Iterable[tuple[str, str]]) -> Design:
    """A template `a` for each kind of variable, and `a-b` for each link."""
    return _named([("-".join(joined), joined) for joined in (*zip(kinds), *links)])


def _named(templates: Sequence[tuple[str, tuple[str, ...]]]) -> Design:
    name, count = Counter(name for name, _ in templates).most_common(1)[0]
    if count > 1:
        raise InputError(f"two templates would be named {name!r}; rename or remove one's parts")
    return Design(dict(templates))


def _each(features: np.ndarray) -> Cliques:
    return Cliques(np.arange(len(features))[:, None], features)


def _pairs(first: np.ndarray, second: np.ndarray) -> Cliques:
    return Cliques(np.column_stack([first, second]))


def _joined(keys: np.ndarray) -> Cliques:
    """Each row with the next equal one. All equal pairs would be quadratically many."""
    links, latest = [], dict[tuple[Any, ...], int]()
    for row, key in enumerate(map(tuple, keys.tolist())):
        if not all(isinstance(part, Hashable) for part in key):
            raise InputError(f"row {row} has the key {key}; use strings, numbers or None")
        if key in latest and None not in key:
            links.append((latest[key], row))
        latest[key] = row
    return Cliques(links)


def _items(x: Any, name: str, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The features of an input, and the array that goes with them."""
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise InputError(f"expected a pair (features, {name})")
    features, beside = read_features(x[0], 2, "the features"), as_array(x[1])
    if beside.ndim != dimensions or len(beside) != len(features):
        raise InputError(
            f"there are {len(features)} rows of features, which do not go with "
            f"{name} of the shape {beside.shape}"
        )
    return features, beside
