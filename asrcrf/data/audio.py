"""Audio in any format that libsndfile reads, as one channel of floats in [-1, 1]."""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from asrcrf.data.audio_headers import check_header, cut_off
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

MIN_RATE, MAX_RATE = 1_000, 768_000

_UNKNOWN_LENGTH = 2**63 - 1
_BLOCK_VALUES = 1 << 22  # Read at a time, so that a lying header cannot claim much memory.
_EXACT_CODINGS = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel: `samples` is 1-D float32 with full scale at 1, and `rate` is in Hz."""

    samples: np.ndarray
    rate: int

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate


def read_audio(path: Path | str, channel: int | None = None) -> Audio:
    """Read a file. `channel` counts from 0, and is needed when there are several."""
    with open_audio(Path(path), str(path)) as reader:
        return reader.read_channel(channel)


def decode_audio(content: bytes, name: str, channel: int | None = None) -> Audio:
    """Decode the bytes of a file, as `read_audio` would. Errors call it `name`."""
    with open_audio(content, name) as reader:
        return reader.read_channel(channel)


def resample(audio: Audio, rate: int) -> Audio:
    if audio.rate == rate:
        return audio
    import soxr

    return Audio(soxr.resample(audio.samples, audio.rate, rate), rate)


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stop soundfile from seeking after each read: that is slow, and fails on piped FLAC."""
        return False


class AudioReader:
    """An open recording. `length` counts the samples of one channel. Read from it once."""

    def __init__(self, decoder: _Decoder, name: str, promised: int | None) -> None:
        self.name = name
        self.rate: int = decoder.samplerate
        self.channels: int = decoder.channels
        self.length: int = promised or decoder.frames
        self._decoder = decoder
        self._decoded: np.ndarray | None = None
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise InputError(
                f"{name} claims {self.rate} Hz, outside {MIN_RATE} to {MAX_RATE}; repair its header"
            )
        # Piped FLAC states no length, and that of MP3 is an estimate.
        if self.length == _UNKNOWN_LENGTH or decoder.format == "MP3":
            self._decoded = self._decode(self.length)
            self.length = len(self._decoded)

    def choose_channel(self, channel: int | None) -> int:
        if channel is None and self.channels > 1:
            raise InputError(
                f"{self.name} has {self.channels} channels; choose one with the option "
                "`channel` (--channel 0 is the first)"
            )
        if not 0 <= (channel or 0) < self.channels:
            raise InputError(
                f"{self.name} has no channel {channel}; choose from 0 to {self.channels - 1}"
            )
        return channel or 0

    def read_channel(self, channel: int | None) -> Audio:
        column = self.choose_channel(channel)
        if self._decoded is not None:
            return Audio(np.ascontiguousarray(self._decoded[:, column]), self.rate)
        # This grows in place, so a long recording is held only once, and without other channels.
        content = bytearray()
        for block in self._blocks(self.length):
            content += self._checked(block)[:, column].tobytes()
        samples = np.frombuffer(content, np.float32)
        if len(samples) < self.length:
            raise cut_off(self.name, self.length, len(samples))
        return Audio(samples, self.rate)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return samples `[start, stop)` as (samples, channels) float32."""
        if self._decoded is not None:
            return self._decoded[start:stop]
        # A lossy decoder gives slightly different samples after a seek.
        position = start if self._decoder.subtype.startswith(_EXACT_CODINGS) else 0
        if position:
            self._decoder.seek(position)
        samples = self._decode(stop - position)
        if position + len(samples) < stop:
            raise cut_off(self.name, self.length, position + len(samples))
        return self._checked(samples)[start - position :]

    def check_end(self) -> None:
        """Decode the last sample of a FLAC file, whose size does not tell whether it is whole."""
        if self._decoder.format == "FLAC" and self.length:
            self.read(self.length - 1, self.length)

    def _decode(self, count: int) -> np.ndarray:
        blocks = list(self._blocks(count))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _blocks(self, count: int) -> Iterator[np.ndarray]:
        while True:
            wanted = min(count, _BLOCK_VALUES // self.channels)
            yield (block := self._decoder.read(wanted, dtype="float32", always_2d=True))
            count -= wanted
            if count == 0 or len(block) < wanted:
                return

    def _checked(self, samples: np.ndarray) -> np.ndarray:
        peak = np.abs(samples).max(initial=0) if self._decoder.subtype in ("FLOAT", "DOUBLE") else 0
        if not np.isfinite(peak):
            raise InputError(f"{self.name} holds NaN or infinite samples; make the file again")
        if peak > 2:
            logger.warning("%s peaks at %g, but float audio belongs in [-1, 1]", self.name, peak)
        return samples


@contextmanager
def open_audio(source: Path | bytes, name: str) -> Iterator[AudioReader]:
    """Open a file, or its bytes, and check its header. Any failure is an `InputError`."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb", 0) as opened:
            stream = opened if opened.seekable() else io.BytesIO(opened.read())
            header = check_header(stream, name)
            with _open_decoder(stream, header.zero_size_at, name) as decoder:
                yield AudioReader(decoder, name, header.samples)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{name} is cut off or damaged ({error.error_string}); copy or make the file again"
        ) from None


def _open_decoder(stream: BinaryIO, zero_size_at: int | None, name: str) -> _Decoder:
    stream.seek(0)
    if zero_size_at is not None:
        content = bytearray(stream.read())
        content[zero_size_at : zero_size_at + 4] = b"\xff\xff\xff\xff"
        stream = io.BytesIO(content)
    try:
        # Given a descriptor, libsndfile ignores the file's name and never calls back into Python.
        return _Decoder(stream if isinstance(stream, io.BytesIO) else os.dup(stream.fileno()))
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{name} is not audio that asrcrf can read ({error.error_string}); "
            "convert it to WAV or FLAC"
        ) from None
