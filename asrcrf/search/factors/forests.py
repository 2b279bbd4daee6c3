"""The order in which to visit a factor graph. `edges` are those of a `Layout`."""

from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel

_MOST_FORESTS = 16  # A dense graph needs many, and finding each takes a pass over the factors.


class Cover(NamedTuple):
    edges: np.ndarray  # Up and down each forest, without the factors of one variable.
    variables: np.ndarray  # From the first forest's roots to its leaves.
    is_forest: bool


def cover_with_forests(edges: np.ndarray, factors: np.ndarray, variables: int) -> Cover:
    """Each forest takes, earliest first, all the remaining factors that close no loop in it."""
    left, walks = factors[edges["arity"][factors] > 1], list[tuple[np.ndarray, np.ndarray]]()
    while not walks or (len(left) and len(walks) < _MOST_FORESTS):
        leaders = np.arange(variables)
        taken = _without_loops(edges, left, leaders)
        roots = np.flatnonzero(leaders == np.arange(variables))
        walks.append(_walk(edges, roots, *edges_by_variable(edges, left[taken], variables)))
        left = left[~taken]
    rest = np.flatnonzero(np.isin(edges["first"], left)).astype(np.uint32)
    order = np.concatenate([*(order for order, _ in walks), rest])
    return Cover(order, walks[0][1], is_forest=len(walks) == 1)


@kernel
def _without_loops(edges: np.ndarray, factors: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Kruskal's algorithm, for factors of any arity. A tree's least variable leads it."""
    taken, seen_by = np.ones(len(factors), np.bool_), np.full(len(leaders), -1)
    for place, first in enumerate(factors):
        own, least = range(first, first + edges[first].arity), len(leaders)
        for number in own:
            leader = _leader(leaders, edges[number].variable)
            taken[place] &= seen_by[leader] != place
            seen_by[leader], least = place, min(least, leader)
        if taken[place]:
            for number in own:
                leaders[_leader(leaders, edges[number].variable)] = least
    return taken


@kernel
def _leader(leaders: np.ndarray, variable: int) -> int:
    while leaders[variable] != variable:
        leaders[variable] = leaders[leaders[variable]]
        variable = leaders[variable]
    return variable


@kernel
def edges_by_variable(
    edges: np.ndarray, factors: np.ndarray, variables: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of the edges of `factors`, those of variable v are `numbers[starts[v] : starts[v + 1]]`."""
    starts = np.zeros(variables + 1, np.int64)
    for first in factors:
        for number in range(first, first + edges[first].arity):
            starts[edges[number].variable] += 1
    for variable in range(variables):
        starts[variable + 1] += starts[variable]
    numbers = np.empty(starts[-1], np.uint32)
    for first in factors:
        for number in range(first, first + edges[first].arity):
            starts[edges[number].variable] -= 1
            numbers[starts[edges[number].variable]] = number
    return starts, numbers


@kernel
def _walk(
    edges: np.ndarray, roots: np.ndarray, starts: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A forest's edges, towards the roots and then back; and its variables, breadth first.

    All trees advance together, so that a message seldom has to wait for the one before it.
    """
    queue, order = np.empty(len(starts) - 1, np.int64), np.empty(len(numbers), np.uint32)
    crossed, queued = np.zeros(len(edges), np.bool_), len(roots)
    up = down = len(numbers) - (len(queue) - len(roots))
    for place in range(len(queue)):
        if place < len(roots):
            queue[place] = roots[place]
        for inward in numbers[starts[queue[place]] : starts[queue[place] + 1]]:
            first = edges[inward].first
            if not crossed[first]:
                up -= 1
                order[up], crossed[first] = inward, True
                for outward in range(first, first + edges[first].arity):
                    if outward != inward:
                        order[down], queue[queued] = outward, edges[outward].variable
                        down, queued = down + 1, queued + 1
    return order, queue
