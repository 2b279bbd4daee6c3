"""The tokens of HTK's model definitions, in which text and binary may alternate.

A keyword is `<NAME>`, or a colon and one byte. The numbers after it take the same form: text, or
big-endian 16-bit integers and 32-bit floats. Macros are always text: `~s "NAME"`.
"""

import re
from pathlib import Path

import numpy as np

from asrcrf.data.htk.strings import QUOTED, unescaped
from asrcrf.data.streams import read_file
from asrcrf.errors import InputError

END = "the end of the file"

_BINARY_KEYWORDS = dict(enumerate([
    "BEGINHMM", "USE", "ENDHMM", "NUMMIXES", "NUMSTATES", "STREAMINFO", "VECSIZE", "NULLD",
    "POISSOND", "GAMMAD", "RELD", "GEND", "DIAGC", "FULLC", "XFORMC", "STATE", "TMIX", "MIXTURE",
    "STREAM", "SWEIGHTS", "MEAN", "VARIANCE", "INVCOVAR", "XFORM", "GCONST", "DURATION",
    "INVDIAGC", "TRANSP", "DPROB", "LLTC", "LLTCOVAR", "PROJSIZE",
])) | {91: "PARENTXFORM", 109: "INPUTXFORM", 110: "RCLASS", 119: "HMMSETID"}  # fmt: skip
_TOKEN = re.compile(rb"(?:\s|\xef\xbb\xbf)*+(?:(<\w{1,40}>)|(~[A-Za-z])|:(.)|\Z)", re.DOTALL)
_NAME = re.compile(rf"\s*+(?:{QUOTED}|([^\s<]+))".encode())
_INTEGER = re.compile(rb"\s*+(\d{1,5})(?![\d.])")
_TEXT_NUMBERS = re.compile(rb"[^<~:\xef]*+")
_WORD = re.compile(rb"\s*+(\S{0,30})")


class Scanner:
    """`token` is what comes next: `<KEYWORD>`, `~x` or END. `take` moves past it."""

    def __init__(self, path: Path) -> None:
        self._path, self._content = path, read_file(path)
        self._position = 0
        self._is_binary = False

    @property
    def token(self) -> str:
        return self._next()[0]

    def take(self, token: str) -> bool:
        """Move past `token`, if that is what comes next."""
        found, match = self._next()
        if found == token:
            self._position, self._is_binary = match.end(), match[3] is not None
        return found == token

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.error(f"expected {token}, but found {self.token}; is the file damaged?")

    def name(self) -> str:
        if not (found := _NAME.match(self._content, self._position)):
            raise self.error("expected a name; is the file cut off?")
        self._position = found.end()
        written = found[1] or found[2] or found[3] or b""
        try:
            return unescaped(written.decode(errors="surrogateescape"))
        except InputError as error:
            raise self.error(str(error)) from None

    def integer(self) -> int:
        """A count or an index, which HTK keeps in 16 bits."""
        if self._is_binary:
            value = int(self._binary(">i2", 1)[0])
        else:
            found = _INTEGER.match(self._content, self._position)
            value, self._position = (int(found[1]), found.end()) if found else (0, self._position)
        if not 0 < value < 1 << 15:
            raise self.error("expected a whole number from 1 to 32767; is the file damaged?")
        return value

    def numbers(self, count: int) -> np.ndarray:
        """The `count` floats that come before the next token."""
        values = self._binary(">f4", count) if self._is_binary else self._text()
        if len(values) != count:
            raise self.error(f"expected {count} numbers, but found {len(values)}")
        if not np.isfinite(values).all():
            raise self.error("a number is NaN or infinite; train the model again")
        return values.astype(np.float64)

    def error(self, problem: str) -> InputError:
        before = self._content[: self._position]
        line = before.count(b"\n") + 1
        place = f"byte {self._position}" if b"\0" in before else f"line {line}"
        return InputError(f"{self._path}, {place}: {problem}")

    def _next(self) -> tuple[str, re.Match[bytes]]:
        found = _TOKEN.match(self._content, self._position)
        if not found:
            word = _WORD.match(self._content, self._position)
            assert word, "it matches anything"
            self._position = word.start(1)
            raise self.error(
                f"expected a <KEYWORD> or a ~macro, not {word[1].decode('latin-1')!r}; "
                "is this a file of HTK model definitions?"
            )
        keyword, macro, code = found.groups()
        if code:
            return f"<{_BINARY_KEYWORDS.get(code[0], code[0])}>", found
        return (
            keyword.decode().upper() if keyword else macro.decode().lower() if macro else END,
            found,
        )

    def _binary(self, kind: str, count: int) -> np.ndarray:
        start = self._position
        if start + count * np.dtype(kind).itemsize > len(self._content):
            raise self.error("the file is cut off; copy it again")
        values = np.frombuffer(self._content, kind, count, start)
        self._position += values.nbytes
        return values

    def _text(self) -> np.ndarray:
        found = _TEXT_NUMBERS.match(self._content, self._position)
        assert found, "it matches anything"
        try:
            values = np.array(found[0].split(), np.float64)
        except ValueError as error:
            raise self.error(f"expected numbers ({error!s:.80})") from None
        self._position += len(found[0].rstrip())
        return values
