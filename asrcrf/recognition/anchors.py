"""Part a long transcript and its frames into stretches that can be aligned on their own.

The recording is recognised under an LM of the transcript. Where a run of words comes out as the
transcript has it, their place is sure. Music, untranscribed talk or a missing passage then
disturbs only the stretch between two such anchors.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ragged import offsets, runs
from asrcrf.metrics.edits import CORRECT, DELETION, INSERTION, align
from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.recognizer import Language, Search, make_recognizer
from asrcrf.search.paths import word_spans
from asrcrf.training.ngram import estimate_ngram

_LM_ORDER = 3
_BEAM, _MAX_ACTIVE = 12.0, 1500
_MARGIN_PHONES = 6  # An anchor has at least so many in matching words on each side.
_STRETCH_SECONDS = 10.0


class Stretch(NamedTuple):
    words: slice
    frames: slice


def stretches(
    model: AcousticModel, lexicon: Lexicon, words: Sequence[str], pieces: Sequence[np.ndarray]
) -> list[Stretch]:
    """They cover all the words, and all the frames of `pieces`, laid end to end."""
    first_frame = offsets([len(frames) for frames in pieces])
    cuts = [(0, 0), (len(words), int(first_frame[-1]))]
    if len(pieces) > 1 and words:
        heard, starts = _recognised(model, lexicon, words, pieces, first_frame)
        phones = offsets([len(lexicon.entries[word][0].phones) for word in words])
        gap = _STRETCH_SECONDS / model.front_end.frame_shift
        cuts[1:1] = _anchors(words, phones, heard, starts, gap)
    return [
        Stretch(slice(word, next_word), slice(frame, next_frame))
        for (word, frame), (next_word, next_frame) in pairwise(cuts)
    ]


def _recognised(
    model: AcousticModel,
    lexicon: Lexicon,
    words: Sequence[str],
    pieces: Sequence[np.ndarray],
    first_frame: np.ndarray,
) -> tuple[list[str], np.ndarray]:
    """The words that are heard, and the frames at which they start."""
    language = Language(lexicon, estimate_ngram([words], _LM_ORDER, smoothing="witten-bell"))
    recognizer = make_recognizer(
        model, language, Search(model.acoustic_scale, 0.0, _BEAM, _MAX_ACTIVE)
    )
    paths = map_in_order(lambda frames: recognizer.best_path(model.scorer.scores(frames)), pieces)
    spans = [word_spans(recognizer.graph, one.arcs) for one in track(paths, "finding", len(pieces))]
    heard = [recognizer.words[word] for each in spans for word in each.unit.tolist()]
    return heard, np.concatenate([each.start + first_frame[n] for n, each in enumerate(spans)])


def _anchors(
    words: Sequence[str], phones: np.ndarray, heard: Sequence[str], starts: np.ndarray, gap: float
) -> Iterator[tuple[int, int]]:
    """Words and their first frames: at both ends of each run of matches, and `gap` apart within.

    `phones[i]` counts those before word `i`.
    """
    edits, _ = align([words], [heard])
    word_at, heard_at = offsets(edits != INSERTION), offsets(edits != DELETION)
    for begin, end in runs(edits == CORRECT).tolist():
        before = phones[word_at[begin : end + 1]]
        margins = np.minimum(before - before[0], before[-1] - before)
        sure, latest = (begin + np.flatnonzero(margins >= _MARGIN_PHONES)).tolist(), -np.inf
        for edit in sure:
            if (frame := int(starts[heard_at[edit]])) - latest >= gap or edit == sure[-1]:
                yield int(word_at[edit]), frame
                latest = frame
