"""The systems of one task side by side, and the paired tests between them."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from asrcrf.metrics.score import Score
from asrcrf.metrics.significance import paired_p_value
from asrcrf.pipeline.report.axes import ticks
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import SystemSummary, Task

SIGNIFICANCE = 0.05


class Difference(NamedTuple):
    points: float  # The later system's rate minus the earlier one's.
    p_value: float

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE


class Comparison(NamedTuple):
    """`systems` has those from scratch first. `differences` is by set, then (earlier, later)."""

    task: Task
    systems: Sequence[SystemSummary]
    sets: list[str]
    axis: list[float]
    differences: dict[str, dict[tuple[str, str], Difference]]


def compare(run: StoredRun, task: Task) -> Comparison:
    systems = sorted(task.systems, key=lambda system: system.is_pretrained)
    rows = [row for system in systems for row in system.rows.values()]
    sets = list(dict.fromkeys(row["set"] for row in rows))
    highest = max(rate or 0 for row in rows for rate in (row["rate"], *(row["interval"] or ())))
    differences = {
        name: _differences({one.name: run.score(one, name) for one in systems if name in one.rows})
        for name in sets
    }
    tested = {name: pairs for name, pairs in differences.items() if pairs}
    return Comparison(task, systems, sets, ticks(0, highest, 5), tested)


def _differences(scores: dict[str, Score]) -> dict[tuple[str, str], Difference]:
    return {
        (earlier, later): Difference(
            100 * (second.errors - first.errors) / first.tokens,
            paired_p_value(first.utterance_errors, second.utterance_errors),
        )
        for (earlier, first), (later, second) in combinations(scores.items(), 2)
        if first.tokens and first.references == second.references
    }
