"""The distinct timed words of lattices, and the detections that fall inside each."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, EPSILON_NAME, Lattices
from asrcrf.data.lattice_words import WordTable
from asrcrf.models.segmental.evidence import Stream
from asrcrf.models.segmental.units import Units

_LAST_FRAME = (1 << 31) - 1
_ROUNDING = 1e-6  # Frames. A midpoint that is on a boundary belongs to the later segment.


class Segments(NamedTuple):
    """Segment `i` is `words[word[i]]` on the frames `[start[i], end[i])` of `ids[utterance[i]]`."""

    ids: tuple[str, ...]
    words: tuple[str, ...]
    frame_shift: float
    utterance: np.ndarray
    word: np.ndarray
    start: np.ndarray
    end: np.ndarray
    of_arc: np.ndarray  # (arcs,) each arc's segment; -1 for an arc with no word and no frames

    @property
    def seconds(self) -> np.ndarray:
        return (self.end - self.start) * self.frame_shift

    @property
    def has_word(self) -> np.ndarray:
        return self.word != EPSILON

    def between(self, first: int, last: int) -> "Segments":
        """Those of the utterances `ids[first:last]`, with no arcs."""
        own = slice(*np.searchsorted(self.utterance, [first, last]))
        return Segments(
            self.ids[first:last], self.words, self.frame_shift, self.utterance[own] - first,
            self.word[own], self.start[own], self.end[own], self.of_arc[:0],
        )  # fmt: skip


class Spans(NamedTuple):
    """The distinct pairs of a word and the units detected inside it."""

    word: np.ndarray  # (pairs,) index into the segments' words
    span: np.ndarray  # (pairs,) index into `units`
    units: list[Units]
    of_segment: np.ndarray  # (segments,) each one's pair


def segments_of(lattices: Lattices, spell: Callable[[str], str] = str) -> Segments:
    """Only the words in use are listed, as `spell` gives them. `EPSILON` keeps its number."""
    arcs = np.flatnonzero((lattices.arc_word != EPSILON) | (lattices.arc_frames > 0))
    used = np.union1d(lattices.arc_word, [EPSILON])
    start = lattices.node_time[lattices.arc_source[arcs]].astype(np.int64)
    word = np.searchsorted(used, lattices.arc_word[arcs])
    columns = lattices.arc_lattice[arcs], word, start, start + lattices.arc_frames[arcs]
    kept, inverse = distinct(*columns)
    of_arc = np.full(len(lattices.arc_word), -1)
    of_arc[arcs] = inverse
    words = (EPSILON_NAME, *(spell(lattices.words[number]) for number in used[1:]))
    utterance, word, start, end = (column[kept] for column in columns)
    return Segments(lattices.ids, words, lattices.frame_shift, utterance, word, start, end, of_arc)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of one of each distinct row, and which of those each row is. Values are >= 0."""
    key, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if size * width >= 1 << 62:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        key, size = key * width + column, size * width
    return np.unique(key, return_index=True, return_inverse=True)[1:]


def tokens_inside(segments: Segments, stream: Stream) -> tuple[list[Token], np.ndarray, np.ndarray]:
    """`tokens[first[i]:last[i]]` are those whose midpoints are in segment `i`."""
    rows = [stream.get(key, ()) for key in segments.ids]
    tokens = [token for row in rows for token in row]
    middles = np.array([token.middle for token in tokens]) / segments.frame_shift
    keys = np.repeat(np.arange(len(rows)), [len(row) for row in rows]) << 32
    keys += np.minimum(middles + _ROUNDING, _LAST_FRAME).astype(np.int64)
    order = np.argsort(keys, kind="stable")
    edges = (segments.utterance << 32) + np.stack([segments.start, segments.end])
    first, last = np.searchsorted(keys[order], edges)
    return [tokens[place] for place in order.tolist()], first, last


def spans_of(segments: Segments, stream: Stream, unit: Callable[[str], str]) -> Spans:
    """`unit` turns a label into a unit, or into "" to drop it."""
    tokens, first, last = tokens_inside(segments, stream)
    labels = list(map(cache(unit), (token.label for token in tokens)))
    kept, range_of = distinct(first, last)
    numbers: dict[Units, int] = {}
    span_of_range = [
        numbers.setdefault(tuple(filter(None, labels[low:high])), len(numbers))
        for low, high in zip(first[kept].tolist(), last[kept].tolist(), strict=True)
    ]
    span = np.array(span_of_range, np.int64)[range_of]
    kept, pair_of = distinct(segments.word, span)
    return Spans(segments.word[kept], span[kept], list(numbers), pair_of)


def segments_of_words(stream: Stream, frame_shift: float, spell: Callable[[str], str]) -> Segments:
    """A segment for each of a stream's tokens, which are words."""
    table = WordTable()
    rows = (
        (place, table.number(spell(token.label)), token.start, token.start + token.duration)
        for place, tokens in enumerate(stream.values())
        for token in tokens
    )
    scaled = np.fromiter(rows, (float, 4)) / (1, 1, frame_shift, frame_shift)
    utterance, word, start, end = np.rint(scaled).astype(np.int64).T
    no_arcs = np.zeros(0, np.int64)
    return Segments(tuple(stream), table.words, frame_shift, utterance, word, start, end, no_arcs)
