"""Learning curves. A trainer records a point after each step, and a recipe keeps them to draw.

    curves.record("loss a frame", total / frames, "epoch", epoch + 1)

Record from the thread that the stage runs on. Outside a recipe, nothing is kept.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Curve(NamedTuple):
    """`points` are pairs of a step's number and the value of `measure` after that step."""

    measure: str
    step: str
    points: list[tuple[int, float]]


_kept: ContextVar[list[Curve] | None] = ContextVar("curves", default=None)


def record(measure: str, value: float, step: str, number: int | None = None) -> None:
    """Add a point to the curve of `measure`. Without a `number`, it follows the last point.

    A number that does not exceed the last one starts another curve, as a second fit does.
    """
    curves = _kept.get()
    if curves is None or not math.isfinite(value):
        return
    points = next((one.points for one in reversed(curves) if one[:2] == (measure, step)), [])
    last = points[-1][0] if points else 0
    number = last + 1 if number is None else number
    if not points or number <= last:
        curves.append(Curve(measure, step, points := []))
    points.append((int(number), float(value)))


def so_far() -> list[Curve]:
    """The list that is being recorded into, for a checkpoint to store and to restore."""
    curves = _kept.get()
    return [] if curves is None else curves


@contextmanager
def kept() -> Iterator[list[Curve]]:
    """Gather the curves that are recorded within."""
    curves: list[Curve] = []
    token = _kept.set(curves)
    try:
        yield curves
    finally:
        _kept.reset(token)
