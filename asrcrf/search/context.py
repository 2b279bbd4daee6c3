"""From a graph of phones to a graph of context-dependent HMMs."""

from typing import NamedTuple

import numpy as np

from asrcrf.data.ragged import distinct, offsets, owned_ranges
from asrcrf.search.arcs import NONE, arc_columns, end_node

Indices = np.ndarray | int


class _Sets(NamedTuple):
    """A set of contexts for each of many owners. Equal sets have one number, and are held once."""

    number: np.ndarray  # (owners,)
    first: np.ndarray  # (sets + 1,): set `s` has `contexts[first[s]:first[s + 1]]`
    contexts: np.ndarray

    def members(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each member of each of these sets: the set's place in `numbers`, and the context."""
        owner, place = owned_ranges(self.first[numbers], np.diff(self.first)[numbers])
        return owner, self.contexts[place]


def choose_hmms(arcs: np.ndarray, tying: np.ndarray) -> np.ndarray:
    """Relabel a phone graph with the HMM that `tying` gives each phone among its neighbours.

    A node splits into one copy for each pair (phone before, phone after). A path thus commits to
    its next phone one step early, and words and marks stay on their own arcs. Next phones that
    give an arc the same HMM share one copy of it, and part ways at a fork. Paths, and their
    scores, correspond one to one.
    """
    if tying.shape[0] == tying.shape[2] == 1:
        relabelled, spoken = arcs.copy(), arcs["label"] != NONE
        relabelled["label"][spoken] = tying[0, arcs["label"][spoken], 0]
        return relabelled
    return _without_idle_nodes(_split(arcs, tying))


def number_rows(*columns: np.ndarray) -> np.ndarray:
    """The same number, from 0 up, for rows that agree in every column."""
    order = np.lexsort(columns)
    differs = np.diff(np.array(columns, np.int64)[:, order]).any(axis=0)
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum(differs)
    return numbers


def _split(arcs: np.ndarray, tying: np.ndarray) -> np.ndarray:
    lefts, _, rights = tying.shape
    source, target, phone, end = arcs["source"], arcs["target"], arcs["label"], end_node(arcs)
    as_left, as_right = np.minimum(phone, lefts - 1), np.minimum(phone, rights - 1)
    before = _neighbours(source, target, as_left, lefts, edge=0)
    after = _neighbours(target, source, as_right, rights, edge=end)

    spoken = np.flatnonzero(phone != NONE)
    owner, left = before.members(before.number[source[spoken]])
    spoken = spoken[owner]
    owner, hmm, served = _choices(tying, left, phone[spoken], after.number[target[spoken]], after)
    spoken, left = spoken[owner], left[owner]

    # Copies and forks alike are (node, what may follow, phone before). Forks sort first.
    forks = len(served.first) - 1
    shape = (end + 1, forks + rights, lefts)

    def copy_of(node: Indices, left: Indices, right: Indices) -> np.ndarray:
        return np.ravel_multi_index((node, forks + right, left), shape)

    is_fork = np.diff(served.first) > 1
    follows = np.where(is_fork, np.arange(forks), forks + served.contexts[served.first[:-1]])
    entering = np.ravel_multi_index(
        (target[spoken], follows[served.number], as_left[spoken]), shape
    )
    leaving = copy_of(source[spoken], left, as_right[spoken])

    forking = distinct(entering[is_fork[served.number]])
    node, fork, left = np.unravel_index(forking, shape)
    owner, right = served.members(fork)
    parting = forking[owner], copy_of(node[owner], left[owner], right)

    silent = np.flatnonzero(phone == NONE)
    pair, left = before.members(before.number[source[silent]])
    owner, right = after.members(after.number[target[silent[pair]]])
    silent, left = silent[pair[owner]], left[owner]
    passing = copy_of(source[silent], left, right), copy_of(target[silent], left, right)

    starts = copy_of(0, lefts - 1, after.members(after.number[:1])[1])
    ends = copy_of(end, before.members(before.number[end:])[1], rights - 1)
    edges = np.append(np.full(len(starts), -1), ends), np.append(starts, 0 * ends + np.prod(shape))

    sources, targets = map(
        np.concatenate, zip((leaving, entering), passing, parting, edges, strict=True)
    )
    plain = np.full(len(parting[0]) + len(edges[0]), len(arcs))
    split = np.append(arcs, arc_columns(np.zeros(1), target=0))[
        np.concatenate([spoken, silent, plain])
    ]
    split["label"][: len(hmm)] = hmm
    used = distinct(np.concatenate([sources, targets]))
    split["source"], split["target"] = used.searchsorted(sources), used.searchsorted(targets)
    return split


def _choices(
    tying: np.ndarray, left: np.ndarray, phone: np.ndarray, following: np.ndarray, after: _Sets
) -> tuple[np.ndarray, np.ndarray, _Sets]:
    """The HMMs of each `phone`, between its `left` and the set `following`, one of `after`'s.

    Returns each choice's place in the arguments, its HMM, and the next phones that it serves.
    """
    shape = (*tying.shape[:2], len(after.first))
    cases, case_of = np.unique(
        np.ravel_multi_index((left, phone, following), shape), return_inverse=True
    )
    left, phone, following = np.unravel_index(cases, shape)
    case, right = after.members(following)
    hmm = tying[left[case], phone[case], right]
    _, leader, choice = np.unique(number_rows(hmm, case), return_index=True, return_inverse=True)
    served = _as_sets(_bit_sets(len(leader), tying.shape[2], choice, right))
    counts = np.bincount(case[leader], minlength=len(cases))
    owner, choice = owned_ranges(offsets(counts)[case_of], counts[case_of])
    return owner, hmm[leader][choice], served._replace(number=served.number[choice])


def _neighbours(
    origin: np.ndarray, node: np.ndarray, context: np.ndarray, contexts: int, edge: int
) -> _Sets:
    """The phones that can be the latest on reaching each node."""
    spoken, nodes = context != NONE, max(origin.max(), node.max()) + 1
    owner, member = np.append(node[spoken], edge), np.append(context[spoken], contexts - 1)
    bits, origin, node = _bit_sets(nodes, contexts, owner, member), origin[~spoken], node[~spoken]
    while (news := bits[origin] & ~bits[node]).any():
        np.bitwise_or.at(bits, node, news)
    return _as_sets(bits)


def _bit_sets(owners: int, contexts: int, owner: np.ndarray, context: np.ndarray) -> np.ndarray:
    """(owners, words of 32 bits): a bit for each `context` of each `owner`."""
    bits = np.zeros((owners, contexts // 32 + 1), "<u4")
    np.bitwise_or.at(bits, (owner, context // 32), np.uint32(1) << (context % 32).astype(np.uint32))
    return bits


def _as_sets(bits: np.ndarray) -> _Sets:
    number = number_rows(*bits.T)
    rows = np.zeros((number.max(initial=-1) + 1, bits.shape[1]), bits.dtype)
    rows[number] = bits
    table = np.unpackbits(rows.view(np.uint8), axis=1, bitorder="little")
    return _Sets(number, offsets(table.sum(axis=1)), np.nonzero(table)[1])


def _without_idle_nodes(arcs: np.ndarray) -> np.ndarray:
    """Merge each node whose one way in does nothing but add a weight into the node before it."""
    source, target, end = arcs["source"], arcs["target"], end_node(arcs)
    idle = (np.bincount(target) == 1)[target] & (target != end)
    for name in ("label", "word", "feature"):
        idle &= arcs[name] == NONE
    parent, weight = np.arange(end + 1), np.zeros(end + 1)
    parent[target[idle]], weight[target[idle]] = source[idle], arcs["weight"][idle]
    while (parent != parent[parent]).any():
        parent, weight = parent[parent], weight + weight[parent]
    number = (np.cumsum(parent == np.arange(end + 1), dtype=np.int32) - 1)[parent]
    arcs = arcs[~idle]
    arcs["weight"] += weight[arcs["source"]]
    arcs["source"], arcs["target"] = number[arcs["source"]], number[arcs["target"]]
    return arcs
