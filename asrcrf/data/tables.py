"""The one reader of text tables: UTF-8, with fields split on ASCII spaces and tabs only."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.streams import MAX_LINE_BYTES, open_file, open_output, reading
from asrcrf.errors import InputError

_LINES_PER_WRITE = 10_000

# Characters that look like a separator or like nothing, and so would hide inside a word.
_HIDDEN = re.compile(r"[^\S \t]|[\x00-\x08\x0e-\x1f\ufeff]")
_HIDDEN_IN_FILE_NAMES = re.compile(r"[\x00\r]")


class Line(NamedTuple):
    """A line that is not blank. `number` counts from 1; `text` has no space at either end."""

    number: int
    text: str
    fields: tuple[str, ...]

    @property
    def rest(self) -> str:
        """What follows the first field, with its inner spacing kept."""
        return self.text[len(self.fields[0]) :].lstrip(" \t")


def read_lines(
    path: Path | str, *, file_names: bool = False, problems: list[str] | None = None
) -> Iterator[Line]:
    """Yield the lines that are not blank. `-` is standard input; a `.gz` file is unpacked.

    Unusual spaces are errors, except in a table of `file_names`, where they are part of the name.
    Given a list of `problems`, a line's fault goes there and the line is read as best it can be.
    """
    forbidden = _HIDDEN_IN_FILE_NAMES if file_names else _HIDDEN
    opened = nullcontext(sys.stdin.buffer) if str(path) == "-" else open_file(str(path))
    with opened as stream, reading(path):
        for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
            try:
                text = _decode(raw, forbidden, path, number)
            except InputError as error:
                if problems is None or b"\0" in raw or len(raw) == MAX_LINE_BYTES:
                    raise  # The last two are no table at all, and every line would be listed.
                problems.append(str(error))
                text = " ".join(raw.decode("utf-8-sig", "replace").split())
            if text:
                fields = re.split("[ \t]+", text) if file_names else text.split()
                yield Line(number, text, tuple(fields))


def read_keyed_lines(
    path: Path | str, *, file_names: bool = False, problems: list[str] | None = None
) -> dict[str, Line]:
    """Return the lines by their first field, in file order. Repeated ids are errors or problems."""
    lines: dict[str, Line] = {}
    repeats = []
    for line in read_lines(path, file_names=file_names, problems=problems):
        first = lines.setdefault(line.fields[0], line)
        if first is not line:
            repeats.append(f"line {line.number}: {line.fields[0]} is also on line {first.number}")
    if problems is not None:
        problems += [f"{path}, {repeat}; keep one" for repeat in repeats]
    elif repeats:
        raise InputError(itemize(f"{path} repeats ids; keep one line for each", repeats))
    return lines


def read_table(path: Path | str) -> dict[str, tuple[str, ...]]:
    """Map each line's first field to its other fields, which may be none."""
    return {key: line.fields[1:] for key, line in read_keyed_lines(path).items()}


def write_table(path: Path | str, table: Mapping[str, Sequence[str]]) -> None:
    """Write a line for each key, in byte order. A value is a string or a sequence of fields."""
    rows = (
        (key, value) if isinstance(value, str) else (key, *value)
        for key, value in sorted(table.items())
    )
    write_lines(path, map(" ".join, rows))


def write_lines(path: Path | str, lines: Iterable[str]) -> None:
    """Write UTF-8 lines. `-` is standard output; a `.gz` file is packed."""
    remaining = iter(lines)
    # An absolute path is never taken for a command.
    with open_output("-" if str(path) == "-" else str(Path(path).absolute())) as stream:
        while run := list(islice(remaining, _LINES_PER_WRITE)):
            stream.write("".join(f"{line}\n" for line in run).encode())


def itemize(heading: str, problems: Sequence[str], limit: int = 20) -> str:
    """Make one message of many problems, one to a line, and count those past `limit`."""
    shown = list(problems[:limit])
    if len(problems) > limit:
        shown.append(f"and {len(problems) - limit} more")
    return "\n  ".join([f"{heading}:", *shown])


def _decode(raw: bytes, forbidden: re.Pattern[str], path: Path | str, number: int) -> str:
    if len(raw) == MAX_LINE_BYTES:
        raise InputError(f"{path}, line {number}: over {MAX_LINE_BYTES:,} bytes; is it a table?")
    try:
        # Files joined with `cat` have a byte-order mark on later lines too.
        text = raw.decode().removeprefix("\ufeff").strip(" \t\r\n")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}, line {number}: byte 0x{raw[error.start]:02X} is not valid UTF-8; "
            "save the file as UTF-8 text"
        ) from None
    if not text.replace("\t", " ").isprintable() and (hidden := forbidden.search(text)):
        name = unicodedata.name(hidden[0], "a control character").lower()
        raise InputError(
            f"{path}, line {number}, column {hidden.start() + 1}: U+{ord(hidden[0]):04X} ({name}); "
            "use UTF-8 text with plain spaces or tabs between fields, and LF or CRLF between lines"
        )
    return text
