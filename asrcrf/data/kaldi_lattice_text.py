"""Kaldi's lattices as text: a line for each arc and final state, then a blank line.

CompactLattice    SOURCE TARGET WORD [GRAPH,ACOUSTIC,ID_ID_...]    STATE [GRAPH,ACOUSTIC,IDS]
Lattice           SOURCE TARGET ID WORD [GRAPH,ACOUSTIC]           STATE [GRAPH,ACOUSTIC]
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays
from asrcrf.errors import InputError

_EXTRA_NODE = 1 << 31  # Where final weights with frames lead. No state has this number.
_CUT_OFF = "it is cut off, with no blank line at its end; copy or make the file again"


class TextLattice(NamedTuple):
    compact: bool
    arrays: LatticeArrays


def decode(content: bytes, is_closed: bool) -> TextLattice:
    """Parse one lattice. If no blank line closed it, it must show that it is whole."""
    if not is_closed and not (content.strip() and content.endswith(b"\n")):
        raise InputError(_CUT_OFF)
    arcs: list[tuple[int, int, int, float, float, int]] = []
    finals: dict[int, tuple[float, float]] = {}
    transitions: list[int] = []
    compact, lines = True, [*filter(None, map(bytes.split, content.splitlines()))]
    if not lines:
        return TextLattice(compact, EMPTY_LATTICE)
    for number, fields in enumerate(lines, 1):
        try:
            has_weight = b"," in fields[-1]
            graph, acoustic, ids = _weight(fields[-1]) if has_weight else (0.0, 0.0, [])
            labels = list(map(int, fields[: len(fields) - has_weight]))
            if len(labels) == 4 and not ids:
                compact, transition = False, labels.pop(2)
                ids = [transition] if transition else []
            if len(labels) not in (1, 3) or not all(0 <= n < _EXTRA_NODE for n in labels + ids):
                raise ValueError
        except ValueError:
            shown = b" ".join(fields)[:60].decode(errors="replace")
            raise InputError(
                f"line {number} of the lattice is {shown!r}, but an arc is `SOURCE TARGET WORD "
                "GRAPH,ACOUSTIC,ID_ID_...` with numbers for words, and a blank line ends a lattice"
            ) from None
        if len(labels) == 3:
            arcs.append((labels[0], labels[1], labels[2], graph, acoustic, len(ids)))
        elif ids:
            arcs.append((labels[0], _EXTRA_NODE, EPSILON, graph, acoustic, len(ids)))
            finals[_EXTRA_NODE] = (0.0, 0.0)
        else:
            finals[labels[0]] = (graph, acoustic)
        transitions += ids
    if not is_closed and {arc[1] for arc in arcs}.difference(finals, (arc[0] for arc in arcs)):
        raise InputError(_CUT_OFF)
    return TextLattice(compact, _arrays(int(lines[0][0]), arcs, finals, transitions))


def _weight(field: bytes) -> tuple[float, float, list[int]]:
    graph, acoustic, *rest = field.split(b",", 2)
    return float(graph), float(acoustic), list(map(int, rest[0].split(b"_"))) if any(rest) else []


def _arrays(
    start: int,
    arcs: list[tuple[int, int, int, float, float, int]],
    finals: dict[int, tuple[float, float]],
    transitions: list[int],
) -> LatticeArrays:
    source, target, word, graph, acoustic, frames = np.array(arcs).reshape(-1, 6).T
    states = np.unique(np.concatenate([source, target, list(finals)]))
    final_costs = np.full((len(states), 2), np.inf)
    final_costs[states.searchsorted(list(finals))] = np.reshape(list(finals.values()), (-1, 2))
    return LatticeArrays(
        np.searchsorted(states, np.asarray(source)),
        np.searchsorted(states, np.asarray(target)),
        word.astype(np.int32),
        graph,
        acoustic,
        frames.astype(np.int32),
        final_costs[:, 0],
        final_costs[:, 1],
        np.array(transitions, np.int32),
        start=int(states.searchsorted(start)),
    )


def encode(lattices: Lattices, compact: bool) -> Iterator[bytes]:
    """Each lattice's bytes. Unless `compact`, no arc is longer than a frame."""
    first_out = np.searchsorted(lattices.arc_source, np.arange(len(lattices.node_time) + 1))
    is_final = lattices.is_final
    for place in range(len(lattices)):
        start, end = lattices.first_node[place : place + 2].tolist()
        lines = [""]
        for node in range(start, end):
            for arc in range(first_out[node], first_out[node + 1]):
                target = lattices.arc_target[arc] - start
                lines.append(f"{node - start}\t{target}\t{_labels(lattices, arc, compact)}")
            if is_final[node]:
                costs = f"{lattices.final_graph[node]!s},{lattices.final_acoustic[node]!s}"
                lines.append(f"{node - start}\t{costs}{',' if compact else ''}")
        yield "\n".join([*lines, "\n"]).encode()


def _labels(lattices: Lattices, arc: int, compact: bool) -> str:
    first = lattices.arc_first_transition[arc]
    ids = "_".join(
        map(str, lattices.transitions[first : first + lattices.arc_frames[arc]].tolist())
    )
    rest = f"{lattices.arc_word[arc]}\t{lattices.arc_graph[arc]!s},{lattices.arc_acoustic[arc]!s}"
    return f"{rest},{ids}" if compact else f"{ids or 0}\t{rest}"
