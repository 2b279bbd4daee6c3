"""What a stage needs again but should not hold: items in a memory-mapped scratch file.

The items are pickled. That is safe here, since only the run that wrote the file ever reads it.
"""

import copy
import mmap
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar, overload

Item = TypeVar("Item")

_KEPT_BYTES = 1 << 18  # So few stay in memory, and one short recording needs no disk.

_scratch: ContextVar[str | None] = ContextVar("scratch", default=None)


def scratch_folder() -> Path:
    """A new empty folder for a stage or a codec. It lasts until the stage's results are saved."""
    return Path(tempfile.mkdtemp(dir=_scratch.get()))


@contextmanager
def scratch_space(parent: Path | None = None) -> Iterator[None]:
    """Serve `scratch_folder` and spools from a temporary folder."""
    # NFS refuses to remove a file that is still mapped, and does so itself later.
    with tempfile.TemporaryDirectory("", "asrcrf-", parent, ignore_cleanup_errors=True) as folder:
        token = _scratch.set(str(Path(folder).absolute()))
        try:
            yield
        finally:
            _scratch.reset(token)


class Spool(Sequence[Item]):
    """Each access gives a fresh copy of the item.

    A spool or a slice of it pickles as a path, which holds for as long as the original lives.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._edges = edges = array("q", [0])

        def pickles() -> Iterator[bytes]:
            for item in items:
                pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
                edges.append(edges[-1] + len(pickled))
                yield pickled

        rest, first = pickles(), []
        while edges[-1] <= _KEPT_BYTES and (pickled := next(rest, None)):
            first.append(pickled)
        self._bytes: bytes | _MappedFile = (
            b"".join(first) if edges[-1] <= _KEPT_BYTES else _MappedFile.written(chain(first, rest))
        )

    def __len__(self) -> int:
        return len(self._edges) - 1

    @overload
    def __getitem__(self, place: int) -> Item: ...
    @overload
    def __getitem__(self, place: slice) -> Self: ...
    def __getitem__(self, place: int | slice) -> Item | Self:
        chosen = range(len(self))[place]
        if isinstance(chosen, int):
            return pickle.loads(self._bytes[self._edges[chosen] : self._edges[chosen + 1]])
        if chosen.step != 1:
            raise ValueError("a spool's slices take no step")
        part = copy.copy(self)
        part._edges = self._edges[chosen.start : chosen.start + len(chosen) + 1]
        return part

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))


class _MappedFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    @classmethod
    def written(cls, chunks: Iterable[bytes]) -> Self:
        """The file goes when the result does."""
        handle, name = tempfile.mkstemp(prefix="asrcrf-spool-", dir=_scratch.get())
        try:
            with os.fdopen(handle, "wb", buffering=1 << 20) as file:
                file.writelines(chunks)
            mapped = cls(Path(name))
        except BaseException:
            Path(name).unlink(missing_ok=True)
            raise
        weakref.finalize(mapped, Path(name).unlink, missing_ok=True)
        return mapped

    def __getitem__(self, span: slice) -> memoryview:
        return self._memory[span]

    def __reduce__(self) -> tuple[Any, ...]:
        return _MappedFile, (self._path,)


@dataclass(frozen=True, eq=False)
class Lookup(Mapping[str, Item]):
    """A mapping whose values are made each time that they are read."""

    ids: Collection[str]
    value_of: Callable[[str], Item]

    def __getitem__(self, key: str) -> Item:
        return self.value_of(key)

    def __contains__(self, key: object) -> bool:
        return key in self.ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)


def spooled(ids: Iterable[str], values: Iterable[Item]) -> Mapping[str, Item]:
    """`dict(zip(ids, values))`, with the values in a spool. `ids` is read after all of them."""
    spool = Spool(values)
    places = dict(zip(ids, range(len(spool)), strict=True))
    return Lookup(places, lambda key: spool[places[key]])
