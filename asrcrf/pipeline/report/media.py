"""Sound and pixels as data: URIs, so that the page needs no other file."""

import base64
import io
import struct
import zlib

import numpy as np
import soundfile

from asrcrf.data.audio import Audio, resample

_NARROW, _WIDE = 8000, 16000


def at_speech_rate(audio: Audio) -> Audio:
    """At 8 or 16 kHz, which MP3 takes and which is all that speech needs."""
    return resample(audio, _NARROW if audio.rate <= _NARROW else _WIDE)


def mp3_uri(audio: Audio) -> str:
    """MP3, since every browser plays it. Quiet recordings are brought up."""
    audio, stream = at_speech_rate(audio), io.BytesIO()
    samples = audio.samples * (0.8 / max(np.abs(audio.samples).max(), 0.01))
    soundfile.write(stream, samples, audio.rate, format="MP3", compression_level=0.8)
    return _uri("audio/mpeg", stream.getvalue())


def png_uri(grey: np.ndarray) -> str:
    """`grey` is uint8 (rows, columns), from the top left."""
    height, width = grey.shape
    unfiltered = np.pad(grey, ((0, 0), (1, 0)))  # Each row begins with the number of its filter.
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(unfiltered.tobytes()),
        b"IEND",
    )
    framed = ((len(one) - 4).to_bytes(4) + one + zlib.crc32(one).to_bytes(4) for one in chunks)
    return _uri("image/png", b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def _uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
