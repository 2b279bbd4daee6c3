"""From a graph of phones to a graph of context-dependent HMMs."""

import numpy as np

from asrcrf.search.arcs import NONE, arc_columns, end_node

Indices = np.ndarray | int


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
    hmm = np.where(speaks, tying[left, phone[arc], right], NONE)

    # Next phones that give an arc the same HMM share one copy of it, and part ways at a fork.
    served = np.packbits(tying[left, phone[arc]] == hmm[:, None], axis=1)
    fork = number_rows(hmm, *served.T)
    forks = int(fork.max()) + 1

    def copy_of(node: Indices, left: Indices, right: Indices) -> np.ndarray:
        return fork_of(node, forks + left * rights + right)

    def fork_of(node: Indices, fork: Indices) -> np.ndarray:
        return np.asarray(node, np.int64) * (forks + lefts * rights) + fork

    leaving = copy_of(source[arc], left, np.where(speaks, as_right[arc], right))
    arriving = copy_of(target[arc], np.where(speaks, as_left[arc], left), right)
    entering = np.where(speaks, fork_of(target[arc], fork), arriving)
    kept = np.unique(number_rows(arc, leaving, entering), return_index=True)[1]
    parting = np.unique(number_rows(entering, arriving), return_index=True)[1]
    parting = parting[speaks[parting]]
    starts = copy_of(0, lefts - 1, np.flatnonzero(after[0]))
    ends = copy_of(end, np.flatnonzero(before[end]), rights - 1)

    used = np.unique(np.concatenate([leaving, entering, arriving, starts, ends]))
    leaving, entering, arriving, starts, ends = (
        np.searchsorted(used, nodes) + 1 for nodes in (leaving, entering, arriving, starts, ends)
    )
    split = arcs[arc[kept]]
    split["source"], split["target"], split["label"] = leaving[kept], entering[kept], hmm[kept]
    return np.concatenate(
        [
            arc_columns(np.zeros_like(starts), target=starts),
            split,
            arc_columns(entering[parting], target=arriving[parting]),
            arc_columns(ends, target=len(used) + 1),
        ]
    )


def number_rows(*columns: np.ndarray) -> np.ndarray:
    """The same number, from 0 up, for rows that agree in every column."""
    order = np.lexsort(columns)
    differs = np.diff(np.array(columns, np.int64)[:, order]).any(axis=0)
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum(differs)
    return numbers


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
