"""What follows extraction. A step maps (frames, dimension) to float32; only `Stack` has fewer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.errors import InputError
from asrcrf.features.options import Checked
from asrcrf.options import Option

VARIANCE_FLOOR = 1e-10


@dataclass(frozen=True, kw_only=True)
class Step(Checked):
    """A link of a front end. Its fields are its stored settings, and `kind` is its stored name."""

    kind: ClassVar[str]

    def apply(self, features: np.ndarray) -> np.ndarray:
        """Transform one recording, knowing nothing else of its speaker."""
        raise NotImplementedError

    def output_dimension(self, dimension: int) -> int:
        return dimension


@dataclass(frozen=True)
class Moments:
    """Float64 sums over frames, which add up over utterances."""

    count: float
    sums: np.ndarray  # (2, dimension): of the values, and of their squares

    @classmethod
    def of(cls, features: np.ndarray) -> "Moments":
        sums = np.zeros((2, features.shape[1]))
        _add_moments(_kernel_input(features), sums)
        return cls(len(features), sums)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.sums + other.sums)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.sums[0] / self.count

    @cached_property
    def variance(self) -> np.ndarray:
        return np.maximum(self.sums[1] / self.count - self.mean**2, VARIANCE_FLOOR)


@dataclass(frozen=True, kw_only=True)
class Normalisation(Step):
    """Cepstral mean, and perhaps variance, normalisation.

    One short recording says little about its speaker. So where training pooled by speaker,
    `apply` adds `prior_frames` imaginary frames with the training set's mean and variance.
    """

    kind = "normalisation"

    by: Annotated[Literal["speaker", "utterance"], Option("what statistics are pooled over")]
    norm_vars: Annotated[bool, Option("scale to unit variance")] = False
    prior_frames: Annotated[float, Option("weight of the prior", 0)] = 0.0
    prior_mean: Annotated[tuple[float, ...], Option("over the training set")] = ()
    prior_variance: Annotated[tuple[float, ...], Option("over the training set")] = ()

    def apply(self, features: np.ndarray) -> np.ndarray:
        return self.apply_moments(features, self._pooled(Moments.of(features)))

    def having_heard(self, moments: Moments) -> "Normalisation":
        """The step for further recordings of a speaker, of whom this much has been heard.

        The prior's weight stays, since the next recording may come through another channel.
        """
        return self.with_prior(self._pooled(moments))

    def _pooled(self, moments: Moments) -> Moments:
        if self.by != "speaker" or not self.prior_mean:
            return moments
        mean = np.array(self.prior_mean)
        sums = np.stack([mean, np.array(self.prior_variance) + mean**2])
        return moments + Moments(self.prior_frames, self.prior_frames * sums)

    def with_prior(self, moments: Moments) -> "Normalisation":
        mean, variance = tuple(moments.mean.tolist()), tuple(moments.variance.tolist())
        return replace(self, prior_mean=mean, prior_variance=variance)

    def apply_moments(self, features: np.ndarray, moments: Moments) -> np.ndarray:
        centred = features - moments.mean.astype(np.float32)
        if self.norm_vars:
            centred /= np.sqrt(moments.variance).astype(np.float32)
        return centred

    def output_dimension(self, dimension: int) -> int:
        if (len(self.prior_mean), len(self.prior_variance)) not in {(0, 0), (dimension, dimension)}:
            raise InputError(
                f"the features have {dimension} dimensions, but the normalisation was made for "
                f"{len(self.prior_mean)}; extract both with the same settings"
            )
        return dimension


@dataclass(frozen=True, kw_only=True)
class Deltas(Step):
    """Append derivatives. The first and last frames repeat beyond the ends.

    The first derivative is sum(j x[t + j]) / sum(j^2) for |j| <= window. Each further order
    convolves that filter with itself once more.
    """

    kind = "deltas"

    order: Annotated[int, Option("highest derivative", 1, 9)] = 2
    window: Annotated[int, Option("frames on each side", 1, 99)] = 2

    def apply(self, features: np.ndarray) -> np.ndarray:
        frames, dimension = features.shape
        padded = _repeat_ends(features, self.order * self.window, self.order * self.window)
        result = np.empty((frames, self.order + 1, dimension), np.float32)
        _filter_frames(padded.ravel(), self._filters, result)
        return result.reshape(frames, -1)

    def output_dimension(self, dimension: int) -> int:
        return dimension * (self.order + 1)

    @cached_property
    def _filters(self) -> np.ndarray:
        slope = np.arange(-self.window, self.window + 1)
        filters = np.zeros((self.order + 1, 2 * self.order * self.window + 1))
        filters[0, self.order * self.window] = 1
        for order in range(self.order):
            filters[order + 1] = np.convolve(filters[order], slope / (slope @ slope), "same")
        return filters.astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Splice(Step):
    """Put each frame's neighbours beside it, earliest first. The end frames repeat."""

    kind = "splice"

    left: Annotated[int, Option("earlier frames", 0, 99)] = 4
    right: Annotated[int, Option("later frames", 0, 99)] = 4

    def apply(self, features: np.ndarray) -> np.ndarray:
        rows = np.arange(len(features))[:, None] + np.arange(-self.left, self.right + 1)
        return features.take(rows, axis=0, mode="clip").reshape(len(features), -1)

    def output_dimension(self, dimension: int) -> int:
        return dimension * (self.left + 1 + self.right)


@dataclass(frozen=True, kw_only=True)
class Stack(Step):
    """Lower the frame rate: join each run of `frames` frames into one. The last frame repeats."""

    kind = "stack"

    frames: Annotated[int, Option("frames that become one", 1, 9)] = 3

    def apply(self, features: np.ndarray) -> np.ndarray:
        padded = _repeat_ends(features, 0, -len(features) % self.frames)
        return padded.reshape(-1, self.output_dimension(features.shape[1]))

    def output_dimension(self, dimension: int) -> int:
        return dimension * self.frames


@dataclass(frozen=True, kw_only=True)
class Transform(Step):
    """An affine map of each frame, such as LDA with MLLT, or one speaker's fMLLR."""

    kind = "transform"

    weights: Annotated[tuple[float, ...], Option("(outputs, inputs), row by row")]
    offset: Annotated[tuple[float, ...], Option("(outputs,)")]

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        """From (outputs, inputs + 1), whose last column is the offset."""
        matrix = matrix.astype(np.float32)
        return cls(
            weights=tuple(matrix[:, :-1].ravel().tolist()), offset=tuple(matrix[:, -1].tolist())
        )

    @cached_property
    def matrix(self) -> np.ndarray:
        """The inverse of `of`."""
        weights = np.reshape(self.weights, (len(self.offset), -1))
        return np.column_stack([weights, self.offset]).astype(np.float32)

    def apply(self, features: np.ndarray) -> np.ndarray:
        self.output_dimension(features.shape[1])
        return affine(self.matrix, features)

    def output_dimension(self, dimension: int) -> int:
        if not self.offset or len(self.weights) != len(self.offset) * dimension:
            raise InputError(
                f"the transform was not made for features of {dimension} dimensions; "
                "make them as its training features were made"
            )
        return len(self.offset)


def affine(matrix: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Map each frame by (outputs, inputs + 1) `matrix`, whose last column is the offset."""
    matrix = matrix.astype(np.float32, copy=False)
    return frames.astype(np.float32, copy=False) @ matrix[:, :-1].T + matrix[:, -1]


def in_turn(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The one affine map that does what `first` and then `second` do."""
    return second @ np.vstack([first, np.eye(first.shape[1], dtype=first.dtype)[-1]])


def _repeat_ends(features: np.ndarray, before: int, after: int) -> np.ndarray:
    rows = np.arange(-before, len(features) + after)
    return features.take(rows, axis=0, mode="clip").astype(np.float32, copy=False)


def _kernel_input(features: np.ndarray) -> np.ndarray:
    """A read-only view, like a stored matrix, so that a kernel is compiled only once."""
    view = np.ascontiguousarray(features, np.float32).view()
    view.flags.writeable = False
    return view


@kernel
def _add_moments(features: np.ndarray, sums: np.ndarray) -> None:
    for frame in range(features.shape[0]):
        for column in range(features.shape[1]):
            value = np.float64(features[frame, column])
            sums[0, column] += value
            sums[1, column] += value * value


@kernel
def _filter_frames(padded: np.ndarray, filters: np.ndarray, result: np.ndarray) -> None:
    """result[t, i] = sum(filters[i, j] * frame t + j). `padded` is flat, so this vectorises."""
    frames, _, dimension = result.shape
    total = np.empty(frames * dimension, np.float32)
    for index in range(len(filters)):
        total.fill(0)
        for tap in range(filters.shape[1]):
            weight, shifted = filters[index, tap], padded[tap * dimension :]
            if weight != 0:
                for position in range(len(total)):
                    total[position] += weight * shifted[position]
        for frame in range(frames):
            row = total[frame * dimension :]
            for column in range(dimension):
                result[frame, index, column] = row[column]
