"""The scores of all paths through a batch of sequences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asrcrf.errors import InputError


class ScoreOverflowError(InputError):
    def __init__(self) -> None:
        super().__init__("a score is too large or not a number; scale the features down")


@dataclass(frozen=True, eq=False)
class Arcs:
    """The steps that a path may take, sorted by source and then by target, with no repeats."""

    states: int
    sources: np.ndarray
    targets: np.ndarray

    def __post_init__(self) -> None:
        ends = np.stack([self.sources, self.targets])
        if ((ends < 0) | (ends >= self.states)).any() or (np.diff(self.keys) <= 0).any():
            raise ValueError("arcs must join existing states, in order and without repeats")

    def __len__(self) -> int:
        return len(self.sources)

    def find(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The index of the arc from each source to its target, or -1."""
        keys = sources.astype(np.int64) * self.states + targets
        places = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[places] == keys, places, -1)

    @cached_property
    def keys(self) -> np.ndarray:
        """Each arc's place in a flattened (states, states) matrix."""
        return self.sources.astype(np.int64) * self.states + self.targets

    @cached_property
    def outgoing(self) -> tuple[np.ndarray, np.ndarray]:
        """`(first, targets)`: the arcs that leave state i are `first[i]` up to `first[i + 1]`.

        Unsigned indices spare the kernels a test for negative ones.
        """
        first = np.searchsorted(self.sources, np.arange(self.states + 1))
        return first.astype(np.uint32), self.targets.astype(np.uint32)

    @cached_property
    def incoming(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`(first, arcs, sources)`: `arcs[first[j] : first[j + 1]]` enter state j."""
        arcs = np.argsort(self.targets, kind="stable")
        first = np.searchsorted(self.targets[arcs], np.arange(self.states + 1))
        return first, arcs, self.sources[arcs].astype(np.int64)


@dataclass(frozen=True, eq=False)
class Trellis:
    """A path's score is the sum of its state and arc scores: natural logs, float64.

    Minus infinity forbids a state or an arc. Scores for starting and ending belong in the first
    and last frames' state scores.

    Attributes:
        state_scores: (frames, states), the sequences end to end.
        arc_scores: (frames, arcs), where row t scores the step into frame t, and is unused at a
            sequence's first frame; or (1, arcs) if all frames are alike.
        bounds: sequence n is frames `bounds[n]` up to `bounds[n + 1]`. None is empty.
    """

    arcs: Arcs
    state_scores: np.ndarray
    arc_scores: np.ndarray
    bounds: np.ndarray

    def __post_init__(self) -> None:
        frames, arcs = self.bounds[-1], len(self.arcs)
        if self.bounds[0] != 0 or (self.bounds[1:] <= self.bounds[:-1]).any():
            raise ValueError("bounds must rise from 0")
        if self.state_scores.shape != (frames, self.arcs.states):
            raise ValueError("state scores must be (frames, states)")
        if self.arc_scores.shape not in ((1, arcs), (frames, arcs)):
            raise ValueError("arc scores must be (1, arcs) or (frames, arcs)")
        for scores in (self.state_scores, self.arc_scores):
            if not scores.max(initial=0.0) < 1e300:
                raise ScoreOverflowError

    def path_scores(self, states: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        """Each sequence's score, given each frame's state and the arc into it (-1 for none)."""
        frames, steps = np.arange(len(states)), np.flatnonzero(arcs >= 0)
        scores = self.state_scores[frames, states]
        scores[steps] += self.arc_scores[steps if len(self.arc_scores) > 1 else 0, arcs[steps]]
        return np.add.reduceat(scores, self.bounds[:-1])
