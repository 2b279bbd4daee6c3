"""`KernelCRF`: a chain whose state scores are sums of Gaussian kernels around some frames."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import DenseEncoder, Encoder
from asrcrf.models.chain.kernels import KernelEncoder, squared_distances
from asrcrf.models.chain.sequences import Sequences
from asrcrf.training.chain.estimator import ChainCRF

Placement = Literal["k-means", "frames"]
MAX_CENTRES = 4096
MAX_VALUES = 1 << 31  # Frames times centres: 8 GB.
_FRAMES_A_CENTRE, _MEANS_ITERATIONS = 40, 8


@dataclass(eq=False, repr=False, kw_only=True)
class KernelCRF(ChainCRF):
    """Label j scores `sum_i alpha[i, j] * k(x, z_i)`, under the penalty `l2 * alpha_j' K alpha_j`.

    k(x, z) is exp(-gamma * the mean over columns of ((x - z) / deviation)^2), by the standard
    deviations in training. X is a list of arrays. All else is as for `ChainCRF`.

    Args:
        centres: how many z there are, or an array of them, (centres, inputs).
        placement: a number of centres are training `frames` at random, or moved by `k-means`.
        gamma: larger is more local.
    """

    KIND = "kernel-crf"

    centres: int | np.ndarray = 500
    placement: Placement = "k-means"
    gamma: float = 0.5
    l2: float = 0.01
    optimizer: str = "preconditioned-lbfgs"

    @property
    def centres_(self) -> np.ndarray:
        return cast(KernelEncoder, self._model.encoder).centres

    @property
    def dual_coef_(self) -> np.ndarray:
        """alpha, as (centres, labels)."""
        return cast(KernelEncoder, self._model.encoder).basis @ self.state_weights_

    def _check(self) -> None:
        super()._check()
        self._require_numbers("gamma")
        if not np.iterable(self.centres):
            self._require_counts("centres", least=1)
        self._require_choice("placement", Placement)

    def _encode(self, observations: Sequence[Any]) -> tuple[Encoder, Sequences]:
        encoder = self._earlier.encoder if self._earlier else self._new_encoder(observations)
        return encoder, encoder.encode(observations)

    def _new_encoder(self, observations: Sequence[Any]) -> KernelEncoder:
        reader, sequences = super()._encode(observations)
        if not isinstance(reader, DenseEncoder):
            raise InputError("a kernel needs arrays (frames, inputs), not dicts or templates")
        frames, random = sequences.values, np.random.default_rng(self.random_state)
        given = _checked_centres(self.centres, reader) if np.iterable(self.centres) else None
        count = min(int(self.centres), len(frames)) if given is None else len(given)
        if count > MAX_CENTRES or count * len(frames) > MAX_VALUES:
            most = min(MAX_CENTRES, MAX_VALUES // len(frames))
            raise InputError(f"{len(frames):,} frames leave room for {most} centres, not {count}")
        deviations = frames.std(axis=0, dtype=np.float64)
        deviations[deviations == 0] = np.inf
        scales = np.sqrt(self.gamma / reader.width) / deviations
        if given is not None:
            return KernelEncoder.around(given, scales)
        sample = frames[random.permutation(len(frames))[: count * _FRAMES_A_CENTRE]]
        moves = _MEANS_ITERATIONS if self.placement == "k-means" else 0
        return KernelEncoder.around(_means(sample, scales, count, moves), scales)


def _checked_centres(centres: Any, reader: DenseEncoder) -> np.ndarray:
    with suppress(InputError):
        if len(rows := reader.encode([centres]).values):
            return rows
    raise InputError(f"centres must be a number, or finite rows of {reader.width} numbers")


def _means(sample: np.ndarray, scales: np.ndarray, count: int, moves: int) -> np.ndarray:
    """Lloyd's algorithm from the first `count` rows. A centre that no row is nearest stays put."""
    origin, centres = sample.mean(axis=0, dtype=np.float64), sample[:count].astype(np.float64)
    blocks = np.array_split((sample - origin) * scales, _FRAMES_A_CENTRE)
    for _ in range(moves):
        scaled = (centres - origin) * scales
        nearest = np.concatenate([squared_distances(b, scaled).argmin(axis=1) for b in blocks])
        shares = 1 / np.bincount(nearest)[nearest, None]
        np.add.at(centres, nearest, (sample - centres[nearest]) * shares)
    return centres
