"""Pronunciation lexicons in the layouts of Kaldi, CMUdict, Sphinx, HTK, Julius and MFA.

All fit one pattern: `WORD[(VARIANT)] [[OUTPUT]] [PROBABILITY [3 SILENCE TERMS]] PHONE... [# NOTE]`.
Phones may be called `1` or `#`, so the file as a whole settles what such a field means.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.spelling import Speller
from asrcrf.data.tables import read_lines, write_lines
from asrcrf.errors import InputError

_VARIANT = re.compile(r"(?<=.)\([0-9]+\)$")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+")
_COMMENT_MARKS = ("#", ";")
_SILENCE_TERMS = 3


@dataclass(frozen=True)
class Pronunciation:
    phones: tuple[str, ...]
    probability: float = 1.0


@dataclass(frozen=True)
class Lexicon:
    """Each word's distinct pronunciations."""

    entries: Mapping[str, tuple[Pronunciation, ...]]

    @cached_property
    def phones(self) -> tuple[str, ...]:
        variants = (variant for entry in self.entries.values() for variant in entry)
        return tuple(sorted({phone for variant in variants for phone in variant.phones}))

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self.entries)

    def find(self, word: str) -> str | None:
        """Return the lexicon's spelling of `word`, or None.

        Letter case, apostrophe style and Unicode form are ignored where that is unambiguous.
        """
        return self._speller.find(word)

    def respell(self, transcripts: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
        """Return `transcripts` in the lexicon's spelling; one error lists the unknown words."""
        return self._speller.respell(transcripts)


class _Entry(NamedTuple):
    line_number: int
    word: str
    fields: tuple[str, ...]


def read_lexicon(path: Path, problems: list[str] | None = None) -> Lexicon:
    """Read a lexicon. A pronunciation given twice keeps its higher probability.

    Given a list of `problems`, a line's fault goes there and reading goes on.
    """
    lines = read_lines(path, problems=problems)
    entries = [_Entry(line.number, line.fields[0], line.fields[1:]) for line in lines]
    entries = _without_output_symbols(_without_comments(entries))
    if not entries:
        raise InputError(f"{path} holds no pronunciations; write `WORD PHONE...` on each line")
    one_is_probability = _one_is_probability(entries)
    words: dict[str, dict[tuple[str, ...], float]] = {}
    for entry in entries:
        try:
            phones, probability = _split_probability(path, entry, one_is_probability)
        except InputError as error:
            if problems is None:
                raise
            problems.append(str(error))
            continue
        variants = words.setdefault(_VARIANT.sub("", entry.word), {})
        variants[phones] = max(probability, variants.get(phones, 0.0))
    return Lexicon(
        {word: tuple(map(Pronunciation, found, found.values())) for word, found in words.items()}
    )


def write_lexicon(path: Path, lexicon: Lexicon) -> None:
    """Write Kaldi's `lexiconp.txt` layout, in which a phone called `1` is never in doubt."""
    lines = (
        f"{word} {float(variant.probability)} {' '.join(variant.phones)}"
        for word, variants in lexicon.entries.items()
        for variant in variants
    )
    write_lines(path, lines)


def _without_comments(entries: list[_Entry]) -> list[_Entry]:
    """Remove `;;` lines, and text after a comment mark unless it is mostly the file's phones."""
    entries = [entry for entry in entries if not entry.word.startswith(";;")]
    phones: set[str] = set()
    after_mark: list[str] = []
    for _, word, fields in entries:
        if not word.startswith(_COMMENT_MARKS):
            mark = _comment_start(fields)
            phones.update(fields[:mark])
            after_mark.extend(field for field in fields[mark + 1 :] if field != "#")

    def is_prose(fields: Sequence[str]) -> bool:
        return 2 * sum(field not in phones for field in fields) > len(fields)

    if is_prose(after_mark):
        entries = [
            _Entry(number, word, fields[: _comment_start(fields)])
            for number, word, fields in entries
        ]
    return [
        entry
        for entry in entries
        if not entry.word.startswith(_COMMENT_MARKS)
        or (entry.fields and not is_prose(entry.fields))
    ]


def _comment_start(fields: tuple[str, ...]) -> int:
    return fields.index("#", 1) if "#" in fields[1:] else len(fields)


def _without_output_symbols(entries: list[_Entry]) -> list[_Entry]:
    """Remove HTK's `[OUTPUT]`. In Julius's layout it is the word, and follows a category number."""

    def has_symbol(entry: _Entry) -> bool:
        return len(entry.fields) > 1 and entry.fields[0][0] + entry.fields[0][-1] == "[]"

    if all(has_symbol(entry) and entry.word.isdigit() for entry in entries):
        return [
            _Entry(number, fields[0][1:-1] or word, fields[1:]) for number, word, fields in entries
        ]
    return [
        entry._replace(fields=entry.fields[1:]) if has_symbol(entry) else entry for entry in entries
    ]


def _is_fraction(field: str) -> bool:
    return not field.isdigit() and _NUMBER.fullmatch(field) is not None


def _one_is_probability(entries: list[_Entry]) -> bool:
    """Whether a bare `1` (or `0`) after a word is a probability, not a phone."""
    rows = [entry.fields for entry in entries if entry.fields]
    if all(len(row) > 1 and (row[0] in ("0", "1") or _is_fraction(row[0])) for row in rows):
        return True
    has_probabilities = any(_is_fraction(row[0]) for row in rows)
    return has_probabilities and not any(row[-1].isdigit() for row in rows)


def _split_probability(
    path: Path, entry: _Entry, one_is_probability: bool
) -> tuple[tuple[str, ...], float]:
    where = f"{path}, line {entry.line_number}"
    phones, probability = entry.fields, 1.0
    if phones and _DECIMAL_COMMA.fullmatch(phones[0]):
        raise InputError(f"{where}: write the probability {phones[0]} with a decimal point")
    if phones and (_is_fraction(phones[0]) or (one_is_probability and phones[0] in ("0", "1"))):
        phones, probability = phones[1:], float(phones[0])
        if not 0 < probability <= 1:
            raise InputError(
                f"{where}: {entry.word} has probability {entry.fields[0]}; "
                "it must be above 0 and at most 1"
            )
        terms = phones[:_SILENCE_TERMS]
        if any(map(_is_fraction, terms)):
            if len(terms) < _SILENCE_TERMS or not all(map(_NUMBER.fullmatch, terms)):
                raise InputError(
                    f"{where}: {entry.word} takes one number before its phones, or four"
                )
            phones = phones[_SILENCE_TERMS:]
    if not phones:
        raise InputError(
            f"{where}: {entry.word} has no phones; write `WORD PHONE...`, with spaces or tabs"
        )
    if phones[0].startswith("/") and phones[-1].endswith("/"):  # As in TIMIT's dictionary.
        phones = tuple(" ".join(phones)[1:-1].split()) or phones
    return phones, probability
