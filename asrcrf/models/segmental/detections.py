"""Features that compare a word with the units detected inside it: its span.

existence(v, u)    the word is v, and the n-gram u is in the span
hit(u)             u is in the pronunciation and in the span
false-alarm(u)     u is only in the span
false-reject(u)    u is only in the pronunciation
match, substitution, deletion, insertion (u)    counts in a minimum-edit alignment of the two

The pronunciation is the word's closest, the first on ties. Each kind but existence also has a total
over its units, which gives a unit that is rare or new in training the weight of a typical one.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from asrcrf.data.ragged import offsets, owned_ranges
from asrcrf.metrics.edits import CORRECT, DELETION, INSERTION, SUBSTITUTION, align
from asrcrf.models.segmental.design import Table
from asrcrf.models.segmental.segments import Spans, distinct
from asrcrf.models.segmental.units import StreamLexicon, Units

_EDITS = {
    CORRECT: "match",
    SUBSTITUTION: "substitution",
    DELETION: "deletion",
    INSERTION: "insertion",
}
Columns = tuple[list[str], sparse.csr_array]  # names, and (pairs, names) values


class Comparison(NamedTuple):
    """Each pair's closest pronunciation. A word that the lexicon lacks has -1, and no edits."""

    pronunciations: list[Units]
    closest: np.ndarray  # (pairs,)
    units: list[str]
    edit_pair: np.ndarray  # (edits,)
    edit_kind: np.ndarray
    edit_unit: np.ndarray  # the pronunciation's unit, or for an insertion the span's

    @property
    def distances(self) -> np.ndarray:
        return np.bincount(self.edit_pair[self.edit_kind != CORRECT], minlength=len(self.closest))


def compare(words: Sequence[str], spans: Spans, lexicon: StreamLexicon) -> Comparison:
    variants = [lexicon.pronunciations(word) for word in words]
    pronunciations, first = list(chain(*variants)), offsets([len(row) for row in variants])
    counts = np.diff(first)[spans.word]
    pair, variant = owned_ranges(first[spans.word], counts)
    said = [pronunciations[place] for place in variant.tolist()]
    heard = [spans.units[place] for place in spans.span[pair].tolist()]
    kind, first_edit = align(said, heard, "diagonal")
    trial = np.repeat(np.arange(len(pair)), np.diff(first_edit))

    units = sorted({*chain(*pronunciations, *spans.units)})
    number = {unit: place for place, unit in enumerate(units)}
    unit = np.empty(len(kind), np.int64)
    for side, absent in ((heard, DELETION), (said, INSERTION)):
        unit[kind != absent] = np.fromiter(map(number.__getitem__, chain.from_iterable(side)), int)

    distance = np.bincount(trial[kind != CORRECT], minlength=len(pair))
    winners = np.lexsort((distance, pair))[offsets(counts)[:-1][counts > 0]]
    closest = np.full(len(counts), -1)
    closest[pair[winners]] = variant[winners]
    kept = np.isin(trial, winners)
    return Comparison(pronunciations, closest, units, pair[trial[kept]], kind[kept], unit[kept])


def detection_table(
    stream: str,
    words: Sequence[str],
    spans: Spans,
    lexicon: StreamLexicon,
    families: Collection[str],
    order: int,
) -> Table:
    """The features of each segment in one stream, for n-grams up to `order`."""
    comparison = compare(words, spans, lexicon)
    groups: list[Columns] = [([], sparse.csr_array((len(spans.word), 0)))]
    for length in range(1, order + 1):
        grams, contents = _ngrams([*spans.units, *comparison.pronunciations, ()], length)
        heard = contents[spans.span]
        if "existence" in families:
            groups.append(_existence(words, spans.word, grams, heard))
        if "expectation" in families:
            is_known = comparison.closest >= 0
            said = contents[np.where(is_known, len(spans.units) + comparison.closest, -1)]
            groups += _expectation(
                grams, length, said, contents[np.where(is_known, spans.span, -1)]
            )
    if "levenshtein" in families:
        groups += _levenshtein(comparison)
    names = [f"{stream}:{name}" for group, _ in groups for name in group]
    return Table(names, sparse.hstack([values for _, values in groups], "csr"), spans.of_segment)


def _ngrams(sequences: Sequence[Units], length: int) -> Columns:
    """Which n-grams each sequence holds."""
    numbers: dict[Units, int] = {}
    rows = [
        {
            numbers.setdefault(units[start : start + length], len(numbers))
            for start in range(len(units) - length + 1)
        }
        for units in sequences
    ]
    columns = np.fromiter(chain.from_iterable(rows), np.int64)
    held = np.ones(len(columns)), columns, offsets([len(row) for row in rows])
    return [" ".join(gram) for gram in numbers], sparse.csr_array(held, (len(rows), len(numbers)))


def _existence(
    words: Sequence[str], word: np.ndarray, grams: list[str], heard: sparse.csr_array
) -> Columns:
    owner = np.repeat(word, np.diff(heard.indptr))
    kept, column = distinct(owner, heard.indices)
    pairs = zip(owner[kept].tolist(), heard.indices[kept].tolist(), strict=True)
    names = [f"existence {words[one]} {grams[gram]}" for one, gram in pairs]
    return names, sparse.csr_array((heard.data, column, heard.indptr), (len(word), len(names)))


def _expectation(
    grams: list[str], length: int, said: sparse.csr_array, heard: sparse.csr_array
) -> Iterator[Columns]:
    hit = said * heard
    for kind, values in (("hit", hit), ("false-alarm", heard - hit), ("false-reject", said - hit)):
        yield [f"{kind} {gram}" for gram in grams], values
        yield _total(f"{kind}/{length}", values)


def _levenshtein(comparison: Comparison) -> Iterator[Columns]:
    shape = len(comparison.closest), len(comparison.units)
    for code, kind in _EDITS.items():
        chosen = comparison.edit_kind == code
        places = comparison.edit_pair[chosen], comparison.edit_unit[chosen]
        values = sparse.csr_array((np.ones(len(places[0])), places), shape)
        yield [f"{kind} {unit}" for unit in comparison.units], values
        yield _total(kind, values)


def _total(name: str, values: sparse.csr_array) -> Columns:
    return [name], sparse.csr_array(values.sum(axis=1)[:, None])
