"""Word-aligned lattices from the trellis of a beam search.

One sweep runs backwards. Each state holds *tails*: ways to finish its word, and then to go on to
the end as well as possible. The trellis knows the best way to each state, so a tail outside the
lattice beam is dropped at once. Where a word or a pause ends, the tails that start there become
lattice arcs. Of tails with the same word and the same next word only the best is kept, so a pair of
words keeps one boundary and not every near miss. Tails to different junctions are never alike,
since other words may follow each.

A graph from Kaldi writes its words apart from their phones. Its lattice is cut after each arc that
writes a word, so that, like Kaldi's own, it is not word-aligned.
"""

from typing import Any, NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END
from asrcrf.search.beam import Trellis
from asrcrf.search.graph import Graph

_MOST_TAILS = 32  # For one state at one frame.
_END = 0  # The lattice node at which all paths end.

_TAIL = np.dtype(
    [
        ("score", np.float64),  # from here to the end of the utterance
        ("language", np.float64),  # the LM's part of it, as far as `target`
        ("target", np.int64),  # the lattice node at the end of the word
        ("trail", np.int64),  # if traced: the first of the linked transitions that lead there
        ("word", np.int32),
        ("next_word", np.int32),
        ("junction", np.int64),  # the graph's node at `target`
    ]
)

# What the sweep knows of a state that has tails.
_HOLDER = np.dtype(
    [
        ("node", np.int64),
        ("begin", np.int64),  # its tails are `tails[begin:end]`
        ("end", np.int64),
        ("stub", np.int64),  # if it is a lattice node: the place of the one tail that leads there
        ("in_word", np.bool_),
    ],
    align=True,
)


class WordArcs(NamedTuple):
    """Scores are those of the search. Node 0 is the end, and the highest node is the start."""

    source: np.ndarray
    target: np.ndarray
    word: np.ndarray  # NONE for a pause
    frames: np.ndarray
    score: np.ndarray
    language: np.ndarray  # the part of `score` that comes from `language_weights`
    transitions: np.ndarray  # if traced: the one that follows each frame, arc after arc


def word_arcs(
    graph: Graph,
    weights: np.ndarray,
    language_weights: np.ndarray,
    scores: np.ndarray,
    scale: float,
    states: Trellis,
    beam: float,
    traced: bool = False,
    aligned: bool = True,
) -> WordArcs:
    """The words on paths within `beam` of the best. There are none if no path reached the end."""
    graph.check(weights, scores)
    graph.check(language_weights, scores)
    if len(states.first) != len(scores) + 2 or states.node.max(initial=0) >= len(graph.column):
        raise ValueError("the trellis is from another search")
    table, links = np.empty((0, len(WordArcs._fields))), np.empty((0, 2), np.int64)
    if len(states.score) and states.node[-1] == len(graph.column) - 1:
        structure = graph.first_arc, graph.targets, graph.arcs, graph.column
        scored = weights, language_weights, np.ascontiguousarray(scores, np.float32), float(scale)
        slots = np.zeros((len(graph.column), 2), np.uint32)  # Memory that is mapped as it is used.
        kept = states, np.diff(states.first).max(), float(beam)
        table, links = _sweep(*structure, *scored, *kept, traced, aligned, slots)
    source, target, word, frames = table[:, :4].T.astype(np.int32)
    score, language, trails = table[:, 4:].T
    transitions = _follow(links, trails.astype(np.int64), frames.sum()) if traced else frames[:0]
    return WordArcs(source, target, word, frames, score, language, transitions)


@kernel
def _sweep(
    first_arc: np.ndarray,
    targets: np.ndarray,
    arcs: np.ndarray,
    column: np.ndarray,
    weights: np.ndarray,
    language: np.ndarray,
    scores: np.ndarray,
    scale: float,
    states: Trellis,
    widest: int,
    beam: float,
    traced: bool,
    aligned: bool,
    slots: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Two frames are live at a time, each with at most `widest` states.

    `slots[node, t % 2]` is a place in `holders`, or 0.
    """
    frames, nodes = len(scores), len(column)
    floor = states.score[-1] - beam - 1e-6
    room = widest * (_MOST_TAILS + 2)  # For one frame's tails, and then its stubs.
    tails, holders = np.empty(2 * room + 1, _TAIL), np.empty(2 * widest + 1, _HOLDER)
    found = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)][:0]
    # A transition, and the place of the next. Place 0 ends every trail.
    links = [(np.int64(NONE), NONE)]
    lattice_nodes = [(frames, 0.0)]  # Each one's time, and its best score to the end.
    offered, later = tails[-1], holders[:0]

    for t in range(frames, -1, -1):
        now = t % 2
        filled, stubs, held = now * room, now * room + widest * _MOST_TAILS, now * widest + 1
        state = states.first[t + 1]
        while state > states.first[t]:
            state -= 1
            ends = t == frames and states.node[state] == nodes - 1
            if not ends:
                state = _next_with_tails(first_arc, targets, slots, states, t, state)
                if state < states.first[t]:
                    break
            node, first, in_word = states.node[state], filled, False
            if ends:
                offered.score, offered.language, offered.target, offered.trail = 0.0, 0.0, _END, 0
                offered.word = offered.next_word = offered.junction = NONE
                filled = _keep(tails, first, filled)
            for place in range(first_arc[2 * node], first_arc[2 * node + 2]):
                takes_frame = place < first_arc[2 * node + 1]
                slot = slots[targets[place], 1 - now if takes_frame else now]
                if slot == 0:
                    continue
                arc, onward = arcs[place], holders[slot]
                step = weights[place] + (
                    scale * scores[t, column[arc.target]] if takes_frame else 0
                )
                in_word = arc.marks == WORD_END or (onward.in_word and arc.marks != WORD_BEGIN)
                begin, end = onward.begin, onward.end
                finishes = column[node] != NONE and not takes_frame and not onward.in_word
                if finishes if aligned else arc.word != NONE:
                    if onward.stub == NONE:
                        onward.stub, stubs = stubs, stubs + 1
                        _add_node(tails[begin:end], t, lattice_nodes, found, tails[onward.stub])
                        tails[onward.stub].junction = arc.target
                    begin, end = onward.stub, onward.stub + 1
                for before in range(begin, end):
                    if states.score[state] + step + tails[before].score >= floor:
                        tails[-1] = tails[before]
                        offered.score += step
                        offered.language += language[place]
                        offered.word = offered.word if arc.word == NONE else arc.word
                        if traced and column[node] != NONE:
                            links.append((np.int64(arc.label), offered.trail))
                            offered.trail = len(links) - 1
                        filled = _keep(tails, first, filled)
            if filled > first:
                own, slots[node, now], held = holders[held], held, held + 1
                own.node, own.begin, own.end = node, first, filled
                own.stub, own.in_word = NONE, in_word
        for holder in later:
            slots[holder.node, 1 - now] = 0
        later = holders[now * widest + 1 : held]

    if not slots[0, 0]:
        return np.empty((0, 7)), np.array(links)
    start = holders[slots[0, 0]]
    _add_node(tails[start.begin : start.end], 0, lattice_nodes, found, offered)
    return np.array(found), np.array(links)


@subroutine
def _next_with_tails(
    first_arc: np.ndarray,
    targets: np.ndarray,
    slots: np.ndarray,
    states: Trellis,
    t: int,
    state: int,
) -> int:
    """Go down from `state` to one with an arc to any tail. Most of the trellis has none."""
    while state >= states.first[t]:
        node = states.node[np.uint64(state)]
        for arc in range(first_arc[2 * node], first_arc[2 * node + 2]):
            if slots[targets[arc], 0] | slots[targets[arc], 1]:
                return state
        state -= 1
    return state


@kernel
def _follow(links: np.ndarray, trails: np.ndarray, frames: int) -> np.ndarray:
    transitions, filled = np.empty(frames, np.int32), 0
    for place in trails:
        while place and filled < frames:
            transitions[filled], place = links[place, 0], links[place, 1]
            filled += 1
    return transitions


@subroutine
def _keep(tails: np.ndarray, first: int, filled: int) -> int:
    """Add the very last tail to `tails[first:filled]`, unless a like one is better."""
    offered, rival = tails[-1], filled
    for place in range(first, filled):
        own = tails[place]
        same_words = own.word == offered.word and own.next_word == offered.next_word
        if same_words and own.junction == offered.junction:
            rival = place
            break
    if rival == first + _MOST_TAILS:
        rival = first
        for place in range(first, filled):
            rival = place if tails[place].score < tails[rival].score else rival
    if rival == filled or offered.score > tails[rival].score:
        tails[rival] = offered
    return max(filled, rival + 1)


@subroutine
def _add_node(
    tails: np.ndarray, time: int, lattice_nodes: list[Any], found: list[Any], stub: Any
) -> None:
    """Make a lattice node with an arc for each tail, and fill in the `stub` that leads to it."""
    best, source = tails[0], len(lattice_nodes)
    for tail in tails:
        best = tail if tail.score > best.score else best
    lattice_nodes.append((time, best.score))
    for tail in tails:
        end_time, rest = lattice_nodes[tail.target]
        where = float(source), float(tail.target), float(tail.word), float(end_time - time)
        found.append((*where, tail.score - rest, tail.language, float(tail.trail)))
    stub.score, stub.language, stub.target, stub.word = best.score, 0.0, source, NONE
    stub.trail = 0
    stub.next_word = best.next_word if best.word == NONE else best.word
