"""Checks of audio headers against the bytes present, since libsndfile accepts cut-off files."""

import io
import re
import shlex
import struct
from typing import BinaryIO, NamedTuple

from asrcrf.errors import InputError

_MAX_WAV_CHUNKS = 1000
_MAX_SPHERE_HEADER_BYTES = 1 << 20
_MAX_OGG_PAGE_BYTES = 65307
_SOX_STREAM_SIZE = 0x7FFFF000
_UNCOMPRESSED_WAV_CODINGS = (1, 3, 6, 7, 0xFFFE)  # PCM, float, A-law, mu-law, extensible
_CURE = "copy or make the file again"


class Header(NamedTuple):
    """What the decoder must be told.

    `samples` is the count per channel, where later bytes could be taken for audio.
    `zero_size_at` is the offset of a WAV size field whose 0 means "read to the end".
    """

    samples: int | None = None
    zero_size_at: int | None = None


def check_header(stream: BinaryIO, name: str) -> Header:
    """Recognise the format from the first bytes, and refuse a file that breaks its own promises."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    magic = stream.read(4)
    if not magic:
        raise InputError(f"{name} is empty; {_CURE}")
    if magic in (b"RIFF", b"RIFX", b"RF64"):
        return _check_wav(stream, size, ">" if magic == b"RIFX" else "<", name)
    if magic == b"NIST":
        return _check_sphere(stream, size, name)
    if magic == b"OggS":
        _check_ogg(stream, size, name)
    return Header()


def cut_off(name: str, promised: int, present: int, unit: str = "samples") -> InputError:
    return InputError(
        f"{name} is cut off: its header promises {promised} {unit} but it holds {present}; {_CURE}"
    )


def _check_wav(stream: BinaryIO, size: int, order: str, name: str) -> Header:
    chunks = _wav_chunks(stream, order, name)
    try:
        layout = struct.unpack_from(order + "HHIIHH", chunks[b"fmt "].start)
        promised = chunks[b"data"].size
        if b"ds64" in chunks:
            (promised,) = struct.unpack_from("<Q", chunks[b"ds64"].start, 8)
    except (KeyError, struct.error):
        raise InputError(f"{name}: the WAV header has no whole format chunk; {_CURE}") from None
    coding, channels, _, _, block, bits = layout
    uncompressed = coding in _UNCOMPRESSED_WAV_CODINGS
    if uncompressed and (block == 0 or block != channels * ((bits + 7) // 8)):
        raise InputError(
            f"{name}: the WAV header contradicts itself, with {channels} channels of {bits} bits "
            f"in blocks of {block} bytes; {_CURE}"
        )
    offset = chunks[b"data"].offset
    present = size - offset
    if promised == 0 and present:
        return Header(zero_size_at=offset - 4)
    # SoX rounds its mark down to a whole block.
    streamed = promised == 0xFFFFFFFF or 0 <= _SOX_STREAM_SIZE - promised < block
    if promised > present and not streamed:
        if uncompressed:
            raise cut_off(name, promised // block, present // block)
        raise cut_off(name, promised, present, "bytes")
    return Header()


class _Chunk(NamedTuple):
    offset: int
    size: int
    start: bytes


def _wav_chunks(stream: BinaryIO, order: str, name: str) -> dict[bytes, _Chunk]:
    """Return the chunks up to and including the data chunk, each with its first 16 bytes."""
    chunks = {}
    position = 12
    for _ in range(_MAX_WAV_CHUNKS):
        stream.seek(position)
        head = stream.read(24)
        if len(head) < 8:
            break
        label, size = struct.unpack_from(order + "4sI", head)
        chunks[label] = _Chunk(position + 8, size, head[8 : 8 + size])
        if label == b"data":
            return chunks
        position += 8 + size + size % 2
    raise InputError(f"{name} is cut off or damaged: it has no WAV data chunk; {_CURE}")


def _check_sphere(stream: BinaryIO, size: int, name: str) -> Header:
    stream.seek(0)
    opening = re.match(rb"NIST_1A\s+(\d+)\s", stream.read(16))
    if not opening or not 16 < int(opening[1]) <= min(size, _MAX_SPHERE_HEADER_BYTES):
        raise InputError(f"{name}: the SPHERE header is cut off or damaged; {_CURE}")
    header_size = int(opening[1])
    text = stream.read(header_size - 16).decode("latin-1")
    fields = dict(re.findall(r"^(\w+) -\w+ (\S+)", text, re.MULTILINE))
    coding = f"{fields.get('sample_coding', '')} {fields.get('sample_byte_format', '')}"
    packing = re.search("shorten|shortpack|wavpack", coding)
    if packing or stream.read(4) == b"ajkg":
        raise InputError(
            f"{name} is SPHERE compressed with {packing[0] if packing else 'shorten'}, which "
            f"asrcrf does not decode; convert it with: sph2pipe -f wav {shlex.quote(name)} out.wav"
        )
    if "sample_count" not in fields:
        return Header()
    try:
        promised = int(fields["sample_count"])
        width = int(fields.get("sample_n_bytes", 1)) * int(fields.get("channel_count", 1))
        present = (size - header_size) // width
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{name}: the SPHERE header's counts are damaged; {_CURE}") from None
    if promised > present:
        raise cut_off(name, promised, present)
    return Header(samples=promised if promised > 0 else None)


def _check_ogg(stream: BinaryIO, size: int, name: str) -> None:
    """The last page must be whole, and flagged as the end of the stream."""
    stream.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
    page = b"OggS\0" + stream.read().rpartition(b"OggS\0")[2]
    if len(page) > 26 and page[5] & 4:
        body = 27 + page[26]
        if len(page) >= body + sum(page[27:body]):
            return
    raise InputError(f"{name} is cut off: its last Ogg page is missing; {_CURE}")
