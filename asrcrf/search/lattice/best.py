"""Best paths, and what paths say: words, timed words, or lattices of one path."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import arrays_of, assemble
from asrcrf.data.lattice_timing import require_word_aligned
from asrcrf.data.ragged import offsets
from asrcrf.search.lattice.paths import Paths, viterbi
from asrcrf.search.lattice.scales import UNSCALED, Scales


def best_paths(lattices: Lattices, scales: Scales = UNSCALED) -> Paths:
    return viterbi(lattices.graph, *scales.scores(lattices))


def best_words(lattices: Lattices, scales: Scales = UNSCALED) -> dict[str, tuple[str, ...]]:
    """The words of each best path. An empty lattice has none."""
    return dict(zip(lattices.ids, path_words(lattices, best_paths(lattices, scales)), strict=True))


def path_words(lattices: Lattices, paths: Paths) -> list[tuple[str, ...]]:
    arcs, first = _word_arcs(lattices, paths)
    words = tuple(map(lattices.words.__getitem__, lattices.arc_word[arcs].tolist()))
    return [words[start:end] for start, end in pairwise(first)]


def path_tokens(lattices: Lattices, paths: Paths) -> list[tuple[Token, ...]]:
    """Each path's words with their times, for a CTM."""
    require_word_aligned(lattices)
    arcs, first = _word_arcs(lattices, paths)
    starts = lattices.node_time[lattices.arc_source[arcs]] * lattices.frame_shift
    durations = lattices.arc_frames[arcs] * lattices.frame_shift
    words = map(lattices.words.__getitem__, lattices.arc_word[arcs].tolist())
    tokens = tuple(map(Token, starts.tolist(), durations.tolist(), words))
    return [tokens[start:end] for start, end in pairwise(first)]


def path_lattices(lattices: Lattices, paths: Paths, ids: Sequence[str]) -> Lattices:
    """A lattice for each path, with its unscaled costs."""
    lengths, exists = np.diff(paths.first), paths.end >= 0
    first_node = offsets(lengths + exists)
    source = np.arange(len(paths.arcs)) + np.repeat(first_node[:-1] - paths.first[:-1], lengths)
    final_graph, final_acoustic = np.full((2, first_node[-1]), np.inf)
    final_graph[first_node[1:][exists] - 1] = lattices.final_graph[paths.end[exists]]
    final_acoustic[first_node[1:][exists] - 1] = lattices.final_acoustic[paths.end[exists]]
    arrays = arrays_of(lattices, paths.arcs)._replace(
        source=source, target=source + 1, final_graph=final_graph, final_acoustic=final_acoustic
    )
    return assemble(
        ids, lattices.words, first_node, paths.first, arrays, lattices.frame_shift,
        lattices.word_aligned,
    )  # fmt: skip


def _word_arcs(lattices: Lattices, paths: Paths) -> tuple[np.ndarray, list[int]]:
    has_word = lattices.arc_word[paths.arcs] != EPSILON
    return paths.arcs[has_word], offsets(has_word)[paths.first].tolist()
