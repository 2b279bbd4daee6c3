"""Forward-backward.

The fast form multiplies scaled probabilities. It bounds its own loss to underflow, and a sequence
where that could matter is done again in logs.
"""

from typing import NamedTuple

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.products import product
from asrcrf.search.chain.log_sums import sum_in_logs
from asrcrf.search.chain.scaled_sums import arc_products, sum_scaled
from asrcrf.search.chain.trellis import Trellis

# One matrix product beats a walk over the arcs when this share of all state pairs are arcs.
_DENSE_SHARE = 0.125


class Posteriors(NamedTuple):
    """`log_z` is (sequences,); `states` and `arcs` are shaped like the scores, and are the
    gradient of the summed `log_z`. So a single row of arc scores gets expected counts.

    A sequence with no path has `log_z` of minus infinity and zero posteriors.
    """

    log_z: np.ndarray
    states: np.ndarray
    arcs: np.ndarray


def forward_backward(trellis: Trellis) -> Posteriors:
    """Sum over paths. With factors E = exp(state scores) and M = exp(arc scores):

    forward[t]    = (forward[t-1] @ M[t]) * E[t] / scale[t], which sums to 1
    onward[t]     = backward[t] * E[t] / scale[t]
    backward[t-1] = M[t] @ onward[t]
    p(state j at t) = forward[t, j] * backward[t, j]
    p(arc i -> j into t) = forward[t-1, i] * M[t, i, j] * onward[t, j]
    """
    arcs, bounds = trellis.arcs, trellis.bounds
    onward, state_peaks = _factors(trellis.state_scores)
    factors, arc_peaks = _factors(trellis.arc_scores)
    dense = len(factors) == 1 and len(arcs) >= _DENSE_SHARE * arcs.states**2
    forward, states, scales = np.empty_like(onward), np.empty_like(onward), np.ones(len(onward))
    trusted = sum_scaled(*arcs.outgoing, factors, dense, bounds, onward, forward, states, scales)
    if dense:
        factors *= product(forward[:-1].T, onward[1:]).take(arcs.keys)
    else:
        factors *= arc_products(*arcs.outgoing, forward, onward, len(factors))

    logs = np.log(scales) + state_peaks + arc_peaks
    logs[bounds[:-1]] = np.log(scales[bounds[:-1]]) + state_peaks[bounds[:-1]]
    posteriors = Posteriors(np.add.reduceat(logs, bounds[:-1]), states, factors)
    for sequence in np.flatnonzero(~trusted):
        frames = slice(bounds[sequence], bounds[sequence + 1])
        rows = frames if len(factors) > 1 else slice(None)
        posteriors.log_z[sequence] = sum_in_logs(
            *arcs.outgoing,
            trellis.state_scores[frames],
            trellis.arc_scores[rows],
            posteriors.states[frames],
            posteriors.arcs[rows],
        )
    return posteriors


def _factors(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(scores - peak), and each row's peak; rows share one if the scores lie close together.

    numpy's exp vectorises, and numba's does not.
    """
    shifted, peaks = np.empty(scores.shape), np.empty(len(scores))
    peak = scores.max(initial=-np.inf)
    if scores.min(initial=np.inf) > peak - 100:
        peaks[:] = peak
        np.subtract(scores, peak, out=shifted)
    else:
        _shift(scores, shifted, peaks)
    with np.errstate(under="ignore"):
        return np.exp(shifted, out=shifted), peaks


@vector_kernel
def _shift(scores: np.ndarray, shifted: np.ndarray, peaks: np.ndarray) -> None:
    for t in range(len(scores)):
        peak = -np.inf
        for j in range(scores.shape[1]):
            peak = max(peak, scores[t, j])
        peaks[t] = peak = peak if peak > -np.inf else 0.0
        for j in range(scores.shape[1]):
            shifted[t, j] = scores[t, j] - peak
