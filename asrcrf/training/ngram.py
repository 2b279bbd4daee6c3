"""Estimate interpolated n-gram models from text.

Both smoothing methods split each history's counts into a kept and a freed part:

    P(w | h) = kept(h w) / total(h) + backoff(h) P(w | h[1:]),    backoff(h) = freed(h) / total(h)

where total = kept + freed, summed over w. Below the unigrams lies the uniform distribution.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from asrcrf.data.ngram import NEVER, SENTENCE_MARKS, NgramModel, Ngrams
from asrcrf.errors import InputError

Smoothing = Literal["kneser-ney", "witten-bell"]

_START, _END = range(len(SENTENCE_MARKS))
_FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class _Counts(NamedTuple):
    """The n-grams of one order. `history` and `suffix` are rows of the order below."""

    words: np.ndarray
    occurrences: np.ndarray
    history: np.ndarray
    suffix: np.ndarray


def estimate_ngram(
    sentences: Iterable[Sequence[str]],
    order: int,
    vocabulary: Iterable[str] = (),
    smoothing: Smoothing = "kneser-ney",
) -> NgramModel:
    """Estimate a model in which every word of `sentences` and `vocabulary` can follow any other.

    Sentence marks in the text are ignored. With no sentences the model is uniform.
    """
    if order < 1:
        raise InputError(f"the order of an n-gram model is at least 1, not {order}")
    text = list(sentences)
    words = (*SENTENCE_MARKS, *sorted(set(vocabulary).union(*text).difference(SENTENCE_MARKS)))
    counts = _count(_encode(text, words), len(words), order)

    probabilities = [np.array([1 / (len(words) - 1)])]
    backoffs = []
    for level, longer in zip(counts, [*counts[1:], None], strict=True):
        kept, freed = _SPLITS[smoothing](level, longer)
        shorter = probabilities[-1]
        total = np.bincount(level.history, kept + freed, len(shorter))
        backoff = np.ones(len(shorter))
        np.divide(np.bincount(level.history, freed, len(shorter)), total, backoff, where=total > 0)
        own = kept / np.maximum(total, 1)[level.history]
        probabilities.append(own + backoff[level.history] * shorter[level.suffix])
        backoffs.append(backoff)
    backoffs.append(np.ones(len(counts[-1].words)))

    ngrams = tuple(
        Ngrams(level.words, np.log(probability), np.log(backoff))
        for level, probability, backoff in zip(counts, probabilities[1:], backoffs[1:], strict=True)
    )
    ngrams[0].log_probability[_START] = NEVER
    return NgramModel(words, ngrams)


def _encode(text: list[Sequence[str]], words: tuple[str, ...]) -> np.ndarray:
    """Return the word indices of the whole text, with marks around each sentence."""
    index = {word: position for position, word in enumerate(words)}
    tokens = np.fromiter(map(index.__getitem__, chain.from_iterable(text)), np.int64)
    sentence = np.repeat(np.arange(len(text)), np.fromiter(map(len, text), np.int64))
    is_word = tokens > _END
    ends = np.cumsum(np.bincount(sentence[is_word], minlength=len(text)))
    places = np.column_stack([np.append(0, ends)[:-1], ends]).ravel()
    return np.insert(tokens[is_word], places, np.tile([_START, _END], len(text)))


def _count(tokens: np.ndarray, size: int, order: int) -> list[_Counts]:
    ends = np.flatnonzero(tokens != _START)
    nothing = np.zeros(size, np.int64)
    unigrams = np.arange(size, dtype=np.int32)[:, None]
    counts = [_Counts(unigrams, np.bincount(tokens[ends], minlength=size), nothing, nothing)]
    row_ending_at = tokens.copy()
    for length in range(2, order + 1):
        keys, row, occurrences = np.unique(
            row_ending_at[ends - 1] * size + tokens[ends], return_inverse=True, return_counts=True
        )
        history, last_word = np.divmod(keys, size)
        suffix = np.empty(len(keys), np.int64)
        suffix[row] = row_ending_at[ends]
        words = np.column_stack([counts[-1].words[history], last_word.astype(np.int32)])
        counts.append(_Counts(words, occurrences, history, suffix))
        row_ending_at[ends] = row
        ends = ends[tokens[ends - length + 1] != _START]
    return counts


def _witten_bell(level: _Counts, longer: _Counts | None) -> tuple[np.ndarray, np.ndarray]:
    """Keep every count, and free one more for each distinct word seen after a history."""
    return level.occurrences, np.minimum(level.occurrences, 1.0)


def _kneser_ney(level: _Counts, longer: _Counts | None) -> tuple[np.ndarray, np.ndarray]:
    """Discount counts; below the top order, count distinct preceding words where there are any."""
    counts = level.occurrences
    if longer is not None:
        predecessors = np.bincount(longer.suffix, minlength=len(counts))
        counts = np.where(level.words[:, 0] == _START, counts, predecessors)
    freed = _discounts(counts)[np.minimum(counts, 3)]
    return counts - freed, freed


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Return Chen and Goodman's discounts for counts of 0, 1, 2 and more.

    Tiny texts and small alphabets have too few rare n-grams for the formula, and get fixed ones.
    """
    frequency = np.bincount(np.minimum(counts, 5), minlength=5)[1:5]
    if not frequency.all():
        return _FALLBACK_DISCOUNTS
    count = np.arange(1, 4)
    absolute = frequency[0] / (frequency[0] + 2 * frequency[1])
    discounts = count - (count + 1) * absolute * frequency[1:] / frequency[:-1]
    return np.append(0.0, discounts) if discounts.min() > 0.1 else _FALLBACK_DISCOUNTS


_SPLITS = {"kneser-ney": _kneser_ney, "witten-bell": _witten_bell}
