"""Mixtures of diagonal Gaussians in log-linear form: the scorer of HMMs and hidden CRFs alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from asrcrf.data.ragged import ranges
from asrcrf.devices import gpu_takes
from asrcrf.models.gaussian_kernels import expand_frames, fill_scores, mixture_statistics
from asrcrf.models.shares import Shares


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A column's score is the log-sum, over its components, of `weights . [1, z, z^2]`.

    weights          (components, 1 + 2 * dimension) float32: occupancy, first and second moments
    first_component  (columns + 1,): column c owns `first_component[c]:first_component[c + 1]`
    centre, spread   (dimension,): `z = (frame - centre) / spread`, which keeps float32 exact
                     enough whatever the scale of the features
    """

    kind: ClassVar[str] = "gaussians"

    weights: np.ndarray
    first_component: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    def __post_init__(self) -> None:
        edges = self.first_component
        if not (
            self.weights.shape == (edges[-1], 1 + 2 * len(self.centre))
            and self.weights.dtype == np.float32
            and self.centre.shape == self.spread.shape == (len(self.centre),)
            and np.isfinite([self.centre, self.spread]).all()
            and np.all(self.spread > 0)
            and edges.dtype == np.int64
            and edges[0] == 0
            and np.all(np.diff(edges) > 0)
            and np.isfinite(self.weights).all()
        ):
            raise ValueError("the Gaussians' arrays are not finite, or do not fit one another")

    @property
    def columns(self) -> int:
        return len(self.first_component) - 1

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @property
    def component_column(self) -> np.ndarray:
        return np.repeat(np.arange(self.columns), np.diff(self.first_component))

    @classmethod
    def from_moments(
        cls,
        mixture_weights: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
        first_component: np.ndarray,
        centre: np.ndarray,
        spread: np.ndarray,
    ) -> Self:
        """Score frames by their log density, given mixture weights and the moments of `z`."""
        occupancy = np.log(mixture_weights) - _log_normaliser(means, variances, spread)
        weights = np.column_stack([occupancy, means / variances, -0.5 / variances])
        return cls(weights.astype(np.float32), first_component, centre, spread)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {}, {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mixture weights, means and variances. A hidden CRF's weights need not sum to one."""
        occupancy, first, second = split_moments(self.weights.astype(np.float64))
        variances = -0.5 / second
        means = first * variances
        log_weights = occupancy[:, 0] + _log_normaliser(means, variances, self.spread)
        return np.exp(log_weights), means, variances

    @property
    def has_variances(self) -> bool:
        """Whether every second-moment weight is negative, as `moments` needs."""
        return bool(np.all(split_moments(self.weights)[2] < 0))

    @property
    def is_normalised(self) -> bool:
        """Whether each column is a density, as in an HMM."""
        totals = np.add.reduceat(self.moments()[0], self.first_component[:-1])
        return np.allclose(totals, 1, atol=0.01)

    @cached_property
    def in_frame_units(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the precisions of the frames themselves, as float32."""
        _, means, variances = self.moments()
        means, variances = self.centre + self.spread * means, self.spread**2 * variances
        return means.astype(np.float32), (1 / variances).astype(np.float32)

    def is_shaped_like(self, other: object) -> bool:
        return (
            isinstance(other, Gaussians)
            and self.weights.shape == other.weights.shape
            and np.array_equal(self.first_component, other.first_component)
        )

    def expand(self, frames: np.ndarray) -> np.ndarray:
        """(frames, dimension) -> rows of [1, z, z^2]."""
        if frames.ndim != 2 or frames.shape[1] != self.dimension:
            raise ValueError(f"frames of shape {frames.shape}, not {self.dimension} wide")
        frames = np.array(frames, np.float32, copy=None, order="C").view()
        frames.flags.writeable = False  # One compiled version then serves stored frames too.
        return expand_frames(
            frames, self.centre.astype(np.float32), 1 / self.spread.astype(np.float32)
        )

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """(frames, columns) in natural log. Those not among `columns` are minus infinity."""
        return self.score_expanded(self.expand(frames), columns)

    def score_expanded(self, expanded: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        self._check(expanded)
        weights, sizes = self.weights, np.diff(self.first_component)
        scores = np.full((len(expanded), self.columns), -np.inf, np.float32)
        wanted = np.arange(self.columns)[slice(None) if columns is None else columns]
        if gpu_takes(expanded):
            from asrcrf.models.in_torch import mixture_scores

            scores[:, wanted] = mixture_scores(
                self, weights, self.first_component, expanded, wanted
            )
            return scores
        if columns is not None:
            weights = weights[ranges(self.first_component[wanted], sizes[wanted])]
        fill_scores(np.ascontiguousarray(weights), sizes[wanted], wanted, expanded, scores)
        return scores

    def statistics(self, expanded: np.ndarray, shares: Shares) -> np.ndarray:
        """The gradient of the sum of `shares` times scores with respect to the weights.

        With posteriors for shares, these are EM's counts, sums and sums of squares.
        """
        shares.check(len(expanded), self.columns)
        self._check(expanded)
        return mixture_statistics(self.weights, self.first_component, expanded, *shares)

    def _check(self, expanded: np.ndarray) -> None:
        if expanded.shape[1:] != self.weights.shape[1:]:
            raise ValueError(f"{expanded.shape} is not the shape of expanded frames")


def split_moments(table: np.ndarray) -> list[np.ndarray]:
    """Views of the constant, the first-moment and the second-moment part of each row."""
    return np.split(table, [1, 1 + table.shape[1] // 2], axis=1)


def _log_normaliser(means: np.ndarray, variances: np.ndarray, spread: np.ndarray) -> np.ndarray:
    terms = np.log(2 * math.pi * variances) + means**2 / variances
    return 0.5 * terms.sum(axis=1) + np.log(spread).sum()
