"""LDA and MLLT, estimated on a fixed alignment."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg

from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.transforms import RowStatistics, likeliest_gaussians
from asrcrf.parallel import sum_in_order
from asrcrf.training.aligned import Columns
from asrcrf.training.examples import Example, pieces
from asrcrf.training.regression import with_means
from asrcrf.training.trees import sum_by

_RIDGE = 1e-4  # Of each input's variance, since spliced inputs may depend on one another.
_LEAST_VARIANCE = 1e-10
_MLLT_STIFFNESS = 1.0
_MLLT_FRAMES = 150_000  # Plenty for one matrix, so more is sampled.


def estimate_lda(
    examples: Sequence[Example],
    inputs_of: Callable[[np.ndarray], np.ndarray],
    classes: Columns,
    dimension: int,
) -> np.ndarray:
    """The affine map onto the directions that best tell `classes` apart.

    The result has mean zero, and unit variance within a class.
    """
    count = max(int(each.max()) for each in classes.values()) + 1

    def gather(piece: list[Example]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inputs = np.concatenate([inputs_of(example.frames) for example in piece], dtype=np.float64)
        labels = np.concatenate([classes[example.id] for example in piece])
        return (
            np.bincount(labels, minlength=count),
            sum_by(labels, inputs, count),
            inputs.T @ inputs,
        )

    counts, sums, products = sum_in_order(gather, pieces(examples))
    mean = sums.sum(axis=0) / counts.sum()
    total = products / counts.sum() - np.outer(mean, mean)
    offsets = sums / np.maximum(counts, 1)[:, None] - mean
    between = (offsets.T * counts) @ offsets / counts.sum()
    within = total - between + np.diag(_RIDGE * total.diagonal() + 1e-10)
    # A constant input would be scaled up until its rounding errors looked like speech.
    varies = total.diagonal() > _LEAST_VARIANCE * (1 + mean**2)
    if not varies.any():
        raise InputError("the features are the same in every frame; check the audio")
    block = np.ix_(varies, varies)
    directions = np.zeros((min(dimension, varies.sum()), len(mean)))
    directions[:, varies] = scipy.linalg.eigh(between[block], within[block])[1].T[::-1][:dimension]
    return np.column_stack([directions, -directions @ mean])


def estimate_mllt(
    gaussians: Gaussians, examples: Sequence[Example], columns: Columns, counts: np.ndarray
) -> np.ndarray:
    """The rotation under which diagonal covariances fit best, as an affine map.

    `counts` tells which columns' frames count.
    """
    stride = sum(map(len, columns.values())) // _MLLT_FRAMES + 1

    def gather(piece: list[Example]) -> RowStatistics:
        frames = np.concatenate([example.frames for example in piece])
        aligned = np.concatenate([columns[example.id] for example in piece])
        kept = np.flatnonzero(counts[aligned])[::stride]
        means, precisions = likeliest_gaussians(gaussians, frames[kept], aligned[kept])
        return RowStatistics.gather(frames[kept] - means, 0 * means, precisions)

    statistics = RowStatistics(*sum_in_order(gather, pieces(examples)))
    rotation = statistics.best_transform(np.full_like(statistics.linear, _MLLT_STIFFNESS))
    rotation[:, -1] = 0
    return rotation


def with_means_moved(gaussians: Gaussians, matrix: np.ndarray) -> Gaussians:
    """Put the means through an affine map of frames."""
    means = affine(matrix, gaussians.in_frame_units[0])
    return with_means(gaussians, (means - gaussians.centre) / gaussians.spread)
