"""Lattices on disk: an index, and each array of the whole set in a file that is memory-mapped.

Shards are appended one at a time, so a set need never fit in memory.
"""

import shutil
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from asrcrf.data.lattice import ARRAYS, HELD_ARCS, Lattices
from asrcrf.data.lattice_assembly import concatenate, least_aligned, with_one_table
from asrcrf.data.lattice_chains import transitions_of
from asrcrf.data.ragged import offsets
from asrcrf.data.stored import DAMAGE, read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.spool import scratch_folder

_KIND = "lattices"
_MAX_NODES = np.iinfo(np.int32).max
_TRANSITIONS_PER_ARC = 32  # So many ids count as one arc towards a set's size.


def is_lattice_store(folder: Path) -> bool:
    return (folder / f"{_KIND}.json").is_file()


def write_lattice_store(folder: Path, shards: Iterable[Lattices]) -> None:
    """The index comes last, so half a set does not open."""
    folder.mkdir(parents=True, exist_ok=True)
    ids: list[str] = []
    index: dict[str, Any] = {"ids": ids, "word_aligned": True, "has_transitions": True}
    nodes = arcs = frames = 0
    with ExitStack() as opened:
        files = {name: opened.enter_context((folder / f"{name}.bin").open("xb")) for name in ARRAYS}
        for name in ("first_node", "first_arc"):
            files[name].write(np.zeros(1, ARRAYS[name]).data)
        for shard in with_one_table(shards):
            if nodes + len(shard.node_time) > _MAX_NODES:
                raise InputError(f"the lattices have over {_MAX_NODES:,} nodes; split the set")
            first_transition = frames + offsets(shard.arc_frames)
            moved = {
                "first_node": nodes + shard.first_node[1:],
                "first_arc": arcs + shard.first_arc[1:],
                "arc_source": nodes + shard.arc_source,
                "arc_target": nodes + shard.arc_target,
                "arc_first_transition": first_transition[:-1],
                "transitions": transitions_of(shard),
            }
            for name, dtype in ARRAYS.items():
                files[name].write(np.asarray(moved.get(name, getattr(shard, name)), dtype).data)
            ids += shard.ids
            index["has_transitions"] &= bool(len(shard.transitions) or not shard.arc_frames.any())
            index["word_aligned"] = least_aligned([index["word_aligned"], shard.word_aligned])
            index |= {"words": shard.words, "frame_shift": shard.frame_shift}
            nodes, arcs = nodes + len(shard.node_time), arcs + len(shard.arc_word)
            frames = int(first_transition[-1])
    if not ids:
        raise InputError("there are no lattices to store; check that the input is not empty")
    write_stored(folder, _KIND, index, {})


def read_lattice_store(folder: Path, keeper: object = None) -> Lattices:
    """`keeper` lives for as long as any of the files is mapped."""
    index, _ = read_stored(folder, _KIND)
    try:
        arrays = {name: _mapped(folder / f"{name}.bin", ARRAYS[name], keeper) for name in ARRAYS}
        if not index["has_transitions"]:
            arrays["transitions"] = arrays["transitions"][:0]
        return Lattices(
            ids=tuple(map(str, index["ids"])),
            words=tuple(map(str, index["words"])),
            frame_shift=float(index["frame_shift"]),
            word_aligned=index["word_aligned"],
            **arrays,
        )
    except (*DAMAGE, OSError) as error:
        raise InputError(f"{folder}: the stored lattices are damaged ({error})") from None


def gathered(shards: Iterable[Lattices]) -> Lattices:
    """One or more sets as one: in memory if that is small, or else mapped from scratch files."""
    rest, held, size = iter(shards), [], 0
    for shard in rest:
        held.append(shard)
        size += len(shard.arc_word) + len(shard.transitions) // _TRANSITIONS_PER_ARC
        if size > HELD_ARCS:
            scratch = _Scratch()
            write_lattice_store(scratch.folder, chain(held, rest))
            return read_lattice_store(scratch.folder, scratch)
    return concatenate(held)


def selection(lattices: Lattices, places: Sequence[int]) -> Lattices:
    """As `Lattices.select`, for a choice that may not fit in memory."""
    if np.diff(lattices.first_arc)[list(places)].sum() <= HELD_ARCS:
        return lattices.select(places)
    return gathered(map(lattices.select, lattices.runs(places)))


class _Scratch:
    """A folder that goes when this does."""

    def __init__(self) -> None:
        self.folder = scratch_folder()
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


def _mapped(path: Path, dtype: type, keeper: object) -> np.ndarray:
    if not path.stat().st_size:
        return np.zeros(0, dtype)
    mapped: np.ndarray = np.memmap(path, dtype, "r")
    vars(mapped)["keeper"] = keeper
    return mapped
