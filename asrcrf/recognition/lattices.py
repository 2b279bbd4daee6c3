"""A recogniser's alternatives, as lattices, which are word-aligned unless the graph is Kaldi's."""

import logging
from collections.abc import Mapping

import numpy as np

from asrcrf.data.lattice import EPSILON_NAME, Lattices
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays, lattices_from
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.arcs import NONE
from asrcrf.search.beam import BestPath, trellis
from asrcrf.search.lattice.scales import Scales
from asrcrf.search.transition_ids import KaldiIds
from asrcrf.search.word_lattice import word_arcs

log = logging.getLogger(__name__)


def make_lattices(
    recognizer: Recognizer,
    frames: Mapping[str, np.ndarray],
    beam: float,
    ids: KaldiIds | None = None,
) -> Lattices:
    """Acoustic costs hold the frames and the transitions, unscaled. The word bonus is left out.

    With `ids`, the arcs carry Kaldi's transition ids.
    """
    scorer = recognizer.model.scorer
    arrays = {key: _lattice(recognizer, scorer.scores(frames[key]), beam, ids)[1] for key in frames}
    lattices = _assembled(recognizer, arrays)
    for key in lattices.empty_ids:
        log.warning("%s: no path reaches the end of the graph, so its lattice is empty", key)
    return lattices


def path_and_lattice(
    recognizer: Recognizer, scores: np.ndarray, beam: float
) -> tuple[BestPath, Lattices]:
    """From one search of (frames, columns) `scores`. The costs are scaled as in that search."""
    search, (path, arrays) = recognizer.search, _lattice(recognizer, scores, beam, None)
    scales = Scales(acoustic_scale=search.acoustic_scale, word_ins_penalty=-search.word_bonus)
    return path, scales.apply(_assembled(recognizer, {"": arrays}))


def _assembled(recognizer: Recognizer, arrays: Mapping[str, LatticeArrays]) -> Lattices:
    return lattices_from(
        arrays,
        (EPSILON_NAME, *recognizer.words),
        frame_shift=recognizer.model.front_end.frame_shift,
        word_aligned=not recognizer.has_imported_graph,
    )


def _lattice(
    recognizer: Recognizer, scores: np.ndarray, beam: float, ids: KaldiIds | None
) -> tuple[BestPath, LatticeArrays]:
    graph, weights, search = recognizer.graph, recognizer.arc_weights, recognizer.search
    scale = search.acoustic_scale
    path, states = trellis(graph, weights, scores, scale, search.pruning)
    language, aligned = recognizer.language_weights, not recognizer.has_imported_graph
    arcs = word_arcs(graph, weights, language, scores, scale, states, beam, bool(ids), aligned)
    if not len(arcs.source):
        return path, EMPTY_LATTICE

    acoustic = (arcs.score - arcs.language - search.word_bonus * (arcs.word != NONE)) / scale
    # An arc with neither frames nor a word leads to the end, and becomes its source's final cost.
    ending = (arcs.frames == 0) & (arcs.word == NONE)
    start, kept = arcs.source.max(), ~ending
    final_graph = np.append(0.0, np.full(start, np.inf))
    final_graph[arcs.source[ending]] = -arcs.language[ending]
    return path, LatticeArrays(
        source=arcs.source[kept],
        target=arcs.target[kept],
        word=arcs.word[kept] + 1,
        graph=-arcs.language[kept],
        acoustic=-acoustic[kept],
        frames=arcs.frames[kept],
        final_graph=final_graph,
        final_acoustic=np.zeros(start + 1),
        transitions=ids.of_frames(arcs.transitions) if ids else arcs.transitions,
        start=start,
    )
