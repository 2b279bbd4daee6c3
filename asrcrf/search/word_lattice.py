"""Word-aligned lattices from the trellis of a beam search.

One sweep runs backwards. Each state holds *tails*: ways to finish its word, and then to go on to
the end as well as possible. The trellis knows the best way to each state, so a tail outside the
lattice beam is dropped at once. Where a word or a pause ends, the tails that start there become
lattice arcs. Of tails with the same word and the same next word only the best is kept, so a pair of
words keeps one boundary and not every near miss.
"""

from typing import Any, NamedTuple

import numpy as np

from asrcrf.compiled import kernel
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
    ]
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
) -> WordArcs:
    """The words on paths within `beam` of the best. There are none if no path reached the end."""
    graph.check(weights, scores)
    graph.check(language_weights, scores)
    if len(states.first) != len(scores) + 2 or states.node.max() >= len(graph.column):
        raise ValueError("the trellis is from another search")
    table, links = np.empty((0, len(WordArcs._fields))), np.empty((0, 2), np.int64)
    if len(states.score) and states.node[-1] == len(graph.column) - 1:
        structure = graph.first_arc, graph.arcs, graph.column
        scaled = scale * np.ascontiguousarray(scores, np.float64)
        scored = weights, language_weights, scaled
        table, links = _sweep(*structure, *scored, states, float(beam), traced)
    source, target, word, frames = table[:, :4].T.astype(np.int32)
    score, language, trails = table[:, 4:].T
    transitions = _follow(links, trails.astype(np.int64), frames.sum()) if traced else frames[:0]
    return WordArcs(source, target, word, frames, score, language, transitions)


@kernel
def _sweep(
    first_arc: np.ndarray,
    arcs: np.ndarray,
    column: np.ndarray,
    weights: np.ndarray,
    language: np.ndarray,
    scores: np.ndarray,
    states: Trellis,
    beam: float,
    traced: bool,
) -> tuple[np.ndarray, np.ndarray]:
    frames, nodes = len(scores), len(column)
    floor = states.score[-1] - beam - 1e-6
    # Two frames are live at a time, told apart by parity. A node's tails are `tails[begin:end]`.
    room = np.diff(states.first).max() * _MOST_TAILS
    tails = np.empty(2 * room + 1, _TAIL)
    begin, end = np.zeros((2, nodes), np.int64), np.zeros((2, nodes), np.int64)
    in_word = np.zeros(nodes, np.bool_)
    # For the junctions of this frame that are lattice nodes: the one tail that leads to each.
    stub_of, stubs = np.full(nodes, NONE), np.empty(room // _MOST_TAILS, _TAIL)
    found = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)][:0]
    links = [(NONE, NONE)]  # A transition, and the place of the next. Place 0 ends every trail.
    lattice_nodes = [(frames, 0.0)]  # Each one's time, and its best score to the end.
    offered = tails[-1]

    for t in range(frames, -1, -1):
        now, filled, stub_count = t % 2, t % 2 * room, 0
        for state in range(states.first[t + 1] - 1, states.first[t] - 1, -1):
            node, first = states.node[state], filled
            if t == frames and node == nodes - 1:
                offered.score, offered.language, offered.target = 0.0, 0.0, _END
                offered.word = offered.next_word = NONE
                offered.trail = 0
                filled = _keep(tails, first, filled)
            for place in range(first_arc[2 * node + (t == frames)], first_arc[2 * node + 2]):
                arc = arcs[place]
                takes_frame = column[arc.target] != NONE
                then = 1 - now if takes_frame else now
                if begin[then, arc.target] == end[then, arc.target]:
                    continue
                step = weights[place] + (scores[t, column[arc.target]] if takes_frame else 0.0)
                onward = tails[begin[then, arc.target] : end[then, arc.target]]
                in_word[node] = arc.marks == WORD_END or (
                    in_word[arc.target] and arc.marks != WORD_BEGIN
                )
                if column[node] != NONE and not takes_frame and not in_word[arc.target]:
                    if stub_of[arc.target] == NONE:
                        stub_of[arc.target], stub_count = stub_count, stub_count + 1
                        _add_node(onward, t, lattice_nodes, found, stubs[stub_of[arc.target]])
                    onward = stubs[stub_of[arc.target] :][:1]
                for tail in onward:
                    if states.score[state] + step + tail.score >= floor:
                        offered.score, offered.language = (
                            tail.score + step,
                            tail.language + language[place],
                        )
                        offered.target, offered.next_word = tail.target, tail.next_word
                        offered.word = tail.word if arc.word == NONE else arc.word
                        offered.trail = tail.trail
                        if traced and column[node] != NONE:
                            offered.trail = len(links)
                            links.append((np.int64(arc.label), tail.trail))
                        filled = _keep(tails, first, filled)
            begin[now, node], end[now, node] = first, filled
        for node in states.node[states.first[t] : states.first[t + 1]]:
            stub_of[node] = NONE
        for node in states.node[states.first[t + 1] : states.first[min(t + 2, frames + 1)]]:
            begin[1 - now, node] = end[1 - now, node] = 0

    _add_node(tails[begin[0, 0] : end[0, 0]], 0, lattice_nodes, found, stubs[0])
    return np.array(found), np.array(links)


@kernel
def _follow(links: np.ndarray, trails: np.ndarray, frames: int) -> np.ndarray:
    transitions, filled = np.empty(frames, np.int32), 0
    for place in trails:
        while place and filled < frames:
            transitions[filled], place = links[place, 0], links[place, 1]
            filled += 1
    return transitions


@kernel
def _keep(tails: np.ndarray, first: int, filled: int) -> int:
    """Add the very last tail to `tails[first:filled]`, unless a like one is better."""
    offered, rival = tails[-1], filled
    for place in range(first, filled):
        if tails[place].word == offered.word and tails[place].next_word == offered.next_word:
            rival = place
            break
    if rival == first + _MOST_TAILS:
        rival = first + int(tails[first:filled]["score"].argmin())
    if rival == filled or offered.score > tails[rival].score:
        tails[rival] = offered
    return max(filled, rival + 1)


@kernel
def _add_node(
    tails: np.ndarray, time: int, lattice_nodes: list[Any], found: list[Any], stub: Any
) -> None:
    """Make a lattice node with an arc for each tail, and fill in the `stub` that leads to it."""
    best, source = tails[tails["score"].argmax()], len(lattice_nodes)
    lattice_nodes.append((time, best.score))
    for tail in tails:
        end_time, rest = lattice_nodes[tail.target]
        where = float(source), float(tail.target), float(tail.word), float(end_time - time)
        found.append((*where, tail.score - rest, tail.language, float(tail.trail)))
    stub.score, stub.language, stub.target, stub.word = best.score, 0.0, source, NONE
    stub.trail = 0
    stub.next_word = best.next_word if best.word == NONE else best.word
