"""What the readers of corpora with phone time marks have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from asrcrf.data.corpus import MAX_OVERSHOOT_SECONDS, Corpus, Utterance, check_corpus
from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError

SETS = ("train", "dev", "test")
_ROUNDING_SECONDS = 0.015  # A start and a duration, each rounded to 10 ms, may overlap this much.


class MarkedCorpus(NamedTuple):
    """A corpus whose transcripts are the labels of its marks."""

    corpus: Corpus
    marks: Ctm


def marked_corpus(
    utterances: Sequence[Utterance], marks: Mapping[str, tuple[Token, ...]]
) -> MarkedCorpus:
    corpus = Corpus(
        tuple(
            replace(each, words=tuple(token.label for token in marks[each.id]))
            for each in utterances
        )
    )
    return MarkedCorpus(corpus, Ctm({each.id: marks[each.id] for each in corpus.utterances}))


def checked_durations(
    utterances: Sequence[Utterance], marks: Mapping[str, tuple[Token, ...]]
) -> dict[str, float]:
    """Each utterance's length in seconds, if its marks follow one another within the audio."""
    extents = check_corpus(Corpus(tuple(utterances)), channel=0, mixed_rates=True)
    problems = []
    for key, extent in extents.items():
        if end_of(marks[key][-1]) > extent.duration + MAX_OVERSHOOT_SECONDS:
            problems.append(
                f"{key}: its marks end at {end_of(marks[key][-1]):g} s, "
                f"but its audio at {extent.duration:g} s"
            )
        problems += [
            f"{key}: {second.label} starts at {second.start:g} s, before {first.label} has ended"
            for first, second in pairwise(marks[key])
            if second.start < end_of(first) - _ROUNDING_SECONDS
        ][:1]
    if problems:
        raise InputError(itemize("these time marks do not fit; correct them", problems))
    return {key: extent.duration for key, extent in extents.items()}


def end_of(token: Token) -> float:
    return token.start + token.duration
