"""The units of a detector stream, and how each word is said in them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from asrcrf.data.lattice import EPSILON_NAME
from asrcrf.data.lexicon import Lexicon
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
            pauses = self.lexicon.entries.get(word, ())
            return (), (SILENCE,), *(tuple(map(self.unit, one.phones)) for one in pauses)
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
