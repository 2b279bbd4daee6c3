"""Kaldi's lattices in OpenFst's binary form.

After the header, everything is in 4-byte cells. Each state is its final weight, a 64-bit count
and its arcs; each arc is two labels, a weight and a target. A weight is two floats, which in a
CompactLattice are followed by a count and that many transition ids.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import LatticeGraph, Lattices
from asrcrf.data.lattice_assembly import LatticeArrays
from asrcrf.data.ragged import offsets
from asrcrf.errors import InputError

MAGIC = struct.pack("<i", 2125659606)
MAX_LATTICE_BYTES = 1 << 30

_TYPES = {
    compact: MAGIC + b"".join(struct.pack("<i", len(name)) + name for name in (b"vector", arc))
    for compact, arc in ((True, b"compactlattice44"), (False, b"lattice4"))
}
FST_SIZES = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_VERSION, _EXPANDED_AND_MUTABLE, _SYMBOL_TABLES = 2, 3, 3
_INFINITY = 0x7F800000  # The bits of a float.
_MAX_CELLS = MAX_LATTICE_BYTES // 4
_CUT_OFF, _IMPOSSIBLE = -1, -2


class BinaryLattice(NamedTuple):
    """A lattice whose counts are known to fit its bytes."""

    compact: bool
    start: int
    states: int
    arcs: int
    body: memoryview


def measure(content: bytes, position: int) -> tuple[BinaryLattice, int] | None:
    """The lattice at `position` and where it ends, or None if `content` stops before that."""
    compact = content.startswith(_TYPES[True], position)
    first = position + len(_TYPES[compact]) + FST_SIZES.size
    if len(content) < first:
        return None
    if not content.startswith(_TYPES[compact], position):
        raise InputError("this FST is not a single-precision Lattice or CompactLattice")
    _, flags, _, start, states, _ = FST_SIZES.unpack_from(content, first - FST_SIZES.size)
    if flags & _SYMBOL_TABLES:
        raise InputError("this FST holds symbol tables, which Kaldi's lattices never do")
    arcs, size = 0, _IMPOSSIBLE
    if 0 <= states <= _MAX_CELLS // 4:
        arcs, size = _measure(np.frombuffer(content, np.uint8, offset=first), states, compact)
    if size == _IMPOSSIBLE:
        raise InputError(
            f"it claims a size that is negative or over {MAX_LATTICE_BYTES:,} bytes, so it is "
            "damaged; copy or make the file again"
        )
    if size == _CUT_OFF:
        return None
    if start == -1:  # No start state, so no path.
        return BinaryLattice(compact, 0, 0, 0, memoryview(b"")), first + size
    body = memoryview(content)[first : first + size]
    return BinaryLattice(compact, start, states, arcs, body), first + size


def decode(parts: Sequence[BinaryLattice]) -> tuple[np.ndarray, np.ndarray, LatticeArrays]:
    """Node offsets, arc offsets and arrays of lattices of one kind. Transition ids stay in place.

    A final weight with frames becomes a wordless arc to one more node, which each lattice gets.
    """
    cells = np.frombuffer(b"".join(part.body for part in parts), np.int32)
    first_node = offsets([part.states + 1 for part in parts])
    arcs = np.empty((7, sum(part.arcs + part.states for part in parts)), np.int64)
    finals = np.zeros((2, first_node[-1]), np.int32)
    first_arc = _decode(cells, first_node, parts[0].compact, arcs, finals)
    source, target, word, graph, acoustic, frames, first_transition = arcs[:, : first_arc[-1]]
    graph, acoustic = (bits.astype(np.int32).view(np.float32) for bits in (graph, acoustic))
    final_graph, final_acoustic = finals.view(np.float32)
    final_graph[first_node[:-1][np.diff(first_node) == 1]] = np.inf
    starts = np.array([part.start if part.start < part.states + (not part.states) else -1
                       for part in parts])  # fmt: skip
    return first_node, first_arc, LatticeArrays(
        source, target, word, graph, acoustic, frames, final_graph, final_acoustic, cells,
        first_transition, starts,
    )  # fmt: skip


def encode(lattices: Lattices, compact: bool) -> Iterator[bytes]:
    """Each lattice's bytes. Unless `compact`, no arc is longer than a frame."""
    arc_cells = 5 + compact * (1 + lattices.arc_frames.astype(np.int64))
    first_cell = offsets(arc_cells)[lattices.first_arc] + (4 + compact) * lattices.first_node
    cells = np.zeros(first_cell[-1], np.int32)
    final_acoustic = np.where(lattices.is_final, lattices.final_acoustic, np.float32(np.inf))
    _encode(
        lattices.graph,
        np.stack([lattices.final_graph, final_acoustic]).view(np.int32),
        np.stack([lattices.arc_graph, lattices.arc_acoustic]).view(np.int32),
        lattices.arc_word,
        lattices.arc_frames,
        lattices.arc_first_transition,
        lattices.transitions,
        compact,
        cells,
    )
    for place, states in enumerate(np.diff(lattices.first_node).tolist()):
        sizes = FST_SIZES.pack(_VERSION, 0, _EXPANDED_AND_MUTABLE, 0 if states else -1, states, 0)
        yield _TYPES[compact] + sizes + cells[first_cell[place] : first_cell[place + 1]].data


@kernel
def _count_at(content: np.ndarray, cell: int) -> int:
    """Read by bytes, since a lattice starts anywhere in an archive. Zero past the end."""
    count = 0
    if 4 * cell + 4 <= len(content):
        for byte in range(4):
            count += content[4 * cell + byte] * (1 << 8 * byte)
    return count


@kernel
def _measure(content: np.ndarray, states: int, compact: bool) -> tuple[int, int]:
    """The number of arcs and of bytes; the latter may be `_CUT_OFF` or `_IMPOSSIBLE`."""
    cell = arcs = 0
    for _ in range(states):
        cell += 3 + _count_at(content, cell + 2) if compact else 2
        count = _count_at(content, cell)
        if count > _MAX_CELLS // 5 or _count_at(content, cell + 1):
            return 0, _IMPOSSIBLE
        cell += 2
        arcs += count
        while count and 4 * cell <= len(content):
            cell += 6 + _count_at(content, cell + 4) if compact else 5
            count -= 1
        if cell > _MAX_CELLS:
            return 0, _IMPOSSIBLE
        if 4 * cell > len(content):
            return 0, _CUT_OFF
    return arcs, 4 * cell


@kernel
def _decode(
    cells: np.ndarray, first_node: np.ndarray, compact: bool, arcs: np.ndarray, finals: np.ndarray
) -> np.ndarray:
    """Fill in `arcs`, whose rows are as `decode` names them, and `finals`. Costs stay as bits."""
    first_arc = np.zeros(len(first_node), np.int64)
    cell = arc = 0
    for lattice in range(len(first_node) - 1):
        start, extra = first_node[lattice], first_node[lattice + 1] - 1
        for node in range(start, extra):
            finals[0, node], finals[1, node] = cells[cell], cells[cell + 1]
            frames = cells[cell + 2] if compact else 0
            if frames:
                arcs[0, arc], arcs[1, arc], arcs[2, arc] = node, extra, 0
                arcs[3, arc], arcs[4, arc] = cells[cell], cells[cell + 1]
                arcs[5, arc], arcs[6, arc] = frames, cell + 3
                finals[0, node] = _INFINITY
                arc += 1
            cell += 4 + compact + frames
            for _ in range(cells[cell - 2]):
                arcs[0, arc], arcs[2, arc] = node, cells[cell + 1]
                arcs[3, arc], arcs[4, arc] = cells[cell + 2], cells[cell + 3]
                arcs[5, arc] = cells[cell + 4] if compact else np.int32(cells[cell] != 0)
                arcs[6, arc] = cell + 5 * compact
                cell += 6 + cells[cell + 4] if compact else 5
                target = start + cells[cell - 1]
                arcs[1, arc] = target if target < extra else -1
                arc += 1
        first_arc[lattice + 1] = arc
    return first_arc


@kernel
def _encode(
    graph: LatticeGraph,
    final_costs: np.ndarray,
    arc_costs: np.ndarray,
    word: np.ndarray,
    frames: np.ndarray,
    first_transition: np.ndarray,
    transitions: np.ndarray,
    compact: bool,
    cells: np.ndarray,
) -> None:
    cell = arc = 0
    for lattice in range(len(graph.first_node) - 1):
        start = graph.first_node[lattice]
        for node in range(start, graph.first_node[lattice + 1]):
            cells[cell], cells[cell + 1] = final_costs[0, node], final_costs[1, node]
            count_cell = cell + 2 + compact
            cell = count_cell + 2
            while arc < len(word) and graph.source[arc] == node:
                ids = transitions[first_transition[arc] : first_transition[arc] + frames[arc]]
                cells[count_cell] += 1
                cells[cell + 1] = word[arc]
                cells[cell + 2], cells[cell + 3] = arc_costs[0, arc], arc_costs[1, arc]
                if compact:
                    cells[cell], cells[cell + 4] = word[arc], len(ids)
                    copied = cells[cell + 5 :]
                    for frame in range(len(ids)):
                        copied[frame] = ids[frame]
                    cell += 1 + len(ids)
                elif len(ids):
                    cells[cell] = ids[0]
                cells[cell + 4] = graph.target[arc] - start
                cell += 5
                arc += 1
