"""A possible assignment, or proof that there is none, where passing messages finds neither.

Three binary variables that must all differ look possible to every message. The question is
NP-complete, so it goes to an integer programme with a limit on its time.
"""

import numpy as np

from asrcrf.data.ragged import offsets
from asrcrf.errors import InputError
from asrcrf.search.factors.layout import Layout

MOST_SECONDS = 10
_INFEASIBLE = 2


class ImpossibleError(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            "the graph has no possible assignment, given its scores of minus infinity and its "
            f"observed states: {reason}; allow more"
        )


def satisfy(
    layout: Layout, scores: np.ndarray, possible: np.ndarray, preferences: np.ndarray
) -> np.ndarray:
    """Pick one of each variable's `possible` states, and not all those of any forbidden entry."""
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import csr_array

    def at_most(most: int, least: int, states: np.ndarray, bounds: np.ndarray) -> LinearConstraint:
        rows = csr_array((np.ones(len(states)), states, bounds), (len(bounds) - 1, len(possible)))
        return LinearConstraint(rows, least, most)

    starts = layout.state_starts
    constraints = [at_most(1, 1, np.arange(len(possible)), starts)]
    for group, tables in zip(layout.groups.values(), layout.split(scores).values(), strict=True):
        count, arity = group.variables.shape
        factors, *states = np.nonzero(np.broadcast_to(tables == -np.inf, (count, *group.shape)))
        forbidden = starts[group.variables[factors]] + np.column_stack(states)
        bounds = offsets(np.full(len(factors), arity))
        constraints.append(at_most(arity - 1, 0, forbidden.ravel(), bounds))
    result = milp(
        -preferences,
        integrality=1,
        bounds=(0, possible),
        constraints=constraints,
        options={"time_limit": MOST_SECONDS, "mip_rel_gap": 1.0},
    )
    if result.status == _INFEASIBLE:
        raise ImpossibleError("they contradict each other around a loop")
    if result.x is None:
        raise InputError(
            f"no possible assignment of the graph was found in {MOST_SECONDS} s; "
            "make some of its scores of minus infinity finite"
        )
    return np.flatnonzero(result.x > 0.5) - starts[:-1]
