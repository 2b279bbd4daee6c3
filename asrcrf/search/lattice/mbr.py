"""Minimum-Bayes-risk decoding, with word confidences and a confusion network.

This is the method of Xu, Povey, Mangu and Zhu (2011). The hypothesis has a gap before, between and
after its words. All paths are aligned with those slots at once, each slot takes its likeliest
word, and that repeats until nothing changes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.errors import InputError
from asrcrf.search.lattice.paths import Posteriors, forward_backward, viterbi
from asrcrf.search.lattice.scales import UNSCALED, Scales

MAXIMUM_CELLS = 1 << 27
_MAX_ROUNDS = 100
_INSERTION = 1 + 1e-5  # Of equal alignments, this prefers one that puts a word in a gap.
_TIE = 1e-9
_MATCH, _SKIP_ARC, _SKIP_SLOT = range(3)


class Consensus(NamedTuple):
    tokens: tuple[Token, ...]  # with expected times, which mean something if word-aligned
    risk: float  # an upper bound on the expected number of word errors
    slot_words: np.ndarray  # (candidates,) indices into the lattices' words
    slot_posteriors: np.ndarray  # (slots, candidates): the confusion network


class _Arcs(NamedTuple):
    """One lattice, whose endings are wordless arcs to one more node."""

    source: np.ndarray
    target: np.ndarray
    word: np.ndarray  # among the lattice's own candidates
    share: np.ndarray  # the arc's part of the probability that reaches its target
    node_time: np.ndarray


def consensus(
    lattices: Lattices, scales: Scales = UNSCALED, minimise_risk: bool = True
) -> Iterator[Consensus]:
    """One for each lattice. Without `minimise_risk`, the words are those of the best path."""
    scores = scales.scores(lattices)
    posteriors, best = forward_backward(lattices.graph, *scores), viterbi(lattices.graph, *scores)
    for place, key in enumerate(lattices.ids):
        arcs, candidates = _arcs(lattices, posteriors, place)
        path = best.arcs[best.first[place] : best.first[place + 1]]
        chosen = np.searchsorted(candidates, lattices.arc_word[path])
        for _ in range(_MAX_ROUNDS):
            slots = np.zeros(2 * np.count_nonzero(chosen) + 1, np.int64)
            slots[1::2] = chosen[chosen != EPSILON]
            if len(slots) * max(len(arcs.word), len(candidates)) > MAXIMUM_CELLS:
                raise InputError(f"lattice {key} is too large; prune it or cut the utterance")
            sums = np.zeros((3, len(slots), len(candidates)))
            risk = _align(arcs, slots, sums)
            is_top = sums[0] > sums[0].max(axis=1, keepdims=True) - _TIE
            last_top = len(candidates) - 1 - is_top[:, ::-1].argmax(axis=1)  # As Kaldi breaks ties.
            chosen = last_top if minimise_risk else slots
            if not minimise_risk or is_top[np.arange(len(slots)), slots].all():
                break
        filled = np.flatnonzero(chosen)
        confidence, starts, ends = sums[:, filled, chosen[filled]]
        seconds = lattices.frame_shift / np.maximum(confidence, np.finfo(float).tiny)
        spans = _without_overlap((starts * seconds).tolist(), (ends * seconds).tolist())
        words = [lattices.words[word] for word in candidates[chosen[filled]]]
        tokens = map(Token, *spans, words, np.minimum(confidence, 1).tolist())
        yield Consensus(tuple(tokens), risk, candidates, sums[0])


def _arcs(lattices: Lattices, posteriors: Posteriors, place: int) -> tuple[_Arcs, np.ndarray]:
    start, end = lattices.first_node[place : place + 2]
    own = slice(*lattices.first_arc[place : place + 2])
    endings = np.flatnonzero(posteriors.final[start:end])
    source = np.concatenate([lattices.arc_source[own] - start, endings])
    target = np.concatenate([lattices.arc_target[own] - start, np.full(len(endings), end - start)])
    words = np.concatenate([lattices.arc_word[own], np.zeros(len(endings) + 1, np.int32)])
    candidates, word = np.unique(words, return_inverse=True)
    mass = np.concatenate([posteriors.arc[own], posteriors.final[start + endings]])
    arriving = np.bincount(target, mass)[target]
    share = np.divide(mass, arriving, out=np.zeros(len(mass)), where=arriving > 0)
    times = lattices.node_time[start:end]
    return _Arcs(
        source, target, word[:-1], share, np.append(times, times.max(initial=0))
    ), candidates


def _without_overlap(starts: list[float], ends: list[float]) -> tuple[list[float], list[float]]:
    """Starts and durations. Neighbours that overlap share their joint span in proportion."""
    for word in range(1, len(starts)):
        if ends[word - 1] > starts[word]:
            left = max(min(starts[word - 1 : word + 1]), ends[word - 2] if word > 1 else 0.0)
            right = max(ends[word - 1 : word + 1])
            earlier, later = ends[word - 1] - starts[word - 1], ends[word] - starts[word]
            middle = left + (right - left) * (earlier / (earlier + later) if earlier > 0 else 0)
            starts[word - 1 : word + 1], ends[word - 1 : word + 1] = (left, middle), (middle, right)
    return starts, [max(end - start, 0.0) for start, end in zip(starts, ends, strict=True)]


@kernel
def _align(arcs: _Arcs, slots: np.ndarray, sums: np.ndarray) -> float:
    """Return the risk, and add to `sums` (3, slots, candidates): mass, and mass by start and end.

    distance[n, q] is the expected edit distance from the paths into node n to the first q slots:
    the mean over the arcs into n of the usual recurrence. Mass then flows back along its choices.
    """
    last = len(slots)
    distance = np.zeros((len(arcs.node_time), last + 1))
    moves, row = np.empty((len(arcs.word), last + 1), np.uint8), np.empty(last + 1)
    for slot in range(last):
        distance[0, slot + 1] = distance[0, slot] + (slots[slot] != EPSILON)
    for arc in range(len(arcs.word)):
        before, after, word = distance[arcs.source[arc]], distance[arcs.target[arc]], arcs.word[arc]
        insertion = _INSERTION * (word != EPSILON)
        cost = before[0] + insertion
        after[0] += arcs.share[arc] * cost
        for slot in range(last):
            matched, inserted = before[slot] + (word != slots[slot]), before[slot + 1] + insertion
            cost = min(min(matched, inserted), cost + (slots[slot] != EPSILON))
            move = _MATCH if cost == matched else _SKIP_ARC if cost == inserted else _SKIP_SLOT
            moves[arc, slot + 1] = move
            after[slot + 1] += arcs.share[arc] * cost
    flow = np.zeros(distance.shape)
    flow[-1, last] = 1.0
    for arc in range(len(arcs.word) - 1, -1, -1):
        source, target = arcs.source[arc], arcs.target[arc]
        for column in range(last + 1):
            row[column] = arcs.share[arc] * flow[target, column]
        for slot in range(last - 1, -1, -1):
            mass, move = row[slot + 1], moves[arc, slot + 1]
            if move == _SKIP_ARC:
                flow[source, slot + 1] += mass
                continue
            if move == _MATCH:
                flow[source, slot] += mass
            else:
                row[slot] += mass
            word = arcs.word[arc] if move == _MATCH else EPSILON
            sums[0, slot, word] += mass
            sums[1, slot, word] += mass * arcs.node_time[source]
            sums[2, slot, word] += mass * arcs.node_time[target]
        flow[source, 0] += row[0]
    for slot in range(last - 1, -1, -1):
        sums[0, slot, EPSILON] += flow[0, slot + 1]
        flow[0, slot] += flow[0, slot + 1]
    return distance[-1, last]
