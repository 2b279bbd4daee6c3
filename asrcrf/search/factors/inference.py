"""`FactorGraph`: a distribution over discrete variables, and what can be asked of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order
from asrcrf.search.factors.gibbs import run_chain
from asrcrf.search.factors.layout import (
    LARGEST_GRAPH,
    LARGEST_TABLE,
    Group,
    Layout,
    table_size,
    whole_numbers,
)
from asrcrf.search.factors.propagation import (
    HIDDEN,
    Inference,
    Propagation,
    Sweeps,
    check_tolerance,
)

LARGEST_SCORE = 1e100  # Sums of these cannot overflow.
Observed = Mapping[int, int] | None


@dataclass(frozen=True, eq=False)
class Marginals(Inference):
    """`variables` is (variables, most states), padded with zeros.

    `factors` are shaped like each group's scores, and are the gradient of `log_z` with respect to
    them. So a table that is shared has the sum of its factors' marginals.
    """

    log_z: float
    variables: np.ndarray
    factors: Mapping[str, np.ndarray]

    @property
    def states(self) -> np.ndarray:
        """Each variable's most probable state. Together they may be impossible."""
        return self.variables.argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Assignment(Inference):
    states: np.ndarray
    score: float


@dataclass(frozen=True, eq=False)
class Samples(Inference):
    """`variables` is as in `Marginals`. `states` is where each chain ended: (chains, variables)."""

    variables: np.ndarray
    states: np.ndarray


class FactorGraph:
    """p(states) is proportional to exp(the sum of each factor's score for its variables' states).

    Args:
        states: how many states each variable has.
        factors: groups by name, each `(variables, scores)`. `variables` is (factors, arity).
            `scores` is one table that they share, with an axis for each variable, or has a first
            axis more, with a table for each factor. Minus infinity forbids an entry.

    Each method takes `observed`, which maps some variables to the states that they must have.
    """

    def __init__(self, states: Any, factors: Mapping[str, tuple[Any, Any]]) -> None:
        sizes = whole_numbers(states, 1, "the numbers of states").ravel()
        if not ((sizes >= 1) & (sizes <= LARGEST_TABLE)).all():
            raise InputError(f"each variable must have from 1 to {LARGEST_TABLE:,} states")
        if not isinstance(factors, Mapping):
            raise InputError("give the factors as a dict of NAME: (variables, scores)")
        read = {name: _read_group(name, group) for name, group in factors.items()}
        self._layout = Layout(sizes, {name: group for name, (group, _) in read.items()})
        self._scores = np.concatenate([[], *(scores.ravel() for _, scores in read.values())])
        for name, scores in self._layout.split(self._scores).items():
            if not ((np.abs(scores) <= LARGEST_SCORE) | (scores == -np.inf)).all():
                raise InputError(
                    f"the scores of {name!r} must be minus infinity or within {LARGEST_SCORE:g} "
                    "of zero, and not NaN"
                )

    @classmethod
    def laid_out(cls, layout: Layout, scores: np.ndarray) -> Self:
        """The graph of a trained model, whose scores are checked already."""
        graph = cls.__new__(cls)
        graph._layout, graph._scores = layout, scores
        return graph

    def marginals(self, observed: Observed = None, **sweeps: Any) -> Marginals:
        """Sum-product belief propagation. See `Sweeps` for the options."""
        messages, outcome = self._propagate(observed, Sweeps(**sweeps), summing=True)
        if not outcome.exact and -np.inf in self._scores:
            messages.assignment()  # Messages can miss a contradiction that runs around a loop.
        log_z, probabilities, counts = messages.beliefs()
        variables, factors = self._padded(probabilities), self._layout.split(counts)
        return Marginals(**asdict(outcome), log_z=log_z, variables=variables, factors=factors)

    def best(self, observed: Observed = None, **sweeps: Any) -> Assignment:
        """Max-product belief propagation. The result is always possible, and if exact, the best."""
        messages, outcome = self._propagate(observed, Sweeps(**sweeps), summing=False)
        states = messages.assignment()
        score = float(self._scores[self._layout.entries(states)].sum())
        return Assignment(**asdict(outcome), states=states, score=score)

    def sample(
        self,
        observed: Observed = None,
        *,
        sweeps: int = 1000,
        burn_in: int = 100,
        chains: int = 8,
        tolerance: float = 0.02,
        seed: int = 0,
    ) -> Samples:
        """Gibbs sampling from random starts.

        Converged means that no marginal's standard error, across the chains, is above `tolerance`.
        """
        limits = ("sweeps", sweeps, 1), ("burn_in", burn_in, 0), ("chains", chains, 2)
        for name, value, least in (*limits, ("seed", seed, 0)):
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
        check_tolerance(tolerance)
        fixed = self._fixed(observed)
        runs = map_in_order(
            lambda random: run_chain(self._layout, self._scores, fixed, burn_in, sweeps, random),
            np.random.default_rng(seed).spawn(chains),
        )
        means, ends = map(np.array, zip(*runs, strict=True))
        error = float(means.std(axis=0, ddof=1).max(initial=0) / np.sqrt(chains))
        return Samples(False, error <= tolerance, sweeps, error, self._padded(means.mean(0)), ends)

    def _propagate(
        self, observed: Observed, sweeps: Sweeps, summing: bool
    ) -> tuple[Propagation, Inference]:
        messages = Propagation(self._layout, self._scores, self._fixed(observed))
        return messages, messages.run(sweeps, summing)

    def _fixed(self, observed: Observed) -> np.ndarray:
        sizes = self._layout.sizes
        fixed = np.full(len(sizes), HIDDEN)
        if not isinstance(observed, Mapping | None):
            raise InputError("give what is observed as a dict of VARIABLE: STATE")
        for variable, state in (observed or {}).items():
            if not isinstance(variable, Integral) or not 0 <= variable < len(sizes):
                raise InputError(f"variable {variable!r} is observed, but no factor knows it")
            if not isinstance(state, Integral) or not 0 <= state < sizes[variable]:
                raise InputError(
                    f"variable {variable} has the states 0 to {sizes[variable] - 1}, not {state!r}"
                )
            fixed[int(variable)] = state
        return fixed

    def _padded(self, probabilities: np.ndarray) -> np.ndarray:
        sizes = self._layout.sizes
        if len(sizes) * sizes.max(initial=1) > LARGEST_GRAPH:
            raise InputError(
                f"marginals of {len(sizes)} variables by {sizes.max()} states would pass "
                f"{LARGEST_GRAPH:,} entries; split the largest variable, or the graph"
            )
        present = np.arange(sizes.max(initial=1)) < sizes[:, None]
        padded = np.zeros(present.shape)
        padded[present] = probabilities
        return padded


def _read_group(name: str, group: tuple[Any, Any]) -> tuple[Group, np.ndarray]:
    try:
        variables, given = group
        scores = np.asarray(given)
    except (TypeError, ValueError):
        raise InputError(f"give {name!r} as (variables, scores), two arrays") from None
    variables = whole_numbers(variables, 2, f"the variables of {name!r}")
    if variables.ndim != 2:  # An empty list.
        variables = variables.reshape(0, scores.ndim)
    count, arity = variables.shape
    shape = scores.shape[-arity:]
    fits = len(shape) == arity > 0 and scores.shape[:-arity] in ((), (count,)) and all(shape)
    if not fits or scores.dtype.kind not in "iuf":
        raise InputError(
            f"{name!r} has {count} factors of {arity} variables, so its scores must be numbers "
            f"with {arity} axes, or one more of length {count}; not {scores.dtype} {scores.shape}"
        )
    table_size(name, shape)
    return Group(variables, shape, tied=scores.ndim == arity), scores
