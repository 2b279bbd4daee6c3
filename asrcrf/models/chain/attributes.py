"""Named attributes, and the encoding of items by CRFsuite's conventions.

    {"word": "cat"}            word:cat = 1
    {"length": 3, "end": True} length = 3, end = 1
    {"left": {"word": "a"}}    left:word:a = 1
    {"tags": ["x", "y"]}       tags:x = 1, tags:y = 1
    ["x", "y"]                 x = 1, y = 1

Encoding can take longer than tagging, so flat dicts and lists of names have short cuts.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, count, repeat
from numbers import Real
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.flat_dicts import read_entries
from asrcrf.models.chain.name_index import NameIndex
from asrcrf.models.chain.sequences import Sequences, SparseRows, bounds_of, locate

MAX_NESTING = 32
_ITEMS_AT_ONCE = 512  # They and their names fit the processor's cache.
_HUGE = 10**300  # An integer may be too large for any float.
_LISTS = (list, tuple, set, frozenset)


class Attributes:
    """Numbers names from 1. Column 0 stands for every unknown name, and never has a weight.

    Without `names`, it learns each name that it meets until `freeze` is called.
    """

    def __init__(self, names: Iterable[str] | None = None) -> None:
        self._columns: dict[str, int] = (
            defaultdict(count(1).__next__) if names is None else dict(zip(names, count(1)))
        )

    def __len__(self) -> int:
        return len(self._columns) + 1

    @property
    def names(self) -> list[str]:
        """The names of columns 1, 2 and so on."""
        return list(self._columns)

    def freeze(self) -> None:
        self._columns = dict(self._columns)
        if set(map(type, self._columns)) - {str, np.str_}:
            wrong = next(name for name in self._columns if type(name) not in (str, np.str_))
            raise InputError(f"feature names must be strings, but one is {wrong!r}")

    def columns(self, names: Iterable[str]) -> np.ndarray:
        if isinstance(self._columns, defaultdict):
            return np.fromiter(map(self._columns.__getitem__, names), np.int32)
        return np.fromiter(map(self._columns.get, names, repeat(0)), np.int32)

    def encode(self, sequences: Sequence[Sequence[Any]]) -> Sequences:
        bounds = bounds_of(map(len, sequences))
        items = list(chain.from_iterable(sequences))
        parts = []
        for start in range(0, max(len(items), 1), _ITEMS_AT_ONCE):
            some = items[start : start + _ITEMS_AT_ONCE]
            try:
                columns, values = self._encode_flat(some)
            except TypeError:
                some = [_flattened(item, bounds, row) for row, item in enumerate(some, start)]
                columns, values = self._encode_flat(some)
            parts.append((np.fromiter(map(len, some), np.int64), columns, values))
        lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
        first = np.concatenate([[0], np.cumsum(lengths)])
        return Sequences(SparseRows(first, columns.view(np.uint32), values), bounds)

    def _encode_flat(self, items: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Columns and values of lists of names, or of flat dicts. Otherwise raise TypeError."""
        kinds = set(map(type, items))
        if kinds <= {list, tuple}:
            columns = self.columns(chain.from_iterable(items))
            return columns, np.ones(len(columns), np.float32)
        if not all(issubclass(kind, dict) for kind in kinds):
            raise TypeError
        if not any(isinstance(value, str) for value in items[0].values()):
            with suppress(TypeError, OverflowError):
                numbers = _numbers(list(chain.from_iterable(map(dict.values, items))))
                return self.columns(chain.from_iterable(items)), numbers
        entries = read_entries(items) or read_entries(list(map(_plain, items)))
        if entries is None:
            raise TypeError
        index = None if isinstance(self._columns, defaultdict) else self._index
        columns = index.places(entries.spelt) if index else self.columns(entries.names)
        return columns[entries.which], entries.values

    @cached_property
    def _index(self) -> NameIndex | None:
        return NameIndex.of(self._columns)


def _plain(item: dict[str, Any]) -> dict[str, Any]:
    return {key: v.item() if isinstance(v, np.generic) else v for key, v in item.items()}


def _numbers(values: list[Any]) -> np.ndarray:
    """Unlike numpy, `array` refuses None and strings of digits."""
    return np.frombuffer(array("f", values), np.float32)


def _flattened(item: Any, bounds: np.ndarray, row: int) -> dict[str, float]:
    flat: dict[str, float] = defaultdict(float)
    try:
        for name, value in _entries(item, "", MAX_NESTING):
            flat[name] += value
    except InputError as error:
        raise InputError(f"{locate(bounds, row)}: {error}") from None
    return flat


def _entries(item: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    if depth == 0:
        raise InputError(f"features are nested over {MAX_NESTING} deep")
    if not isinstance(item, (Mapping, *_LISTS)):
        where = f"feature {prefix[:-1]!r}" if prefix else "the item"
        wanted = "a string, a number, a list or a dict" if prefix else "a dict or a list of names"
        raise InputError(f"{where} is of type {type(item).__name__}; give {wanted}")
    for key, value in item.items() if isinstance(item, Mapping) else zip(item, repeat(1.0)):
        if not isinstance(key, str):
            raise InputError(f"feature names must be strings, but one is {key!r}")
        if isinstance(value, str):
            yield f"{prefix}{key}:{value}", 1.0
        elif isinstance(value, Real | np.bool_):
            yield prefix + key, float(min(max(value, -_HUGE), _HUGE))
        else:
            yield from _entries(value, f"{prefix}{key}:", depth - 1)
