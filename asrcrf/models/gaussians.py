"""Mixtures of diagonal Gaussians in log-linear form: the scorer of HMMs and hidden CRFs alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.data.ragged import ranges
from asrcrf.devices import gpu_takes
from asrcrf.models.shares import Shares
from asrcrf.products import product

_BLOCK_FRAMES = 256  # In one product, so that its result stays in the cache.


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
        return _expand(frames, self.centre.astype(np.float32), 1 / self.spread.astype(np.float32))

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """(frames, columns) in natural log. Those not among `columns` are minus infinity."""
        return self.score_expanded(self.expand(frames), columns)

    def score_expanded(self, expanded: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        weights, sizes = self.weights, np.diff(self.first_component)
        scores = np.full((len(expanded), self.columns), -np.inf, np.float32)
        if gpu_takes(expanded):
            from asrcrf.models.in_torch import mixture_scores

            wanted = np.arange(self.columns)[slice(None) if columns is None else columns]
            scores[:, wanted] = mixture_scores(
                self, weights, self.first_component, expanded, wanted
            )
            return scores
        if columns is None:
            columns = np.arange(self.columns, dtype=np.int32)
        else:
            sizes = sizes[columns]
            weights = weights[ranges(self.first_component[columns], sizes)]
        # Blocks of nearly equal size, so that none is too narrow for the fast product.
        block = len(expanded) // (len(expanded) // _BLOCK_FRAMES + 1) + 1
        for start in range(0, len(expanded), block):
            components = product(weights, expanded[start : start + block].T, np.float32)
            _sum_components(components, sizes, columns, scores[start : start + block])
        return scores

    def statistics(self, expanded: np.ndarray, shares: Shares) -> np.ndarray:
        """The gradient of the sum of `shares` times scores with respect to the weights.

        With posteriors for shares, these are EM's counts, sums and sums of squares.
        """
        shares.check(len(expanded), self.columns)
        if expanded.shape[1] != self.weights.shape[1]:
            raise ValueError(f"{expanded.shape} is not the shape of expanded frames")
        return _statistics(self.weights, self.first_component, expanded, *shares)


def split_moments(table: np.ndarray) -> list[np.ndarray]:
    """Views of the constant, the first-moment and the second-moment part of each row."""
    return np.split(table, [1, 1 + table.shape[1] // 2], axis=1)


def _log_normaliser(means: np.ndarray, variances: np.ndarray, spread: np.ndarray) -> np.ndarray:
    terms = np.log(2 * math.pi * variances) + means**2 / variances
    return 0.5 * terms.sum(axis=1) + np.log(spread).sum()


@vector_kernel
def _expand(frames: np.ndarray, centre: np.ndarray, gain: np.ndarray) -> np.ndarray:
    dimension = len(centre)
    expanded = np.empty((len(frames), 1 + 2 * dimension), np.float32)
    for t in range(len(frames)):
        expanded[t, 0] = 1.0
        for d in range(dimension):
            z = (frames[t, d] - centre[d]) * gain[d]
            expanded[t, 1 + d], expanded[t, 1 + dimension + d] = z, z * z
    return expanded


@vector_kernel
def _exp(x: np.float32) -> np.float32:
    """e^x for x <= 0, to float32's precision. Unlike the library's, a loop of these vectorises."""
    x = max(x * np.float32(1 / math.log(2)), np.float32(-100))
    whole = np.floor(x + np.float32(0.5))
    rest = (x - whole) * np.float32(math.log(2))
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@vector_kernel
def _log(x: np.float32) -> np.float32:
    """Likewise for the logarithm of a positive number, by the series of atanh."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32((bits - 0x3F3504F3) >> 23)  # Leaves a mantissa between 0.71 and 1.41.
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    series = np.float32(2 / 7)
    for coefficient in (2 / 5, 2 / 3, 2.0):
        series = series * ratio * ratio + np.float32(coefficient)
    return series * ratio + np.float32(exponent) * np.float32(math.log(2))


@vector_kernel
def _exponentiate(components: np.ndarray, peak: np.ndarray, total: np.ndarray) -> None:
    """Turn (components, frames) scores into e^(score - peak), noting each frame's peak and sum."""
    frames = components.shape[1]
    for t in range(frames):
        peak[t], total[t] = components[0, t], 0.0
    for component in range(1, len(components)):
        for t in range(frames):
            peak[t] = max(peak[t], components[component, t])
    for component in range(len(components)):
        for t in range(frames):
            components[component, t] = value = _exp(components[component, t] - peak[t])
            total[t] += value


@vector_kernel
def _sum_components(
    components: np.ndarray, sizes: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> None:
    frames = len(scores)
    peak, total = np.empty(frames, np.float32), np.empty(frames, np.float32)
    first = 0
    for place in range(len(columns)):
        _exponentiate(components[first : first + sizes[place]], peak, total)
        first += sizes[place]
        for t in range(frames):
            peak[t] += _log(total[t])
        column = columns[place]
        for t in range(frames):
            scores[t, column] = peak[t]


@vector_kernel
def _statistics(
    weights: np.ndarray,
    first_component: np.ndarray,
    expanded: np.ndarray,
    frames: np.ndarray,
    columns: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """For each column: gather its frames, share them among components, and sum by one product."""
    ends = np.zeros(len(first_component), np.int64)
    for column in columns:
        ends[column + 1] += 1
    ends = np.cumsum(ends)
    starts, by_column = ends.copy(), np.empty(len(columns), np.uint32)
    for entry, column in enumerate(columns):
        by_column[ends[column]] = entry
        ends[column] += 1

    block, width = 128, weights.shape[1]
    statistics = np.zeros(weights.shape, np.float64)
    gathered = np.empty((block, width), np.float32)
    peak, total = np.empty(block, np.float32), np.empty(block, np.float32)
    for column in range(len(first_component) - 1):
        first, last = first_component[column], first_component[column + 1]
        for start in range(starts[column], ends[column], block):
            entries = by_column[start : min(start + block, ends[column])]
            for place in range(len(entries)):
                frame = expanded[frames[entries[place]]]
                for d in range(width):
                    gathered[place, d] = frame[d]
            components = weights[first:last] @ gathered[: len(entries)].T
            _exponentiate(components, peak, total)
            for place in range(len(entries)):
                total[place] = shares[entries[place]] / total[place]
            for component in range(last - first):
                for place in range(len(entries)):
                    components[component, place] *= total[place]
            sums = components @ gathered[: len(entries)]
            for component in range(last - first):
                into = statistics[first + component]
                for d in range(width):
                    into[d] += sums[component, d]
    return statistics
