"""From a graph of phones to a graph of context-dependent HMMs."""

import numpy as np
from numpy.typing import ArrayLike

from asrcrf.search.arcs import NONE, arc_columns, end_node


def choose_hmms(arcs: np.ndarray, tying: np.ndarray) -> np.ndarray:
    """Relabel a phone graph with the HMM that `tying` gives each phone among its neighbours.

    A node splits into one copy for each pair (phone before, phone after). A path thus commits to
    its next phone one step early, and words and marks stay on their own arcs. Paths, and their
    scores, correspond one to one.
    """
    lefts, _, rights = tying.shape
    source, target, phone = arcs["source"], arcs["target"], arcs["label"]
    spoken = phone != NONE
    if lefts == rights == 1:
        relabelled = arcs.copy()
        relabelled["label"][spoken] = tying[0, phone[spoken], 0]
        return relabelled

    end = end_node(arcs)
    as_left, as_right = np.minimum(phone, lefts - 1), np.minimum(phone, rights - 1)
    before = _neighbours(source, target, as_left, spoken, lefts, edge=0)
    after = _neighbours(target, source, as_right, spoken, rights, edge=end)

    arc, left = np.nonzero(before[source])
    pair, right = np.nonzero(after[target[arc]])
    arc, left = arc[pair], left[pair]
    speaks = spoken[arc]

    def copy_of(node: ArrayLike, left: ArrayLike, right: ArrayLike) -> np.ndarray:
        return np.ravel_multi_index(
            np.broadcast_arrays(node, left, right), (end + 1, lefts, rights)
        )

    first_phones, last_phones = np.flatnonzero(after[0]), np.flatnonzero(before[end])
    copies = [
        copy_of(source[arc], left, np.where(speaks, as_right[arc], right)),
        copy_of(target[arc], np.where(speaks, as_left[arc], left), right),
        copy_of(0, lefts - 1, first_phones),
        copy_of(end, last_phones, rights - 1),
    ]
    used = np.unique(np.concatenate(copies))
    sources, targets, starts, ends = (np.searchsorted(used, nodes) + 1 for nodes in copies)

    split = arcs[arc]
    split["source"], split["target"] = sources, targets
    split["label"] = np.where(speaks, tying[left, phone[arc], right], NONE)
    return np.concatenate(
        [
            arc_columns(np.zeros_like(starts), target=starts),
            split,
            arc_columns(ends, target=len(used) + 1),
        ]
    )


def _neighbours(
    origin: np.ndarray,
    node: np.ndarray,
    context: np.ndarray,
    spoken: np.ndarray,
    contexts: int,
    edge: int,
) -> np.ndarray:
    """(nodes, contexts): the phones that can be the latest on reaching each node."""
    possible = np.zeros((max(origin.max(), node.max()) + 1, contexts), bool)
    possible[edge, -1] = True
    possible[node[spoken], context[spoken]] = True
    found = 0
    while found < (found := int(possible.sum())):
        np.logical_or.at(possible, node[~spoken], possible[origin[~spoken]])
    return possible
