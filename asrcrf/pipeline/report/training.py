"""How training went: the curves that stages recorded, and the time that each stage took."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.curves import Curve
from asrcrf.pipeline.cache import CURVES
from asrcrf.pipeline.report.axes import ticks
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import StageSummary

_CHARTS, _LINES, _POINTS = 60, 8, 80
_BARS = 12


class Chart(NamedTuple):
    """One stage's curves of one measure. `is_repeat` marks such stages as `fold1.hmm`."""

    stage: str
    measure: str
    step: str
    lines: list[list[list[float]]]
    fits: int
    across: list[float]
    up: list[float]
    is_repeat: bool


class Times(NamedTuple):
    """`longest` has the name, the number of stages and the seconds of each stage or group."""

    total: float
    longest: list[tuple[str, int, float]]


def charts(run: StoredRun, stages: Sequence[StageSummary]) -> list[Chart]:
    names = {stage.name for stage in stages}
    found = []
    for stage in stages:
        groups: dict[tuple[str, str], list[np.ndarray]] = {}
        for measure, step, points in _curves(run, stage):
            if len(points) > 1:
                groups.setdefault((measure, step), []).append(_smoothed(np.array(points)))
        for (measure, step), lines in groups.items():
            steps, values = np.vstack(lines[:_LINES]).T
            axes = ticks(0, steps.max(), least_step=1), ticks(values.min(), values.max(), 3)
            drawn = [line.tolist() for line in lines[:_LINES]]
            is_repeat = stage.name.partition(".")[2] in names
            found.append(Chart(stage.name, measure, step, drawn, len(lines), *axes, is_repeat))
    return sorted(found, key=lambda chart: chart.is_repeat)[:_CHARTS]


def times(stages: Sequence[StageSummary]) -> Times:
    sizes: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for stage in stages:
        group = stage.name.partition(".")[0]
        sizes[group] += 1
        seconds[group] = seconds.get(group, 0) + stage.cpu_seconds
    longest = sorted(seconds, key=lambda group: -seconds[group])[:_BARS]
    return Times(sum(seconds.values()), [(name, sizes[name], seconds[name]) for name in longest])


def _curves(run: StoredRun, stage: StageSummary) -> list[Curve]:
    path = run.folder / stage.folder / CURVES
    return [Curve(*fields) for fields in json.loads(path.read_bytes())] if path.is_file() else []


def _smoothed(points: np.ndarray) -> np.ndarray:
    """Too many points give way to the means of their runs."""
    runs = np.array_split(points, min(len(points), _POINTS))
    return np.array([run.mean(axis=0) for run in runs])
