"""Lattices on disk: an index, and each array of the whole set in a file that is memory-mapped.

Shards are appended one at a time, so a set need never fit in memory.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from asrcrf.data.lattice import ARRAYS, Lattices
from asrcrf.data.lattice_assembly import least_aligned
from asrcrf.data.lattice_chains import transitions_of
from asrcrf.data.ragged import offsets
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError

_KIND = "lattices"
_MAX_NODES = np.iinfo(np.int32).max


def is_lattice_store(folder: Path) -> bool:
    return (folder / f"{_KIND}.json").is_file()


def write_lattice_store(folder: Path, shards: Iterable[Lattices]) -> None:
    """Each shard's words extend the last's. The index comes last, so half a set does not open."""
    folder.mkdir(parents=True, exist_ok=True)
    ids: list[str] = []
    index: dict[str, Any] = {"ids": ids, "word_aligned": True, "has_transitions": True}
    nodes = arcs = frames = 0
    with ExitStack() as opened:
        files = {name: opened.enter_context((folder / f"{name}.bin").open("xb")) for name in ARRAYS}
        for name in ("first_node", "first_arc"):
            files[name].write(np.zeros(1, ARRAYS[name]).data)
        for shard in shards:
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


def read_lattice_store(folder: Path) -> Lattices:
    index, _ = read_stored(folder, _KIND)
    try:
        arrays = {name: _mapped(folder / f"{name}.bin", dtype) for name, dtype in ARRAYS.items()}
        if not index["has_transitions"]:
            arrays["transitions"] = arrays["transitions"][:0]
        return Lattices(
            ids=tuple(map(str, index["ids"])),
            words=tuple(map(str, index["words"])),
            frame_shift=index["frame_shift"],
            word_aligned=index["word_aligned"],
            **arrays,
        )
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{folder}: the stored lattices are damaged ({error})") from None


def _mapped(path: Path, dtype: type) -> np.ndarray:
    return np.memmap(path, dtype, "r") if path.stat().st_size else np.zeros(0, dtype)
