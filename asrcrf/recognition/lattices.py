"""A recogniser's alternatives, as word-aligned lattices."""

import logging
from collections.abc import Mapping

import numpy as np

from asrcrf.data.lattice import EPSILON_NAME, Lattices
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays, lattices_from
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.arcs import NONE
from asrcrf.search.beam import trellis
from asrcrf.search.word_lattice import word_arcs

log = logging.getLogger(__name__)


def make_lattices(
    recognizer: Recognizer, frames: Mapping[str, np.ndarray], beam: float
) -> Lattices:
    """Acoustic costs hold the frames and the transitions, unscaled. The word bonus is left out."""
    lattices = lattices_from(
        {key: _lattice(recognizer, each, beam) for key, each in frames.items()},
        (EPSILON_NAME, *recognizer.words),
        frame_shift=recognizer.model.front_end.frame_shift,
        word_aligned=True,
    )
    for key in lattices.empty_ids:
        log.warning("%s: no path reaches the end of the graph, so its lattice is empty", key)
    return lattices


def _lattice(recognizer: Recognizer, frames: np.ndarray, beam: float) -> LatticeArrays:
    graph, weights, search = recognizer.graph, recognizer.arc_weights, recognizer.search
    scores, scale = recognizer.model.scorer.scores(frames), search.acoustic_scale
    states = trellis(graph, weights, scores, scale, search.pruning)
    arcs = word_arcs(graph, weights, recognizer.language_weights, scores, scale, states, beam)
    if not len(arcs.source):
        return EMPTY_LATTICE

    acoustic = (arcs.score - arcs.language - search.word_bonus * (arcs.word != NONE)) / scale
    # An arc of no frames leads to the end, and becomes its source's final cost.
    start, ending, kept = arcs.source.max(), arcs.frames == 0, arcs.frames > 0
    final_graph = np.full(start + 1, np.inf)
    final_graph[arcs.source[ending]] = -arcs.language[ending]
    return LatticeArrays(
        source=arcs.source[kept],
        target=arcs.target[kept],
        word=arcs.word[kept] + 1,
        graph=-arcs.language[kept],
        acoustic=-acoustic[kept],
        frames=arcs.frames[kept],
        final_graph=final_graph,
        final_acoustic=np.zeros(start + 1),
        start=start,
    )
