"""Between an arc for each frame, as in Kaldi's Lattice, and an arc for each word."""

from dataclasses import replace

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import LatticeArrays, arrays_of, reassemble
from asrcrf.data.ragged import offsets, owned_ranges, ranges


def join_chains(lattices: Lattices) -> Lattices:
    """Merge each wordless arc into the one before it, where no path branches between them.

    Silence thus becomes part of the word before it, and the result is not word-aligned.
    """
    source, target, nodes = lattices.arc_source, lattices.arc_target, len(lattices.node_time)
    is_link = (np.bincount(source, minlength=nodes) == 1) & ~lattices.is_final
    is_link &= np.bincount(target, minlength=nodes) == 1
    is_link[source[lattices.arc_word != EPSILON]] = False
    heads = np.flatnonzero(~is_link[source])
    only_arc = np.searchsorted(source, np.arange(nodes))
    order, first = _follow(heads, np.where(is_link[target], only_arc[target], -1))
    joined = arrays_of(lattices, heads)._replace(
        target=target[order[first[1:] - 1]],
        graph=np.add.reduceat(lattices.arc_graph[order], first[:-1], dtype=np.float64),
        acoustic=np.add.reduceat(lattices.arc_acoustic[order], first[:-1], dtype=np.float64),
        frames=np.add.reduceat(lattices.arc_frames[order], first[:-1]),
        transitions=transitions_of(lattices, order),
        first_transition=None,
    )
    return replace(reassemble(lattices, joined), word_aligned=False)


def split_chains(lattices: Lattices) -> Lattices:
    """Cut each arc into arcs of one frame, of which the first has the word and the costs."""
    counts = np.maximum(lattices.arc_frames, 1)
    origin, step = owned_ranges(np.zeros_like(counts), counts)
    # The nodes inside an arc come after its source, and after those of earlier arcs.
    inner_before = offsets(counts - 1)
    old = np.arange(len(lattices.node_time) + 1)
    moved = old + inner_before[np.searchsorted(lattices.arc_source, old)]
    inner = (lattices.arc_source + inner_before[:-1])[origin] + step
    final_graph, final_acoustic = np.full(moved[-1], np.inf), np.zeros(moved[-1])
    final_graph[moved[:-1]] = lattices.final_graph
    final_acoustic[moved[:-1]] = lattices.final_acoustic
    whole, is_first = arrays_of(lattices, origin), step == 0
    pieces = LatticeArrays(
        source=np.where(is_first, moved[whole.source], inner),
        target=np.where(step == counts[origin] - 1, moved[whole.target], inner + 1),
        word=np.where(is_first, whole.word, EPSILON),
        graph=np.where(is_first, whole.graph, 0),
        acoustic=np.where(is_first, whole.acoustic, 0),
        frames=np.minimum(whole.frames, 1),
        final_graph=final_graph,
        final_acoustic=final_acoustic,
        transitions=lattices.transitions,
        first_transition=whole.transition_starts() + step,
    )
    return reassemble(lattices, pieces, moved[lattices.first_node])


def transitions_of(lattices: Lattices, arcs: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The transition ids of `arcs`, end to end; none if the lattices have none."""
    if not len(lattices.transitions):
        return lattices.transitions
    starts, counts = lattices.arc_first_transition[arcs], lattices.arc_frames[arcs]
    return lattices.transitions[ranges(starts, counts)]


@kernel
def _follow(heads: np.ndarray, successor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arcs of the chain from each head, end to end, and the offsets that part them."""
    order, first = np.empty(len(successor), np.int64), np.zeros(len(heads) + 1, np.int64)
    count = 0
    for chain in range(len(heads)):
        arc = heads[chain]
        while arc >= 0:
            order[count] = arc
            count += 1
            arc = successor[arc]
        first[chain + 1] = count
    return order, first
