"""A back-off n-gram language model, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
SENTENCE_MARKS = (SENTENCE_START, SENTENCE_END)
UNKNOWN_WORD = "<unk>"

LOG_10 = float(np.log(10))
NEVER = -99 * LOG_10  # The customary finite stand-in of ARPA files for the log of zero.


class Ngrams(NamedTuple):
    """The n-grams of one order: distinct rows, in lexicographic order. Logs are natural."""

    words: np.ndarray  # (count, order) int32, indices into the model's words, oldest first
    log_probability: np.ndarray  # (count,) float64, of the last word given the others
    backoff: np.ndarray  # (count,) float64, log weight of leaving the whole row as a history


@dataclass(frozen=True, eq=False)
class NgramModel:
    """P(w | h) is that of the n-gram `h w` if listed, else backoff(h) * P(w | h[1:]).

    `ngrams[n - 1]` holds the n-grams. Unigram `i` is word `i`, and both sentence marks are words.
    """

    words: tuple[str, ...]
    ngrams: tuple[Ngrams, ...]

    @property
    def order(self) -> int:
        return len(self.ngrams)

    @property
    def has_word_sequences(self) -> bool:
        """A flat LM may list `<s> </s>` only to be a bigram in form, as AN4's does."""
        marks = [self.word_index[mark] for mark in SENTENCE_MARKS]
        return self.order > 1 and not np.isin(self.ngrams[1].words, marks).any(axis=1).all()

    @cached_property
    def word_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def unknown_index(self) -> int | None:
        """The index of `<unk>`, in lower or upper case, if the model has it."""
        return self.word_index.get(UNKNOWN_WORD, self.word_index.get(UNKNOWN_WORD.upper()))
