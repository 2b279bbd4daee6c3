"""Timed tokens by utterance, which lie in a scratch file once they are many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from asrcrf.data.ctm import Ctm, Token, read_tokens
from asrcrf.spool import Lookup, Spool

HELD_TOKENS = 1 << 15

Run = tuple[str, Sequence[Token]]


def gathered_ctm(runs: Iterable[Run]) -> Ctm:
    """Each id's tokens, in order of time. An id may have several runs."""
    rest, held, size = iter(runs), [], 0
    for key, tokens in rest:
        held.append((key, tokens))
        if (size := size + len(tokens)) > HELD_TOKENS:
            return Ctm(_spooled(chain(held, rest)))
    rows: dict[str, list[Token]] = {}
    for key, tokens in held:
        rows.setdefault(key, []).extend(tokens)
    return Ctm({key: _in_order(row) for key, row in rows.items()})


def open_ctm(path: Path) -> Ctm:
    """As `read_ctm`, for a file that may not fit in memory."""
    runs = groupby(read_tokens(path), itemgetter(0))
    return gathered_ctm((key, [token for _, token in run]) for key, run in runs)


def _spooled(runs: Iterable[Run]) -> Mapping[str, tuple[Token, ...]]:
    places: dict[str, list[int]] = {}

    def plain_rows() -> Iterator[list[tuple]]:
        for place, (key, tokens) in enumerate(runs):
            places.setdefault(key, []).append(place)
            yield list(map(tuple, tokens))  # Plain tuples pickle several times faster.

    rows = Spool(plain_rows())
    return Lookup(
        places, lambda key: _in_order(Token(*row) for place in places[key] for row in rows[place])
    )


def _in_order(tokens: Iterable[Token]) -> tuple[Token, ...]:
    return tuple(sorted(tokens, key=itemgetter(0)))
