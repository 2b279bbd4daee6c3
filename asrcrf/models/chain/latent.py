"""Labels that own hidden states: label j owns the states `j * size` up to `(j + 1) * size`."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asrcrf.search.chain import Arcs, Trellis, forward_backward, ranked_paths


class Labelling(NamedTuple):
    """`proven` tells whether the search showed that no other labelling is more probable."""

    labels: list[Any]
    log_probability: float
    proven: bool


class Cells(NamedTuple):
    """The places, in a trellis's flattened scores, of all that agrees with one labelling."""

    states: np.ndarray  # (frames, size)
    arcs: np.ndarray  # (frames, size * size)


@dataclass(frozen=True)
class HiddenStates:
    size: int

    def summed(self, marginals: np.ndarray) -> np.ndarray:
        """From (frames, states) to (frames, labels)."""
        return np.add.reduceat(marginals, np.arange(0, marginals.shape[1], self.size), axis=1)

    def clamp(self, trellis: Trellis, labels: np.ndarray) -> tuple[Trellis, Cells]:
        """The paths that spell `labels`, as a trellis of only `size` states."""
        frames = np.arange(len(labels))[:, None]
        states = labels[:, None] * self.size + np.arange(self.size)
        before, after = (
            np.roll(states, 1, axis=0)[:, self._arcs.sources],
            states[:, self._arcs.targets],
        )
        arcs = trellis.arcs.find(before, after)
        rows = frames if len(trellis.arc_scores) > 1 else 0
        cells = Cells(
            frames * trellis.arcs.states + states, rows * len(trellis.arcs) + arcs.clip(0)
        )
        arc_scores = np.where(arcs < 0, -np.inf, trellis.arc_scores.take(cells.arcs))
        state_scores = trellis.state_scores.take(cells.states)
        return Trellis(self._arcs, state_scores, arc_scores, trellis.bounds), cells

    def best_labelling(self, trellis: Trellis, max_paths: int) -> Labelling:
        """Weigh the labellings of one sequence's best hidden paths, until the best of them is at
        least as probable as all unseen ones together. The best marginals give the first to try.
        """
        log_z, marginals, _ = forward_backward(trellis)
        paths = (path // self.size for path, _ in ranked_paths(trellis)[0])
        tried = itertools.chain([self.summed(marginals).argmax(axis=1)], paths)
        best, seen, unseen_mass = Labelling([], -np.inf, False), set(), 1.0
        for labels in itertools.islice(tried, max_paths + 1):
            if labels.tobytes() in seen:
                continue
            seen.add(labels.tobytes())
            log_probability = (
                forward_backward(self.clamp(trellis, labels)[0]).log_z - log_z
            ).item()
            unseen_mass -= math.exp(log_probability)
            if log_probability > best.log_probability:
                best = Labelling(labels.tolist(), min(log_probability, 0.0), False)
            if math.exp(best.log_probability) >= unseen_mass:
                return best._replace(proven=True)
        return best

    @cached_property
    def _arcs(self) -> Arcs:
        return Arcs(self.size, *np.divmod(np.arange(self.size**2), self.size))
