"""What a path through a state graph says: which phones and words, on which frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END
from asrcrf.search.graph import Graph
from asrcrf.search.topology import HmmSet


class Spans(NamedTuple):
    """Units that cover the frames `[start, end)`."""

    unit: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def tokens(self, names: Sequence[str], frame_shift: float) -> tuple[Token, ...]:
        return tuple(
            Token(start * frame_shift, (end - start) * frame_shift, names[unit])
            for unit, start, end in np.column_stack(self).tolist()
        )


def phone_spans(graph: Graph, hmms: HmmSet, path: np.ndarray) -> Spans:
    times = _times(graph, path)
    phones = hmms.phones_entered(path["label"])
    edges = np.append(times[:-1][phones != NONE], times[-1])
    return Spans(phones[phones != NONE], edges[:-1], edges[1:])


def word_spans(graph: Graph, path: np.ndarray) -> Spans:
    """A word that an unfinished path has already written lasts to the end."""
    times = _times(graph, path)
    words = path["word"][path["word"] != NONE]
    starts = times[:-1][path["marks"] & WORD_BEGIN != 0]
    words = words[: len(starts)]  # Kaldi's graphs may write a word before it begins.
    ends = np.append(times[1:][path["marks"] & WORD_END != 0], times[-1])
    if len(ends) < len(words):
        raise InputError(
            "the recogniser's graph is damaged: words begin and do not end; tune again"
        )
    return Spans(words, starts[: len(words)], ends[: len(words)])


def _times(graph: Graph, path: np.ndarray) -> np.ndarray:
    """The frames read before each arc, and then in all."""
    return np.append(0, np.cumsum(graph.column[path["target"]] != NONE))
