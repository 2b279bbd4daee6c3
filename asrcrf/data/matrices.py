"""Kaldi's matrices and vectors, binary and text, as objects for `asrcrf.data.archives`."""

import io
import logging
import math
import re
import struct

import numpy as np

from asrcrf.data.compression import CODE_TYPES, compress, read_compressed
from asrcrf.data.streams import Reader
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

BINARY_MARK = b"\0B"

_PLAIN = {b"FM": ("<f4", 2), b"DM": ("<f8", 2), b"FV": ("<f4", 1), b"DV": ("<f8", 1)}
_INTEGER = np.dtype([("width", "u1"), ("value", "<i4")])  # Each integer follows its width, 4.
_MAX_VALUES = 1 << 32
_ROW_OVERSHOOT = 3  # Ranges worked out from segment times may pass the end by this many frames.


def read_matrix(reader: Reader) -> np.ndarray:
    """A float32 or float64 matrix, as it was stored. Text is read as float64."""
    return _read_binary(reader, "matrix") if reader.peek() == b"\0" else _read_text(reader)


def read_vector(reader: Reader) -> np.ndarray:
    if reader.peek() == b"\0":
        return _read_binary(reader, "vector")
    rows = _read_text(reader)
    if len(rows) > 1:
        raise _wrong_type("vector", "matrix")
    return rows.ravel()


def read_integers(reader: Reader) -> np.ndarray:
    """An int32 vector, such as an alignment."""
    if reader.peek() == b"\0":
        return _read_binary(reader, "vector of integers")
    line = reader.read_line()
    if not line:
        raise InputError("it is cut off after the key; copy or make the file again")
    return _numbers(line.split(), np.int32)


def encode_array(array: np.ndarray, text: bool, compression_method: int | None = None) -> bytes:
    """Encode a matrix, a vector or a vector of integers, as the array's own type suggests."""
    if array.dtype.kind in "iu" and array.ndim == 1:
        return _encode_integers(array, text)
    if compression_method and array.ndim == 2:
        packed = BINARY_MARK + compress(array, compression_method)
        if not text:
            return packed
        array = read_matrix(Reader(io.BytesIO(packed)))
    if text:
        return _encode_text(array)
    token = (b"D" if array.dtype == np.float64 else b"F") + (b"M" if array.ndim == 2 else b"V")
    sizes = b"".join(struct.pack("<bi", 4, size if array.size else 0) for size in array.shape)
    return BINARY_MARK + token + b" " + sizes + np.asarray(array, _PLAIN[token][0]).tobytes()


def take_range(matrix: np.ndarray, selection: str) -> np.ndarray:
    """Cut by `ROWS` or `ROWS,COLUMNS`, each `FIRST:LAST` (inclusive) or a bare `:` for all."""
    parts = selection.replace(" ", "").split(",")
    if len(parts) > 2 or not all(re.fullmatch(r"\d{1,9}:\d{1,9}|:", part) for part in parts):
        raise InputError("expected a range such as [0:9], [0:9,2:5] or [:,2:5]")
    slices = []
    for part, size, slack in zip(parts, matrix.shape, (_ROW_OVERSHOOT, 0), strict=False):
        first, last = (0, size - 1) if part == ":" else map(int, part.split(":"))
        if not first <= min(last, size - 1) or last >= size + slack:
            raise InputError(f"the range lies outside the matrix, whose shape is {matrix.shape}")
        if last >= size:
            logger.warning("the range [%s] is clipped to the matrix's %d rows", selection, size)
        slices.append(slice(first, last + 1))
    return matrix[tuple(slices)]


def _read_binary(reader: Reader, wanted: str) -> np.ndarray:
    if reader.read(2) != BINARY_MARK:
        raise _wrong_type(wanted, "different kind of data")
    token = b""
    if reader.peek() == b"\x04":
        found = "vector of integers"
    else:
        token = (reader.read_word(3) + reader.read(1)).removesuffix(b" ")
        if token not in _PLAIN and token not in CODE_TYPES:
            raise _wrong_type(wanted, f"token {token.decode('latin-1')!r}")
        found = "vector" if token.endswith(b"V") else "matrix"
    if found != wanted:
        raise _wrong_type(wanted, found)
    if token in CODE_TYPES:
        return read_compressed(reader, token)
    if token in _PLAIN:
        return _read_values(reader, *_PLAIN[token])
    integers = _read_values(reader, _INTEGER, 1)
    if (integers["width"] != 4).any():
        raise _wrong_type(wanted, "different structure of integers")
    return integers["value"].copy()


def _read_values(reader: Reader, kind: np.dtype | str, dimensions: int) -> np.ndarray:
    sizes = struct.unpack("<" + "bi" * dimensions, reader.read(dimensions * _INTEGER.itemsize))
    widths, shape = sizes[::2], list(sizes[1::2])
    if set(widths) != {4} or min(shape) < 0 or math.prod(shape) > _MAX_VALUES:
        raise InputError(f"its header is damaged (shape {shape}); copy or make the file again")
    content = reader.read(math.prod(shape) * np.dtype(kind).itemsize)
    return np.frombuffer(content, kind).reshape(shape)


def _read_text(reader: Reader) -> np.ndarray:
    """The rows between `[` and `]`, which end at newlines or semicolons."""
    reader.skip_space()
    if reader.peek() not in (b"[", b""):
        raise InputError(
            f"expected a matrix or vector, but found {reader.read_up_to(20).decode('latin-1')!r}; "
            "check the kind of table, and that it is not an scp file read as ark"
        )
    lines = [reader.read_line()]
    while b"]" not in lines[-1]:
        if not lines[-1]:
            raise InputError("it is cut off before its closing ]; copy or make the file again")
        lines.append(reader.read_line())
    if not lines[-1].rstrip().endswith(b"]") or lines[-1].count(b"]") > 1:
        raise InputError("expected the line to end after ]; use LF or CRLF between lines")
    body = b"".join(lines).rstrip()[1:].removesuffix(b"]").replace(b";", b"\n")
    rows = [row for row in map(bytes.split, body.splitlines()) if row]
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} values, but row 1 has {len(rows[0])}")
    return _numbers(rows, np.float64) if rows else np.empty((0, 0))


def _numbers(words: list, kind: type) -> np.ndarray:
    try:
        return np.array(words, kind)
    except (ValueError, OverflowError) as error:
        raise InputError(f"expected {kind.__name__} numbers ({error!s:.100})") from None


def _wrong_type(wanted: str, found: str) -> InputError:
    return InputError(
        f"expected a {wanted}, but found a {found}; check that this is the right file"
    )


def _encode_integers(vector: np.ndarray, text: bool) -> bytes:
    if text:
        return "".join([*(f"{value} " for value in vector.tolist()), "\n"]).encode()
    integers = np.empty(len(vector) + 1, _INTEGER)
    integers["width"], integers["value"] = 4, np.r_[len(vector), vector]
    return BINARY_MARK + integers.tobytes()


def _encode_text(array: np.ndarray) -> bytes:
    row = ("%.17g " if array.dtype == np.float64 else "%.7g ") * array.shape[-1]
    template = f"\n  {row}" * len(array) if array.ndim == 2 and array.size else f" {row}"
    return f" [{template % tuple(array.ravel().tolist()) if array.size else ' '}]\n".encode()
