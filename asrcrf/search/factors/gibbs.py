"""Gibbs sampling: draw each variable in turn, given all the others."""

import math

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.search.factors.forests import edges_by_variable
from asrcrf.search.factors.layout import Layout
from asrcrf.search.factors.propagation import HIDDEN, any_assignment

_DRAWS_AT_ONCE = 1 << 16


def run_chain(
    layout: Layout,
    scores: np.ndarray,
    observed: np.ndarray,
    burn_in: int,
    sweeps: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Start anywhere possible. Return each state's mean conditional probability, and the end."""
    states = any_assignment(layout, scores, observed, random)
    free, entries = np.flatnonzero(observed == HIDDEN), np.zeros(len(layout.edges), np.int64)
    entries[layout.factors] = layout.entries(states)
    adjacent = edges_by_variable(layout.edges, layout.factors, len(states))
    block = 1 + _DRAWS_AT_ONCE // (1 + len(free))
    for length in (burn_in, sweeps):
        sums = np.zeros(layout.state_starts[-1])
        for done in range(0, length, block):
            draws = random.random((min(block, length - done), len(free)))
            _resample(free, draws, *adjacent, layout.edges, scores, entries, states, sums)
    sums[(layout.state_starts[:-1] + states)[observed != HIDDEN]] = sweeps
    return sums / sweeps, states


@kernel
def _resample(
    free: np.ndarray,
    draws: np.ndarray,
    starts: np.ndarray,
    numbers: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    entries: np.ndarray,
    states: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A sweep for each row of `draws`. `entries[first edge]` is the score that a factor takes."""
    weights = np.empty(len(sums))
    for sweep in range(len(draws)):
        for place, variable in enumerate(free):
            own, held = numbers[starts[variable] : starts[variable + 1]], states[variable]
            size, peak, total = np.int64(edges[own[0]].size), -np.inf, 0.0
            for state in range(size):
                weights[state] = 0.0
                for number in own:
                    edge = edges[number]
                    weights[state] += scores[entries[edge.first] + (state - held) * edge.stride]
                peak = max(peak, weights[state])
            for state in range(size):
                weights[state] = math.exp(weights[state] - peak)
                total += weights[state]
            left = draws[sweep, place] * total
            for state in range(size):
                sums[edges[own[0]].state + state] += weights[state] / total
                if left >= 0 and weights[state] > 0:
                    states[variable] = state
                left -= weights[state]
            for number in own:
                entries[edges[number].first] += (states[variable] - held) * edges[number].stride
