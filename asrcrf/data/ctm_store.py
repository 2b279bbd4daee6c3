"""Timed tokens by utterance, which lie in a scratch file once they are many."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from asrcrf.data.ctm import Ctm, Token, read_tokens
from asrcrf.spool import Spool

HELD_TOKENS = 1 << 15

Run = tuple[str, Sequence[Token]]


def gathered_ctm(runs: Iterable[Run]) -> Ctm:
    """Each id's tokens, in order of time. An id may have several runs."""
    rest, held, size = iter(runs), [], 0
    for key, tokens in rest:
        held.append((key, tokens))
        if (size := size + len(tokens)) > HELD_TOKENS:
            return Ctm(_Spooled(chain(held, rest)))
    rows: dict[str, list[Token]] = {}
    for key, tokens in held:
        rows.setdefault(key, []).extend(tokens)
    return Ctm({key: _in_order(row) for key, row in rows.items()})


def open_ctm(path: Path) -> Ctm:
    """As `read_ctm`, for a file that may not fit in memory."""
    runs = groupby(read_tokens(path), itemgetter(0))
    return gathered_ctm((key, [token for _, token in run]) for key, run in runs)


class _Spooled(Mapping[str, tuple[Token, ...]]):
    def __init__(self, runs: Iterable[Run]) -> None:
        self._places: dict[str, list[int]] = {}

        def rows() -> Iterator[list[tuple]]:
            for place, (key, tokens) in enumerate(runs):
                self._places.setdefault(key, []).append(place)
                yield list(map(tuple, tokens))  # Plain tuples pickle several times faster.

        self._rows = Spool(rows())

    def __getitem__(self, key: str) -> tuple[Token, ...]:
        return _in_order(Token(*row) for place in self._places[key] for row in self._rows[place])

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _in_order(tokens: Iterable[Token]) -> tuple[Token, ...]:
    return tuple(sorted(tokens, key=itemgetter(0)))
