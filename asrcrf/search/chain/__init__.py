"""Dynamic programmes on a chain: one state at each frame, and one arc between frames."""

from asrcrf.search.chain.paths import best_paths, n_best_paths, ranked_paths
from asrcrf.search.chain.sums import Posteriors, forward_backward
from asrcrf.search.chain.trellis import Arcs, ScoreOverflowError, Trellis

__all__ = [
    "Arcs",
    "Posteriors",
    "ScoreOverflowError",
    "Trellis",
    "best_paths",
    "forward_backward",
    "n_best_paths",
    "ranked_paths",
]
