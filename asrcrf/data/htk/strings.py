"""HTK's strings: bare or in quotes, with backslash escapes, and in octal beyond ASCII."""

import re
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.tables import Line
from asrcrf.errors import InputError

# A quote that is never closed, as in 'EM, is taken for part of the word.
QUOTED = r""""((?:\\.|[^"\\\n])*+)"|'((?:\\.|[^'\\\n])*+)'"""
_FIELD = re.compile(rf"(?:{QUOTED})(?!\S)|((?:\\.|\S)++)")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


class Field(NamedTuple):
    text: str
    is_quoted: bool


def split_fields(line: str) -> list[Field]:
    return [
        Field(unescaped(found[1] or found[2] or found[3] or ""), found[3] is None)
        for found in _FIELD.finditer(line)
    ]


def line_fields(path: Path, line: Line) -> list[Field]:
    try:
        return split_fields(line.text)
    except InputError as error:
        raise InputError(f"{path}, line {line.number}: {error}") from None


def unescaped(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]

    if "\\000" in text:
        raise InputError(f"{text[:40]!r} holds a NUL character; remove it")
    try:
        return _ESCAPE.sub(byte, text.encode(errors="surrogateescape")).decode()
    except UnicodeDecodeError:
        raise InputError(f"the bytes of {text[:40]!r} are not UTF-8; convert the file") from None


def escaped(text: str) -> str:
    """What HTK reads as `text`, bare or between double quotes."""
    return re.sub(r"""^'|["\\]""", r"\\\g<0>", text)
