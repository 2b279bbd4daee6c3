"""Non-linear conjugate gradient (Polak-Ribiere, restarted when beta is negative)."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from asrcrf.training.optimisers.descent import Minimum, Objective, Point, Stopping, descend
from asrcrf.training.optimisers.line_search import wolfe_search

Curvature = Callable[[np.ndarray], np.ndarray]


def conjugate_gradient(
    objective: Objective,
    start: np.ndarray,
    stopping: Stopping,
    *,
    curvature: Curvature | None = None,
    plain_after: int | None = None,
) -> Minimum:
    """Minimise `objective` along `d = -z + beta * d_old`, where `z = gradient / curvature(w)`.

    `curvature` gives positive numbers like the diagonal of the Hessian. Without it the method is
    plain. The mixed method drops it after `plain_after` iterations.
    """
    weights = np.array(start, np.float64)
    return descend(_iterates(objective, weights, curvature, plain_after), stopping)


def _iterates(
    objective: Objective, weights: np.ndarray, curvature: Curvature | None, plain_after: int | None
) -> Iterator[Point]:
    point = old = Point(weights, *objective(weights))
    direction, old_product = np.zeros_like(weights), np.inf
    for iteration in itertools.count():
        yield point
        if iteration == plain_after:
            curvature, old_product = None, np.inf
        scaled = point.gradient / curvature(point.weights) if curvature else point.gradient
        beta = max(0.0, scaled @ (point.gradient - old.gradient) / old_product)
        direction = beta * direction - scaled
        reached = _search(objective, old, point, direction)
        if reached is None and beta:
            direction = -scaled
            reached = _search(objective, point, point, direction)
        if reached is None:
            return
        old, point, old_product = point, reached, scaled @ point.gradient


def _search(objective: Objective, old: Point, point: Point, direction: np.ndarray) -> Point | None:
    """The first trial expects the loss to fall as much as it did last time."""
    slope = float(point.gradient @ direction)
    if not slope < 0:
        return None
    step = 2 * (point.loss - old.loss) / slope or 1 / float(np.linalg.norm(direction))
    return wolfe_search(objective, point, direction, step, flatness=0.2)
