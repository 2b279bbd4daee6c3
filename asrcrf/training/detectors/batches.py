"""Random batches of stacked frames, varied so that a little speech goes further."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from asrcrf.training.detectors.settings import DetectorSettings

_PART_FRAMES = 512  # Smaller products waste the processor.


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
        self._labels = np.concatenate(list(labels.values()))
        self._frames = np.concatenate([version[key] for version in versions for key in labels])
        self._frames -= centre
        self._frames /= spread
        self._bounds = np.cumsum([0, *map(len, labels.values())])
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
    order, place = np.empty(frames, np.int64), 0
    while True:
        runs, missing = [], size
        while missing:
            if place == 0:
                order[:] = random.permutation(frames)
            runs.append(run := order[place : place + missing].copy())
            missing, place = missing - len(run), (place + len(run)) % frames
        parts = np.array_split(np.concatenate(runs), math.ceil(size / _PART_FRAMES))
        yield list(zip(parts, random.integers(1 << 62, size=len(parts)), strict=True))
