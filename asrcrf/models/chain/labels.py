"""Which label sequences are allowed, and the trellis that spells them.

Features score outcomes of four tiers: the label at t, the pair (t-1, t), the triple (t-1, t, t+1),
and the edges, which are the first and the last label. Labels are 0 to L-1; L stands for the
boundary before and after a sequence.

In first order a state is a label and an arc is a pair. In second order a state is an allowed pair
and an arc is an allowed triple.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.search.chain import Arcs, Trellis


class Tier(IntEnum):
    LABEL = 0
    PAIR = 1
    TRIPLE = 2
    EDGE = 3


class Path(NamedTuple):
    """The state at each frame, and the arc into it: -1 at the first frame of a sequence."""

    states: np.ndarray
    arcs: np.ndarray


@dataclass(frozen=True, eq=False)
class FirstOrder:
    """`allowed[a, b]` is (L + 1, L + 1), and tells whether b may follow a."""

    allowed: np.ndarray

    @property
    def labels(self) -> int:
        return len(self.allowed) - 1

    @cached_property
    def pairs(self) -> Arcs:
        return Arcs(self.labels, *np.nonzero(self.allowed[:-1, :-1]))

    @property
    def arcs(self) -> Arcs:
        return self.pairs

    @cached_property
    def state_labels(self) -> np.ndarray:
        return np.arange(self.labels)

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, ...]:
        """For each tier, the labels of each outcome, one outcome to a row."""
        labels, boundary = np.arange(self.labels), np.full(self.labels, self.labels)
        pairs = np.column_stack([self.pairs.sources, self.pairs.targets])
        edges = np.column_stack([np.append(boundary, labels), np.append(labels, boundary)])
        return labels[:, None], pairs, self._triple_outcomes(), edges

    def _triple_outcomes(self) -> np.ndarray:
        return np.empty((0, 3), np.int64)

    def trellis(self, scores: Sequence[np.ndarray], bounds: np.ndarray) -> Trellis:
        """`scores[tier]` is (frames, outcomes), or (1, outcomes) if all frames are alike.

        The label tier has a row for every frame, and is used up.
        """
        states = self._with_edges(scores, bounds)
        return Trellis(self.arcs, states, scores[Tier.PAIR], bounds)

    def counts(self, states: np.ndarray, arcs: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
        """The transpose of `trellis`: from posteriors of states and arcs to those of each tier."""
        edges = np.append(states[bounds[:-1]].sum(axis=0), states[bounds[1:] - 1].sum(axis=0))
        return [states, arcs, np.empty((1, 0)), edges[None]]

    def path(self, labels: np.ndarray, bounds: np.ndarray) -> Path:
        """The path that spells `labels`, with -1 for each state or arc that does not exist."""
        states = self._states(labels, bounds)
        arcs = self.arcs.find(np.roll(states, 1), states)
        arcs[bounds[:-1]] = -1
        return Path(states, arcs)

    def _states(self, labels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return labels

    def path_outcomes(self, path: Path, bounds: np.ndarray) -> list[np.ndarray]:
        """Each frame's outcome in the label, pair and triple tiers, or -1."""
        return [path.states, path.arcs, np.full_like(path.arcs, -1)]

    def _with_edges(self, scores: Sequence[np.ndarray], bounds: np.ndarray) -> np.ndarray:
        labels, (start, end) = scores[Tier.LABEL], scores[Tier.EDGE].reshape(2, -1)
        labels[bounds[:-1]] += np.where(self.allowed[-1, :-1], start, -np.inf)
        labels[bounds[1:] - 1] += np.where(self.allowed[:-1, -1], end, -np.inf)
        return labels


@dataclass(frozen=True, eq=False)
class SecondOrder(FirstOrder):
    """`triples` is sorted, and lists each allowed (a, b, c) where c is not the boundary.

    The states are the pairs within a sequence, then those that open one. The triple tier's
    outcomes are `triples`, then (a, b, boundary) for each state.
    """

    triples: np.ndarray

    @cached_property
    def _state_pairs(self) -> Arcs:
        return Arcs(self.labels + 1, *np.nonzero(self.allowed[:, :-1]))

    @cached_property
    def arcs(self) -> Arcs:
        (a, b, c), find = self.triples.T, self._state_pairs.find
        return Arcs(len(self._state_pairs), find(a, b), find(b, c))

    @cached_property
    def state_labels(self) -> np.ndarray:
        return np.ascontiguousarray(self._state_pairs.targets)

    def _triple_outcomes(self) -> np.ndarray:
        pairs = self._state_pairs
        closing = np.column_stack([pairs.sources, pairs.targets, np.full(len(pairs), self.labels)])
        return np.concatenate([self.triples, closing])

    def trellis(self, scores: Sequence[np.ndarray], bounds: np.ndarray) -> Trellis:
        inner, triples, lasts = len(self.pairs), scores[Tier.TRIPLE], bounds[1:] - 1
        states = self._with_edges(scores, bounds).take(self.state_labels, axis=1)
        states[:, :inner] += scores[Tier.PAIR]
        states[bounds[:-1], :inner] = -np.inf
        states[lasts] += triples[lasts if len(triples) > 1 else 0, len(self.arcs) :]
        # A triple sees the observation at its middle frame, one before the frame its arc enters.
        return Trellis(self.arcs, states, np.roll(triples[:, : len(self.arcs)], 1, axis=0), bounds)

    def counts(self, states: np.ndarray, arcs: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
        by_label = _sum_columns(states, self.state_labels, self.labels)
        labels, _, _, edges = super().counts(by_label, arcs, bounds)
        lasts = bounds[1:] - 1
        triples = np.zeros((len(arcs), len(self.arcs) + self.arcs.states))
        triples[:-1, : len(self.arcs)], triples[-1, : len(self.arcs)] = arcs[1:], arcs[0]
        if len(arcs) > 1:
            triples[lasts, len(self.arcs) :] = states[lasts]
        else:
            triples[0, len(self.arcs) :] = states[lasts].sum(axis=0)
        return [labels, states[:, : len(self.pairs)], triples, edges]

    def _states(self, labels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return self._state_pairs.find(previous_labels(labels, bounds, self.labels), labels)

    def path_outcomes(self, path: Path, bounds: np.ndarray) -> list[np.ndarray]:
        triples, lasts = np.roll(path.arcs, -1), bounds[1:] - 1
        triples[lasts] = len(self.arcs) + path.states[lasts]
        pairs = np.where(path.states < len(self.pairs), path.states, -1)
        return [self.state_labels[path.states], pairs, triples]


LabelGraph = FirstOrder


def previous_labels(labels: np.ndarray, bounds: np.ndarray, boundary: int) -> np.ndarray:
    previous = np.roll(labels, 1)
    previous[bounds[:-1]] = boundary
    return previous


@kernel
def _sum_columns(matrix: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((len(matrix), size))
    for t in range(len(matrix)):
        for column in range(len(groups)):
            sums[t, groups[column]] += matrix[t, column]
    return sums
