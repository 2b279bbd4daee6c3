"""Nystroem features, with which a linear chain is a kernel CRF.

With centres Z and their kernel matrix K = U S U', a frame x becomes k(x, Z) U S^(-1/2). Weights w
on that are the coefficients alpha = U S^(-1/2) w of the centres, and |w|^2 is alpha' K alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from asrcrf.models.chain.encoding import DenseEncoder
from asrcrf.models.chain.sequences import Sequences
from asrcrf.parallel import map_in_order

_BLOCK_FRAMES = 1024
_LEAST_EIGENVALUE = 1e-6  # Of the largest: float32 has nothing to say of smaller directions.
_FARTHEST = 40.0  # A greater exponent would give subnormal numbers, which are slow.


@dataclass(frozen=True, eq=False)
class KernelEncoder:
    """k(x, z) = exp(-|(x - z) * scales|^2).

    centres  (centres, inputs)
    scales   (inputs,)
    basis    (centres, width): U S^(-1/2)
    """

    centres: np.ndarray
    scales: np.ndarray
    basis: np.ndarray

    def __post_init__(self) -> None:
        fits = (self.basis.ndim, self.scales.ndim) == (2, 1)
        fits = fits and self.centres.shape == (len(self.basis), len(self.scales))
        if not fits or not all(np.isfinite(part).all() for part in vars(self).values()):
            raise ValueError("its centres do not fit the rest")

    @classmethod
    def around(cls, centres: np.ndarray, scales: np.ndarray) -> Self:
        values, vectors = np.linalg.eigh(_similarities(centres, centres, scales))
        kept = values > _LEAST_EIGENVALUE * values[-1]
        return cls(centres, scales, (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32))

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    @property
    def names(self) -> Sequence[int]:
        return range(self.width)

    def encode(self, sequences: Sequence[Any]) -> Sequences:
        frames = DenseEncoder(len(self.scales)).encode(sequences)
        rows = np.empty((len(frames.values), self.width), np.float32)

        def fill(start: int) -> None:
            block = slice(start, start + _BLOCK_FRAMES)
            similarities = _similarities(frames.values[block], self.centres, self.scales)
            np.matmul(similarities.astype(np.float32), self.basis, out=rows[block])

        list(map_in_order(fill, range(0, len(rows), _BLOCK_FRAMES)))
        return frames.with_values(rows)


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """As (rows, centres). Both should lie about the origin, or rounding takes over."""
    distances = rows @ (-2 * centres.T)
    distances += np.square(rows).sum(axis=1, keepdims=True)
    distances += np.square(centres).sum(axis=1)
    return distances


def _similarities(rows: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    origin = centres.mean(axis=0, dtype=np.float64)
    distances = squared_distances((rows - origin) * scales, (centres - origin) * scales)
    return np.exp(-distances.clip(0, _FARTHEST))
