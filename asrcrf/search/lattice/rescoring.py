"""Apply an n-gram model to lattices exactly, by giving each node one history."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import ARC_ARRAYS, EPSILON, NODE_ARRAYS, Lattices
from asrcrf.data.lattice_words import is_numbered
from asrcrf.data.ngram import LOG_10, SENTENCE_MARKS, NgramModel
from asrcrf.data.spelling import Speller
from asrcrf.errors import InputError
from asrcrf.search.backoff import NO_WORD, backoff_automaton, expand_graph
from asrcrf.search.perplexity import UNKNOWN_LOG10

MAXIMUM_ARCS = 1 << 27
_UNKNOWN = -1


class Expansion(NamedTuple):
    """The same paths with the same costs, through nodes that each have one LM state."""

    lattices: Lattices
    node_origin: np.ndarray  # (nodes,) the node of the original set
    node_state: np.ndarray  # (nodes,) the automaton's state
    arc_origin: np.ndarray  # (arcs,) the arc of the original set
    lm_arc: np.ndarray  # (arcs,) the automaton's arc; -1 for no word, or one that was penalised
    lm_score: np.ndarray  # (arcs,) log P(word | state), back-off included; 0 for no word
    final_lm_score: np.ndarray  # (nodes,) log P(</s> | state), whether or not the node is final


class LatticeLm:
    """A model made ready for lattices. A word that it lacks is scored as `<unk>`.

    If it lacks that too, the word has probability `10 ** unknown_log10` and ends the history.
    """

    def __init__(self, model: NgramModel, unknown_log10: float = UNKNOWN_LOG10) -> None:
        self.model, self.unknown_log10 = model, unknown_log10
        self.automaton = backoff_automaton(model)
        self._speller = Speller(model.word_index)

    def unknown_words(self, lattices: Lattices) -> Counter[str]:
        """The number of arcs with each word that the model lacks."""
        counts, is_unknown = lattices.word_counts, self._indices(lattices) == _UNKNOWN
        return Counter({lattices.words[n]: int(counts[n]) for n in np.flatnonzero(is_unknown)})

    def expand(self, lattices: Lattices) -> Expansion:
        indices = self._indices(lattices)
        if self.model.unknown_index is not None:
            indices[indices == _UNKNOWN] = self.model.unknown_index
        nodes, arcs, weights = self._pair(lattices, indices[lattices.arc_word])
        (node_origin, node_state), (arc_origin, lm_arc, source, target) = (
            nodes.T.copy(),
            arcs.T.copy(),
        )
        arrays = {name: getattr(lattices, name)[node_origin] for name in NODE_ARRAYS}
        arrays |= {name: getattr(lattices, name)[arc_origin] for name in ARC_ARRAYS}
        first_node = np.searchsorted(node_origin, lattices.first_node)
        arrays |= {"first_node": first_node, "first_arc": np.searchsorted(source, first_node)}
        arrays |= {"arc_source": source, "arc_target": target}
        penalty, endings = self.unknown_log10 * LOG_10, self.automaton.final_weight[node_state]
        return Expansion(
            replace(lattices, **arrays),
            node_origin,
            node_state,
            arc_origin,
            lm_arc,
            np.where(weights > -np.inf, weights, penalty),
            np.where(endings > -np.inf, endings, penalty),
        )

    def _indices(self, lattices: Lattices) -> np.ndarray:
        """The model's index of each word in the lattices' table that is in use."""
        indices = np.full(len(lattices.words), NO_WORD, np.int32)
        for number in np.flatnonzero(lattices.word_counts).tolist():
            word = lattices.words[number]
            if number != EPSILON and word not in SENTENCE_MARKS:
                indices[number] = self.model.word_index.get(
                    self._speller.find(word) or "", _UNKNOWN
                )
        if indices.max() == _UNKNOWN and is_numbered(lattices):
            raise InputError("the lattices' words are numbers; give their words.txt with --words")
        return indices

    def _pair(self, lattices: Lattices, words: np.ndarray) -> tuple[np.ndarray, ...]:
        room = min(4 * len(words), MAXIMUM_ARCS)
        while True:
            nodes, arcs = (
                np.empty((room + len(lattices), 2), np.int32),
                np.empty((room, 4), np.int32),
            )
            latest, weights = np.zeros(len(self.automaton.final_weight), np.int32), np.empty(room)
            node_count, arc_count = expand_graph(
                self.automaton, lattices.graph, words, latest, nodes, arcs, weights
            )
            if node_count >= 0:
                return nodes[:node_count], arcs[:arc_count], weights[:arc_count]
            if room == MAXIMUM_ARCS:
                largest = lattices.ids[np.diff(lattices.first_arc).argmax()]
                raise InputError(
                    f"with this LM, lattices such as {largest} grow past {MAXIMUM_ARCS:,} arcs; "
                    "prune them first"
                )
            room = min(4 * room, MAXIMUM_ARCS)


def rescore(lattices: Lattices, models: Iterable[tuple[LatticeLm, float]]) -> Lattices:
    """Add each model's cost, times its scale, to the graph costs. A scale of -1 takes one out."""
    arc_change, final_change = np.zeros(len(lattices.arc_word)), np.zeros(len(lattices.node_time))
    for model, scale in models:
        expansion = model.expand(lattices)
        lattices = expansion.lattices
        arc_change = arc_change[expansion.arc_origin] - scale * expansion.lm_score
        final_change = final_change[expansion.node_origin] - scale * expansion.final_lm_score
    return replace(
        lattices,
        arc_graph=lattices.arc_graph + arc_change,
        final_graph=lattices.final_graph + final_change,
    )
