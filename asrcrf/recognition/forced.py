"""Align words with frames, passing over any sound between them that they do not account for.

The filler that does so scores each frame as well as the state at a fixed rank does. A word's own
states mostly rank higher, and other words' states lower, whatever the model and its scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.models.acoustic import AcousticModel
from asrcrf.recognition.heard import Heard, Tier, means_over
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
    is_unexplained: np.ndarray  # (frames,): taken by the filler, and unlike silence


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
        is_filler, fits = read == len(columns), scores[np.arange(length), read] >= rival
        spans = word_spans(graph, path.arcs)
        phones = _stopping_at(is_filler, phone_spans(graph, model.hmms, path.arcs))
        heard = Heard(
            Tier(spans, self.pronouncer.words, means_over(spans, fits)),
            Tier(phones, model.hmms.phones, means_over(phones, fits)),
            length,
        )
        return Forced(heard, is_filler & (rival > silence))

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


def _stopping_at(is_filler: np.ndarray, phones: Spans) -> Spans:
    """A phone's span runs up to the next phone's, and so would take in any filler after it."""
    filled = np.append(np.flatnonzero(is_filler), len(is_filler))
    return phones._replace(
        end=np.minimum(phones.end, filled[np.searchsorted(filled, phones.start)])
    )
