"""Decision trees that tie the states of triphones.

Each state of each phone is a root. A node is split by asking whether the phone to the left, or to
the right, is in a set. The sets come from clustering the phones by their sound, so no phonetic
table is needed. The split that raises the likelihood most, with one Gaussian a leaf, comes first.
"""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from asrcrf.models.gaussians import split_moments
from asrcrf.training.mixtures import VARIANCE_FLOOR

FEWEST_LEAF_FRAMES = 60
_LEAST_GAIN = 100.0


class ContextSums(NamedTuple):
    """Sums of [1, z, z^2] over the frames of each context that occurs.

    contexts  (contexts, 4): phone, state within it, left phone, right phone
    """

    contexts: np.ndarray
    sums: np.ndarray

    @classmethod
    def merged(cls, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        contexts, sums = map(np.concatenate, zip(*parts, strict=True))
        shape = contexts.max(axis=0) + 1
        codes, group = np.unique(np.ravel_multi_index(contexts.T, shape), return_inverse=True)
        return cls(np.column_stack(np.unravel_index(codes, shape)), sum_by(group, sums))


class _Leaf(NamedTuple):
    phone: int
    state: int
    sides: np.ndarray  # (2, phones + 1): the left and the right phones that lead here
    rows: np.ndarray  # its contexts


def grow_trees(
    seen: ContextSums, states: Sequence[int], leaves: int, context_free: Sequence[int] = ()
) -> list[np.ndarray]:
    """For each phone, the (lefts, rights, states) table of its leaves' numbers.

    `states` counts each phone's states. The last left and right stand for the utterance's edge.
    """
    questions = _phone_sets(seen, len(states))
    everywhere = np.ones((2, len(states) + 1), bool)
    finished: list[_Leaf] = []
    queue: list[tuple[float, int, _Leaf, int, np.ndarray]] = []
    tickets = itertools.count()

    def consider(leaf: _Leaf) -> None:
        gain, side, question = _best_split(seen, leaf.rows, questions)
        if gain < _LEAST_GAIN or leaf.phone in context_free:
            finished.append(leaf)
        else:
            heapq.heappush(queue, (-gain, next(tickets), leaf, side, question))

    for phone, count in enumerate(states):
        for state in range(count):
            rows = np.flatnonzero((seen.contexts[:, :2] == (phone, state)).all(axis=1))
            consider(_Leaf(phone, state, everywhere, rows))
    while queue and len(finished) + len(queue) < leaves:
        _, _, leaf, side, question = heapq.heappop(queue)
        for answer in (question, ~question):
            sides = leaf.sides.copy()
            sides[side] &= answer
            rows = leaf.rows[answer[seen.contexts[leaf.rows, 2 + side]]]
            consider(leaf._replace(sides=sides, rows=rows))

    finished += [leaf for _, _, leaf, _, _ in queue]
    tables = [np.empty((len(states) + 1,) * 2 + (count,), np.int64) for count in states]
    for number, leaf in enumerate(sorted(finished, key=lambda leaf: leaf[:2])):
        tables[leaf.phone][(*np.ix_(*leaf.sides), leaf.state)] = number
    return tables


def _best_split(
    seen: ContextSums, rows: np.ndarray, questions: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """The gain in log-likelihood, the side asked about, and the set."""
    sums = seen.sums[rows]
    total = sums.sum(axis=0, keepdims=True)
    neighbours = seen.contexts[rows, 2:].T
    yes = np.concatenate([questions[:, phones] @ sums for phones in neighbours])
    gains = _likelihood(yes) + _likelihood(total - yes) - _likelihood(total)
    gains[np.minimum(yes[:, 0], total[:, 0] - yes[:, 0]) < FEWEST_LEAF_FRAMES] = 0
    side, question = divmod(int(gains.argmax()), len(questions))
    return float(gains.max()), side, questions[question]


def _likelihood(sums: np.ndarray) -> np.ndarray:
    """Of each row's frames under their own Gaussian, less a constant for each frame."""
    counts, firsts, seconds = split_moments(sums)
    seen = np.maximum(counts, 1e-10)
    variances = np.maximum(seconds / seen - (firsts / seen) ** 2, VARIANCE_FLOOR)
    return -0.5 * counts[:, 0] * np.log(variances).sum(axis=1)


def _phone_sets(seen: ContextSums, phones: int) -> np.ndarray:
    """(sets, phones + 1): every cluster met in merging phones by how they begin, go on and end."""
    found = [np.eye(phones + 1, dtype=bool)]
    for state in np.unique(seen.contexts[:, 1]):
        chosen = seen.contexts[:, 1] == state
        sums = sum_by(seen.contexts[chosen, 0], seen.sums[chosen], phones + 1)
        heard = sums[:, 0] > 0
        # Equal weights, so that rare phones do not join just any neighbour for being cheap to move.
        members, sums = np.eye(phones + 1, dtype=bool)[heard], sums[heard] / sums[heard, :1]
        while len(members) > 2:
            first, second = np.triu_indices(len(members), 1)
            apart = _likelihood(sums)
            losses = apart[first] + apart[second] - _likelihood(sums[first] + sums[second])
            pair = [first[losses.argmin()], second[losses.argmin()]]
            members = np.vstack([np.delete(members, pair, 0), members[pair].any(axis=0)])
            sums = np.vstack([np.delete(sums, pair, 0), sums[pair].sum(axis=0)])
            found.append(members[-1:])
    return np.unique(np.concatenate(found), axis=0)


def sum_by(group: np.ndarray, rows: np.ndarray, groups: int | None = None) -> np.ndarray:
    shape = (groups or group.max() + 1, len(group))
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape) @ rows
