"""What every minimiser shares: its result, and the rules for stopping."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from asrcrf import curves
from asrcrf.errors import InputError
from asrcrf.progress import track

log = logging.getLogger(__name__)

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Point(NamedTuple):
    weights: np.ndarray
    loss: float
    gradient: np.ndarray


class Stop(StrEnum):
    GRADIENT = "converged: the gradient is small"
    LOSS = "converged: the loss has stopped falling"
    NO_STEP = "no step lowers the loss any further"
    ITERATIONS = "reached the iteration limit"


@dataclass(frozen=True)
class Stopping:
    """Stop after `max_iterations`, or when either of these holds:

    |gradient| <= tolerance * max(1, |weights|)
    the loss changed by at most tolerance * |loss| over the last `period` iterations
    """

    max_iterations: int = 100
    tolerance: float = 1e-5
    period: int = 10

    def converged(self, point: Point, losses: list[float]) -> Stop | None:
        size = max(1.0, float(np.linalg.norm(point.weights)))
        if np.linalg.norm(point.gradient) <= self.tolerance * size:
            return Stop.GRADIENT
        recent = losses[-1 - self.period :]
        if len(recent) > self.period and np.ptp(recent) <= self.tolerance * abs(point.loss):
            return Stop.LOSS
        return None


@dataclass(frozen=True)
class Minimum:
    """`losses` holds the loss at the start and after each iteration."""

    weights: np.ndarray
    losses: tuple[float, ...]
    stop: Stop

    @property
    def loss(self) -> float:
        return self.losses[-1]

    @property
    def iterations(self) -> int:
        return len(self.losses) - 1


def descend(points: Iterator[Point], stopping: Stopping) -> Minimum:
    """Follow a method that yields its start, then each iterate, and ends if it cannot go on."""
    point = next(points)
    if not math.isfinite(point.loss) or not np.isfinite(point.gradient).all():
        raise InputError(
            "training cannot start: the first loss or its gradient is not finite; "
            "scale the features to a size near 1"
        )
    losses = [point.loss]
    stop = stopping.converged(point, losses)
    for iteration in track(range(stopping.max_iterations), "training", stopping.max_iterations):
        if stop:
            break
        if (reached := next(points, None)) is None:
            stop = Stop.NO_STEP
            break
        point = reached
        losses.append(point.loss)
        log.info("iteration %d: loss %.6f", iteration + 1, point.loss)
        curves.record("loss", point.loss, "iteration", iteration + 1)
        stop = stopping.converged(point, losses)
    minimum = Minimum(point.weights, tuple(losses), stop or Stop.ITERATIONS)
    log.info("stopped after %d iterations: %s", minimum.iterations, minimum.stop)
    return minimum
