"""The tokens and numbers of which Kaldi's models are made, in their text or binary form."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from asrcrf.data.matrices import BINARY_MARK, encode_array, read_matrix
from asrcrf.data.streams import Reader, open_file
from asrcrf.errors import InputError

MAX_COUNT = 1 << 24
_MAX_TOKEN_BYTES = 256
_INTEGER = re.compile(r"-?\d{1,10}")


class TokenReader:
    """Reads no further than it is asked to, so one object's reader can follow another's."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.is_binary = reader.peek() == b"\0" and reader.read(2) == BINARY_MARK

    def token(self) -> str:
        if self.at_end():
            raise InputError("it is cut off")
        raw = self._reader.read(1)
        while len(raw) < _MAX_TOKEN_BYTES and (byte := self._reader.read_up_to(1)).strip():
            raw += byte
        return raw.decode("utf-8-sig", errors="replace")

    def expect(self, *wanted: str) -> str:
        if (found := self.token()) not in wanted:
            raise InputError(f"expected {' or '.join(wanted)}, not {found[:30]!r}")
        return found

    def integer(self) -> int:
        return int(self._binary_numbers("i", 1)[0]) if self.is_binary else as_integer(self.token())

    def real(self) -> float:
        return float(self._binary_numbers("f", 1)[0]) if self.is_binary else _as_real(self.token())

    def integers(self) -> np.ndarray:
        if self.is_binary:
            return self._binary_numbers("i", None)
        self.expect("[")
        return np.array([as_integer(token) for token in iter(self.token, "]")], np.int64)

    def vector(self) -> np.ndarray:
        if self.is_binary:
            width = 4 if self.expect("FV", "DV") == "FV" else 8
            return np.frombuffer(self._reader.read(width * as_count(self.integer())), f"<f{width}")
        self.expect("[")
        return np.array([_as_real(token) for token in iter(self.token, "]")])

    def matrix(self) -> np.ndarray:
        if not self.is_binary:
            return read_matrix(self._reader)
        width = 4 if self.expect("FM", "DM") == "FM" else 8
        rows, columns = as_count(self.integer()), as_count(self.integer())
        content = self._reader.read(width * as_count(rows * columns))
        return np.frombuffer(content, f"<f{width}").reshape(rows, columns)

    def at_end(self) -> bool:
        self._reader.skip_space()
        return not self._reader.peek()

    def _binary_numbers(self, kind: str, count: int | None) -> np.ndarray:
        """The width of the numbers (negative if unsigned), and their count unless it is known."""
        if (width := abs(int.from_bytes(self._reader.read(1), signed=True))) not in (4, 8):
            raise InputError("expected a number")
        if count is None:
            count = as_count(int.from_bytes(self._reader.read(4), "little"))
        return np.frombuffer(self._reader.read(width * count), f"<{kind}{width}")


class TokenWriter:
    """Gathers the binary form."""

    def __init__(self) -> None:
        self.content = bytearray(BINARY_MARK)

    def write(self, *values: str | int | float | np.uint32 | np.ndarray) -> None:
        for value in values:
            self.content += _encode(value)


def _encode(value: str | int | float | np.uint32 | np.ndarray) -> bytes:
    if isinstance(value, str):
        return f"{value} ".encode()
    if isinstance(value, np.uint32):
        return struct.pack("<bI", -4, value)
    if not isinstance(value, np.ndarray):
        return struct.pack("<bf" if isinstance(value, float) else "<bi", 4, value)
    if value.dtype.kind == "i":
        return struct.pack("<bi", 4, len(value)) + value.astype("<i4").tobytes()
    return encode_array(value.astype(np.float32), text=False).removeprefix(BINARY_MARK)


class UnsupportedModelError(InputError):
    """The file is sound, but of a kind that cannot be used."""


@contextmanager
def open_tokens(path: Path, kind: str = "final.mdl") -> Iterator[TokenReader]:
    """An InputError inside the block is given the file and the place."""
    with open_file(str(path)) as file:
        reader = Reader(file)
        try:
            yield TokenReader(reader)
        except UnsupportedModelError as error:
            raise InputError(f"{path} {error}") from None
        except (InputError, OSError) as error:
            raise InputError(
                f"{path}, at byte {reader.offset}: {error}; is this Kaldi's {kind}?"
            ) from None


def as_integer(token: str) -> int:
    if not _INTEGER.fullmatch(token):
        raise InputError(f"expected a whole number, not {token[:30]!r}")
    return int(token)


def as_count(number: int) -> int:
    if not 0 <= number <= MAX_COUNT:
        raise InputError(f"it claims a size of {number:,}, which is not from 0 to {MAX_COUNT:,}")
    return number


def _as_real(token: str) -> float:
    try:
        return float(token)
    except ValueError:
        raise InputError(f"expected a number, not {token[:30]!r}") from None
