"""Make `Lattices` from arrays in any order: sort the nodes, drop dead ends and refuse cycles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import ARC_ARRAYS, NODE_ARRAYS, Lattices
from asrcrf.data.ragged import offsets
from asrcrf.errors import InputError

_UNSEEN, _OPEN, _DEAD, _ALIVE = range(4)


class LatticeArrays(NamedTuple):
    """Arcs in any order, between the nodes `0:len(final_graph)`. With no nodes, it is empty.

    An infinite cost marks an arc that is absent, or a node that is not final.
    """

    source: np.ndarray
    target: np.ndarray
    word: np.ndarray
    graph: np.ndarray
    acoustic: np.ndarray
    frames: np.ndarray
    final_graph: np.ndarray
    final_acoustic: np.ndarray
    transitions: np.ndarray = np.zeros(0, np.int32)  # an id for each frame, or none at all
    first_transition: np.ndarray | None = None  # by default, the arcs' ids lie end to end
    start: int | np.ndarray = 0  # counted from the lattice's first node

    def transition_starts(self) -> np.ndarray:
        return offsets(self.frames)[:-1] if self.first_transition is None else self.first_transition


EMPTY_LATTICE = LatticeArrays._make(
    [*[np.zeros(0, np.int32)] * 8, *LatticeArrays._field_defaults.values()]
)


def lattices_from(
    utterances: Mapping[str, LatticeArrays],
    words: Sequence[str],
    *,
    frame_shift: float,
    word_aligned: bool | None,
) -> Lattices:
    """Make one set of each utterance's arrays. `words[0]` is no word."""
    parts = [*utterances.values(), EMPTY_LATTICE]
    first_node = offsets([len(part.final_graph) for part in utterances.values()])
    first_transition = offsets([len(part.transitions) for part in utterances.values()])
    arc_counts = [len(part.source) for part in parts]
    columns = list(zip(*parts, strict=True))[: LatticeArrays._fields.index("first_transition")]
    joined = LatticeArrays(*map(np.concatenate, columns))
    moved = np.repeat(first_node, arc_counts)
    has_ids = all(len(part.transitions) or not part.frames.any() for part in parts)
    joined = joined._replace(
        source=joined.source + moved,
        target=joined.target + moved,
        transitions=joined.transitions if has_ids else EMPTY_LATTICE.transitions,
        first_transition=np.concatenate([part.transition_starts() for part in parts])
        + np.repeat(first_transition, arc_counts),
        start=np.fromiter((part.start for part in utterances.values()), np.int64),
    )
    return assemble(
        tuple(utterances), words, first_node, offsets(arc_counts[:-1]), joined, frame_shift,
        word_aligned,
    )  # fmt: skip


def assemble(
    ids: Sequence[str],
    words: Sequence[str],
    first_node: np.ndarray,
    first_arc: np.ndarray,
    arrays: LatticeArrays,
    frame_shift: float,
    word_aligned: bool | None,
) -> Lattices:
    """As `lattices_from`, for lattices that already lie end to end, numbered through the set.

    Nodes that are already sorted keep their order, as do the arcs that leave one node.
    """
    starts = first_node[:-1] + arrays.start
    _check_ends(ids, first_node, first_arc, starts, arrays)
    # NaN is kept, for the record to refuse.
    is_final = (arrays.final_graph != np.inf) & (arrays.final_acoustic != np.inf)
    arcs = np.flatnonzero((arrays.graph != np.inf) & (arrays.acoustic != np.inf))
    arcs = arcs[np.argsort(arrays.source[arcs], kind="stable")]
    first_out = offsets(np.bincount(arrays.source[arcs], minlength=len(is_final)))
    targets = arrays.target[arcs].astype(np.int64)
    nodes, new_first_node, cyclic = _sort_nodes(first_node, starts, first_out, targets, is_final)
    if cyclic >= 0:
        raise InputError(
            f"lattice {ids[cyclic]} has a cycle, so it is a word network or a grammar, not a "
            "lattice; give a recogniser's output"
        )
    number = np.full(len(is_final), -1, np.int32)
    number[nodes] = np.arange(len(nodes))
    arcs = arcs[(number[arrays.source[arcs]] >= 0) & (number[targets] >= 0)]
    arcs = arcs[np.argsort(number[arrays.source[arcs]], kind="stable")]
    source, target = number[arrays.source[arcs]], number[arrays.target[arcs]]
    frames = arrays.frames[arcs].astype(np.int32)
    return Lattices(
        ids=tuple(ids),
        words=tuple(words),
        first_node=new_first_node,
        first_arc=np.searchsorted(source, new_first_node),
        node_time=_times(len(nodes), source, target, frames),
        final_graph=np.where(is_final, arrays.final_graph, np.inf)[nodes],
        final_acoustic=np.where(is_final, arrays.final_acoustic, 0)[nodes],
        arc_source=source,
        arc_target=target,
        arc_word=arrays.word[arcs],
        arc_graph=arrays.graph[arcs],
        arc_acoustic=arrays.acoustic[arcs],
        arc_frames=frames,
        arc_first_transition=arrays.transition_starts()[arcs],
        transitions=arrays.transitions,
        frame_shift=frame_shift,
        word_aligned=word_aligned,
    )


def arrays_of(lattices: Lattices, arcs: np.ndarray | slice = slice(None)) -> LatticeArrays:
    """The set's arrays, or those of some arcs, to be altered and given to `reassemble`."""
    columns = (getattr(lattices, name)[arcs] for name in ARC_ARRAYS)
    source, target, word, graph, acoustic, frames, first_transition = columns
    return LatticeArrays(
        source, target, word, graph, acoustic, frames, lattices.final_graph,
        lattices.final_acoustic, lattices.transitions, first_transition,
    )  # fmt: skip


def reassemble(
    like: Lattices, arrays: LatticeArrays, first_node: np.ndarray | None = None
) -> Lattices:
    """New arcs, and perhaps nodes, for the same utterances. The arcs are in lattice order."""
    first_node = like.first_node if first_node is None else first_node
    owners = np.searchsorted(first_node, arrays.source, "right") - 1
    first_arc = offsets(np.bincount(owners, minlength=len(like)))
    return assemble(
        like.ids, like.words, first_node, first_arc, arrays, like.frame_shift, like.word_aligned
    )


def concatenate(shards: Iterable[Lattices]) -> Lattices:
    """Join one or more sets. The first one's words keep their numbers."""
    parts = list(with_one_table(shards))
    if len(parts) == 1:
        return parts[0]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in (*NODE_ARRAYS, *ARC_ARRAYS, "transitions")
    }
    arc_counts = [len(part.arc_word) for part in parts]
    for name, counted in (
        ("arc_source", "node_time"),
        ("arc_target", "node_time"),
        ("arc_first_transition", "transitions"),
    ):
        before = offsets([len(getattr(part, counted)) for part in parts])[:-1]
        arrays[name] += np.repeat(before, arc_counts)
    for name in ("first_node", "first_arc"):
        arrays[name] = offsets(np.concatenate([np.diff(getattr(part, name)) for part in parts]))
    if not all(len(part.transitions) or not part.arc_frames.any() for part in parts):
        arrays["transitions"] = EMPTY_LATTICE.transitions
    return Lattices(
        ids=tuple(key for part in parts for key in part.ids),
        words=parts[-1].words,
        frame_shift=parts[0].frame_shift,
        word_aligned=least_aligned(part.word_aligned for part in parts),
        **arrays,
    )


def with_one_table(shards: Iterable[Lattices]) -> Iterator[Lattices]:
    """Renumber words where need be, so that each shard's table extends the one before it."""
    table: tuple[str, ...] = ()
    own, numbers, frame_shift = table, np.zeros(0), None
    for shard in shards:
        if frame_shift not in (None, shard.frame_shift):
            raise InputError("the lattices have different frame shifts; make them all alike")
        frame_shift = shard.frame_shift
        if shard.words[: len(table)] == table:
            table = shard.words
            yield shard
            continue
        if shard.words != own:
            own, known = shard.words, set(table[1:])
            table += tuple(word for word in dict.fromkeys(own[1:]) if word not in known)
            index = {word: number for number, word in enumerate(table)}
            numbers = np.array([0, *map(index.__getitem__, own[1:])])
        yield replace(shard, words=table, arc_word=numbers[shard.arc_word])


def least_aligned(claims: Iterable[bool | None]) -> bool | None:
    return min(claims, key=[False, None, True].index)


def _check_ends(
    ids: Sequence[str],
    first_node: np.ndarray,
    first_arc: np.ndarray,
    starts: np.ndarray,
    arrays: LatticeArrays,
) -> None:
    owners = np.repeat(np.arange(len(ids)), np.diff(first_arc))
    used = np.flatnonzero(np.diff(first_node))
    for nodes, owner in ((arrays.source, owners), (arrays.target, owners), (starts[used], used)):
        outside = (nodes < first_node[owner]) | (nodes >= first_node[owner + 1])
        if outside.any():
            key = ids[owner[outside.argmax()]]
            raise InputError(f"lattice {key} refers to a node that it lacks; make it again")


@kernel
def _sort_nodes(
    first_node: np.ndarray,
    starts: np.ndarray,
    first_out: np.ndarray,
    targets: np.ndarray,
    is_final: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the nodes on complete paths in order, their offsets, and a cyclic lattice or -1.

    A depth-first search finishes with each node after all those that follow it.
    """
    state = np.zeros(len(is_final), np.uint8)
    next_arc = first_out.copy()
    stack, finished = np.empty(len(is_final), np.int64), np.empty(len(is_final), np.int64)
    order, new_first_node = np.empty(len(is_final), np.int64), np.zeros(len(first_node), np.int64)
    kept = 0
    for lattice in range(len(starts)):
        depth, count, was_sorted = 0, 0, True
        if first_node[lattice] < first_node[lattice + 1]:
            stack[0], state[starts[lattice]], depth = starts[lattice], _OPEN, 1
        while depth:
            node = stack[depth - 1]
            if next_arc[node] < first_out[node + 1]:
                target = targets[next_arc[node]]
                next_arc[node] += 1
                was_sorted &= target > node
                if state[target] == _OPEN:
                    return order, new_first_node, lattice
                if state[target] == _UNSEEN:
                    stack[depth], state[target] = target, _OPEN
                    depth += 1
                continue
            depth -= 1
            is_alive = is_final[node]
            for arc in range(first_out[node], first_out[node + 1]):
                is_alive |= state[targets[arc]] == _ALIVE
            state[node] = _ALIVE if is_alive else _DEAD
            finished[count] = node
            count += is_alive
        for node in range(first_node[lattice], first_node[lattice + 1]):
            if state[node] == _ALIVE:
                count -= 1
                order[kept] = node if was_sorted else finished[count]
                kept += 1
        new_first_node[lattice + 1] = kept
    return order[:kept], new_first_node, -1


@kernel
def _times(nodes: int, source: np.ndarray, target: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The frames on the longest path to each node."""
    times = np.zeros(nodes, np.int64)
    for arc in range(len(source)):
        times[target[arc]] = max(times[target[arc]], times[source[arc]] + frames[arc])
    return times
