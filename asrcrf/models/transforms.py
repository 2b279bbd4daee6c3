"""Affine maps of frames that raise their likelihood: a speaker's fMLLR, and MLLT.

Both choose the rows w_i of W = [A b] to maximise

    count * log |det A| + sum_i (w_i . linear_i - w_i . quadratic_i . w_i / 2)
"""

from typing import NamedTuple, Self

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.models.gaussians import Gaussians

_SWEEPS = 20
_BLOCK_FRAMES = 256


class RowStatistics(NamedTuple):
    frames: float
    linear: np.ndarray  # (dimension, dimension + 1)
    quadratic: np.ndarray  # (dimension, dimension + 1, dimension + 1)

    @classmethod
    def gather(cls, inputs: np.ndarray, goals: np.ndarray, precisions: np.ndarray) -> Self:
        """The statistics for mapping (frames, dimension) `inputs` close to `goals`."""
        if not inputs.shape == goals.shape == precisions.shape:
            raise ValueError("inputs, goals and precisions differ in shape")
        extended = np.column_stack([inputs, np.ones(len(inputs))]).astype(np.float32)
        rows, columns = np.triu_indices(extended.shape[1])
        quadratic = np.empty((inputs.shape[1], extended.shape[1], extended.shape[1]))
        sums = np.zeros((inputs.shape[1], len(rows)))
        for start in range(0, len(inputs), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            sums += precisions[block].T @ _pairwise_products(extended[block])
        quadratic[:, rows, columns] = quadratic[:, columns, rows] = sums
        return cls(len(inputs), (goals * precisions).T @ extended.astype(np.float64), quadratic)

    def best_transform(self, stiffness: np.ndarray) -> np.ndarray:
        """W, under a Gaussian prior at the identity with (dimension, dimension + 1) precisions."""
        identity = np.eye(*self.linear.shape)
        quadratic = self.quadratic + stiffness[:, :, None] * np.eye(identity.shape[1])
        linear = self.linear + stiffness * identity
        _improve_rows(identity, float(self.frames), linear, np.linalg.inv(quadratic))
        return identity


def likeliest_gaussians(
    gaussians: Gaussians, frames: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the mean and the precision of the best component of its column."""
    if len(columns) != len(frames) or not np.all((columns >= 0) & (columns < gaussians.columns)):
        raise ValueError("the columns do not fit the frames and the Gaussians")
    expanded = gaussians.expand(frames)
    best = _best_components(
        gaussians.weights, gaussians.first_component, expanded, columns.astype(np.int64)
    )
    means, precisions = gaussians.in_frame_units
    return means[best], precisions[best]


@vector_kernel
def _best_components(
    weights: np.ndarray, first_component: np.ndarray, expanded: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    best = first_component[columns]
    for t in range(len(columns)):
        peak = np.float32(-3e38)
        for component in range(first_component[columns[t]], first_component[columns[t] + 1]):
            score = np.float32(0)
            for d in range(weights.shape[1]):
                score += weights[component, d] * expanded[t, d]
            if score > peak:
                peak, best[t] = score, component
    return best


@vector_kernel
def _pairwise_products(frames: np.ndarray) -> np.ndarray:
    """The upper triangle of each frame's outer product with itself."""
    width = frames.shape[1]
    products = np.empty((len(frames), width * (width + 1) // 2), np.float32)
    for t in range(len(frames)):
        place = 0
        for i in range(width):
            into, rest, value = products[t, place:], frames[t, i:], frames[t, i]
            for j in range(len(rest)):
                into[j] = value * rest[j]
            place += len(rest)
    return products


@vector_kernel
def _improve_rows(
    transform: np.ndarray, count: float, linear: np.ndarray, covariances: np.ndarray
) -> None:
    """Start at the identity, and set each row in turn to its optimum (Gales, 1998).

    With p the row's cofactors, that is `covariance . (a p + linear)`, where a solves a quadratic.
    """
    dimension = len(transform)
    cofactors = transform.copy()  # The transpose of A's inverse, kept by rank-one updates.
    for _ in range(_SWEEPS):
        for i in range(dimension):
            own = cofactors[i].copy()
            along, rest = _times(covariances[i], own), _times(covariances[i], linear[i])
            square, slope = _dot(own, along), _dot(own, rest)
            factor = (np.sqrt(slope * slope + 4 * square * count) - slope) / (2 * square)
            for j in range(dimension + 1):
                transform[i, j] = factor * along[j] + rest[j]
            overlaps = _times(cofactors, transform[i])
            for k in range(dimension):
                share = (overlaps[k] - (k == i)) / overlaps[i]
                for j in range(dimension):
                    cofactors[k, j] -= share * own[j]


# numba's own `@` would import SciPy, which takes longer than adapting to a short file.


@vector_kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@vector_kernel
def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    result = np.empty(len(matrix))
    for row in range(len(matrix)):
        result[row] = _dot(matrix[row], vector)
    return result
