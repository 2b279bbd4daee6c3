"""From what a user passes as X to checked rows of numbers."""

from collections.abc import Hashable, Sequence, Sized
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.sequences import Sequences, SparseRows, bounds_of, locate
from asrcrf.models.chain.templates import expand

_NOT_FINITE = "is NaN, infinite or beyond float32; replace or rescale it"


class Encoder(Protocol):
    """Turns X into rows of `width` columns, which have `names`."""

    @property
    def width(self) -> int: ...

    @property
    def names(self) -> Sequence[Hashable]: ...

    def encode(self, sequences: Sequence[Any]) -> Sequences: ...


@dataclass(frozen=True)
class DenseEncoder:
    """Each sequence is an array (frames, width)."""

    width: int

    @property
    def names(self) -> Sequence[int]:
        return range(self.width)

    def encode(self, sequences: Sequence[Any]) -> Sequences:
        bounds = bounds_of(map(len, sequences))
        filled = np.flatnonzero(np.diff(bounds)).tolist()
        for number in filled[:1]:  # The width is believed only once a sequence has it.
            self._checked(sequences[number], number)
        rows = np.empty((bounds[-1], self.width), np.float32)
        for number in filled:
            frames = rows[bounds[number] : bounds[number + 1]]
            with np.errstate(over="ignore"):
                frames[:] = self._checked(sequences[number], number)
            if not np.isfinite(frames).all():
                frame, column = np.argwhere(~np.isfinite(frames))[0]
                raise InputError(f"sequence {number}, item {frame}: column {column} {_NOT_FINITE}")
        return Sequences(rows, bounds)

    def _checked(self, sequence: Any, number: int) -> np.ndarray:
        wanted = f"give X as a list of arrays of numbers, each (frames, {self.width})"
        try:
            frames = np.asarray(sequence)
        except ValueError:
            raise InputError(f"sequence {number} has rows of several lengths; {wanted}") from None
        if frames.dtype.kind not in "biuf" or frames.shape[1:] != (self.width,):
            raise InputError(f"sequence {number} is {frames.shape} of {frames.dtype}; {wanted}")
        return frames


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """Each sequence is a list of items or, with `templates`, of rows of symbols."""

    attributes: Attributes
    templates: tuple[str, ...] | None

    @property
    def width(self) -> int:
        return len(self.attributes)

    @property
    def names(self) -> Sequence[str | None]:
        return [None, *self.attributes.names]

    def encode(self, sequences: Sequence[Any]) -> Sequences:
        if self.templates is not None:
            return expand(self.templates, sequences, self.attributes)
        if _first_numbers(sequences) is not None:
            raise InputError("this model takes lists of feature dicts, but X holds numbers")
        encoded = self.attributes.encode(sequences)
        assert isinstance(encoded.rows, SparseRows)
        if not np.isfinite(encoded.values).all():
            entry = np.argmin(np.isfinite(encoded.values))
            row = int(np.searchsorted(encoded.rows.first, entry, side="right")) - 1
            name = ["a feature", *map(repr, self.attributes.names)][encoded.rows.columns[entry]]
            raise InputError(f"{locate(encoded.bounds, row)}: {name} {_NOT_FINITE}")
        return encoded


def learn_encoder(
    sequences: Sequence[Any], templates: tuple[str, ...] | None
) -> tuple[Encoder, Sequences]:
    """Choose the encoder that suits training data, and encode that data."""
    if templates is None and (numbers := _first_numbers(sequences)) is not None:
        dense = DenseEncoder(len(numbers))
        return dense, dense.encode(sequences)
    sparse = SparseEncoder(Attributes(), templates)
    encoded = sparse.encode(sequences)
    sparse.attributes.freeze()
    return sparse, encoded


def as_sequences(given: Any, name: str) -> list[Any]:
    """Catch the usual slip: one sequence where a list of them is due."""
    if not np.iterable(given):
        raise InputError(f"{name} must be a list of sequences, not {type(given).__name__}")
    sequences = list(given)
    for number, sequence in enumerate(sequences):
        if type(sequence) is list:
            continue
        if hasattr(sequence, "toarray"):
            raise InputError(f"{name}[{number}] is a sparse matrix; give its toarray(), or dicts")
        if isinstance(sequence, str | dict) or not isinstance(sequence, Sized):
            raise InputError(
                f"{name} must be a list of sequences, but {name}[{number}] is of type "
                f"{type(sequence).__name__}; put a single sequence in a list"
            )
        if not np.iterable(sequence):
            raise InputError(
                f"{name}[{number}] is of type {type(sequence).__name__}; give a list or an array"
            )
    return sequences


def _first_numbers(sequences: Sequence[Any]) -> Sequence[float] | np.ndarray | None:
    """The first item, if it is a row of numbers."""
    sequence = next(filter(len, sequences), [None])
    item: Any = np.asarray(sequence)[0] if hasattr(sequence, "__array__") else next(iter(sequence))
    if isinstance(item, Real):
        raise InputError("X must be a list of 2-D arrays; put a single sequence in a list")
    is_row = isinstance(item, list | tuple | np.ndarray) and len(item) > 0
    return item if is_row and isinstance(item[0], Real | np.bool_) else None
