"""Cut Kaldi's lattices anew, so that each arc holds one word's frames, or one silence's.

A path is a string of words and a string of transition ids, which the lattice's arcs cut at
unrelated places. A node of the aligned lattice is a node of the old one, together with the ids and
words that have been read on the way there but not yet written.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import LatticeArrays, reassemble
from asrcrf.data.ragged import offsets
from asrcrf.data.tables import itemize
from asrcrf.data.transition_model import TransitionModel
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

_END = -1  # The node after a final weight.
_STEPS_PER_ARC, _STEPS_FOR_ANY = 200, 100_000
_WHOLE, _UNFINISHED, _NOT_WORDS, _TOO_LARGE = range(4)
_HASH_FACTOR, _HASH_MASK = 1_000_003, (1 << 40) - 1
_WRONG_MODEL = "give the final.mdl and word_boundary.int of the system that made the lattices"


class WordBoundaries(NamedTuple):
    """What each transition id says about words."""

    reorder: bool  # Self-loops follow their state's forward transition, as Kaldi has by default.
    may_begin: np.ndarray  # If `reorder`, a word boundary lies before such an id,
    may_end: np.ndarray  # and otherwise after such a one.
    is_silence: np.ndarray


class _Steps(NamedTuple):
    """The ways out of each node: its arcs, and then any final weight."""

    first: np.ndarray  # (nodes + 1,)
    target: np.ndarray
    word: np.ndarray
    graph: np.ndarray
    acoustic: np.ndarray
    frames: np.ndarray
    first_transition: np.ndarray
    transitions: np.ndarray


class _Aligned(NamedTuple):
    """What has been written so far. Nodes are numbered through the set."""

    arcs: list[int]  # The source, target, word and frames of each,
    costs: list[float]  # and its two costs.
    finals: list[float]  # Two for each node.
    ids: list[np.int32]


def word_boundaries(
    model: TransitionModel, positions: Mapping[int, str], reorder: bool = True
) -> WordBoundaries:
    """`positions` says where in a word each phone stands, as word_boundary.int does."""
    ids = model.transition_ids
    if missing := set(ids.phone[1:].tolist()).difference(positions):
        raise InputError(f"the word boundaries lack the phone {min(missing)}; {_WRONG_MODEL}")
    is_loop = ids.next_state == ids.state
    if reorder and (~is_loop & (ids.next_state == 0)).any():
        raise InputError("a phone's HMM returns to its first state; align these lattices in Kaldi")
    position = np.array([positions.get(phone, "") for phone in ids.phone.tolist()])
    may_begin = np.isin(position, ["begin", "singleton", "nonword"]) & (ids.state == 0)
    may_end = np.isin(position, ["end", "singleton", "nonword"])
    if reorder:
        may_begin &= ~is_loop
        may_end &= ids.ends_phone | (is_loop & ids.can_end_phone)
    else:
        may_end &= ids.ends_phone
    return WordBoundaries(reorder, may_begin, may_end, position == "nonword")


def align_words(lattices: Lattices, boundaries: WordBoundaries) -> Lattices:
    """Every path keeps its words, ids and total costs. Silence gets wordless arcs."""
    _check_ids(lattices, len(boundaries.may_begin))
    steps, budgets = _steps(lattices), _STEPS_FOR_ANY + _STEPS_PER_ARC * np.diff(lattices.first_arc)
    # No path has more words than the set has arcs, or more ids than they have frames.
    room = (np.empty(size, np.int32) for size in (len(steps.word), steps.frames.sum(dtype=int)))
    outcomes, first_node, arcs, costs, finals, ids = _align_all(
        steps, boundaries, lattices.first_node, budgets, *room
    )
    _report(lattices.ids, outcomes)
    source, target, word, frames = arcs.reshape(-1, 4).T
    arrays = LatticeArrays(
        source, target, word, costs[::2], costs[1::2], frames, finals[::2], finals[1::2], ids
    )
    return replace(reassemble(lattices, arrays, first_node), word_aligned=True)


def _report(keys: tuple[str, ...], outcomes: np.ndarray) -> None:
    if _TOO_LARGE in outcomes:
        raise InputError(
            f"lattice {keys[outcomes.argmax()]} grows too large when aligned; prune it, or "
            "determinise it with Kaldi if it has many alignments of the same words"
        )
    if _NOT_WORDS in outcomes:
        raise InputError(
            f"the phones of lattice {keys[outcomes.argmax()]} do not form words; {_WRONG_MODEL}, "
            "and check the option reorder"
        )
    if unfinished := [keys[place] for place in np.flatnonzero(outcomes == _UNFINISHED)]:
        heading = "these lattices stop inside a word, so the times of their last words are rough"
        logger.warning("%s", itemize(heading, unfinished))


def _check_ids(lattices: Lattices, limit: int) -> None:
    ids, frames = lattices.transitions, lattices.arc_frames
    if len(frames) and not (len(ids) and frames.any()):
        raise InputError(f"lattice {lattices.ids[0]} has no transition ids to align its words by")
    arc, wrong = _first_wrong_id(ids, lattices.arc_first_transition, frames, limit)
    if arc >= 0:
        raise InputError(
            f"lattice {lattices.ids[lattices.arc_lattice[arc]]} has the transition id {wrong}, but "
            f"the model has only {limit - 1}; {_WRONG_MODEL}"
        )


@kernel
def _first_wrong_id(
    ids: np.ndarray, first: np.ndarray, frames: np.ndarray, limit: int
) -> tuple[int, int]:
    """Its arc, or -1, and the id."""
    for arc in range(len(frames)):
        for value in ids[first[arc] : first[arc] + frames[arc]]:
            if not 0 < value < limit:
                return arc, value
    return -1, 0


def _steps(lattices: Lattices) -> _Steps:
    ends = np.flatnonzero(lattices.is_final)
    places = np.searchsorted(lattices.arc_source, ends, "right")
    ways_out = np.bincount(lattices.arc_source, minlength=len(lattices.node_time))
    return _Steps(
        offsets(ways_out + lattices.is_final),
        np.insert(lattices.arc_target, places, _END),
        np.insert(lattices.arc_word, places, EPSILON),
        np.insert(lattices.arc_graph, places, lattices.final_graph[ends]),
        np.insert(lattices.arc_acoustic, places, lattices.final_acoustic[ends]),
        np.insert(lattices.arc_frames, places, 0),
        np.insert(lattices.arc_first_transition, places, 0),
        lattices.transitions,
    )


@kernel
def _align_all(
    steps: _Steps,
    boundaries: WordBoundaries,
    first_node: np.ndarray,
    budgets: np.ndarray,
    words: np.ndarray,
    ids: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Each lattice's outcome, the new nodes' offsets, and an `_Aligned`. It stops at a failure."""
    aligned = _Aligned([0][:0], [0.0][:0], [0.0][:0], [np.int32(0)][:0])  # Typed, empty.
    outcomes, new_first_node = np.zeros(len(budgets), np.int64), np.zeros(len(first_node), np.int64)
    for lattice, budget in enumerate(budgets):
        start = first_node[lattice]
        if start < first_node[lattice + 1]:
            outcomes[lattice] = _align(steps, boundaries, start, budget, words, ids, aligned)
        if outcomes[lattice] > _UNFINISHED:
            break
        new_first_node[lattice + 1] = len(aligned.finals) // 2
    arcs, costs, finals = np.array(aligned.arcs), np.array(aligned.costs), np.array(aligned.finals)
    return outcomes, new_first_node, arcs, costs, finals, np.array(aligned.ids)


@subroutine
def _align(
    steps: _Steps,
    boundaries: WordBoundaries,
    start: int,
    budget: int,
    words: np.ndarray,
    ids: np.ndarray,
    aligned: _Aligned,
) -> int:
    """Align one lattice in at most `budget` steps. From each node, read on until a word is whole.

    A node is the array [old node, count of words, *words, *ids]. `words` and `ids` are room for
    what has been read but not written.
    """
    nodes, numbers = [_node(start, words[:0], ids[:0])], {-1: 0}
    outcome, earlier, source = _WHOLE, len(aligned.finals) // 2, 0
    while source < len(nodes) and outcome <= _UNFINISHED:
        pending, ending = nodes[source], (np.inf, np.inf)
        word_count = _put(pending[2 : 2 + pending[1]], words, 0)
        id_count = _put(pending[2 + word_count :], ids, 0)
        stack = [(-1, word_count, id_count, 0, 0.0, 0.0)]
        while stack and outcome <= _UNFINISHED:
            step, word_count, id_count, searched, graph, acoustic = stack.pop()
            node, budget = pending[0], budget - 1
            if step >= 0:
                node, first = steps.target[step], steps.first_transition[step]
                graph, acoustic = graph + steps.graph[step], acoustic + steps.acoustic[step]
                words[word_count] = steps.word[step]
                word_count += steps.word[step] != EPSILON
                id_count = _put(steps.transitions[first:][: steps.frames[step]], ids, id_count)
            length = _first_run(ids[:id_count], searched, boundaries, node == _END)
            is_silence = length > 0 and boundaries.is_silence[ids[0]]
            is_complete = length > 0 and boundaries.may_end[ids[length - 1]]
            is_last = node == _END and length == id_count
            if budget < 0:
                outcome = _TOO_LARGE
            elif length and not (boundaries.may_begin[ids[0]] and (is_complete or is_last)):
                outcome = _NOT_WORDS
            elif is_silence or (length and word_count) or (node == _END and (length or word_count)):
                taken = 0 if is_silence else min(1, word_count)
                if not (is_silence or (taken and is_complete)):
                    outcome = _UNFINISHED
                rest = _node(node, words[taken:word_count], ids[length:id_count])
                target, word = _number(rest, nodes, numbers), words[0] if taken else EPSILON
                aligned.arcs.extend([earlier + source, earlier + target, word, length])
                aligned.costs.extend((graph, acoustic))
                aligned.ids.extend(ids[:length])
            elif node != _END:
                for step in range(steps.first[node + 1] - 1, steps.first[node] - 1, -1):
                    stack.append((step, word_count, id_count, length or id_count, graph, acoustic))
            elif graph + acoustic < ending[0] + ending[1]:
                ending = graph, acoustic
        aligned.finals.extend(ending)
        source += 1
    return outcome


@subroutine
def _put(values: np.ndarray, into: np.ndarray, start: int) -> int:
    """Return where the values end."""
    room = into[start:]
    for place in range(len(values)):
        room[place] = values[place]
    return start + len(values)


@subroutine
def _first_run(ids: np.ndarray, least: int, boundaries: WordBoundaries, is_ended: bool) -> int:
    """The ids before the first word boundary, at `least` so many, or 0 if more must be read."""
    flags = boundaries.may_begin if boundaries.reorder else boundaries.may_end
    past = 0 if boundaries.reorder else 1  # How far the boundary lies past the flagged id.
    for place in range(max(least, 1) - past, len(ids)):
        if flags[ids[place]]:
            return place + past
    return len(ids) if is_ended else 0


@subroutine
def _node(old: int, words: np.ndarray, ids: np.ndarray) -> np.ndarray:
    node = np.empty(2 + len(words) + len(ids), np.int32)
    node[0], node[1] = old, len(words)
    _put(ids, node, _put(words, node, 2))
    return node


@subroutine
def _number(node: np.ndarray, nodes: list[np.ndarray], numbers: dict[int, int]) -> int:
    """The node's place in `nodes`, which gains it if it is new. `numbers` is keyed by hash."""
    key = 0
    for value in node:
        key = (key * _HASH_FACTOR + value) & _HASH_MASK
    while key in numbers:
        if _are_equal(nodes[numbers[key]], node):
            return numbers[key]
        key += 1
    numbers[key] = len(nodes)
    nodes.append(node)
    return len(nodes) - 1


@subroutine
def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    same = len(one) == len(other)
    for place in range(min(len(one), len(other))):
        same &= one[place] == other[place]
    return same
