"""A residual time-delay network. Its one forward pass runs on numpy, or else on torch.

    frames -> each with its two neighbours -> bands (filter banks only) -> affine -> h
    for each dilation d:   h += silu(affine(n[t - d], n[t], n[t + d])),  where n = standardised h
    output: standardised h

Beyond the ends of an utterance lie zeros.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from asrcrf.devices import gpu_takes

Array = Any  # numpy's or torch's

BANDS = 8  # Each is heard at two places, and the louder counts: a formant may shift a little.
VARIANCE_FLOOR = 1e-5
_BLOCK_FRAMES = 2048
_LARGEST = 2048


class Operations:
    """The steps of the forward pass, in numpy. A layer's weights are (outputs, inputs)."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    def affine(self, layer: str, rows: Array) -> Array:
        return rows @ self.weights[f"{layer}.weights"].T + self.weights[f"{layer}.biases"]

    def with_neighbours(self, rows: Array, distance: int) -> Array:
        padded = np.pad(rows, ((distance, distance), (0, 0)))
        return np.hstack([padded[: len(rows)], rows, padded[2 * distance :]])

    def standardised(self, rows: Array) -> Array:
        centred = rows - rows.mean(axis=1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + VARIANCE_FLOOR)

    def activated(self, rows: Array) -> Array:
        return silu(rows)

    def pooled(self, first: Array, second: Array) -> Array:
        return np.maximum(first, second).clip(min=0)

    def picked(self, rows: Array, columns: np.ndarray) -> Array:
        return rows.take(columns, axis=1)


def silu(rows: np.ndarray) -> np.ndarray:
    """x * sigmoid(x), in place and with no overflow."""
    rows *= 0.5
    rows += rows * np.tanh(rows)
    return rows


@dataclass(frozen=True, eq=False)
class Network:
    """If a frame is one or more spectra side by side, `bins` is the length of one. Otherwise 0."""

    bins: int
    dilations: tuple[int, ...]
    weights: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        if not all(0 <= size <= _LARGEST for size in (self.bins, *self.dilations)):
            raise ValueError("the network's bins or dilations are out of range")

    @property
    def width(self) -> int:
        return len(self.weights["input.biases"])

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Float32 (frames, dimension) -> (frames, width). A long recording goes in blocks."""
        reach, blocks = 1 + sum(self.dilations), []
        for start in range(0, len(frames), _BLOCK_FRAMES):
            before = min(start, reach)
            outputs = self._block(frames[start - before : start + _BLOCK_FRAMES + reach])
            blocks.append(outputs[before : before + _BLOCK_FRAMES])
        return np.vstack(blocks)

    def _block(self, frames: np.ndarray) -> np.ndarray:
        if gpu_takes(frames):
            from asrcrf.models.in_torch import network_outputs

            return network_outputs(self, frames)
        return self.forward(frames, Operations(self.weights))

    def forward(self, frames: Array, do: Operations) -> Array:
        rows = do.with_neighbours(frames, 1)
        if self.bins:
            patches = band_patches(self.bins, rows.shape[1])
            heard = do.picked(rows, patches.ravel()).reshape(-1, patches.shape[1])
            heard = do.affine("bands", heard).reshape(len(rows), 2, -1)
            rows = do.pooled(heard[:, 0], heard[:, 1])
        hidden = do.affine("input", rows)
        for depth, dilation in enumerate(self.dilations):
            context = do.with_neighbours(do.standardised(hidden), dilation)
            hidden = hidden + do.activated(do.affine(f"block{depth}", context))
        return do.standardised(hidden)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {f"network.{name}": array for name, array in self.weights.items()}
        return {"bins": self.bins, "dilations": self.dilations}, arrays

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        weights = {
            name.removeprefix("network."): array.astype(np.float32)
            for name, array in arrays.items()
            if name.startswith("network.")
        }
        return cls(settings["bins"], tuple(settings["dilations"]), weights)


def band_patches(bins: int, columns: int) -> np.ndarray:
    """(2 * BANDS, patch): the columns that each band reads at its lower place, then at its upper.

    A patch is a fifth of the spectrum, in all the spectra of a row. All share their weights.
    """
    height = max(1, bins // 5)
    lowest = np.rint(np.linspace(0, bins - height, 2 * BANDS)).astype(int)
    patch = np.arange(0, columns, bins)[:, None] + np.arange(height)
    return lowest.reshape(BANDS, 2).T.reshape(-1, 1) + patch.ravel()
