"""A lexicon for each detector stream: the one given, or one derived from the phone lexicon."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import get_args

from asrcrf.data.attributes import Shipped, read_attributes
from asrcrf.data.lattice import EPSILON_NAME
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.errors import InputError
from asrcrf.models.segmental.checks import label_counts
from asrcrf.models.segmental.evidence import Stream
from asrcrf.models.segmental.units import StreamLexicon, Units, is_silence

log = logging.getLogger(__name__)

_JOINER = re.compile(r"[-_.+]")
_SILENT_PHONE = "sil"


def lexicons_of(
    streams: Mapping[str, Stream],
    ids: Collection[str],
    lexicon: Lexicon,
    given: Mapping[str, Lexicon],
) -> dict[str, StreamLexicon]:
    """For each stream, the lexicon that spells the most of its units on these utterances.

    One that is `given` spells either words or phones. Otherwise the units may be the phones of
    `lexicon`, its words, runs of its phones such as syllables, or the values of an attribute.
    """
    if strays := set(given).difference(streams):
        raise InputError(f"there is a lexicon for {min(strays)}, but no stream of that name")
    chosen = {}
    for name in sorted(streams):
        labels, fewest = label_counts(streams[name], ids), None
        ways = _given(lexicon, given[name]) if name in given else _derived(name, labels, lexicon)
        for way, candidate in ways:
            count = candidate.strays(labels).total()
            if fewest is None or count < fewest:
                chosen[name], fewest, description = candidate, count, way
            if count == 0:
                break
        chosen[name].require_fit(name, labels)
        log.info("the stream %s is spelled by %s", name, description)
    return chosen


def _given(lexicon: Lexicon, given: Lexicon) -> Iterator[tuple[str, StreamLexicon]]:
    table = {
        phone: given.entries[found][0].phones
        for phone in (*lexicon.phones, _SILENT_PHONE)
        if (found := given.find(phone) or given.find(_unstressed(phone)))
    }
    words = sum(given.find(word) is not None for word in lexicon.entries)
    if len(table) / len(lexicon.phones) > words / len(lexicon.entries):
        yield "its table of phones", _through(lexicon, table)
    else:
        yield "its own lexicon", StreamLexicon("units", given)


def _derived(
    name: str, labels: Collection[str], lexicon: Lexicon
) -> Iterator[tuple[str, StreamLexicon]]:
    yield "phones", StreamLexicon("units", lexicon)
    yield "words", StreamLexicon("words", lexicon)
    unstressed = _respelled(lexicon, lambda phones: [map(_unstressed, phones)])
    yield "phones without stress", StreamLexicon("units", unstressed)
    for table in map(read_attributes, get_args(Shipped)):
        try:
            rows = table.look_up(
                [*(one for one in lexicon.phones if not is_silence(one)), _SILENT_PHONE]
            )
        except InputError:  # The table is of another language.
            continue
        for column, attribute in sorted(enumerate(table.classes), key=lambda one: one[1] != name):
            values = {phone: (row[column],) for phone, row in rows.items()}
            yield f"the {table.name} attribute {attribute}", _through(lexicon, values)
    runs = {_JOINER.sub("", label).casefold(): label for label in labels if not is_silence(label)}
    for source in (lexicon, unstressed):
        yield "runs of phones", StreamLexicon("units", _respelled(source, partial(_tiling, runs)))


def _unstressed(phone: str) -> str:
    return phone.rstrip("0123456789") or phone


def _through(lexicon: Lexicon, table: Mapping[str, Units]) -> StreamLexicon:
    """Rewrite each phone. A detector may or may not merge equal neighbours, so allow both."""

    def rewrite(phones: Units) -> list[Iterable[str]]:
        units = [unit for phone in phones for unit in table.get(phone, (phone,))]
        return [(unit for unit, _ in groupby(units)), units]

    entries = dict(_respelled(lexicon, rewrite).entries)
    if _SILENT_PHONE in table:
        entries[EPSILON_NAME] = (Pronunciation(table[_SILENT_PHONE]),)
    return StreamLexicon("units", Lexicon(entries))


def _tiling(runs: Mapping[str, str], phones: Units) -> list[Units]:
    """Cover as many phones as can be with as few `runs` as can be. Other phones stand alone."""
    best: list[tuple[int, int, Units]] = [(0, 0, ())]  # uncovered, count, units
    for end in range(1, len(phones) + 1):
        uncovered, count, units = best[-1]
        ways = [(uncovered + 1, count + 1, (*units, phones[end - 1]))]
        for start, (uncovered, count, units) in enumerate(best):
            if run := runs.get("".join(phones[start:end]).casefold()):
                ways.append((uncovered, count + 1, (*units, run)))
        best.append(min(ways, key=lambda way: way[:2]))
    return [best[-1][2]]


def _respelled(lexicon: Lexicon, rewrite: Callable[[Units], Iterable[Iterable[str]]]) -> Lexicon:
    entries = {
        word: dict.fromkeys(tuple(units) for one in variants for units in rewrite(one.phones))
        for word, variants in lexicon.entries.items()
    }
    return Lexicon({word: tuple(map(Pronunciation, found)) for word, found in entries.items()})
