"""Make lattices smaller, and measure them."""

import numpy as np

from asrcrf.data.lattice import Lattices
from asrcrf.data.lattice_assembly import arrays_of, reassemble
from asrcrf.search.lattice.paths import best_scores
from asrcrf.search.lattice.scales import UNSCALED, Scales

_ROUNDING = 1e-9  # Relative. One path summed in two orders must not fall outside a beam of 0.


def prune(lattices: Lattices, beam: float | np.ndarray, scales: Scales = UNSCALED) -> Lattices:
    """Keep the arcs and endings of paths within `beam` of the best. Costs stay unscaled."""
    arc_scores, final_scores = scales.scores(lattices)
    before, after = best_scores(lattices.graph, arc_scores, final_scores)
    best = after[lattices.first_node[lattices.node_lattice]]
    floor = best - beam - _ROUNDING * (1 + np.abs(best))
    through = before[lattices.arc_source] + arc_scores + after[lattices.arc_target]
    kept = arrays_of(lattices, np.flatnonzero(through >= floor[lattices.arc_source]))
    final_graph = np.where(before + final_scores >= floor, lattices.final_graph, np.inf)
    return reassemble(lattices, kept._replace(final_graph=final_graph))


def depths(lattices: Lattices) -> np.ndarray:
    """(lattices,) the mean number of arcs that cover a frame; 1 where there are no frames."""
    covered = np.bincount(lattices.arc_lattice, lattices.arc_frames, len(lattices))
    lengths = lattices.lengths
    return np.where(lengths > 0, covered / np.maximum(lengths, 1), 1.0)
