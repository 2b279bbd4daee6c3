"""Which HTK files to read, and the utterance id of each: script files and folders."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from asrcrf.data.htk.strings import line_fields
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

Value = TypeVar("Value")

_EXTENDED = re.compile(r"(?:([^=]+)=)?(.+?)(?:\[(\d{1,9}),(\d{1,9})\])?")


class Listed(NamedTuple):
    """`rows` are those of the file at `path` that belong to the logical file `name`."""

    name: str
    path: Path
    rows: range | None = None


def read_script(path: Path) -> Iterator[Listed]:
    """Read names of the form `[LOGICAL=]FILE[[FIRST,LAST]]`, where both ends are included.

    Of the two names on a line of HCopy's script, the second is the one that HCopy wrote.
    """
    for line in read_lines(path, file_names=True):
        fields = line_fields(path, line)
        if len(fields) not in (1, 2) or not (found := _EXTENDED.fullmatch(fields[-1].text)):
            raise InputError(
                f"{path}, line {line.number}: expected one file name; quote a name with spaces"
            )
        logical, actual, first, last = found.groups()
        rows = range(int(first), int(last) + 1) if first else None
        yield Listed(logical or actual, Path(actual), rows)


def list_folder(folder: Path, suffixes: Collection[str]) -> Iterator[Listed]:
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in suffixes]
    if not paths:
        raise InputError(f"{folder} holds no file that ends in {', '.join(suffixes)}")
    return (Listed(path.relative_to(folder).as_posix(), path) for path in paths)


def by_id(named: Iterable[tuple[str, Value]], id_parts: int) -> dict[str, Value]:
    """An id is the last `id_parts` parts of a file's name, without suffix, joined by hyphens."""
    names: dict[str, str] = {}
    values = {}
    for name, value in named:
        path = PurePosixPath(name)
        parts = [*(part for part in path.parts[:-1] if part not in ("*", "/")), path.stem]
        key = "_".join("-".join(parts[-id_parts:]).split())
        if not key or "*" in key or "?" in key:
            raise InputError(f"the pattern {name!r} names no one utterance; write out each name")
        if key in names:
            raise InputError(
                f"{names[key]} and {name} both get the id {key}; keep one, or raise id-parts to "
                "put folders into the ids"
            )
        names[key], values[key] = name, value
    return values


def file_name(key: str, suffix: str) -> str:
    if re.search(r"^\.|[/\0*?]", key + suffix):
        raise InputError(f"{key}{suffix} cannot name a file of its own; rename the utterance")
    return key + suffix
