"""Cut Kaldi's lattices anew, so that each arc holds one word's frames, or one silence's.

A path is a string of words and a string of transition ids, which the lattice's arcs cut at
unrelated places. A node of the aligned lattice is a node of the old one, together with the ids and
words that have been read on the way there but not yet written.
"""

import logging
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays, lattices_from
from asrcrf.data.lattice_chains import transitions_of
from asrcrf.data.ragged import offsets
from asrcrf.data.tables import itemize
from asrcrf.data.transition_model import TransitionModel
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

_ID_BYTES = 4
_COLUMNS = ("source", "target", "word", "graph", "acoustic")
_END = -1  # The node after a final weight.
_STEPS_PER_ARC, _STEPS_FOR_ANY = 200, 100_000
_WRONG_MODEL = "give the final.mdl and word_boundary.int of the system that made the lattices"

# Runs of ids, cut at word boundaries. The last is still open, and only it may be empty.
Runs = tuple[bytes, ...]
Pending = tuple[int, Runs, tuple[int, ...]]  # node, ids, words
Step = tuple[int, Runs, tuple[int, ...], float, float]  # target, ids, word if any, and two costs


class WordBoundaries(NamedTuple):
    """What each transition id says about words."""

    reorder: bool  # Self-loops follow their state's forward transition, as Kaldi has by default.
    is_cut: np.ndarray  # A word boundary lies before this id if `reorder`, and else after it.
    may_begin: list[bool]
    may_end: list[bool]
    is_silence: list[bool]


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
    return WordBoundaries(
        reorder,
        may_begin if reorder else may_end,
        may_begin.tolist(),
        may_end.tolist(),
        (position == "nonword").tolist(),
    )


def align_words(lattices: Lattices, boundaries: WordBoundaries) -> Lattices:
    """Every path keeps its words, ids and total costs. Silence gets wordless arcs."""
    steps, aligned, unfinished = _steps(lattices, boundaries), {}, []
    for place, key in enumerate(lattices.ids):
        start, end = lattices.first_node[place : place + 2].tolist()
        arcs = int(lattices.first_arc[place + 1] - lattices.first_arc[place])
        aligner = _Aligner(key, steps, boundaries, _STEPS_FOR_ANY + _STEPS_PER_ARC * arcs)
        aligned[key] = aligner.align(start) if start < end else EMPTY_LATTICE
        if aligner.is_unfinished:
            unfinished.append(key)
    if unfinished:
        heading = "these lattices stop inside a word, so the times of their last words are rough"
        logger.warning("%s", itemize(heading, unfinished))
    return lattices_from(
        aligned, lattices.words, frame_shift=lattices.frame_shift, word_aligned=True
    )


def _steps(lattices: Lattices, boundaries: WordBoundaries) -> list[list[Step]]:
    """The ways out of each node."""
    ids, first = transitions_of(lattices), offsets(lattices.arc_frames)
    if not len(ids) and len(lattices.arc_word):
        raise InputError(f"lattice {lattices.ids[0]} has no transition ids to align its words by")
    if len(wrong := np.flatnonzero((ids < 1) | (ids >= len(boundaries.is_cut)))):
        key = lattices.ids[lattices.arc_lattice[np.searchsorted(first, wrong[0], "right") - 1]]
        raise InputError(
            f"lattice {key} has the transition id {ids[wrong[0]]}, but the model has only "
            f"{len(boundaries.is_cut) - 1}; {_WRONG_MODEL}"
        )
    marked = np.flatnonzero(boundaries.is_cut[ids])
    first_cut = np.searchsorted(marked, first).tolist()
    cuts = (_ID_BYTES * (marked + (not boundaries.reorder))).tolist()
    content, edges = ids.tobytes(), (_ID_BYTES * first).tolist()
    steps: list[list[Step]] = [[] for _ in lattices.node_time]
    columns = (getattr(lattices, f"arc_{name}").tolist() for name in _COLUMNS)
    for arc, (source, target, word, graph, acoustic) in enumerate(zip(*columns, strict=True)):
        places = [edges[arc], *cuts[first_cut[arc] : first_cut[arc + 1]], edges[arc + 1]]
        runs = tuple(content[start:end] for start, end in pairwise(places))
        steps[source].append((target, runs, () if word == EPSILON else (word,), graph, acoustic))
    for node in np.flatnonzero(lattices.is_final):
        costs = float(lattices.final_graph[node]), float(lattices.final_acoustic[node])
        steps[node].append((_END, (b"", b""), (), *costs))
    return steps


class _Aligner:
    """Aligns one lattice, in at most `budget` steps."""

    def __init__(
        self, key: str, steps: list[list[Step]], boundaries: WordBoundaries, budget: int
    ) -> None:
        self._key, self._steps, self._boundaries, self._budget = key, steps, boundaries, budget
        self.is_unfinished = False

    def align(self, start: int) -> LatticeArrays:
        nodes: list[Pending] = [(start, (b"",), ())]
        numbers = {nodes[0]: 0}
        arcs, runs, finals = [], [], []
        for source, pending in enumerate(nodes):  # The list grows meanwhile.
            endings = [(np.inf, np.inf)]
            for rest, word, run, graph, acoustic in self._ways_out(pending):
                if rest is None:
                    endings.append((graph, acoustic))
                    continue
                if (target := numbers.setdefault(rest, len(nodes))) == len(nodes):
                    nodes.append(rest)
                arcs.append((source, target, word, len(run) // _ID_BYTES, graph, acoustic))
                runs.append(run)
            finals.append(min(endings, key=sum))
        table = np.reshape(arcs, (-1, 6)).T
        sources, targets, words, frames = table[:4].astype(np.int32)
        final_costs, ids = np.transpose(finals), np.frombuffer(b"".join(runs), np.int32)
        return LatticeArrays(
            sources, targets, words, table[4], table[5], frames, final_costs[0], final_costs[1], ids
        )

    def _ways_out(
        self, pending: Pending
    ) -> Iterator[tuple[Pending | None, int, bytes, float, float]]:
        """Read on until a word or a silence is whole. Yield what is left, or None at the end."""
        stack = [(*pending, 0.0, 0.0)]
        while stack:
            self._budget -= 1
            if self._budget < 0:
                raise InputError(
                    f"lattice {self._key} grows too large when aligned; prune it, or determinise "
                    "it with Kaldi if it has many alignments of the same words"
                )
            node, runs, words, graph, acoustic = stack.pop()
            is_whole = len(runs) > 1
            is_silence = is_whole and self._is_silence(runs[0], node == _END and len(runs) == 2)
            if is_whole and (is_silence or words or node == _END):
                taken = 0 if is_silence else 1
                self.is_unfinished |= taken > len(words)
                word = words[0] if taken and words else EPSILON
                yield (node, runs[1:], words[taken:]), word, runs[0], graph, acoustic
            elif node != _END:
                for target, more, label, step_graph, step_acoustic in reversed(self._steps[node]):
                    costs = graph + step_graph, acoustic + step_acoustic
                    stack.append((target, _joined(runs, more), words + label, *costs))
            elif words:
                self.is_unfinished = True
                yield (node, runs, words[1:]), words[0], b"", graph, acoustic
            else:
                yield None, EPSILON, b"", graph, acoustic

    def _is_silence(self, run: bytes, is_last: bool) -> bool:
        """Also check that the run is a word or a silence, though the last may stop early."""
        ids, boundaries = memoryview(run).cast("i"), self._boundaries
        is_complete = boundaries.may_end[ids[-1]]
        if not (boundaries.may_begin[ids[0]] and (is_complete or is_last)):
            raise InputError(
                f"the phones of lattice {self._key} do not form words; {_WRONG_MODEL}, and check "
                "the option reorder"
            )
        self.is_unfinished |= not (is_complete or boundaries.is_silence[ids[0]])
        return boundaries.is_silence[ids[0]]


def _joined(runs: Runs, more: Runs) -> Runs:
    seam = runs[-1] + more[0]
    return (*runs[:-1], seam, *more[1:]) if seam or len(more) == 1 else runs[:-1] + more[1:]
