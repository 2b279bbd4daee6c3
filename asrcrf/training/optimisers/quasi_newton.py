"""L-BFGS, and its orthant-wise form OWL-QN for an L1 penalty.

With millions of weights the cost is memory traffic, so the curvature pairs are float32 and each
step of the two-loop recursion is one pass.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.training.optimisers.descent import Minimum, Objective, Point, Stopping, descend
from asrcrf.training.optimisers.line_search import (
    MAX_TRIALS,
    SUFFICIENT_DECREASE,
    is_negligible,
    wolfe_search,
)


def lbfgs(
    objective: Objective,
    start: np.ndarray,
    stopping: Stopping,
    *,
    l1: float = 0.0,
    curvature: np.ndarray | None = None,
    memory: int = 10,
) -> Minimum:
    """Minimise `objective(w) + l1 * sum|w|`, by OWL-QN if `l1` is positive.

    `curvature` preconditions the search: positive numbers like the diagonal of the Hessian.
    """
    weights = np.array(start, np.float64)
    if curvature is not None and (curvature.shape != weights.shape or not (curvature > 0).all()):
        raise ValueError("the curvature needs one positive number for each weight")
    hessian = _InverseHessian(memory, None if curvature is None else 1 / curvature)
    return descend(_iterates(objective, weights, l1, hessian), stopping)


class _Pair(NamedTuple):
    move: np.ndarray
    gradient_change: np.ndarray
    product: float


class _InverseHessian:
    def __init__(self, memory: int, diagonal: np.ndarray | None) -> None:
        self.pairs: deque[_Pair] = deque(maxlen=memory)
        self._diagonal = diagonal
        self._scale = 1.0

    def learn(self, old: Point, new: Point) -> None:
        move, change = np.empty((2, len(old.weights)), np.float32)
        np.subtract(new.weights, old.weights, out=move)
        np.subtract(new.gradient, old.gradient, out=change)
        product = _dot(move, change)
        square = _dot(change, change if self._diagonal is None else change * self._diagonal)
        if product > 0 and 0 < square < np.inf:
            self.pairs.append(_Pair(move, change, product))
            self._scale = product / square

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """Minus the estimate times the gradient; of unit length while nothing is known."""
        vector, pairs = -gradient, list(self.pairs)
        shares = [0.0] * len(pairs)
        product = _dot(pairs[-1].move, vector) if pairs else 0.0
        for index in reversed(range(len(pairs))):
            shares[index] = product / pairs[index].product
            following = pairs[max(index - 1, 0)].move
            product = _add_then_dot(vector, -shares[index], pairs[index].gradient_change, following)
        if self._diagonal is not None:
            vector *= self._diagonal
        if not pairs:
            return vector / np.linalg.norm(vector)
        vector *= self._scale
        product = _dot(pairs[0].gradient_change, vector)
        for index, pair in enumerate(pairs):
            following = pairs[min(index + 1, len(pairs) - 1)].gradient_change
            share = shares[index] - product / pair.product
            product = _add_then_dot(vector, share, pair.move, following)
        return vector


def _iterates(
    objective: Objective, weights: np.ndarray, l1: float, hessian: _InverseHessian
) -> Iterator[Point]:
    def checked(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(weights)
        if loss < np.inf and gradient.shape != weights.shape:
            raise ValueError("the gradient and the weights differ in shape")
        return (loss + l1 * float(np.abs(weights).sum()) if l1 else loss), gradient

    def search(point: Point) -> Point | None:
        direction = hessian.direction(point.gradient)
        if l1:
            return _orthant_search(checked, point, direction)
        return wolfe_search(checked, point, direction, step=1.0, flatness=0.9)

    smooth = Point(weights, *checked(weights))
    while True:
        point = smooth
        if l1 and smooth.loss < np.inf:
            point = smooth._replace(gradient=_pseudo_gradient(smooth.weights, smooth.gradient, l1))
        yield point
        reached = search(point)
        if reached is None and hessian.pairs:
            hessian.pairs.clear()
            reached = search(point)
        if reached is None:
            return
        hessian.learn(smooth, reached)
        smooth = reached


def _orthant_search(objective: Objective, start: Point, direction: np.ndarray) -> Point | None:
    """Halve the step until the loss falls enough. `start` holds the pseudo-gradient."""
    for halvings in range(2 * MAX_TRIALS):
        weights, change = _orthant_step(start.weights, start.gradient, direction, 0.5**halvings)
        if is_negligible(change, start.loss):
            break
        loss, gradient = objective(weights)
        if loss <= start.loss + SUFFICIENT_DECREASE * change:
            return Point(weights, loss, gradient)
    return None


@vector_kernel
def _orthant_step(
    weights: np.ndarray, gradient: np.ndarray, direction: np.ndarray, step: float
) -> tuple[np.ndarray, float]:
    """Move only downhill, and stop at zero. Also return the first-order change of the loss."""
    moved, change = np.empty(len(weights)), 0.0
    for k in range(len(weights)):
        value = weights[k] + (step * direction[k] if direction[k] * gradient[k] < 0 else 0.0)
        moved[k] = 0.0 if value * weights[k] < 0 else value
        change += (moved[k] - weights[k]) * gradient[k]
    return moved, change


@vector_kernel
def _pseudo_gradient(weights: np.ndarray, gradient: np.ndarray, l1: float) -> np.ndarray:
    """The smallest subgradient of the penalised loss."""
    result = np.empty(len(weights))
    for k in range(len(weights)):
        right, left = gradient[k] + l1, gradient[k] - l1
        at_zero = min(right, 0.0) + max(left, 0.0)
        result[k] = right if weights[k] > 0 else left if weights[k] < 0 else at_zero
    return result


@vector_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += np.float64(first[k]) * second[k]
    return total


@vector_kernel
def _add_then_dot(vector: np.ndarray, share: float, added: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for k in range(len(vector)):
        vector[k] += share * added[k]
        total += vector[k] * other[k]
    return total
