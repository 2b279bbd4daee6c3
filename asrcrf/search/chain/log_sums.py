"""Forward-backward in logs: slow, and right for scores of any size."""

import numpy as np

from asrcrf.compiled import kernel


@kernel
def sum_in_logs(
    first: np.ndarray,
    targets: np.ndarray,
    state_scores: np.ndarray,
    arc_scores: np.ndarray,
    state_posteriors: np.ndarray,
    arc_posteriors: np.ndarray,
) -> float:
    """Return log Z of one sequence, set its state posteriors and add its arc posteriors.

    The way back shares each state's posterior among the arcs into it, in proportion to what they
    brought, so posteriors sum to 1 however coarsely huge scores are rounded.
    """
    frames, size = state_scores.shape
    forward = np.empty((frames, size))
    peaks, sums = np.full((frames, size), -np.inf), np.zeros((frames, size))
    peaks[0], sums[0], state_posteriors[:] = 0.0, 1.0, 0.0
    log_z = 0.0
    for t in range(frames):
        row = min(t, len(arc_scores) - 1)
        for i in range(size if t else 0):
            for arc in range(first[i], first[i + 1]):
                j, score = targets[arc], forward[t - 1, i] + arc_scores[row, arc]
                if score > peaks[t, j]:
                    sums[t, j] = sums[t, j] * np.exp(peaks[t, j] - score) + 1.0
                    peaks[t, j] = score
                elif score > -np.inf:
                    sums[t, j] += np.exp(score - peaks[t, j])
        best = -np.inf
        for j in range(size):
            forward[t, j] = peaks[t, j] + np.log(sums[t, j]) + state_scores[t, j]
            best = max(best, forward[t, j])
        if best == -np.inf:
            return best
        log_z += best
        for j in range(size):
            forward[t, j] -= best

    total = 0.0
    for j in range(size):
        total += np.exp(forward[-1, j])
    for j in range(size):
        state_posteriors[-1, j] = np.exp(forward[-1, j]) / total
    for t in range(frames - 1, 0, -1):
        row = min(t, len(arc_scores) - 1)
        for i in range(size):
            for arc in range(first[i], first[i + 1]):
                j, score = targets[arc], forward[t - 1, i] + arc_scores[row, arc]
                if state_posteriors[t, j] > 0:
                    share = state_posteriors[t, j] * np.exp(score - peaks[t, j]) / sums[t, j]
                    arc_posteriors[row, arc] += share
                    state_posteriors[t - 1, i] += share
    return log_z + np.log(total)
