"""The language models of a rescorer, and stand-ins that have not seen the utterances in hand.

An LM is too sure of the sentences that it was estimated from. A CRF that is trained on such scores
trusts the LM too much, and leaves few errors for its other features to learn from.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from asrcrf.data.ngram import NgramModel
from asrcrf.data.spelling import Speller
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.training.ngram import estimate_ngram

_COVERED_SHARE = 0.98


@dataclass(frozen=True, eq=False)
class LanguageModels:
    """`given` models are used as they are, unless `orders` says to estimate one from `text`."""

    given: Mapping[str, LatticeLm]
    orders: Mapping[str, int]
    text: Mapping[str, Sequence[str]]
    vocabulary: Collection[str]

    def final(self) -> dict[str, LatticeLm]:
        """For utterances that are not in the text."""
        own = [name for name in self.orders if name not in self.given]
        return {**self.given, **{name: self._estimate(name, ()) for name in own}}

    def without(self, ids: Collection[str]) -> dict[str, LatticeLm]:
        return {**self.given, **{name: self._estimate(name, set(ids)) for name in self.orders}}

    def _estimate(self, name: str, left_out: Collection[str]) -> LatticeLm:
        sentences = [words for key, words in self.text.items() if key not in left_out]
        return LatticeLm(estimate_ngram(sentences, self.orders[name], self.vocabulary))


def is_made_from(lm: NgramModel, sentences: Collection[Sequence[str]]) -> bool:
    """Does the model list nearly all the sentences' word pairs, and not many more?"""
    pairs = {pair for sentence in sentences for pair in pairwise(sentence)}
    if lm.order < 2 or not pairs or len(lm.ngrams[1].words) > 2 * (len(pairs) + len(sentences)):
        return False
    listed = {(lm.words[one], lm.words[other]) for one, other in lm.ngrams[1].words.tolist()}
    find = Speller(lm.word_index).find
    covered = sum((find(one), find(other)) in listed for one, other in pairs)
    return covered >= _COVERED_SHARE * len(pairs)
