"""OpenFst's binary files of tropical weights, `vector` or `const`, such as HCLG.fst.

The states and arcs are taken as arrays, and every count is checked against the file's size.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.kaldi_lattice_binary import FST_SIZES, MAGIC
from asrcrf.data.ragged import ranges
from asrcrf.data.streams import Reader, open_file
from asrcrf.errors import InputError

_SYMBOL_TABLES, _ALIGNED, _ALIGNMENT = 3, 4, 16
_ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("epsilons", "<u8")])
_VECTOR_STATE = struct.Struct("<fq")  # final cost, arcs
_CELL = 4  # bytes


class Fst(NamedTuple):
    """Label 0 is epsilon. Costs are negative natural logs."""

    start: int
    final_cost: np.ndarray  # (states,): infinite where no path ends
    source: np.ndarray  # (arcs,), rising
    arcs: np.ndarray  # (arcs,) of input, output, cost and target


def read_fst(path: Path) -> Fst:
    with open_file(str(path)) as file:
        try:
            return _checked(_parse(Reader(file)))
        except (InputError, OSError) as error:
            raise InputError(f"{path}: {error}") from None


def _parse(reader: Reader) -> Fst:
    if reader.read_up_to(len(MAGIC)) != MAGIC:
        raise InputError("it is not a binary FST; if it is text, use fstcompile")
    layout, arc_type = _name(reader), _name(reader)
    if layout not in ("vector", "const") or arc_type != "standard":
        raise InputError(
            f"it is a {layout!r} FST of {arc_type!r} arcs; give a vector or const FST of standard "
            "arcs, as utils/mkgraph.sh makes"
        )
    _, flags, _, start, states, arcs = FST_SIZES.unpack(reader.read(FST_SIZES.size))
    if flags & _SYMBOL_TABLES:
        raise InputError("it holds symbol tables; use fstsymbols --clear_isymbols --clear_osymbols")
    if not 0 <= start < states < 1 << 31:
        raise InputError(f"it is empty or damaged: it claims {states:,} states; make it again")
    if layout == "vector":
        return _vector_body(reader, start, states)

    def table(kind: np.dtype, count: int) -> np.ndarray:
        reader.read(-reader.offset % _ALIGNMENT if flags & _ALIGNED else 0)
        return np.frombuffer(reader.read(kind.itemsize * max(count, 0)), kind)

    heads, body = table(_CONST_STATE, states), table(_ARC, arcs)
    if heads["arcs"].sum() != arcs:
        raise InputError("its states and its arcs do not agree; copy or make the file again")
    return Fst(start, heads["final"], np.repeat(np.arange(states), heads["arcs"]), body)


def _vector_body(reader: Reader, start: int, states: int) -> Fst:
    """Each state is followed by its own arcs."""
    content, place = reader.read_up_to(1 << 62), 0
    firsts, counts = list[int](), list[int]()
    while len(counts) < states and 0 <= place <= len(content) - _VECTOR_STATE.size:
        count = _VECTOR_STATE.unpack_from(content, place)[1]
        firsts.append(place // _CELL)
        counts.append(count)
        place = place + _VECTOR_STATE.size + count * _ARC.itemsize if count >= 0 else -1
    if len(counts) < states or not 0 <= place <= len(content):
        raise InputError("it is cut off or damaged; copy or make the file again")
    cells, first = np.frombuffer(content, "<f4", place // _CELL), np.array(firsts)
    arc_cells = ranges(
        first + _VECTOR_STATE.size // _CELL, np.array(counts) * _ARC.itemsize // _CELL
    )
    return Fst(
        start, cells[first], np.repeat(np.arange(states), counts), cells[arc_cells].view(_ARC)
    )


def _name(reader: Reader) -> str:
    length = int.from_bytes(reader.read(4), "little")
    return reader.read(min(length, 40)).decode(errors="replace")


def _checked(fst: Fst) -> Fst:
    arcs = fst.arcs
    if not (
        all((arcs[name] >= 0).all() for name in ("input", "output", "target"))
        and (arcs["target"] < len(fst.final_cost)).all()
        and np.isfinite(arcs["cost"]).all()
        and (fst.final_cost > -np.inf).all()
    ):
        raise InputError("it has a label, a state or a cost out of range; copy or make it again")
    return fst
