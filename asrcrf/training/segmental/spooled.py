"""Batches that wait in a scratch file, since the features of a corpus do not fit in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asrcrf.data.lattice import EPSILON, SHARD_ARCS
from asrcrf.models.segmental.design import Design
from asrcrf.spool import Spool
from asrcrf.training.segmental.loss import Batch

Parts = tuple[Batch, list[str]]


@dataclass(eq=False)
class SpooledBatch:
    """Pickles as a path. The first of a spool stay unpacked, which is all of a small set."""

    parts: Sequence[Any]  # As `parts_of` gives them.
    unpacked: Batch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts, "unpacked": None}

    @property
    def nameless(self) -> Batch:
        return self.unpacked or self.parts[0]

    @property
    def names(self) -> list[str]:
        return self.parts[1]

    @property
    def design(self) -> Design:
        return replace(self.nameless.design, names=self.names)


def parts_of(batch: Batch) -> Parts:
    """The loss is quick, so it must not wait for names, unused words or transitions to load."""
    lattices = batch.design.lattices
    used = np.union1d(lattices.arc_word, [EPSILON])
    lean = replace(
        lattices,
        words=tuple(lattices.words[word] for word in used),
        arc_word=np.searchsorted(used, lattices.arc_word),
        transitions=lattices.transitions[:0],
    )
    return replace(batch, design=replace(batch.design, lattices=lean, names=[])), batch.design.names


def spool_batches(batches: Iterable[Parts]) -> list[SpooledBatch]:
    spool = Spool(part for parts in batches for part in parts)
    spooled = [SpooledBatch(spool[place : place + 2]) for place in range(0, len(spool), 2)]
    held_arcs = SHARD_ARCS
    for batch in spooled:
        if held_arcs <= 0:
            break
        batch.unpacked = batch.nameless
        held_arcs -= len(batch.unpacked.costs)
    return spooled
