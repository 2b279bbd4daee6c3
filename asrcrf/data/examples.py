"""Inputs with their labels, ready for an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError

_KIND = "examples"


@dataclass(frozen=True, eq=False)
class Examples:
    """`arrays[id]` is the one or more arrays of an input, and then its labels.

    `params` are what an estimator must be told of them, such as the names of the labels' columns.
    """

    arrays: Mapping[str, tuple[np.ndarray, ...]]
    params: Mapping[str, Any]

    @classmethod
    def of_rows(cls, rows: Mapping[str, Sequence[Any]], params: Mapping[str, Any]) -> Self:
        """Each id has a row for each item, and each column becomes an array."""
        columns = {key: tuple(map(np.array, zip(*own, strict=True))) for key, own in rows.items()}
        return cls(columns, params)

    @property
    def inputs(self) -> list[Any]:
        return [each[0] if len(each) == 2 else each[:-1] for each in self.arrays.values()]

    @property
    def labels(self) -> list[np.ndarray]:
        return [each[-1] for each in self.arrays.values()]


def write_examples(folder: Path, examples: Examples) -> None:
    """An array of strings is stored as numbers, which count among its distinct strings."""
    arrays, strings = {}, {}
    for key, parts in examples.arrays.items():
        for place, array in enumerate(parts):
            name = f"{key} {place}"
            if array.dtype.kind == "U":
                distinct, numbers = np.unique(array, return_inverse=True)
                strings[name], array = distinct.tolist(), numbers.astype(np.int32)
            arrays[name] = array
    counts = {key: len(parts) for key, parts in examples.arrays.items()}
    settings = {"params": examples.params, "counts": counts, "strings": strings}
    write_stored(folder, _KIND, settings, arrays)


def read_examples(folder: Path) -> Examples:
    settings, arrays = read_stored(folder, _KIND)
    try:
        for name, distinct in settings["strings"].items():
            arrays[name] = np.array(distinct, str)[arrays[name]]
        parts = {
            key: tuple(arrays[f"{key} {place}"] for place in range(count))
            for key, count in settings["counts"].items()
        }
        return Examples(parts, dict(settings["params"]))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{folder}: the stored {_KIND} are damaged ({error})") from error
