"""A user's own segment feature: one function of a `Segment`."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import sparse

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON
from asrcrf.errors import InputError
from asrcrf.models.segmental.design import Table
from asrcrf.models.segmental.evidence import Stream
from asrcrf.models.segmental.segments import Segments, tokens_inside


class Segment(NamedTuple):
    """A word, or None for silence, on the seconds `[start, end)` of an utterance."""

    utterance: str
    word: str | None
    start: float
    end: float
    detections: Mapping[str, tuple[Token, ...]]  # by stream: those whose midpoints are inside


# A number is one feature. A mapping gives one for each key.
SegmentFeature = Callable[[Segment], float | Mapping[str, float]]


def by_name(functions: Sequence[SegmentFeature]) -> dict[str, SegmentFeature]:
    """A model stores each function's name and weights, but never its code."""
    named = {getattr(one, "__name__", type(one).__name__): one for one in functions}
    if len(named) < len(functions):
        raise InputError("two feature functions have the same name; define each with its own")
    return named


def custom_tables(
    segments: Segments, streams: Mapping[str, Stream], functions: Mapping[str, SegmentFeature]
) -> list[Table]:
    if not functions:
        return []
    inside = {name: tokens_inside(segments, stream) for name, stream in streams.items()}
    columns = segments.utterance, segments.word, segments.start, segments.end
    records = [
        Segment(
            segments.ids[utterance],
            None if word == EPSILON else segments.words[word],
            start * segments.frame_shift,
            end * segments.frame_shift,
            {name: tuple(row[low[at] : high[at]]) for name, (row, low, high) in inside.items()},
        )
        for at, (utterance, word, start, end) in enumerate(np.stack(columns, axis=1).tolist())
    ]
    return [_table(name, function, records) for name, function in functions.items()]


def _table(name: str, function: SegmentFeature, segments: list[Segment]) -> Table:
    numbers: dict[str, int] = {}
    values: list[float] = []
    columns: list[int] = []
    starts = [0]
    for segment in segments:
        result = function(segment)
        for key, value in result.items() if isinstance(result, Mapping) else [("", result)]:
            if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
                raise InputError(
                    f"the feature {name} gave {value!r} for {segment.word or 'silence'} at "
                    f"{segment.start:.2f} s in {segment.utterance}; return finite numbers"
                )
            columns.append(numbers.setdefault(f"user:{name} {key}".rstrip(), len(numbers)))
            values.append(float(value))
        starts.append(len(values))
    held = np.array(values), np.array(columns, np.int64), np.array(starts)
    matrix = sparse.csr_array(held, (len(segments), len(numbers)))
    return Table(list(numbers), matrix, np.arange(len(segments)))
