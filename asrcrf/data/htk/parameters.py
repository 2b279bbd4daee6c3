"""HTK's parameter files: a header of 12 bytes, the frames, and perhaps a checksum.

A compressed file (_C) stores `round(scale * x - offset)` in 16 bits. Its scales and offsets come
first, as floats, and count in the header as four more frames.
"""

import struct
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from asrcrf.data.htk.kinds import Kind
from asrcrf.data.streams import reading
from asrcrf.errors import InputError, blaming

ByteOrder = Literal["big", "little"]

TICKS_A_SECOND = 10**7
_MARKS: dict[ByteOrder, str] = {"big": ">", "little": "<"}
_HEADER = "iihH"  # frames, ticks between frames, bytes in a frame, kind
_HEADER_BYTES = struct.calcsize(f">{_HEADER}")
_SHORT_BASES = ("WAVEFORM", "IREFC", "DISCRETE")
_LARGEST_SHORT = 32767
_COMPRESSION_ROWS = 4
_CHECKSUM_MODULUS = 36897


class Parameters(NamedTuple):
    frames: np.ndarray  # float32 (frames, dimension)
    kind: Kind
    period: int  # ticks of 100 ns from one frame to the next


def read_parameters(path: Path) -> Parameters:
    """Read a file of either byte order: the one in which its header fits its size."""
    with reading(path), blaming(path):
        with path.open("rb") as file:
            mark, rows, period, kind = _layout(file.read(_HEADER_BYTES), path.stat().st_size)
            body = file.read()
        if "K" in kind:
            body, stored = body[:-2], body[-2:]
            if _checksum(body, mark) != stored:
                raise InputError("its checksum is wrong; copy or make the file again")
        return Parameters(_decoded(body, mark, rows, kind), kind, period)


def encode_parameters(parameters: Parameters, byte_order: ByteOrder = "big") -> bytes:
    """The bytes of a file, compressed if the kind has _C and checksummed if it has _K."""
    (frames, kind, period), mark = parameters, _MARKS[byte_order]
    _check_writable(frames, kind)
    if "C" in kind:
        body = _compressed(frames.astype(np.float64), mark)
    elif kind.base in _SHORT_BASES:
        body = _shorts(frames * _unit(kind), kind).astype(f"{mark}i2").tobytes()
    else:
        body = frames.astype(f"{mark}f4").tobytes()
    rows = len(frames) + _COMPRESSION_ROWS * ("C" in kind)
    if len(body) // rows > _LARGEST_SHORT:
        raise InputError(f"{frames.shape[1]} columns are too many for an HTK file; use an archive")
    header = struct.pack(mark + _HEADER, rows, period, len(body) // rows, kind.code)
    return header + body + (_checksum(body, mark) if "K" in kind else b"")


def _layout(header: bytes, size: int) -> tuple[str, int, int, Kind]:
    problem = "it is not an HTK parameter file"
    for mark in _MARKS.values() if len(header) == _HEADER_BYTES else ():
        rows, period, width, code = struct.unpack(mark + _HEADER, header)
        kind = Kind.from_code(code)
        if not kind or min(rows, width) < 1 or not 0 < period <= TICKS_A_SECOND:
            continue
        if "V" in kind:
            problem = f"{kind} has codebook indices (_V), which HTK never stores; make it again"
        elif width % (2 if "C" in kind or kind.base in _SHORT_BASES else 4) == 0:
            expected = _HEADER_BYTES + rows * width + 2 * ("K" in kind)
            if expected == size and rows > _COMPRESSION_ROWS * ("C" in kind):
                return mark, rows, period, kind
            problem = (
                f"it has {size:,} bytes, but its header ({kind}, {rows:,} rows of {width} bytes) "
                f"needs {expected:,}; copy or make the file again"
            )
    raise InputError(problem)


def _decoded(body: bytes, mark: str, rows: int, kind: Kind) -> np.ndarray:
    is_short = "C" in kind or kind.base in _SHORT_BASES
    values = np.frombuffer(body, f"{mark}i2" if is_short else f"{mark}f4").reshape(rows, -1)
    with np.errstate(all="ignore"):
        if "C" in kind:
            scale, offset = np.frombuffer(body, f"{mark}f4", 2 * values.shape[1]).reshape(2, -1)
            frames = (values[_COMPRESSION_ROWS:] + offset) / scale
        else:
            frames = values.astype(np.float32) / _unit(kind)
    if not np.isfinite(frames).all():
        raise InputError("it holds a NaN or an infinity; make it again or leave it out")
    return frames


def _unit(kind: Kind) -> int:
    """The stored number that stands for 1."""
    return _LARGEST_SHORT if kind.base == "IREFC" else 1


def _check_writable(frames: np.ndarray, kind: Kind) -> None:
    if frames.size == 0:
        raise InputError("it has no frames; leave it out")
    if "V" in kind or "N" in kind or ("C" in kind and kind.base in _SHORT_BASES):
        raise InputError(f"HTK stores no files of the kind {kind}; choose another")
    if frames.shape[1] % (kind.derivatives + 1):
        raise InputError(
            f"{kind} has {kind.derivatives + 1} equal parts, which {frames.shape[1]} columns do "
            "not make; choose another kind"
        )


def _shorts(values: np.ndarray, kind: Kind) -> np.ndarray:
    rounded = np.rint(values)
    if rounded.min() < -_LARGEST_SHORT - 1 or rounded.max() > _LARGEST_SHORT:
        raise InputError(f"its values do not fit the 16 bits of {kind}; choose another kind")
    return rounded


def _compressed(frames: np.ndarray, mark: str) -> bytes:
    low, high = frames.min(axis=0), frames.max(axis=0)
    # A column that is constant, as far as single precision can tell, is all in its offset.
    varies = high - low > 1e-30 + 1e-6 * np.abs(high)
    scale = np.where(varies, 2 * _LARGEST_SHORT / np.where(varies, high - low, 1), 1)
    head = np.array([scale, scale * (high + low) / 2], f"{mark}f4")
    codes = np.rint(frames * head[0] - head[1]).clip(-_LARGEST_SHORT, _LARGEST_SHORT)
    return head.tobytes() + codes.astype(f"{mark}i2").tobytes()


def _checksum(body: bytes, mark: str) -> bytes:
    """The remainder of the number whose digits, in base 65536, are the body's 16-bit words."""
    digits = np.frombuffer(body, f"{mark}u2").astype(">u2").tobytes()
    return struct.pack(f"{mark}H", int.from_bytes(digits) % _CHECKSUM_MODULUS)
