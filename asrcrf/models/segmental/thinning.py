"""Keep deep lattices to a size that language models can expand."""

from itertools import pairwise

import numpy as np

from asrcrf.data.lattice import Lattices
from asrcrf.search.lattice.paths import best_scores
from asrcrf.search.lattice.pruning import prune
from asrcrf.search.lattice.scales import Scales

_LEAST_SECONDS = 2  # A shorter utterance keeps as many arcs as one of this length.


def thin(lattices: Lattices, arcs_per_second: int, scales: Scales) -> Lattices:
    """Give each lattice the beam that leaves it about that many arcs, if it has more."""
    seconds = np.maximum(lattices.lengths * lattices.frame_shift, _LEAST_SECONDS)
    room = (arcs_per_second * seconds).astype(np.int64)
    if not lattices.arc_frames.any() or (np.diff(lattices.first_arc) <= room).all():
        return lattices
    arcs, endings = scales.scores(lattices)
    before, after = best_scores(lattices.graph, arcs, endings)
    through = before[lattices.arc_source] + arcs + after[lattices.arc_target]
    beams = np.full(len(lattices), np.inf)
    for place, (first, last) in enumerate(pairwise(lattices.first_arc.tolist())):
        if last - first > room[place]:
            shortfall = through[first:last].max() - through[first:last]
            beams[place] = np.partition(shortfall, room[place])[room[place]]
    return prune(lattices, beams[lattices.node_lattice], scales)
