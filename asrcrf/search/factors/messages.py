"""The kernels of belief propagation. `edges` are those of a `Layout`.

Only messages from factors are kept, in logs, with their total at each state of each variable:

    cavity(f, v) = totals(v) - message(f, v)
    message(f, v) = log sum over the states of f's other variables u of exp(score + cavities(f, u))

A state that is ruled out has a total of minus infinity from then on, and its messages stay as they
were. That changes no belief, and keeps every message finite, so no difference is NaN.

Sums over pairs use scaled probabilities, and are done again in logs if they might have underflowed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from asrcrf.compiled import kernel, vector_kernel

NOBODY = -1
_LOWEST = -1e308
_SAFE = 1e-200  # What underflow takes from a sum this large is beyond its last digit.
_MOST_ODDS = 1e50


class Tables(NamedTuple):
    scores: np.ndarray  # Each table's greatest is 0.
    potentials: np.ndarray  # exp(scores)


class Heard(NamedTuple):
    totals: np.ndarray
    messages: np.ndarray


@vector_kernel
def send(
    order: np.ndarray,
    edges: np.ndarray,
    tables: Tables,
    old: Heard,
    new: Heard,
    summing: bool | np.bool_,
    damping: float,
    work: np.ndarray,
) -> tuple[float, int]:
    """Update `new` along each edge of `order` from `old`, which may be the same.

    Returns the largest change before damping, and a variable that has no state left, or NOBODY.
    `work` has three rows as long as the largest table.
    """
    weights, fresh, joint = work[0], work[1], work[2]
    (scores, potentials), (totals, messages), change = tables, new, 0.0
    old_totals, old_messages = old
    for number in order:
        edge = edges[number]
        other = edges[2 * edge.first + edge.arity - 1 - number]  # Of a pair, its other edge.
        done = True  # Unless the general way, in logs, must follow.
        if edge.arity == 1:
            for state in range(edge.size):
                fresh[state] = scores[edge.table + state]
        elif edge.arity > 2:
            done = False
        elif not summing:
            peak = _cavity(other, old_totals, old_messages, weights)
            for state in range(edge.size):
                row, best = edge.table + state * edge.stride, -np.inf
                for given in range(other.size):
                    best = max(best, weights[given] + scores[row + given * other.stride])
                fresh[state] = best - peak
        elif edge.size == other.size == 2:  # One exp and one log, as only odds matter.
            odds = math.exp(
                (old_totals[other.state + 1] - old_messages[other.message + 1])
                - (old_totals[other.state] - old_messages[other.message])
            )
            no = potentials[edge.table] + odds * potentials[edge.table + other.stride]
            yes = potentials[edge.table + edge.stride] + odds * potentials[edge.table + 3]
            fresh[0], fresh[1] = 0.0, math.log(yes / no)
            done = odds < _MOST_ODDS and no > _SAFE and yes > _SAFE
        else:
            _scaled_cavity(other, old_totals, old_messages, weights)
            for state in range(edge.size):
                row, total = edge.table + state * edge.stride, 0.0
                for given in range(other.size):
                    total += weights[given] * potentials[row + given * other.stride]
                fresh[state] = math.log(total)
                done &= total > _SAFE or totals[edge.state + state] == -np.inf
        if not done:
            _join(edges, edge.first, number, scores, old, work)
            _reduce(edge, edges[edge.first], joint, summing, fresh)
        alive = False
        for state in range(edge.size):
            if totals[edge.state + state] > -np.inf:
                step = fresh[state] - messages[edge.message + state]
                change = max(change, abs(step))
                totals[edge.state + state] += (1 - damping) * step
                if step > -np.inf:
                    messages[edge.message + state] += (1 - damping) * step
                    alive = True
        if not alive:
            return change, np.int64(edge.variable)  # type: ignore[return-value]
    return change, NOBODY


@kernel
def _cavity(edge: Any, totals: np.ndarray, messages: np.ndarray, out: np.ndarray) -> float:
    """Set `out` to the cavity, and return its greatest."""
    peak = _LOWEST
    for state in range(edge.size):
        out[state] = totals[edge.state + state] - messages[edge.message + state]
        peak = max(peak, out[state])
    return peak


@kernel
def _scaled_cavity(edge: Any, totals: np.ndarray, messages: np.ndarray, out: np.ndarray) -> float:
    """Set `out` to exp(cavity - its greatest), and return that greatest."""
    peak = _cavity(edge, totals, messages, out)
    for state in range(edge.size):
        out[state] = math.exp(out[state] - peak)
    return peak


@kernel
def _join(
    edges: np.ndarray, first: int, skipped: Any, scores: np.ndarray, heard: Heard, work: np.ndarray
) -> float:
    """Set `work[2]` to a table plus its cavities but one, less their peaks. Return their sum."""
    head, cavity, joint, peaks = edges[first], work[0], work[2], 0.0
    for entry in range(head.size * head.stride):
        joint[entry] = scores[head.table + entry]
    for number in range(first, first + head.arity):
        if number != skipped:
            edge = edges[number]
            peak = _cavity(edge, heard.totals, heard.messages, cavity)
            peaks += peak
            for state in range(edge.size):
                for run in _runs(edge, head, state):
                    for entry in range(run, run + edge.stride):
                        joint[entry] += cavity[state] - peak
    return peaks


@kernel
def _reduce(edge: Any, head: Any, joint: np.ndarray, summing: Any, out: np.ndarray) -> None:
    """Set `out` to the log-sum, or the greatest, of the entries with each of the edge's states."""
    for state in range(edge.size):
        peak, rest = -np.inf, 0.0
        for run in _runs(edge, head, state):
            for entry in range(run, run + edge.stride):
                low, high = min(joint[entry], peak), max(joint[entry], peak)
                if summing and low > -np.inf:
                    ratio = math.exp(low - high)
                    rest = rest + ratio if high == peak else (rest + 1) * ratio
                peak = high
        out[state] = peak + math.log1p(rest) if rest else peak


@kernel
def _runs(edge: Any, head: Any, state: int) -> range:
    """Where the runs of table entries start in which the edge's variable has `state`."""
    return range(state * edge.stride, head.size * head.stride, edge.size * edge.stride)


@vector_kernel
def add_factor_beliefs(
    factors: np.ndarray,
    edges: np.ndarray,
    tables: Tables,
    heard: Heard,
    counts: np.ndarray,
    work: np.ndarray,
) -> float:
    """Add each factor's belief to its table in `counts`. Return their summed log normalisers."""
    rows, columns, joint, potentials, log_z = work[0], work[1], work[2], tables.potentials, 0.0
    totals, messages = heard
    for first in factors:
        head, total = edges[first], 0.0
        if head.arity <= 2:
            shift, columns[0] = _scaled_cavity(head, totals, messages, rows), 1.0
            if head.arity == 2:
                shift += _scaled_cavity(edges[first + 1], totals, messages, columns)
            for row in range(head.size):
                start, inner = head.table + row * head.stride, 0.0
                for column in range(head.stride):
                    inner += columns[column] * potentials[start + column]
                total += rows[row] * inner
        if total > _SAFE:
            log_z += shift + math.log(total)
            for row in range(head.size):
                start, share = head.table + row * head.stride, rows[row] / total
                for column in range(head.stride):
                    counts[start + column] += share * columns[column] * potentials[start + column]
        else:
            log_z += _join(edges, first, np.uint32(len(edges)), tables.scores, heard, work)
            log_z += _normalise(joint, 0, head.size * head.stride)
            for entry in range(head.size * head.stride):
                counts[head.table + entry] += joint[entry]
    return log_z


@kernel
def normalise_runs(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Turn each run of logs into probabilities, and return the log of what each summed to."""
    log_sums = np.empty(len(starts) - 1)
    for run in range(len(log_sums)):
        log_sums[run] = _normalise(values, starts[run], starts[run + 1])
    return log_sums


@kernel
def _normalise(values: np.ndarray, start: int, end: int) -> float:
    peak, total = _LOWEST, 0.0
    for place in range(start, end):
        peak = max(peak, values[place])
    for place in range(start, end):
        values[place] = math.exp(values[place] - peak)
        total += values[place]
    for place in range(start, end):
        values[place] /= total
    return peak + math.log(total)


@kernel
def choose_states(
    variables: np.ndarray,
    starts: np.ndarray,
    numbers: np.ndarray,
    edges: np.ndarray,
    tables: Tables,
    heard: Heard,
    work: np.ndarray,
) -> np.ndarray:
    """Fix each variable in turn at its best state, given those before it. NOBODY if stuck.

    Taking each variable's best state alone would mix up assignments that tie.
    """
    states, totals = np.full(len(variables), NOBODY), heard.totals
    for variable in variables:
        own = numbers[starts[variable] : starts[variable + 1]]
        if send(own, edges, tables, heard, heard, np.bool_(False), 0.0, work)[1] != NOBODY:
            break
        edge, best = edges[own[0]], 0
        for state in range(1, edge.size):
            beaten = state
            if totals[edge.state + state] > totals[edge.state + best]:
                beaten, best = best, state
            totals[edge.state + beaten] = -np.inf
        states[variable] = best
    return states
