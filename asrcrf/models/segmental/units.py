"""The units of a detector stream, and how each word is said in them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Literal

from asrcrf.data.lattice import EPSILON_NAME
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.spelling import Speller
from asrcrf.errors import InputError

Units = tuple[str, ...]

SILENCE = "<sil>"
_SILENT = re.compile(
    r"sil(ence)?|spn|nsn|sp|h#|pau|epi|</?s>|<sil>|<eps>|!(sil|null|sent_start|sent_end)"
    r"|\[.+\]|\+.+\+",
    re.IGNORECASE,
)
_VARIANT_OR_POSITION = re.compile(r"(?<=.)(\(\d+\)|_[BIES])$")
_JOINER = re.compile(r"[-_.+]")
_STRAY_SHARE = 0.25  # Of a stream's tokens, which its lexicon may fail to account for.


def bare(label: str) -> str:
    """A label without the `(2)` of a pronunciation variant or the `_B` of a place in a word."""
    return _VARIANT_OR_POSITION.sub("", label)


@lru_cache(maxsize=1 << 16)
def is_silence(label: str) -> bool:
    return _SILENT.fullmatch(bare(label)) is not None


@dataclass(frozen=True)
class StreamLexicon:
    """Pronunciations in one stream's units. In a stream of words, each is its own unit."""

    kind: Literal["words", "units"]
    lexicon: Lexicon

    def unit(self, label: str) -> str:
        """A label as the lexicon spells it. All kinds of silence and noise are one unit."""
        known = self.lexicon.find if self.kind == "words" else self._find_unit
        return known(label) or known(bare(label)) or (SILENCE if is_silence(label) else label)

    def pronunciations(self, word: str) -> tuple[Units, ...]:
        """No pronunciation at all marks a word that the lexicon lacks."""
        if word == EPSILON_NAME:
            return (), (SILENCE,)
        if self.kind == "words":
            return ((self.unit(word),),)
        variants = self.lexicon.entries.get(self.lexicon.find(word) or "", ())
        return tuple(tuple(map(self.unit, variant.phones)) for variant in variants)

    def strays(self, labels: Mapping[str, int]) -> Counter[str]:
        """The counts of those labels that are neither silence nor in the lexicon."""
        known = {*(self.lexicon.entries if self.kind == "words" else self.lexicon.phones), SILENCE}
        return Counter({one: count for one, count in labels.items() if self.unit(one) not in known})

    def require_fit(self, name: str, labels: Mapping[str, int]) -> None:
        strays = self.strays(labels)
        if strays.total() > _STRAY_SHARE * sum(labels.values()):
            examples = " ".join(label for label, _ in strays.most_common(5))
            raise InputError(
                f"the stream {name} has units such as {examples}, in which no word is spelled; "
                "check that it is the right file, or train with a lexicon for it, of "
                "`WORD UNIT...` or `PHONE UNIT...` lines"
            )

    def _find_unit(self, label: str) -> str | None:
        return None if is_silence(label) else self._speller.find(label)

    @cached_property
    def _speller(self) -> Speller:
        return Speller(frozenset(self.lexicon.phones))


def stream_lexicon(
    name: str, labels: Mapping[str, int], lexicon: Lexicon, given: Lexicon | None = None
) -> StreamLexicon:
    """The lexicon that accounts best for a stream's labels, which come with their counts.

    `given` spells either words or phones in the stream's units. Without it, the units may be the
    phones of `lexicon`, its words, or runs of its phones such as syllables.
    """
    candidates = []
    for candidate in _candidates([one for one in labels if not is_silence(one)], lexicon, given):
        if not candidate.strays(labels):
            return candidate
        candidates.append(candidate)
    best = min(candidates, key=lambda candidate: candidate.strays(labels).total())
    best.require_fit(name, labels)
    return best


def _candidates(
    labels: Collection[str], lexicon: Lexicon, given: Lexicon | None
) -> Iterator[StreamLexicon]:
    if given is not None:
        words = sum(given.find(word) is not None for word in lexicon.entries) / len(lexicon.entries)
        phones = sum(_look_up(given, phone) is not None for phone in lexicon.phones)
        spells_phones = phones / len(lexicon.phones) > words
        yield StreamLexicon("units", _through(lexicon, given) if spells_phones else given)
        return
    yield StreamLexicon("units", lexicon)
    yield StreamLexicon("words", lexicon)
    unstressed = _respelled(lexicon, lambda phones: map(_unstressed, phones))
    yield StreamLexicon("units", unstressed)
    runs = {_JOINER.sub("", label).casefold(): label for label in labels}
    for source in (lexicon, unstressed):
        yield StreamLexicon("units", _respelled(source, lambda phones: _tiling(phones, runs)))


def _unstressed(phone: str) -> str:
    return phone.rstrip("0123456789") or phone


def _look_up(table: Lexicon, phone: str) -> Units | None:
    found = table.find(phone) or table.find(_unstressed(phone))
    return table.entries[found][0].phones if found else None


def _through(lexicon: Lexicon, table: Lexicon) -> Lexicon:
    """Rewrite each phone by `table`. Equal neighbours merge, as they do in a detector's output."""

    def rewrite(phones: Units) -> Iterable[str]:
        units = (unit for phone in phones for unit in _look_up(table, phone) or (phone,))
        return (unit for unit, _ in groupby(units))

    return _respelled(lexicon, rewrite)


def _tiling(phones: Units, runs: Mapping[str, str]) -> Units:
    """Cover as many phones as can be with as few `runs` as can be. Other phones stand alone."""
    best: list[tuple[int, int, Units]] = [(0, 0, ())]  # uncovered, count, units
    for end in range(1, len(phones) + 1):
        uncovered, count, units = best[-1]
        ways = [(uncovered + 1, count + 1, (*units, phones[end - 1]))]
        for start, (uncovered, count, units) in enumerate(best):
            if run := runs.get("".join(phones[start:end]).casefold()):
                ways.append((uncovered, count + 1, (*units, run)))
        best.append(min(ways, key=lambda way: way[:2]))
    return best[-1][2]


def _respelled(lexicon: Lexicon, rewrite: Callable[[Units], Iterable[str]]) -> Lexicon:
    return Lexicon(
        {
            word: tuple(
                dict.fromkeys(Pronunciation(tuple(rewrite(one.phones))) for one in variants)
            )
            for word, variants in lexicon.entries.items()
        }
    )
