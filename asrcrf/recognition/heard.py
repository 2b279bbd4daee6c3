"""Words and phones on whole frames, and their one conversion to seconds."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.data.annotation import Mark
from asrcrf.search.paths import Spans

_DECIMALS = 4


class Tier(NamedTuple):
    spans: Spans
    names: Sequence[str]
    confidences: np.ndarray | None = None

    @property
    def labels(self) -> list[str]:
        return [self.names[unit] for unit in self.spans.unit.tolist()]

    def marks(self, edges: np.ndarray) -> list[Mark]:
        """`edges` are the seconds at which frames meet."""
        times = edges[self.spans.start].tolist(), edges[self.spans.end].tolist()
        if self.confidences is None:
            return list(map(Mark, self.labels, *times))
        return list(map(Mark, self.labels, *times, self.confidences.round(_DECIMALS).tolist()))


class Heard(NamedTuple):
    words: Tier
    phones: Tier
    frames: int


def means_over(spans: Spans, values: np.ndarray) -> np.ndarray:
    """(spans,) the mean of the values of each one's frames."""
    sums = np.append(0.0, np.cumsum(values, dtype=float))
    return (sums[spans.end] - sums[spans.start]) / (spans.end - spans.start)


def merged(marks: Sequence[Mark], labels: Collection[str | None]) -> tuple[Mark, ...]:
    """Join neighbours that touch and have the same one of `labels`, as those at a cut may."""
    result: list[Mark] = []
    for mark in marks:
        last = result[-1] if result else None
        if last and last.label == mark.label in labels and last.end == mark.start:
            longer = max(last, mark, key=lambda one: one.end - one.start)
            result[-1] = longer._replace(start=last.start, end=mark.end)
        else:
            result.append(mark)
    return tuple(result)
