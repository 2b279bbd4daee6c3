"""From a graph of HMMs to the arcs between their states.

Arcs that take the same HMM to the same node share one copy of its states, so a phone bigram costs
one copy per phone. A copy sits just before that node, which keeps the nodes of a transcript in the
order of time. A large graph has tens of millions of arcs, so each is written once, in its place.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.search.arcs import ARC, NONE, WORD_BEGIN, WORD_END, end_node, sort_epsilons
from asrcrf.search.topology import HmmSet


class _Copies(NamedTuple):
    """Of HMMs, in the order of the junctions that they lead to."""

    junction: np.ndarray
    hmm: np.ndarray
    end_mark: np.ndarray
    offset: np.ndarray  # from the number of a state to that of its node


class _Ways(NamedTuple):
    """An `HmmSet`, with each HMM's transitions in the order of their arcs: entries come first."""

    first_state: np.ndarray
    state_column: np.ndarray
    first_transition: np.ndarray
    first_inside: np.ndarray  # (hmms,): where the entries end
    transitions: np.ndarray  # (transitions, 3): the state left, the state entered, and the id


def lay_out_states(hmm_arcs: np.ndarray, hmms: HmmSet) -> tuple[np.ndarray, np.ndarray]:
    """The arcs and the columns of a `Graph`."""
    arcs, ways = sort_epsilons(hmm_arcs), _ways(hmms)
    spoken, junctions = arcs["label"] != NONE, end_node(arcs) + 1
    if arcs["source"].min() < 0 or arcs["source"].max() >= junctions:
        raise ValueError("an arc leaves a node that the graph lacks")
    shape = (junctions, len(hmms.hmm_phone), WORD_END + 1)
    parts = (arcs["target"][spoken], arcs["label"][spoken], arcs["marks"][spoken] & WORD_END)
    copy_of_arc = np.full(len(arcs), NONE, np.int32)
    keys, copy_of_arc[spoken] = np.unique(np.ravel_multi_index(parts, shape), return_inverse=True)
    junction, hmm, end_mark = np.array(np.unravel_index(keys, shape), np.int32)

    # One new start node comes first, since phones may lead back into the old one.
    sizes = np.diff(hmms.first_state)[hmm]
    node = np.cumsum(np.bincount(junction, sizes, junctions).astype(int) + 1)
    offset = np.cumsum(sizes) - sizes + junction + 1 - hmms.first_state[hmm]
    entries = (ways.first_inside - ways.first_transition[:-1])[arcs["label"][spoken]].sum()
    inside = (ways.first_transition[1:] - ways.first_inside)[hmm].sum()
    laid = np.empty(1 + entries + inside + np.count_nonzero(~spoken), ARC)
    column = np.full(node[-1] + 1, NONE, np.int32)
    order = np.argsort(2 * arcs["source"].astype(np.int64) + ~spoken, kind="stable")
    copies = _Copies(junction, hmm, end_mark, offset)
    _lay_out(arcs, order, copy_of_arc, node, copies, ways, laid, column)
    return laid, column


@lru_cache(maxsize=2)  # It grows with the model, and each transcript's graph needs it.
def _ways(hmms: HmmSet) -> _Ways:
    left, entered = hmms.transitions.T
    order = np.lexsort((entered == NONE, left, hmms.transition_hmm))
    entries = np.bincount(hmms.transition_hmm[left == NONE], minlength=len(hmms.hmm_phone))
    return _Ways(
        hmms.first_state,
        hmms.state_column,
        hmms.first_transition,
        hmms.first_transition[:-1] + entries,
        np.column_stack([hmms.transitions[order], order]),
    )


@kernel
def _lay_out(
    arcs: np.ndarray,
    order: np.ndarray,
    copy_of_arc: np.ndarray,
    node: np.ndarray,
    copies: _Copies,
    ways: _Ways,
    laid: np.ndarray,
    column: np.ndarray,
) -> None:
    """Fill `laid` and `column`. `node` is the new number of each junction."""
    _set(laid[0], 0, node[0], NONE, 0)
    count, copy, place = 1, 0, 0
    for junction in range(len(node)):
        while copy < len(copies.hmm) and copies.junction[copy] == junction:
            hmm, offset = copies.hmm[copy], copies.offset[copy]
            for state in range(ways.first_state[hmm], ways.first_state[hmm + 1]):
                column[state + offset] = ways.state_column[state]
            for way in range(ways.first_inside[hmm], ways.first_transition[hmm + 1]):
                left, entered, label = ways.transitions[way]
                exits = entered == NONE
                target = node[junction] if exits else entered + offset
                _set(laid[count], left + offset, target, label, exits * copies.end_mark[copy])
                count += 1
            copy += 1

        while place < len(order) and arcs[order[place]].source == junction:
            arc = arcs[order[place]]
            if arc.label == NONE:
                laid[count] = arc
                laid[count].source, laid[count].target = node[junction], node[arc.target]
                count += 1
            else:
                for way in range(ways.first_transition[arc.label], ways.first_inside[arc.label]):
                    _, entered, label = ways.transitions[way]
                    laid[count] = arc
                    laid[count].source, laid[count].label = node[junction], label
                    laid[count].target = entered + copies.offset[copy_of_arc[order[place]]]
                    laid[count].marks = arc.marks & WORD_BEGIN
                    count += 1
            place += 1


@subroutine
def _set(arc: np.record, source: int, target: int, label: int, marks: int) -> None:
    arc.source, arc.target, arc.label, arc.marks = source, target, label, marks
    arc.word, arc.feature, arc.weight = NONE, NONE, 0.0
