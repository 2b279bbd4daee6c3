"""Word lattices, many end to end, so that one kernel call serves thousands.

`asrcrf.data.lattice_assembly` makes them from arrays in any order. A set may be mapped from files
that are larger than memory, so whatever needs room for each arc works on its shards.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.ragged import offsets, ranges
from asrcrf.errors import InputError
from asrcrf.parallel import map_shards

EPSILON = 0  # The word of silence, fillers and sentence marks. It is never output.
EPSILON_NAME = "<eps>"
DEFAULT_FRAME_SHIFT = 0.01
SHARD_ARCS = 1 << 15
HELD_ARCS = 1 << 18  # A set of up to so many is worked on whole, in memory.

NODE_ARRAYS = {"node_time": np.int32, "final_graph": np.float32, "final_acoustic": np.float32}
ARC_ARRAYS = {
    "arc_source": np.int32,
    "arc_target": np.int32,
    "arc_word": np.int32,
    "arc_graph": np.float32,
    "arc_acoustic": np.float32,
    "arc_frames": np.int32,
    "arc_first_transition": np.int64,
}
ARRAYS = {
    "first_node": np.int64,
    "first_arc": np.int64,
    **NODE_ARRAYS,
    **ARC_ARRAYS,
    "transitions": np.int32,
}


Result = TypeVar("Result")


class LatticeGraph(NamedTuple):
    """The shape of a set of lattices, as kernels take it. See `Lattices`."""

    first_node: np.ndarray
    first_arc: np.ndarray
    source: np.ndarray
    target: np.ndarray


@dataclass(frozen=True, eq=False)
class Lattices:
    """Lattice `i` has nodes `first_node[i]:first_node[i + 1]`, and likewise arcs.

    Nodes and arcs are numbered through the whole set. A lattice starts at its first node, every
    arc leads to a later node, arcs are sorted by source, and every node is on a complete path.
    An empty lattice has no nodes. Costs are negative natural logs, unscaled: lower is better.
    An arc covers the frames `node_time[source] + [0, arc_frames)`. The arrays are read-only.
    """

    ids: tuple[str, ...]
    words: tuple[str, ...]  # words[EPSILON] is no word
    first_node: np.ndarray  # (lattices + 1,)
    first_arc: np.ndarray  # (lattices + 1,)
    node_time: np.ndarray  # (nodes,) in frames
    final_graph: np.ndarray  # (nodes,) infinite where no path ends
    final_acoustic: np.ndarray  # (nodes,) zero where no path ends
    arc_source: np.ndarray
    arc_target: np.ndarray
    arc_word: np.ndarray  # index into `words`
    arc_graph: np.ndarray  # LM, pronunciation and transition costs
    arc_acoustic: np.ndarray
    arc_frames: np.ndarray
    arc_first_transition: np.ndarray  # where the arc's `arc_frames` ids begin in `transitions`
    transitions: np.ndarray  # transition ids, which arcs may share; empty if there are none
    frame_shift: float  # seconds
    word_aligned: bool | None  # are an arc's frames those of its word? None if nobody knows

    def __post_init__(self) -> None:
        self._freeze()
        if not 0 < self.frame_shift < math.inf:
            raise InputError(f"the frame shift must be above 0 seconds, not {self.frame_shift}")
        if len(set(self.ids)) < len(self.ids):
            twice = next(one for one, other in pairwise(sorted(self.ids)) if one == other)
            raise InputError(f"utterance {twice} has two lattices; keep one")
        self._check_sizes()
        for part in self.parts():
            if part is self:  # Any other was checked as it was made.
                self._check_contents()

    def __getstate__(self) -> dict[str, Any]:
        """An array that is a whole mapped file is pickled as its path."""
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return state | {name: _file_of(state[name]) or state[name] for name in ARRAYS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = {name: path for name, path in state.items() if isinstance(path, Path)}
        vars(self).update(state, **{x: np.memmap(files[x], ARRAYS[x], "r") for x in files})
        self._freeze()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def graph(self) -> LatticeGraph:
        return LatticeGraph(self.first_node, self.first_arc, self.arc_source, self.arc_target)

    @cached_property
    def index(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.ids)}

    @property
    def arc_lattice(self) -> np.ndarray:
        """(arcs,) the index of each arc's lattice."""
        return np.repeat(np.arange(len(self)), np.diff(self.first_arc))

    @property
    def node_lattice(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.first_node))

    @property
    def is_final(self) -> np.ndarray:
        return self.final_graph < np.inf

    @property
    def lengths(self) -> np.ndarray:
        """(lattices,) the frames of each utterance."""
        lengths, filled = np.zeros(len(self), np.int32), np.diff(self.first_node) > 0
        lengths[filled] = np.maximum.reduceat(self.node_time, self.first_node[:-1][filled])
        return lengths

    @property
    def word_counts(self) -> np.ndarray:
        """(words,) the number of arcs with each."""
        counts = np.zeros(len(self.words), np.int64)
        for start in range(0, len(self.arc_word), HELD_ARCS):
            counts += np.bincount(self.arc_word[start : start + HELD_ARCS], minlength=len(counts))
        return counts

    @property
    def empty_ids(self) -> tuple[str, ...]:
        return tuple(self.ids[place] for place in np.flatnonzero(np.diff(self.first_node) == 0))

    def select(self, places: Iterable[int]) -> "Lattices":
        """The lattices at `places`, in that order. `index` gives the place of an id."""
        chosen = np.fromiter(places, np.int64)
        node_counts = self.first_node[1:][chosen] - self.first_node[:-1][chosen]
        arc_counts = self.first_arc[1:][chosen] - self.first_arc[:-1][chosen]
        nodes = ranges(self.first_node[chosen], node_counts)
        arcs = ranges(self.first_arc[chosen], arc_counts)
        arrays = {name: getattr(self, name)[nodes] for name in NODE_ARRAYS}
        arrays |= {name: getattr(self, name)[arcs] for name in ARC_ARRAYS}
        arrays |= {"first_node": offsets(node_counts), "first_arc": offsets(arc_counts)}
        moved = np.repeat(arrays["first_node"][:-1] - self.first_node[chosen], arc_counts)
        arrays["arc_source"] += moved
        arrays["arc_target"] += moved
        return replace(self, ids=tuple(self.ids[place] for place in chosen), **arrays)

    def runs(self, places: Iterable[int] | None = None) -> list[np.ndarray]:
        """Cut `places`, by default all, into one or more runs of about `SHARD_ARCS` arcs."""
        chosen = np.arange(len(self)) if places is None else np.fromiter(places, np.int64)
        before = offsets(np.diff(self.first_arc)[chosen])[:-1]
        return np.split(chosen, np.flatnonzero(np.diff(before // SHARD_ARCS)) + 1)

    def shards(self) -> Iterator["Lattices"]:
        return map(self.select, self.runs())

    def parts(self) -> Iterator["Lattices"]:
        """The set itself if it is small, or else its shards."""
        is_small = len(self) < 2 or self.first_arc[-2] < HELD_ARCS
        return iter([self]) if is_small else self.shards()

    def map(self, function: Callable[["Lattices"], Result]) -> Iterator[Result]:
        """The result for each shard, which is read where the work is done."""
        return map_shards(lambda places: function(self.select(places)), self.runs())

    def _freeze(self) -> None:
        for name, dtype in ARRAYS.items():
            array = np.ascontiguousarray(getattr(self, name), dtype).view()
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def _check_sizes(self) -> None:
        for first, names in ((self.first_node, NODE_ARRAYS), (self.first_arc, ARC_ARRAYS)):
            if first.shape != (len(self) + 1,) or first[0] != 0 or (np.diff(first) < 0).any():
                raise InputError("the lattices' offsets do not match their ids")
            if wrong := [name for name in names if getattr(self, name).shape != (first[-1],)]:
                raise InputError(f"the lattices' {wrong[0]} should hold {first[-1]} values")

    def _check_contents(self) -> None:
        if (place := _first_misshapen(self.graph, self.is_final)) >= 0:
            raise InputError(f"lattice {self.ids[place]} is not sorted and connected")
        ends = self.arc_first_transition + self.arc_frames
        has_ids = (self.arc_first_transition >= 0) & (ends <= len(self.transitions))
        arc_checks = {
            "a word outside the table": (self.arc_word >= 0) & (self.arc_word < len(self.words)),
            "a cost that is not finite": np.isfinite(self.arc_graph + self.arc_acoustic),
            "an arc that ends before it starts": self.arc_frames >= 0,
            "too few transition ids": has_ids | (len(self.transitions) == 0),
        }
        node_checks = {
            "a final cost that is not finite": (self.final_graph > -np.inf)
            & np.isfinite(self.final_acoustic),
            "a time out of range": self.node_time >= 0,
        }
        for first, checks in ((self.first_arc, arc_checks), (self.first_node, node_checks)):
            for problem, is_right in checks.items():
                if not is_right.all():
                    place = int(np.searchsorted(first, is_right.argmin(), "right")) - 1
                    raise InputError(f"lattice {self.ids[place]} has {problem}; make it again")


@dataclass(frozen=True)
class LatticeStream:
    """Lattices a shard at a time, to be read once. There is at least one shard.

    Each shard's word table extends the one before it.
    """

    shards: Iterable[Lattices]
    has_user_symbols: bool = False  # The words' numbers are those of a table that the user holds.

    def map(self, function: Callable[[Lattices], Lattices]) -> "LatticeStream":
        return replace(self, shards=map_shards(function, self.shards))


def _file_of(array: np.ndarray) -> Path | None:
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_whole_file = isinstance(owner, np.memmap) and owner.nbytes == array.nbytes
    name = getattr(owner, "filename", None)
    return Path(name) if name and is_whole_file else None


@kernel
def _first_misshapen(graph: LatticeGraph, is_final: np.ndarray) -> int:
    """In a sorted graph, all nodes are on complete paths if each has a way in and a way out."""
    has_way_in, has_way_out = np.zeros(len(is_final), np.bool_), is_final.copy()
    for lattice in range(len(graph.first_node) - 1):
        start, end = graph.first_node[lattice], graph.first_node[lattice + 1]
        previous = start
        for arc in range(graph.first_arc[lattice], graph.first_arc[lattice + 1]):
            if not previous <= graph.source[arc] < graph.target[arc] < end:
                return lattice
            previous = graph.source[arc]
            has_way_out[previous] = has_way_in[graph.target[arc]] = True
        for node in range(start, end):
            if not (has_way_out[node] and (has_way_in[node] or node == start)):
                return lattice
    return -1
