"""Which of HTK's logical models, named `LEFT-PHONE+RIGHT`, a phone takes among its neighbours."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.errors import InputError
from asrcrf.search.arcs import WORD_BEGIN, WORD_END
from asrcrf.search.topology import NO_WORD

_NAME = re.compile(r"(?:([^-]+)-)?([^+]+)(?:\+(.+))?")
_MAX_PHONES, _MAX_CELLS = 1000, 1 << 26


class Context(NamedTuple):
    left: str  # empty for none
    phone: str
    right: str


def parse_names(names: Iterable[str], phones: Collection[str]) -> dict[Context, str]:
    """The names by context. One of the dictionary's `phones`, such as `ax-h`, is never split."""
    contexts = {}
    for name in names:
        parts = None if name in phones else _NAME.fullmatch(name)
        contexts[Context(*parts.groups("")) if parts else Context("", name, "")] = name
    # A name with one mark, around something that is a phone nowhere else, is no biphone.
    known = {*phones, *(phone for left, phone, right in contexts if bool(left) == bool(right))}
    return {context: name for context, name in contexts.items() if context.phone in known}


def tie(
    contexts: Sequence[Context], phones: Sequence[str], silence: str | None, cross_word: bool | None
) -> tuple[np.ndarray, np.ndarray]:
    """The `tying` and the `variants` of an HmmSet, with places in `contexts` for HMMs.

    Contexts are taken to cross word boundaries if `silence` is the context of any model. Then the
    edge of the utterance, and a phone that is nobody's context, such as `sp`, count as silence.
    """
    seen = {side for left, _, right in contexts for side in (left, right)} - {""}
    if not seen or (silence in seen if cross_word is None else cross_word):
        neighbours = [phone if phone in seen else silence or "" for phone in [*phones, ""]]
        return _choose(contexts, phones, neighbours), np.zeros((0, 2), np.int32)

    dependent = seen | {phone for left, phone, right in contexts if left or right}
    variants = np.array(
        [
            (number, position)
            for number, phone in enumerate(phones)
            for position in (range(NO_WORD) if phone in dependent - {silence} else [NO_WORD])
        ],
        np.int32,
    )
    phone, position = variants.T
    _require_room((len(variants) + 1) ** 3, phones)
    table = _choose(contexts, phones, [*phones, ""])
    # At the edge of a word, the neighbour is the last on its axis, which stands for none.
    neighbour = np.append(phone, len(phones))
    left, right = (
        np.where(position & edge, size - 1, neighbour[:, None]) if size > 1 else 0 * phone[None]
        for edge, size in ((WORD_BEGIN, table.shape[0]), (WORD_END, table.shape[2]))
    )
    return table[left[:, :, None], phone[:, None], right.T], variants


def _choose(
    contexts: Sequence[Context], phones: Sequence[str], neighbours: Sequence[str]
) -> np.ndarray:
    """(lefts, phones, rights): a place in `contexts`. A side that no model sees has length 1.

    A model that is not listed gives way to the monophone, as in HTK, or else to one that shares a
    side.
    """
    lefts, rights = (
        np.array([name if name in seen else "" for name in neighbours] if any(seen) else [""])
        for seen in ({each.left for each in contexts}, {each.right for each in contexts})
    )
    shape = len(lefts), len(phones), len(rights)
    _require_room(math.prod(shape), phones)
    table, fit = np.zeros(shape, np.int32), np.full(shape, -1, np.int8)
    places = {phone: place for place, phone in enumerate(phones)}
    for number, (left, phone, right) in enumerate(contexts):
        shared = (lefts == left)[:, None].astype(np.int8) + (rights == right)
        own_fit = np.where(shared == 2, 3, shared if left or right else 2)
        place = places[phone]
        table[:, place][own_fit > fit[:, place]] = number
        fit[:, place] = np.maximum(fit[:, place], own_fit)
    return table


def _require_room(cells: int, phones: Sequence[str]) -> None:
    if cells > _MAX_CELLS or len(phones) > _MAX_PHONES:
        raise InputError(
            f"{len(phones)} phones are too many for models with these contexts; write the "
            "dictionary in monophones, and list only the models that it needs"
        )
