"""LDA and MLLT, estimated on a fixed alignment."""

import numpy as np
import scipy.linalg

from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.transforms import RowStatistics, likeliest_gaussians
from asrcrf.training.aligned import Columns
from asrcrf.training.examples import Examples
from asrcrf.training.regression import with_means
from asrcrf.training.trees import sum_by

_RIDGE = 1e-4  # Of each input's variance, since spliced inputs may depend on one another.
_LEAST_VARIANCE = 1e-10
_MLLT_STIFFNESS = 1.0
_MLLT_FRAMES = 150_000  # Plenty for one matrix, so more is sampled.


def estimate_lda(
    examples: Examples,
    classes: Columns,
    dimension: int,
) -> np.ndarray:
    """The affine map onto the directions that best tell `classes` apart.

    The result has mean zero, and unit variance within a class.
    """
    count = max(int(each.max()) for each in classes.values()) + 1

    def gather(piece: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inputs = piece.joined(piece.frames).astype(np.float64)
        labels = piece.joined(classes)
        return (
            np.bincount(labels, minlength=count),
            sum_by(labels, inputs, count),
            inputs.T @ inputs,
        )

    counts, sums, products = examples.sum(gather)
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
    gaussians: Gaussians, examples: Examples, columns: Columns, counts: np.ndarray
) -> np.ndarray:
    """The rotation under which diagonal covariances fit best, as an affine map.

    `counts` tells which columns' frames count.
    """
    stride = examples.total_frames // _MLLT_FRAMES + 1

    def gather(piece: Examples) -> RowStatistics:
        frames, aligned = piece.joined(piece.frames), piece.joined(columns)
        kept = np.flatnonzero(counts[aligned])[::stride]
        means, precisions = likeliest_gaussians(gaussians, frames[kept], aligned[kept])
        return RowStatistics.gather(frames[kept] - means, 0 * means, precisions)

    statistics = RowStatistics(*examples.sum(gather))
    rotation = statistics.best_transform(np.full_like(statistics.linear, _MLLT_STIFFNESS))
    rotation[:, -1] = 0
    return rotation


def with_means_moved(gaussians: Gaussians, matrix: np.ndarray) -> Gaussians:
    """Put the means through an affine map of frames."""
    means = affine(matrix, gaussians.in_frame_units[0])
    return with_means(gaussians, (means - gaussians.centre) / gaussians.spread)
