"""A stored lattice, thinned and laid out in lanes along the time axis."""

import heapq
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_store import is_lattice_store, read_lattice_store
from asrcrf.pipeline.report.dev_set import DevSet
from asrcrf.pipeline.report.sound import PICTURE_SECONDS
from asrcrf.recognition.saved_rescorer import load_weights
from asrcrf.search.lattice.paths import forward_backward, viterbi
from asrcrf.search.lattice.scales import Scales

_LANES, _RIVALS = 7, 24
_LEAST_POSTERIOR, _ROUNDING = 1e-4, 1e-6


class Arc(NamedTuple):
    """Times are in seconds. Silence has no `word`. Lane 0 is the best path."""

    word: str
    start: float
    end: float
    posterior: float
    lane: int = 0

    def overlap(self, other: "Arc") -> float:
        return min(self.end, other.end) - max(self.start, other.start)

    def resembles(self, other: "Arc") -> bool:
        shorter = min(self.end - self.start, other.end - other.start)
        return self.word == other.word and self.overlap(other) > shorter / 2


class Drawing(NamedTuple):
    arcs: list[Arc]
    seconds: float
    arcs_in_all: int


def drawing(dev: DevSet, key: str) -> Drawing | None:
    """The first-pass lattice that one of the task's rescorers was given, if it has times."""
    for system in dev.systems:
        model = dev.run.folder / system.model
        for folder in dev.run.sources(system, "LatticeSet"):
            if is_lattice_store(folder / "lattices") and (model / "rescorer.json").is_file():
                lattices = read_lattice_store(folder / "lattices")
                if lattices.index.keys() <= dev.tokens.keys() and key in lattices.index:
                    return lay_out(lattices.select([lattices.index[key]]), load_weights(model)[1])
    return None


def lay_out(lattice: Lattices, scales: Scales) -> Drawing | None:
    """Arcs of one word at much the same time are drawn as one, with their posteriors summed."""
    scores = scales.scores(lattice)
    posteriors = forward_backward(lattice.graph, *scores).arc
    on_path = np.isin(np.arange(len(posteriors)), viterbi(lattice.graph, *scores).arcs)
    starts = lattice.node_time[lattice.arc_source] * lattice.frame_shift
    ends = np.minimum(starts + lattice.arc_frames * lattice.frame_shift, PICTURE_SECONDS)

    def arcs(chosen: np.ndarray) -> list[Arc]:
        numbers = sorted(np.flatnonzero(chosen & (ends > starts)), key=lambda n: -posteriors[n])
        words = [
            "" if word == EPSILON else lattice.words[word] for word in lattice.arc_word[numbers]
        ]
        return list(map(Arc, words, starts[numbers], ends[numbers], posteriors[numbers]))

    if not (best := arcs(on_path)):
        return None
    merged = best.copy()
    for arc in arcs(~on_path & (posteriors > _LEAST_POSTERIOR)):
        like = next((place for place, other in enumerate(merged) if arc.resembles(other)), None)
        if like is not None:
            total = min(1.0, merged[like].posterior + arc.posterior)
            merged[like] = merged[like]._replace(posterior=total)
        elif arc.word:
            merged.append(arc)
    drawn = [*merged[: len(best)], *_in_lanes(merged[len(best) :])]
    return Drawing(drawn, max(arc.end for arc in drawn), len(posteriors))


def _in_lanes(rivals: list[Arc]) -> list[Arc]:
    """The likelier a rival, the nearer it lies to the best path."""
    placed: list[Arc] = []
    for arc in heapq.nlargest(_RIVALS, rivals, key=lambda arc: arc.posterior):
        taken = {other.lane for other in placed if arc.overlap(other) > _ROUNDING}
        if free := set(range(1, _LANES)) - taken:
            placed.append(arc._replace(lane=min(free)))
    return placed
