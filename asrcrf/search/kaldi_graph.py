"""Kaldi's decoding graph, HCLG, as a graph of HMM states.

An arc of HCLG reads a frame of an HMM state and already names the way out of it; the state's
self-loop waits at the arc's target. So each pair (target, transition id) becomes a node that
reads a column, and the arcs that leave the node take that transition. Where it ends a phone, they
pass through a junction, as in every other graph here.
"""

import numpy as np

from asrcrf.data.fst import Fst
from asrcrf.data.ragged import offsets, owned_ranges
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns, epsilon_order
from asrcrf.search.graph import Graph, sorted_graph
from asrcrf.search.topology import HmmSet
from asrcrf.search.transition_ids import KaldiIds


def graph_of_hclg(fst: Fst, hmms: HmmSet, transition_weights: np.ndarray) -> Graph:
    """Paths score as in `fst` once `transition_weights` are added. Words count from 0, not 1."""
    ids = KaldiIds(hmms)
    ids.require_expressible()
    transition = ids.transition
    if (highest := fst.arcs["input"].max(initial=0)) >= len(transition):
        raise InputError(
            f"it has the transition id {highest}, but the model's end at {len(transition) - 1}; "
            "give the graph that was made for this model"
        )
    leaves, enters = hmms.transitions[transition].T
    hmm = hmms.transition_hmm[transition]
    marks = hmms.variants[hmms.hmm_variant[hmm], 1] if len(hmms.variants) else 0 * hmm
    entry = np.flatnonzero(hmms.transitions[:, 0] == NONE)[hmm]
    entry[leaves != hmms.first_state[hmm]] = NONE

    table, states = _with_start_and_end(fst), len(fst.final_cost) + 2
    is_loop = (table["label"] > 0) & (leaves == enters)[table["label"]]
    loops, steps = table[is_loop], table[~is_loop]
    reads = steps["label"] > 0
    keys = steps["target"][reads].astype(np.int64) * len(transition) + steps["label"][reads]
    keys, node_of_arc = np.unique(keys, return_inverse=True)
    node_state, node_id = np.divmod(keys, len(transition))
    nodes, column = states + np.arange(len(keys)), hmms.state_column[leaves[node_id]]
    steps["target"][reads] = nodes[node_of_arc]

    node, staying = _leaving(loops, node_state, states)
    if (staying["source"] != staying["target"]).any() or not np.array_equal(
        hmms.state_column[leaves[staying["label"]]], column[node]
    ):
        raise InputError(
            "its self-loops do not fit the model; give the graph that utils/mkgraph.sh made for "
            "this model, without --reorder=false"
        )
    staying["source"] = staying["target"] = nodes[node]
    staying["label"] = transition[staying["label"]]

    ends = enters[node_id] == NONE
    node, moving = _leaving(steps, node_state[~ends], states)
    moving["source"], moving["label"] = nodes[~ends][node], transition[node_id[~ends][node]]
    exits = arc_columns(
        nodes[ends],
        target=node_state[ends],
        label=transition[node_id[ends]],
        marks=marks[node_id[ends]] & WORD_END,
    )

    is_junction = np.zeros(states, bool)
    is_junction[[0, -1]] = is_junction[exits["target"]] = True
    is_junction[steps["target"][~reads]] = True
    onward = steps[is_junction[steps["source"]]]
    begins = entry[onward["label"]] != NONE
    onward["marks"] = begins * marks[onward["label"]] & WORD_BEGIN
    onward["label"] = entry[onward["label"]]

    arcs = np.concatenate([onward, staying, moving, exits])
    arcs["weight"] -= np.append(transition_weights, 0.0)[arcs["label"]]
    return _renumbered(arcs, is_junction, column)


def _with_start_and_end(fst: Fst) -> np.ndarray:
    """Arcs sorted by source and labelled with transition ids, between two further states."""
    arcs, final = fst.arcs, np.flatnonzero(fst.final_cost < np.inf)
    table = np.concatenate(
        [
            arc_columns(np.zeros(1), target=fst.start + 1, label=0),
            arc_columns(
                fst.source + 1,
                target=arcs["target"] + 1,
                label=arcs["input"],
                word=arcs["output"] - 1,
                weight=-arcs["cost"],
            ),
            arc_columns(
                final + 1, target=len(fst.final_cost) + 1, label=0, weight=-fst.final_cost[final]
            ),
        ]
    )
    return table[np.argsort(table["source"], kind="stable")]


def _leaving(arcs: np.ndarray, sources: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the arcs out of each of `sources`, and for each copy the place of its source."""
    counts = np.bincount(arcs["source"], minlength=states)
    owner, place = owned_ranges(offsets(counts)[sources], counts[sources])
    return owner, arcs[place]


def _renumbered(arcs: np.ndarray, is_junction: np.ndarray, column: np.ndarray) -> Graph:
    """Put the start first, then the nodes with columns, then the junctions in their order."""
    states = len(is_junction)
    epsilons = arcs[(arcs["source"] < states) & (arcs["target"] < states)]
    try:
        order = epsilon_order(epsilons, states - 1)
    except ValueError as error:
        raise InputError(f"{error}; make it again with utils/mkgraph.sh") from None
    order = order[is_junction[order]]
    order = np.concatenate([order[:1], states + np.arange(len(column)), order[1:]])
    number = np.zeros(states + len(column), np.int32)
    number[order] = np.arange(len(order))
    arcs["source"], arcs["target"] = number[arcs["source"]], number[arcs["target"]]
    return sorted_graph(arcs, np.append(np.full(states, NONE, np.int32), column)[order])
