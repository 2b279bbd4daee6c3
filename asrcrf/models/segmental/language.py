"""Features of a language model: its score, and an indicator for each of its arcs."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from asrcrf.data.ngram import SENTENCE_END, SENTENCE_START
from asrcrf.models.segmental.design import Table, indicators, measure
from asrcrf.search.backoff import ROOT
from asrcrf.search.lattice.rescoring import Expansion, LatticeLm


def lm_score_table(name: str, expansion: Expansion) -> Table:
    endings = np.where(expansion.lattices.is_final, expansion.final_lm_score, 0)
    return measure(name, np.append(expansion.lm_score, endings))


def lm_arc_tables(lm: LatticeLm, expansion: Expansion) -> Iterator[Table]:
    """The n-gram that takes each word, after any backing off, and each history that ends."""
    automaton = lm.automaton
    # States are sorted by length, so the first arc into one comes from its own history.
    entered_by = np.empty(len(automaton.final_weight), np.int32)
    entered_by[automaton.arc_target[::-1]] = np.arange(len(automaton.arc_target))[::-1]

    def ngram(arc: int) -> str:
        source = int(automaton.first_arc.searchsorted(np.int32(arc), "right")) - 1
        return history(source) + lm.model.words[automaton.arc_word[arc]]

    @cache
    def history(state: int) -> str:
        if state == ROOT:
            return ""
        return f"{SENTENCE_START if state == automaton.start else ngram(entered_by[state])} "

    arcs, which = _used(expansion.lm_arc)
    yield indicators([f"lm-arc {ngram(arc)}" for arc in arcs], which)
    states, which = _used(np.where(expansion.lattices.is_final, expansion.node_state, -1))
    names = [f"lm-arc {history(state)}{SENTENCE_END}" for state in states]
    yield indicators(names, np.append(np.full(len(expansion.lm_arc), -1), which))


def _used(numbers: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The distinct numbers other than -1, and the place of each number among them, or -1."""
    used, which = np.unique(np.append(numbers, -1), return_inverse=True)
    return used[1:].tolist(), which[:-1] - 1
