"""Sparse weights on (frame, score column) pairs: posteriors, or the gradient of a loss."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from asrcrf.compiled import kernel


class Shares(NamedTuple):
    frame: np.ndarray  # int32
    column: np.ndarray  # int32
    share: np.ndarray  # float32

    @classmethod
    def above(cls, least: float, dense: np.ndarray) -> Self:
        """The cells of (frames, columns) `dense` that are further than `least` from zero."""
        return cls(*_above(np.float32(least), np.ascontiguousarray(dense, np.float32)))

    @classmethod
    def whole(cls, columns: np.ndarray) -> Self:
        """All of frame `t` goes to `columns[t]`."""
        frames = len(columns)
        return cls(
            np.arange(frames, dtype=np.int32), columns.astype(np.int32), np.ones(frames, np.float32)
        )

    @classmethod
    def join(cls, parts: Sequence[Self], first_frames: Sequence[int]) -> Self:
        """The shares of utterances whose frames are laid end to end."""
        frames = [part.frame + first for part, first in zip(parts, first_frames, strict=True)]
        return cls(
            np.concatenate(frames, dtype=np.int32),
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.share for part in parts]),
        )

    def check(self, frames: int, columns: int) -> None:
        if not (
            len(self.frame) == len(self.column) == len(self.share)
            and min(self.frame.min(initial=0), self.column.min(initial=0)) >= 0
            and self.frame.max(initial=-1) < frames
            and self.column.max(initial=-1) < columns
        ):
            raise ValueError(f"the shares do not fit {frames} frames and {columns} columns")


@kernel
def _above(least: np.float32, dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = 0
    for value in dense.ravel():
        count += abs(value) > least
    # One place to spare: each cell is written, then kept or not, which needs no branch.
    frames, columns = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32)
    shares = np.empty(count + 1, np.float32)
    kept = np.uint64(0)
    for frame in range(dense.shape[0]):
        for column in range(dense.shape[1]):
            frames[kept], columns[kept], shares[kept] = frame, column, dense[frame, column]
            kept += np.uint64(abs(dense[frame, column]) > least)
    return frames[:count], columns[:count], shares[:count]
