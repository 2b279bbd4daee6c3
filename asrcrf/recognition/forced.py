"""Align words with frames, passing over any sound between them that they do not account for.

The filler that does so scores each frame as well as the state at a fixed rank does. A word's own
states mostly rank higher, and other words' states lower, whatever the model and its scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ragged import runs
from asrcrf.models.acoustic import AcousticModel
from asrcrf.recognition.heard import Heard, Tier, means_over
from asrcrf.search.arcs import NONE
from asrcrf.search.beam import Beam, best_path
from asrcrf.search.filler import with_filler
from asrcrf.search.graph import Graph, expand
from asrcrf.search.paths import Spans, phone_spans, word_spans
from asrcrf.search.pronouncing import Pronouncer

_FILLER_RANK = 0.1  # The share of states that score better.
_FILLER_ENTRY = -10.0
_RIVALS = 150  # About so many columns stand for all, when that rank is found.
_MOST_CELLS = 1 << 27  # Frames times columns, and frames times states searched.
_BLOCK_FRAMES, _CONTEXT_FRAMES = 3000, 50


class Forced(NamedTuple):
    """A confidence here is the share of a unit's frames on which it beats the filler."""

    heard: Heard
    unexplained: list[np.ndarray]  # for each use of the filler, its frames that are unlike silence


@dataclass(frozen=True, eq=False)
class Forcer:
    model: AcousticModel
    pronouncer: Pronouncer

    @classmethod
    def of(cls, model: AcousticModel, lexicon: Lexicon) -> Self:
        phones, silence = model.hmms.phones, model.silence
        return cls(model, Pronouncer(lexicon, phones, silence, model.silence_probability))

    def align(self, words: Sequence[str], frames: np.ndarray, within: slice) -> Forced | None:
        """Align with `frames[within]`, or give None if they are too few, or too many to search."""
        model, length = self.model, within.stop - within.start
        graph = expand(self.pronouncer.transcript(words), model.hmms)
        columns = graph.columns_read
        if length * len(columns) > _MOST_CELLS:
            return None
        # Only the columns that the graph reads are kept, with the filler's after them.
        renumbered = np.searchsorted(np.append(-1, columns), graph.column).astype(np.int32) - 1
        graph = with_filler(Graph(graph.arcs, renumbered), len(columns), _FILLER_ENTRY)
        scores, rival, silence = self._scores(frames, within, columns)
        scores[:, -1] = np.maximum(rival, silence)
        weights = graph.weigh(model.acoustic_scale * model.transitions)
        beam = Beam(max_active=_MOST_CELLS // length)
        path = best_path(graph, weights, scores, model.acoustic_scale, beam)
        if not path.complete:
            return None

        read = graph.columns_along(path.arcs)
        is_filler = read == len(columns)
        fits = np.where(is_filler, silence, scores[np.arange(length), read]) >= rival
        pause = model.hmms.phones.index(model.silence) if model.silence else NONE
        spans, phones = _filler_as_pause(
            word_spans(graph, path.arcs),
            phone_spans(graph, model.hmms, path.arcs),
            is_filler,
            pause,
        )
        heard = Heard(
            Tier(spans, self.pronouncer.words, means_over(spans, fits)),
            Tier(phones, model.hmms.phones, means_over(phones, fits)),
            length,
        )
        uses = runs(is_filler)
        return Forced(heard, [first + np.flatnonzero(~fits[first:end]) for first, end in uses])

    def _scores(
        self, frames: np.ndarray, within: slice, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores of `columns` with one to spare, the score at the filler's rank, silence's."""
        model, length = self.model, within.stop - within.start
        every = np.arange(model.scorer.columns)
        rivals = every[:: max(len(every) // _RIVALS, 1)]
        rank = len(rivals) - 1 - round(_FILLER_RANK * len(rivals))
        silent = every[np.array(model.hmms.phones)[model.hmms.column_phone] == model.silence]
        needed = np.unique(np.concatenate([columns, rivals, silent])).astype(np.int32)
        scores = np.empty((length, len(columns) + 1), np.float32)
        rival, silence = np.empty((2, length), np.float32)
        for first in range(within.start, within.stop, _BLOCK_FRAMES):
            last, lead = min(first + _BLOCK_FRAMES, within.stop), min(first, _CONTEXT_FRAMES)
            block = model.scorer.scores(frames[first - lead : last + _CONTEXT_FRAMES], needed)
            block = block[lead : lead + last - first]
            rows = slice(first - within.start, last - within.start)
            scores[rows, :-1] = block[:, columns]
            rival[rows] = np.partition(block[:, rivals], rank)[:, rank]
            silence[rows] = block[:, silent].max(axis=1, initial=-np.inf)
        return scores, rival, silence


def _filler_as_pause(
    words: Spans, phones: Spans, is_filler: np.ndarray, pause: int
) -> tuple[Spans, Spans]:
    """The filler's frames join a `pause` beside them or make one. Without that phone, a gap stays.

    As given, each of `phones` runs up to the next, over any filler. Words follow their phones.
    """
    length, is_pause = len(is_filler), phones.unit == pause
    filled = np.append(np.flatnonzero(is_filler), length)
    stops = np.minimum(phones.end, filled[np.searchsorted(filled, phones.start)])
    ends = np.where(is_pause, phones.end, stops)
    starts = np.where(is_pause, np.append(0, ends)[:-1], phones.start)
    first, after = np.searchsorted(phones.start, [words.start, words.end])
    between = np.array([np.full(len(ends) + 1, pause), [0, *ends], [*starts, length]])
    gaps = np.flatnonzero((between[1] < between[2]) & (pause != NONE))
    table = np.insert(np.array([phones.unit, starts, ends]), gaps, between[:, gaps], axis=1)
    return Spans(words.unit, starts[first], ends[after - 1]), Spans(*table)
