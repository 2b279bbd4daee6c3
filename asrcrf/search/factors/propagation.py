"""Belief propagation: exact on a forest, and repeated until it settles on a graph with loops."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np

from asrcrf.data.ragged import ranges
from asrcrf.errors import InputError, unknown
from asrcrf.search.factors.constraints import ImpossibleError, satisfy
from asrcrf.search.factors.forests import edges_by_variable
from asrcrf.search.factors.layout import Layout
from asrcrf.search.factors.messages import (
    NOBODY,
    Heard,
    Tables,
    add_factor_beliefs,
    choose_states,
    normalise_runs,
    send,
)

Schedule = Literal["tree", "flooding"]
HIDDEN = -1  # The state of a variable that is not observed.


@dataclass(frozen=True)
class Sweeps:
    """How to pass messages. A sweep sends each of them once.

    Attributes:
        schedule: `tree` makes exact passes over forests that cover the graph. `flooding` works out
            every message from those of the sweep before.
        damping: the share of the old log message that stays in the new one.
        max_sweeps: when to give up.
        tolerance: converged means that no log message changes by more than this, before damping.
    """

    schedule: Schedule = "tree"
    damping: float = 0.0
    max_sweeps: int = 100
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        if self.schedule not in get_args(Schedule):
            raise InputError(unknown("schedule", str(self.schedule), get_args(Schedule)))
        if not isinstance(self.damping, Real) or not 0 <= float(self.damping) < 1:
            raise InputError(f"damping must be from 0 up to, but not, 1; not {self.damping!r}")
        if not isinstance(self.max_sweeps, Integral) or self.max_sweeps < 1:
            raise InputError(f"max_sweeps must be a whole number from 1, not {self.max_sweeps!r}")
        check_tolerance(self.tolerance)


def check_tolerance(tolerance: float) -> None:
    if not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise InputError(f"tolerance must be a number from 0 up, not {tolerance!r}")


@dataclass(frozen=True, eq=False)
class Inference:
    """How inference went. `residual` is what was compared with the tolerance."""

    exact: bool
    converged: bool
    sweeps: int
    residual: float


class Propagation:
    """The messages on one graph. `observed` has a state, or HIDDEN, for each variable."""

    def __init__(self, layout: Layout, scores: np.ndarray, observed: np.ndarray | None) -> None:
        self.layout = layout
        self._work = np.empty((3, layout.largest_table))
        self._tables, self._offset = _shifted(layout, scores)
        self.heard = Heard(np.zeros(layout.state_starts[-1]), np.zeros(layout.message_size))
        if observed is not None:
            seen = np.flatnonzero(observed != HIDDEN)
            starts = layout.state_starts[seen]
            self.heard.totals[ranges(starts, layout.sizes[seen])] = -np.inf
            self.heard.totals[starts + observed[seen]] = 0.0
        self._send(layout.lone_edges, self.heard, False, 0.0)

    def run(self, sweeps: Sweeps, summing: bool) -> Inference:
        """Pass sums, or else maxima."""
        flooding = sweeps.schedule == "flooding"
        order = self.layout.shared_edges if flooding else self.layout.cover.edges
        if not flooding and self.layout.cover.is_forest:
            self._send(order, self.heard, summing, 0.0)
            return Inference(exact=True, converged=True, sweeps=1, residual=0.0)
        done, change = 0, np.inf
        while done < sweeps.max_sweeps and (done == 0 or change > sweeps.tolerance):
            old = Heard(*map(np.copy, self.heard)) if flooding else self.heard
            done, change = done + 1, self._send(order, old, summing, float(sweeps.damping))
        return Inference(False, bool(change <= sweeps.tolerance), done, change)

    def beliefs(self) -> tuple[float, np.ndarray, np.ndarray]:
        """Log Z, the probability of each state, and the expected count of each table entry.

        Bethe's estimate, which is exact on a forest, is written with the beliefs' normalisers:

            log Z = sum of log Z(factor) - sum of (degree - 1) * log Z(variable)
        """
        layout, counts = self.layout, np.zeros(len(self._tables.scores))
        log_z = add_factor_beliefs(
            layout.factors, layout.edges, self._tables, self.heard, counts, self._work
        )
        if not log_z > -np.inf:
            raise ImpossibleError("they leave a factor no entry")
        probabilities = self.heard.totals.copy()
        log_z -= (layout.degrees - 1) @ normalise_runs(probabilities, layout.state_starts)
        return float(self._offset + log_z), probabilities, counts

    def assignment(self) -> np.ndarray:
        """A possible state for each variable: after maxima on a forest, the best there is."""
        layout, heard = self.layout, Heard(*map(np.copy, self.heard))
        adjacent = edges_by_variable(layout.edges, layout.factors, len(layout.sizes))
        states = choose_states(
            layout.cover.variables, *adjacent, layout.edges, self._tables, heard, self._work
        )
        if NOBODY not in states:
            return states
        preferences = self.heard.totals.copy()
        normalise_runs(preferences, layout.state_starts)
        return satisfy(layout, self._tables.scores, self.heard.totals > -np.inf, preferences)

    def _send(self, order: np.ndarray, old: Heard, summing: bool, damping: float) -> float:
        change, emptied = send(
            order, self.layout.edges, self._tables, old, self.heard, summing, damping, self._work
        )
        if emptied != NOBODY:
            raise ImpossibleError(f"they leave variable {emptied} no state")
        return change


def any_assignment(
    layout: Layout, scores: np.ndarray, observed: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A possible assignment, chosen at random without regard to finite scores."""
    messages = Propagation(layout, np.where(scores > -np.inf, 0.0, scores), observed)
    messages.run(Sweeps(max_sweeps=1), summing=False)
    messages.heard.totals[:] += random.random(len(messages.heard.totals))
    return messages.assignment()


def _shifted(layout: Layout, scores: np.ndarray) -> tuple[Tables, float]:
    """The tables, each less its greatest score; and what that takes from every assignment."""
    starts = layout.table_starts
    peaks = np.nan_to_num(np.maximum.reduceat(scores, starts[:-1]), neginf=0.0)
    shifts = peaks.repeat(np.diff(starts))
    shifted = scores - shifts
    return Tables(shifted, np.exp(shifted)), shifts[layout.edges["table"][layout.factors]].sum()
