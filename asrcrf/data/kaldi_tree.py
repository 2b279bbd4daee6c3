"""Kaldi's `tree`, which gives the pdf of each state of a phone among its neighbours.

Here a tree is turned into, and made from, tables of (lefts, rights, pdf classes), one for each
phone. An axis has length 1 where that side is ignored. Otherwise it is indexed by phone number,
and 0 is the edge of the utterance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.kaldi_tokens import (
    TokenReader,
    TokenWriter,
    UnsupportedModelError,
    as_count,
    open_tokens,
)
from asrcrf.errors import InputError

MAX_DEPTH = 500
NO_PDF = -1
_PDF_CLASS = -1  # The key that asks for it. The others are places in the window of phones.


class _Split(NamedTuple):
    key: int
    values: np.ndarray
    yes: "_Node"
    no: "_Node"


class _Switch(NamedTuple):
    key: int
    children: list["_Node"]  # by value


_Node = int | _Split | _Switch


@dataclass(frozen=True)
class Tree:
    sees_left: bool
    sees_right: bool
    root: _Node

    def pdfs(self, phone: int, phones: int, classes: int) -> np.ndarray:
        """The table of `phone`, among phones numbered from 1 to `phones`. It may hold NO_PDF."""
        lefts, rights = (phones + 1 if sees else 1 for sees in (self.sees_left, self.sees_right))
        table = np.full((lefts, rights, classes), NO_PDF, np.int32)
        centre = int(self.sees_left)
        # Each node comes with the values that can reach it. An ignored side is never asked about.
        keys = (0 if self.sees_left else None, centre + 1, _PDF_CLASS)
        whole = {centre: np.array([phone])} | dict(
            zip(keys, map(np.arange, table.shape), strict=True)
        )
        pending = [(self.root, whole)]
        while pending:
            node, reaching = pending.pop()
            if isinstance(node, int):
                table[np.ix_(*(reaching[key] for key in keys))] = node
                continue
            values = reaching[node.key]
            if isinstance(node, _Split):
                is_among = (values[:, None] == node.values).any(axis=1)
                branches = [(node.yes, values[is_among]), (node.no, values[~is_among])]
            else:
                listed = values[values < len(node.children), None]
                branches = [(node.children[value[0]], value) for value in listed]
            pending += [(to, reaching | {node.key: some}) for to, some in branches if len(some)]
        return table


def read_tree(path: Path) -> Tree:
    with open_tokens(path, "tree") as tokens:
        tokens.expect("ContextDependency")
        width, centre = tokens.integer(), tokens.integer()
        if not (centre in (0, 1) and width - centre in (1, 2)):
            raise UnsupportedModelError(
                f"has a context of {width} phones, centred on place {centre}, which cannot be "
                "imported; give a model that sees at most one neighbour on each side"
            )
        tokens.expect("ToPdf")
        root = _parse(tokens, width, depth=0)
        tokens.expect("EndContextDependency")
    return Tree(centre == 1, width - centre == 2, root)


def write_tree(path: Path, tables: Mapping[int, np.ndarray]) -> None:
    """Write a tree that gives these tables, by phone."""
    lefts, rights, _ = next(iter(tables.values())).shape
    centre, tokens = int(lefts > 1), TokenWriter()
    tokens.write("ContextDependency", centre + 1 + (rights > 1), centre, "ToPdf")
    tokens.write("TE", centre, np.uint32(max(tables) + 1), "(")
    for phone in range(max(tables) + 1):
        if phone not in tables:
            tokens.write("NULL")
            continue
        tokens.write("TE", _PDF_CLASS, np.uint32(tables[phone].shape[2]), "(")
        for pdfs in np.moveaxis(tables[phone], 2, 0):
            _write_splits(tokens, pdfs, np.arange(lefts), (0, centre + 1))
        tokens.write(")")
    tokens.write(")", "EndContextDependency")
    path.write_bytes(tokens.content)


def _parse(tokens: TokenReader, width: int, depth: int) -> _Node:
    if depth > MAX_DEPTH:
        raise InputError(f"its questions are nested more than {MAX_DEPTH} deep")
    kind = tokens.expect("CE", "SE", "TE", "NULL")
    if kind in ("CE", "NULL"):
        return as_count(tokens.integer()) if kind == "CE" else NO_PDF
    if not _PDF_CLASS <= (key := tokens.integer()) < width:
        raise InputError(f"it asks about place {key} in a context of {width} phones")
    if kind == "SE":
        values = tokens.integers()
        tokens.expect("{")
        yes, no = _parse(tokens, width, depth + 1), _parse(tokens, width, depth + 1)
        tokens.expect("}")
        return _Split(key, values, yes, no)
    size, children = as_count(tokens.integer()), list[_Node]()
    tokens.expect("(")
    while len(children) < size:
        children.append(_parse(tokens, width, depth + 1))
    tokens.expect(")")
    return _Switch(key, children)


def _write_splits(
    tokens: TokenWriter, pdfs: np.ndarray, values: np.ndarray, keys: tuple[int, ...]
) -> None:
    """Halve the distinct rows of `pdfs`, which stand for `values` of the first key, to just one."""
    if pdfs.min() == pdfs.max():
        tokens.write("CE", int(pdfs.flat[0]))
    elif (pdfs == pdfs[0]).all():
        _write_splits(tokens, pdfs[0], np.arange(pdfs.shape[1]), keys[1:])
    else:
        kinds: dict[bytes, int] = {}
        kind = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in pdfs])
        is_among = kind >= len(kinds) // 2
        tokens.write("SE", keys[0], values[is_among], "{")
        for half in (is_among, ~is_among):
            _write_splits(tokens, pdfs[half], values[half], keys)
        tokens.write("}")
