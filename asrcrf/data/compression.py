"""Kaldi's compressed matrices.

Each starts with the least value, the range, and the shape. `CM2` and `CM3` then spread two bytes
or one evenly over that range. `CM` stores four quantiles of each column in two bytes each, and
each value in one byte, evenly spread between neighbouring quantiles.

Arithmetic is in single precision wherever Kaldi's is, so that the bytes are the same.
"""

import struct

import numpy as np

from asrcrf.data.streams import Reader
from asrcrf.errors import InputError

CODE_TYPES: dict[bytes, np.dtype] = {
    b"CM": np.dtype("u1"),
    b"CM2": np.dtype("<u2"),
    b"CM3": np.dtype("u1"),
}

_HEADER = struct.Struct("<ffii")
_QUANTILE = np.dtype("<u2")
_QUANTILE_CODES = np.array([0, 64, 192, 255])
# Kaldi's --compression-method: the form, and the limits if they are fixed.
_METHODS = {
    2: (b"CM", None),
    3: (b"CM2", None),
    4: (b"CM2", (-32768, 32767)),
    5: (b"CM3", None),
    6: (b"CM3", (0, 255)),
    7: (b"CM3", (0, 1)),
}


def read_compressed(reader: Reader, form: bytes) -> np.ndarray:
    """Read what follows the token `form`, as float32."""
    least, spread, rows, columns = _HEADER.unpack(reader.read(_HEADER.size))
    if rows < 0 or columns < 0 or not np.isfinite(least + spread):
        raise InputError("the header of the compressed matrix is damaged; make the file again")
    if rows == 0 or columns == 0:
        return np.empty((0, 0), np.float32)
    if form != b"CM":
        kind = CODE_TYPES[form]
        codes = np.frombuffer(reader.read(rows * columns * kind.itemsize), kind)
        return _expand(codes, least, spread).reshape(rows, columns)
    quantile_codes = np.frombuffer(reader.read(columns * 8), _QUANTILE).reshape(columns, 4)
    codes = np.frombuffer(reader.read(rows * columns), np.uint8).reshape(columns, rows).T
    piece = (codes > _QUANTILE_CODES[1]).astype(np.intp) + (codes > _QUANTILE_CODES[2])
    low, high = _bounds(_expand(quantile_codes, least, spread), piece)
    share = (codes - _QUANTILE_CODES[piece]) / np.diff(_QUANTILE_CODES)[piece]
    return np.ascontiguousarray(low + (high - low) * share, np.float32)


def compress(matrix: np.ndarray, method: int) -> bytes:
    """The token and what follows it. Method 1 is `CM`, or `CM2` for up to eight rows."""
    if matrix.size == 0:
        return b"CM " + _HEADER.pack(0, 0, 0, 0)
    form, limits = _METHODS[method if method > 1 else 2 if len(matrix) > 8 else 3]
    matrix = matrix.astype(np.float32, copy=False)
    least, most = matrix.min(), matrix.max()
    if limits:
        if least < limits[0] or most > limits[1]:
            raise InputError(
                f"compression method {method} holds values from {limits[0]} to {limits[1]}, but "
                f"these run from {least:g} to {most:g}; use method 1"
            )
        least, most = np.array(limits, np.float32)
    elif least == most:
        most = np.float32(float(least) + 1 + abs(float(least)))
    if not float(most) - float(least) <= float(np.finfo(np.float32).max):
        raise InputError("values that are huge or not finite cannot be compressed")
    spread = most - least
    header = form + b" " + _HEADER.pack(least, spread, *matrix.shape)
    if form != b"CM":
        return header + _quantise(matrix, least, spread, CODE_TYPES[form]).tobytes()
    quantile_codes = _quantile_codes(matrix, least, spread)
    quantiles = _expand(quantile_codes, least, spread)
    piece = (matrix >= quantiles[:, 1]).astype(np.intp) + (matrix >= quantiles[:, 2])
    low, high = _bounds(quantiles, piece)
    steps = np.diff(_QUANTILE_CODES)[piece]
    share = np.divide(matrix - low, high - low, out=np.zeros_like(matrix), where=high > low)
    codes = (share.clip(0, 1) * steps.astype(np.float32)).astype(np.float64) + 0.5
    codes += _QUANTILE_CODES[piece]
    return header + quantile_codes.tobytes() + codes.astype(np.uint8).T.tobytes()


def _quantise(values: np.ndarray, least: float, spread: float, kind: np.dtype) -> np.ndarray:
    scaled = ((values - least) / spread).clip(0, 1) * np.iinfo(kind).max
    return (scaled.astype(np.float64) + 0.499).astype(kind)


def _expand(codes: np.ndarray, least: float, spread: float) -> np.ndarray:
    return np.float32(least) + np.float32(float(spread) / np.iinfo(codes.dtype).max) * codes


def _quantile_codes(matrix: np.ndarray, least: float, spread: float) -> np.ndarray:
    """(columns, 4): the least value, the outer quartiles and the greatest, strictly rising."""
    rows = len(matrix)
    ranks = [0, rows // 4, 3 * (rows // 4), rows - 1] if rows > 4 else [0, 1, 2, 3]
    values = np.sort(matrix, axis=0).take(ranks, axis=0, mode="clip").T
    codes = _quantise(values, least, spread, _QUANTILE).astype(np.int64)
    rise = np.arange(4)
    rising = np.maximum.accumulate(codes - rise, axis=1).clip(max=np.iinfo(_QUANTILE).max - 3)
    return (rising + rise).astype(_QUANTILE)


def _bounds(quantiles: np.ndarray, piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles on either side of each value, given which of the three pieces holds it."""
    index = 4 * np.arange(len(quantiles)) + piece
    return quantiles.take(index), quantiles.take(index + 1)
