"""Random batches of stacked frames, varied so that a little speech goes further."""

from collections.abc import Mapping, Sequence

import numpy as np

from asrcrf.training.detectors.settings import DetectorSettings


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
