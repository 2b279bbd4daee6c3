"""Kaldi's symbol tables, and how they name or renumber the words of lattices."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from asrcrf.data.lattice import EPSILON, EPSILON_NAME, Lattices
from asrcrf.data.tables import read_keyed_lines, write_lines
from asrcrf.errors import InputError

MAX_SYMBOL = (1 << 22) - 1
_UNLISTED = " "  # Begins the name of a number that a table skips; no word holds a space.


def read_symbols(path: Path) -> tuple[str, ...]:
    """Read `SYMBOL NUMBER` lines into a tuple by number."""
    names: dict[int, str] = {}
    for name, line in read_keyed_lines(path).items():
        where = f"{path}, line {line.number}"
        if not (line.rest.isdecimal() and len(line.rest) < 10 and int(line.rest) <= MAX_SYMBOL):
            raise InputError(f"{where}: expected `SYMBOL NUMBER`, with a number to {MAX_SYMBOL:,}")
        if names.setdefault(int(line.rest), name) != name:
            raise InputError(f"{where}: {line.rest} is also {names[int(line.rest)]}; keep one")
    names.setdefault(EPSILON, EPSILON_NAME)
    return tuple(names.get(number, f"{_UNLISTED}{number}") for number in range(max(names) + 1))


def write_symbols(path: Path | str, symbols: tuple[str, ...]) -> None:
    listed = (pair for pair in enumerate(symbols) if not pair[1].startswith(_UNLISTED))
    write_lines(path, (f"{name} {number}" for number, name in listed))


def numbered_words(largest: int) -> tuple[str, ...]:
    """A table in which each word, up to `largest` at least, is its own number."""
    if largest > MAX_SYMBOL:
        raise InputError(f"a word has the number {largest:,}, but the limit is {MAX_SYMBOL:,}")
    return _numbers(largest.bit_length())


@cache
def _numbers(bits: int) -> tuple[str, ...]:
    return (EPSILON_NAME, *map(str, range(1, 1 << bits)))


def is_numbered(lattices: Lattices) -> bool:
    """Are the words only numbers, as in a Kaldi archive read with no symbol table?"""
    words = lattices.words
    return words[-1] in (EPSILON_NAME, str(len(words) - 1)) and words == numbered_words(
        len(words) - 1
    )


def with_symbols(lattices: Lattices, symbols: tuple[str, ...], path: Path) -> Lattices:
    """Give numbered words their names, or named words their numbers, by the table at `path`."""
    used = np.unique(lattices.arc_word[lattices.arc_word != EPSILON]).tolist()
    if is_numbered(lattices):
        found = [
            word if word < len(symbols) and not symbols[word].startswith(_UNLISTED) else -1
            for word in used
        ]
    else:
        index = {name: number for number, name in enumerate(symbols)}
        found = [index.get(lattices.words[word], -1) for word in used]
    numbers = np.zeros(len(lattices.words), np.int32)
    numbers[used] = found
    arc_word = numbers[lattices.arc_word]
    if -1 in found:
        arc = arc_word.argmin()
        raise InputError(
            f"lattice {lattices.ids[lattices.arc_lattice[arc]]} has the word "
            f"{lattices.words[lattices.arc_word[arc]]}, which {path} lacks; give the words.txt "
            "of the graph that made the lattices"
        )
    return replace(lattices, words=symbols, arc_word=arc_word)


class WordTable:
    """Numbers words in the order in which they are met. `silent` ones are no word."""

    def __init__(self, silent: frozenset[str] = frozenset()) -> None:
        self._numbers = dict.fromkeys([EPSILON_NAME, *silent], EPSILON)
        self._words = [EPSILON_NAME]

    def number(self, word: str) -> int:
        if word not in self._numbers:
            self._numbers[word] = len(self._words)
            self._words.append(word)
        return self._numbers[word]

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(self._words)
