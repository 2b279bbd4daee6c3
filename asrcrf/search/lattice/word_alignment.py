"""Cut Kaldi's lattices anew, so that each arc holds one word's frames, or one silence's.

A path is a string of words and a string of transition ids, which the lattice's arcs cut at
unrelated places. A node of the aligned lattice is a node of the old one, together with the ids and
words that have been read on the way there but not yet written.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays, lattices_from
from asrcrf.data.lattice_chains import transitions_of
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
    steps, aligned, unfinished = _steps(lattices), dict.fromkeys(lattices.ids, EMPTY_LATTICE), []
    budgets = _STEPS_FOR_ANY + _STEPS_PER_ARC * np.diff(lattices.first_arc)
    for place in np.flatnonzero(np.diff(lattices.first_node)):
        key, start = lattices.ids[place], lattices.first_node[place]
        outcome, arcs, costs, finals, ids = _align(steps, boundaries, start, budgets[place])
        if outcome == _TOO_LARGE:
            raise InputError(
                f"lattice {key} grows too large when aligned; prune it, or determinise it with "
                "Kaldi if it has many alignments of the same words"
            )
        if outcome == _NOT_WORDS:
            raise InputError(
                f"the phones of lattice {key} do not form words; {_WRONG_MODEL}, and check the "
                "option reorder"
            )
        if outcome == _UNFINISHED:
            unfinished.append(key)
        (source, target, word, frames), (graph, acoustic) = (
            arcs.reshape(-1, 4).T,
            costs.reshape(-1, 2).T,
        )
        aligned[key] = LatticeArrays(
            source, target, word, graph, acoustic, frames, finals[:, 0], finals[:, 1], ids
        )
    if unfinished:
        heading = "these lattices stop inside a word, so the times of their last words are rough"
        logger.warning("%s", itemize(heading, unfinished))
    return lattices_from(
        aligned, lattices.words, frame_shift=lattices.frame_shift, word_aligned=True
    )


def _check_ids(lattices: Lattices, limit: int) -> None:
    ids, first = transitions_of(lattices), offsets(lattices.arc_frames)
    if not len(ids) and len(lattices.arc_word):
        raise InputError(f"lattice {lattices.ids[0]} has no transition ids to align its words by")
    if len(wrong := np.flatnonzero((ids < 1) | (ids >= limit))):
        key = lattices.ids[lattices.arc_lattice[np.searchsorted(first, wrong[0], "right") - 1]]
        raise InputError(
            f"lattice {key} has the transition id {ids[wrong[0]]}, but the model has only "
            f"{limit - 1}; {_WRONG_MODEL}"
        )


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
def _align(
    steps: _Steps, boundaries: WordBoundaries, start: int, budget: int
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Align one lattice in at most `budget` steps. From each node, read on until a word is whole.

    Return the outcome; each arc's source, target, word and frames; its two costs; each node's two
    final costs; and the arcs' ids. A node is the list [old node, count of words, *words, *ids].
    """
    nodes, numbers = [[start, 0]], {-1: 0}
    arcs, costs, finals, written = [0][:0], [0.0][:0], [(0.0, 0.0)][:0], [0][:0]  # Typed, empty.
    outcome = _WHOLE
    while len(finals) < len(nodes) and outcome <= _UNFINISHED:
        pending, ending = nodes[len(finals)], (np.inf, np.inf)
        words, ids = pending[2 : 2 + pending[1]], pending[2 + pending[1] :]
        stack = [(-1, len(words), len(ids), 0.0, 0.0)]
        while stack and outcome <= _UNFINISHED:
            step, word_count, id_count, graph, acoustic = stack.pop()
            del words[word_count:], ids[id_count:]
            node, budget = pending[0], budget - 1
            if step >= 0:
                node, first = steps.target[step], steps.first_transition[step]
                graph, acoustic = graph + steps.graph[step], acoustic + steps.acoustic[step]
                if steps.word[step] != EPSILON:
                    words.append(steps.word[step])
                for frame in range(steps.frames[step]):
                    ids.append(steps.transitions[first + frame])
            length = _first_run(ids, boundaries, node == _END)
            is_silence = length > 0 and boundaries.is_silence[ids[0]]
            is_complete = length > 0 and boundaries.may_end[ids[length - 1]]
            is_last = node == _END and length == len(ids)
            if budget < 0:
                outcome = _TOO_LARGE
            elif length and not (boundaries.may_begin[ids[0]] and (is_complete or is_last)):
                outcome = _NOT_WORDS
            elif is_silence or (length and words) or (node == _END and (length or words)):
                taken = 0 if is_silence else min(1, len(words))
                if not (is_silence or (taken and is_complete)):
                    outcome = _UNFINISHED
                rest = [node, len(words) - taken] + words[taken:] + ids[length:]  # noqa: RUF005
                word = words[0] if taken else EPSILON
                arcs.extend([len(finals), _number(rest, nodes, numbers), word, length])
                costs.extend([graph, acoustic])
                written.extend(ids[:length])
            elif node != _END:
                for step in range(steps.first[node + 1] - 1, steps.first[node] - 1, -1):
                    stack.append((step, len(words), len(ids), graph, acoustic))
            elif graph + acoustic < ending[0] + ending[1]:
                ending = graph, acoustic
        finals.append(ending)
    return outcome, np.array(arcs), np.array(costs), np.array(finals), np.array(written, np.int32)


@subroutine
def _first_run(ids: list[int], boundaries: WordBoundaries, is_ended: bool) -> int:
    """The ids before the first word boundary, or 0 if more must be read to find it."""
    for length in range(1, len(ids) + 1):
        if not boundaries.reorder:
            if boundaries.may_end[ids[length - 1]]:
                return length
        elif length < len(ids) and boundaries.may_begin[ids[length]]:
            return length
    return len(ids) if is_ended else 0


@subroutine
def _number(node: list[int], nodes: list[list[int]], numbers: dict[int, int]) -> int:
    """The node's place in `nodes`, which gains it if it is new. `numbers` is keyed by hash."""
    key = 0
    for value in node:
        key = (key * _HASH_FACTOR + value) & _HASH_MASK
    while key in numbers and nodes[numbers[key]] != node:
        key += 1
    if key not in numbers:
        numbers[key] = len(nodes)
        nodes.append(node)
    return numbers[key]
