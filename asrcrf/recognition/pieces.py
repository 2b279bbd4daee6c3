"""Cut a recording into pieces that can be heard one at a time.

Pieces bound the memory of every model, give threads their work, and let normalisation and
adaptation follow a change of speaker. Long silences are shortened first, since a piece that is
mostly silence would be normalised to look like speech.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrcrf.data.audio import Audio
from asrcrf.data.ragged import ranges
from asrcrf.features.front_end import FrontEnd

_BLOCK_SECONDS = 0.05  # Loudness is measured in blocks, which are the unit of the next four.
_LONGEST_PIECE = 600
_PAUSE = 6
_LONG_SILENCE = 40
_KEPT_MARGIN = 8
_STEADY_DB = 6  # The level of speech varies by more than this within two seconds.
_FAINT_DB = 40  # Below the loud parts of the recording.
_BLOCKS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Piece:
    """The blocks of `recording` that begin at the samples `starts`, and the second it ends at."""

    recording: Audio
    starts: np.ndarray
    end: float

    def audio(self) -> Audio:
        samples, block = self.recording.samples, _block_samples(self.recording)
        kept = ranges(self.starts, np.minimum(block, len(samples) - self.starts))
        return Audio(samples[kept], self.recording.rate)

    def edges(self, frames: int, front_end: FrontEnd) -> np.ndarray:
        """(frames + 1,) the seconds of the recording at which frames meet.

        The first and the last reach the ends of the piece.
        """
        rate = self.recording.rate
        heard = (front_end.frame_delay + front_end.frame_shift * np.arange(1, frames)) * rate
        block, within = np.divmod(np.rint(heard).astype(int), _block_samples(self.recording))
        samples = np.append(self.starts[0], self.starts[block] + within)
        return np.append(to_milliseconds(samples, rate), self.end)


def cut(recording: Audio, duration: float) -> list[Piece]:
    """Pieces of up to 30 s, parted at the quietest moments. The last one ends at `duration`."""
    block = _block_samples(recording)
    if len(recording.samples) <= _LONG_SILENCE * block:
        return [Piece(recording, np.arange(0, len(recording.samples), block), duration)]
    levels = _levels(recording.samples, block)
    kept = np.flatnonzero(~_deep_in_silence(levels))
    cuts = _quiet_places(levels[kept])
    ends = [*to_milliseconds(block * kept[cuts[1:-1]], recording.rate).tolist(), duration]
    return [
        Piece(recording, block * kept[first:last], end)
        for (first, last), end in zip(pairwise(cuts), ends, strict=True)
    ]


def _block_samples(recording: Audio) -> int:
    return round(_BLOCK_SECONDS * recording.rate)


def to_milliseconds(samples: np.ndarray, rate: int) -> np.ndarray:
    """Seconds, cut to the whole milliseconds that a CTM holds."""
    return samples * 1000 // rate / 1000


def _levels(samples: np.ndarray, block: int) -> np.ndarray:
    """Decibels of each block's differences, which ignore hum. A short last block repeats one."""
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    powers = [
        np.square(np.diff(blocks[first : first + _BLOCKS_AT_ONCE])).mean(axis=1)
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE)
    ]
    levels = 10 * np.log10(np.concatenate(powers) + 1e-12)
    return np.pad(levels, (0, int(blocks.size < len(samples))), "edge")


def _deep_in_silence(levels: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(levels, _LONG_SILENCE)
    highest, lowest = windows.max(axis=1), windows.min(axis=1)
    is_silent = (highest - lowest < _STEADY_DB) | (highest < np.percentile(levels, 99) - _FAINT_DB)
    middle = np.pad(np.ones(_LONG_SILENCE - 2 * _KEPT_MARGIN), _KEPT_MARGIN)
    return np.convolve(is_silent, middle) > 0


def _quiet_places(levels: np.ndarray) -> list[int]:
    """Where pieces begin, and where the last ends."""
    loudness, cuts = np.convolve(levels, np.hanning(_PAUSE + 2)[1:-1], "same"), [0]
    while len(levels) - cuts[-1] > _LONGEST_PIECE:
        earliest = cuts[-1] + _LONGEST_PIECE // 2
        latest = min(cuts[-1] + _LONGEST_PIECE, len(levels) - _LONGEST_PIECE // 4)
        cuts.append(earliest + int(loudness[earliest:latest].argmin()))
    return [*cuts, len(levels)]
