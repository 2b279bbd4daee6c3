"""How far to go along a direction."""

import math
from typing import NamedTuple

import numpy as np

from asrcrf.training.optimisers.descent import Objective, Point

SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 30


class _Trial(NamedTuple):
    step: float
    loss: float
    slope: float


def wolfe_search(
    objective: Objective, start: Point, direction: np.ndarray, step: float, flatness: float
) -> Point | None:
    """Find a lower point where the slope is at most `flatness` times as steep as at the start.

    Failing that, return the lowest point tried, or None if none is lower.
    """
    origin = low = _Trial(0.0, start.loss, float(start.gradient @ direction))
    high, best = None, None
    for _ in range(MAX_TRIALS):
        if is_negligible(step * origin.slope, start.loss):
            break
        weights = step * direction
        weights += start.weights
        loss, gradient = objective(weights)
        trial = _Trial(step, loss, float(gradient @ direction) if loss < math.inf else math.nan)
        enough = loss <= origin.loss + SUFFICIENT_DECREASE * step * origin.slope
        if enough and loss < low.loss and math.isfinite(trial.slope):
            best = Point(weights, loss, gradient)
            if abs(trial.slope) <= -flatness * origin.slope:
                break
            if trial.slope * (step - low.step) > 0:
                high = low
            low = trial
        else:
            high = trial
        if high is None:
            step *= min(max(origin.slope / min(origin.slope - low.slope, -1e-300), 1.5), 10.0)
        elif is_negligible((high.step - low.step) * origin.slope, start.loss):
            break
        else:
            step = _between(low, high)
    return best


def is_negligible(change: float, loss: float) -> bool:
    """Is this no fall at all, or one that rounding would hide?"""
    return not abs(change) > 1e-13 * abs(loss)


def _between(low: _Trial, high: _Trial) -> float:
    """The minimum of the cubic through both trials, kept away from either."""
    width = high.step - low.step
    bend = low.slope + high.slope - 3 * (high.loss - low.loss) / width
    square = bend * bend - low.slope * high.slope
    share = 0.25
    if 0 <= square < math.inf:
        root = math.copysign(math.sqrt(square), width)
        if divisor := high.slope - low.slope + 2 * root:
            share = 1 - (high.slope + root - bend) / divisor
    return low.step + width * min(max(share, 0.05), 0.9)
