"""The state graph of all phone strings, also where HMMs depend on the position in the word.

Telling every position of every neighbour apart would take sixteen times as many pairs of phones.
So positions are left open: a path remembers only which phones meet, and an HMM may stand wherever
some positions of those phones call for it. Each HMM then needs one copy of its states, and every
path of every transcript is still there, exactly once.
"""

from collections.abc import Iterable

import numpy as np

from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns
from asrcrf.search.graph import Graph, expand, expand_hmms
from asrcrf.search.phone_bigram import phone_loop
from asrcrf.search.topology import NO_WORD, HmmSet


def hmm_loop(hmms: HmmSet, transcripts: Iterable[Graph] | None = None) -> Graph:
    """Each phone is also written as a word, and has its bigram feature.

    Positions multiply the HMMs, so where they matter, `transcripts` may be given: an HMM then
    follows only the phones that it follows in one of those graphs.
    """
    phones = len(hmms.phones)
    if not len(hmms.variants):
        return expand(phone_loop(phones), hmms)
    follows, precedes = _neighbours(hmms)
    if transcripts is not None:
        follows, pairs = _taken(hmms, transcripts)
        precedes &= pairs[hmms.hmm_phone] & follows.any(axis=1, keepdims=True)

    # The nodes are the start, one after each HMM, one for each pair of phones, and the end.
    edge, first_pair, end = phones, 1 + len(follows), 1 + len(follows) + (phones + 1) ** 2
    entered, before = np.nonzero(follows)
    left, after = np.nonzero(precedes)
    phone = hmms.hmm_phone[entered]
    entering, leaving = before * (phones + 1) + phone, hmms.hmm_phone[left] * (phones + 1) + after
    starting = edge * (phones + 1) + np.arange(phones + 1)
    ending = np.arange(phones + 1) * (phones + 1) + edge
    parts = [
        arc_columns(np.zeros_like(starting), target=first_pair + starting),
        arc_columns(
            first_pair + entering,
            target=1 + entered,
            label=entered,
            word=phone,
            marks=WORD_BEGIN | WORD_END,
            feature=entering,
        ),
        arc_columns(1 + left, target=first_pair + leaving),
        arc_columns(first_pair + ending, target=end, feature=ending),
    ]
    arcs = np.concatenate(parts)
    arcs = arcs[(arcs["source"] == 0) | np.isin(arcs["source"], arcs["target"])]
    nodes = np.union1d(arcs["source"], arcs["target"])
    arcs["source"], arcs["target"] = np.searchsorted(nodes, [arcs["source"], arcs["target"]])
    return expand_hmms(arcs, hmms)


def _neighbours(hmms: HmmSet) -> tuple[np.ndarray, np.ndarray]:
    """Twice (hmms, phones + 1): the phones that can come before each HMM, and after it."""
    phone = np.append(hmms.variants[:, 0], len(hmms.phones))
    position = np.append(hmms.variants[:, 1], WORD_BEGIN | WORD_END)
    # A word begins exactly where one has ended. The phone of a pause may also lie inside a word.
    can_meet = (position[:, None] & WORD_END != 0) == (position & WORD_BEGIN != 0)
    can_meet |= (position[:, None] == NO_WORD) | (position == NO_WORD)
    follows, precedes = np.zeros((2, len(hmms.hmm_phone), len(hmms.phones) + 1), bool)
    for variant in range(len(hmms.variants)):
        lefts, rights = np.flatnonzero(can_meet[:, variant]), np.flatnonzero(can_meet[variant])
        chosen = np.broadcast_to(hmms.tying[:, variant], can_meet.shape)[np.ix_(lefts, rights)]
        follows[chosen, phone[lefts, None]] = precedes[chosen, phone[rights]] = True
    return follows, precedes


def _taken(hmms: HmmSet, transcripts: Iterable[Graph]) -> tuple[np.ndarray, np.ndarray]:
    """The phones that come before each HMM in these graphs, and the pairs of phones that meet."""
    edges = len(hmms.phones) + 1
    follows, pairs = np.zeros((len(hmms.hmm_phone), edges), bool), np.zeros((edges, edges), bool)
    for graph in transcripts:
        arcs = graph.arcs[graph.arcs["feature"] != NONE]
        pairs.flat[arcs["feature"]] = True
        entries = arcs[arcs["label"] != NONE]
        follows[hmms.transition_hmm[entries["label"]], entries["feature"] // edges] = True
    return follows, pairs
