"""How well a language model predicts a text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from asrcrf.data.ngram import LOG_10, SENTENCE_MARKS, NgramModel
from asrcrf.data.spelling import Speller
from asrcrf.errors import InputError
from asrcrf.search.backoff import backoff_automaton, score_words

UNKNOWN_LOG10 = -7.0


@dataclass(frozen=True)
class Perplexity:
    """Each sentence end counts as a prediction, but not as a word."""

    perplexity: float
    known_perplexity: float  # With the predictions of unknown words left out.
    log_probability: float  # Natural log.
    sentences: int
    words: int
    unknown_words: Mapping[str, int]  # How often each occurs, commonest first.
    unknown_log10: float | None  # What each was charged; None if the model's <unk> scored them.

    @property
    def unknown_rate(self) -> float:
        """Unknown words per hundred words."""
        return 100 * sum(self.unknown_words.values()) / max(self.words, 1)


def measure_perplexity(
    model: NgramModel, sentences: Iterable[Sequence[str]], unknown_log10: float = UNKNOWN_LOG10
) -> Perplexity:
    """Score `sentences`, ignoring any sentence marks in them.

    A word that the model lacks is scored as `<unk>`. If the model lacks that too, the word has
    probability `10 ** unknown_log10` and the next word is predicted with no history.
    """
    text = [[word for word in sentence if word not in SENTENCE_MARKS] for sentence in sentences]
    if not text:
        raise InputError("perplexity needs at least one sentence, but the text is empty")
    counts = Counter(chain.from_iterable(text))
    speller = Speller(model.word_index)
    unknown = -1 if model.unknown_index is None else model.unknown_index
    index = {word: model.word_index.get(speller.find(word) or "", unknown) for word in counts}
    words = np.fromiter(map(index.__getitem__, chain.from_iterable(text)), np.int64)
    lengths = np.fromiter(map(len, text), np.int64)

    scores = score_words(backoff_automaton(model), words, lengths)
    scores[scores == -np.inf] = unknown_log10 * LOG_10
    is_known = np.insert(words != unknown, np.cumsum(lengths), True)
    return Perplexity(
        perplexity=float(np.exp(-scores.mean())),
        known_perplexity=float(np.exp(-scores[is_known].mean())),
        log_probability=float(scores.sum()),
        sentences=len(text),
        words=len(words),
        unknown_words={
            word: count for word, count in counts.most_common() if index[word] == unknown
        },
        unknown_log10=unknown_log10 if model.unknown_index is None else None,
    )
