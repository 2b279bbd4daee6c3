"""Random batches of stacked frames, varied so that a little speech goes further.

Whatever has an entry for each frame lies in a memory-mapped scratch file.
"""

import math
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from asrcrf.spool import scratch_folder
from asrcrf.training.detectors.settings import DetectorSettings

_PART_FRAMES = 512  # Smaller products waste the processor.
_BLOCK_FRAMES = 1 << 13


class TrainingFrames:
    """All versions of all labelled frames, standardised, with their targets.

    `versions` hold the same utterances, such as with several warps of the frequency axis.
    """

    def __init__(
        self,
        versions: Sequence[Mapping[str, np.ndarray]],
        labels: Mapping[str, np.ndarray],
        centre: np.ndarray,
        spread: np.ndarray,
        settings: DetectorSettings,
    ) -> None:
        self._labels = _on_disk(labels.values(), np.int32)
        standard = ((version[key] - centre) / spread for version in versions for key in labels)
        self._frames = _on_disk(standard, np.float32).reshape(-1, len(centre))
        self._bounds = np.cumsum([0, *(len(versions[0][key]) for key in labels)])
        self._versions, self._settings = len(versions), settings
        self.width = len(settings.offsets) * len(centre)

    def __len__(self) -> int:
        return len(self._labels)

    def draw(self, places: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The stacks (places, width) around some frames, and those frames' labels."""
        settings, random, size = self._settings, np.random.default_rng(seed), len(places)
        tempo = np.exp(random.uniform(-settings.stretch, settings.stretch, (size, 1)))
        rows = places[:, None] + np.rint(tempo * settings.offsets).astype(int)
        utterance = np.searchsorted(self._bounds, places, side="right")[:, None]
        rows = rows.clip(self._bounds[utterance - 1], self._bounds[utterance] - 1)
        rows += len(self) * random.integers(self._versions, size=(size, 1))
        stacks = self._frames.take(rows, axis=0)
        kept = random.random((size, 1, stacks.shape[2]), np.float32) >= settings.dropout
        stacks *= kept / np.float32(1 - settings.dropout)
        return stacks.reshape(size, -1), self._labels[places]


def shuffled_parts(
    frames: int, size: int, random: np.random.Generator
) -> Iterator[list[tuple[np.ndarray, int]]]:
    """Endless batches of `size` frame numbers, each in parts that have seeds of their own."""
    place = 0
    while True:
        runs, missing = [], size
        while missing:
            if place == 0:
                order = _permutation(frames, random)
            runs.append(run := order[place : place + missing].copy())
            missing, place = missing - len(run), (place + len(run)) % frames
        parts = np.array_split(np.concatenate(runs), math.ceil(size / _PART_FRAMES))
        yield list(zip(parts, random.integers(1 << 62, size=len(parts)), strict=True))


def _permutation(size: int, random: np.random.Generator) -> np.ndarray:
    starts = range(0, size, _BLOCK_FRAMES)
    order = _on_disk((np.arange(at, min(at + _BLOCK_FRAMES, size)) for at in starts), np.int64)
    random.shuffle(order)
    return order


def _on_disk(arrays: Iterable[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    """`arrays`, flat and end to end. Writing them through the map would crash on a full disk."""
    path = scratch_folder() / "array"
    try:
        with path.open("wb") as file:
            file.writelines(np.ascontiguousarray(array, dtype).data for array in arrays)
        mapped = np.memmap(path, dtype)
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    weakref.finalize(mapped, shutil.rmtree, path.parent, ignore_errors=True)
    return np.asarray(mapped)
