"""Match words to a vocabulary that may differ in letter case, apostrophes or Unicode form."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from asrcrf.errors import InputError

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ`´＇", "'"))
_MOST_LISTED = 20


def _loosely(word: str) -> str:
    return unicodedata.normalize("NFD", word).casefold().translate(_APOSTROPHES)


class Speller:
    """Finds the spelling that a vocabulary gives to a word."""

    def __init__(self, vocabulary: Collection[str]) -> None:
        self._vocabulary = vocabulary

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for word in self._vocabulary:
            spellings.setdefault(_loosely(word), []).append(word)
        return spellings

    def find(self, word: str) -> str | None:
        """Return `word` if it is known, else its only loose match, else None."""
        if word in self._vocabulary:
            return word
        matches = self._spellings.get(_loosely(word), [])
        return matches[0] if len(matches) == 1 else None

    def near(self, word: str) -> list[str]:
        """Return the known words that `word` is most likely a slip for."""
        loose = _loosely(word)
        if loose in self._spellings:
            return self._spellings[loose]
        # Sharing an end keeps the search quick in a vocabulary of 100,000 words.
        candidates = [
            other for other in self._spellings if other[:1] == loose[:1] or other[-2:] == loose[-2:]
        ]
        close = difflib.get_close_matches(loose, candidates, cutoff=0.7)
        return [spelling for other in close for spelling in self._spellings[other]]

    def respell(self, transcripts: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
        """Return `transcripts` in the vocabulary's spelling, or list the unknown words at once."""
        words = set[str]().union(*transcripts.values())
        found = {word: known for word in words if (known := self.find(word)) is not None}
        if missing := len(words) - len(found):
            lines = [
                f"the lexicon lacks {missing} of the transcripts' words; "
                "add their pronunciations or correct the transcripts:",
                *islice(self.describe_unknown(transcripts), _MOST_LISTED),
            ]
            if missing > _MOST_LISTED:
                lines.append(f"and {missing - _MOST_LISTED} rarer words")
            raise InputError("\n  ".join(lines))
        return {key: tuple(found[word] for word in words) for key, words in transcripts.items()}

    def describe_unknown(
        self, transcripts: Mapping[str, Sequence[str]], hints: int = _MOST_LISTED
    ) -> Iterator[str]:
        """A line for each unknown word, commonest first. The first `hints` name near matches."""
        counts = Counter(word for words in transcripts.values() for word in words)
        first = {word: key for key in reversed(list(transcripts)) for word in transcripts[key]}
        unknown = (word for word, _ in counts.most_common() if self.find(word) is None)
        for place, word in enumerate(unknown):
            others = f" and {counts[word] - 1} more" if counts[word] > 1 else ""
            near = self.near(word) if place < hints else []
            hint = f"; did you mean {' or '.join(near)}?" if near else ""
            yield f"{word} (in {first[word]}{others}){hint}"
