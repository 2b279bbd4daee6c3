"""Relief and ReliefF: an input is good if it tells a frame from its nearest frames of other
labels (misses) better than from those of its own (hits).

With diff the difference over the input's range, each sampled frame adds to the input's score

    relief   diff(nearest miss)^2 - diff(nearest hit)^2
    relieff  sum over other labels C of P(C) / (1 - P(own)) * mean diff(10 nearest in C)
             - mean diff(10 nearest hits)

and nearness sums the same power of diff over all inputs. Adjacent frames are near copies, so
neighbours come from other sequences.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, get_args

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.errors import InputError, unknown
from asrcrf.models.chain.encoding import as_sequences, learn_encoder
from asrcrf.models.chain.sequences import SparseRows, sparse_matrix
from asrcrf.parallel import runs_of, sum_in_order
from asrcrf.training.chain.graphs import Labelled, checked_labels

Method = Literal["relief", "relieff"]
NEIGHBOURS = 10
SAMPLES, POOL = 1000, 20_000
_SAMPLES_AT_ONCE = 50


def relief_scores(
    X: Any,
    y: Any,
    method: Method = "relieff",
    *,
    samples: int = SAMPLES,
    pool: int = POOL,
    random_state: int | None = 0,
) -> dict[Hashable, float]:
    """The score of each column or feature name, best first. X and y are as for `ChainCRF`.

    `pool` frames are drawn at random, and `samples` of those seek their neighbours among the rest.
    """
    if method not in get_args(Method):
        raise InputError(unknown("method", str(method), get_args(Method)))
    if not all(isinstance(count, int | np.integer) and count > 0 for count in (samples, pool)):
        raise InputError("samples and pool must be whole numbers from 1 up")
    observations = as_sequences(X, "X")
    labelling = checked_labels(observations, as_sequences(y, "y"))
    data = Labelled(*labelling, *learn_encoder(observations, None))
    names, scores = data.encoder.names, ranked_inputs(data, method, random_state, samples, pool)
    return {names[column]: score for column, score in scores.items()}


def ranked_inputs(
    data: Labelled, method: Method, seed: int | None, samples: int = SAMPLES, pool: int = POOL
) -> dict[int, float]:
    """Each column's score, best first. That of unknown names is left out."""
    frames = np.random.default_rng(seed).permutation(len(data.truth))[:pool]
    labels, owners = data.truth[frames], np.searchsorted(data.sequences.bounds, frames, "right")
    if np.ptp(owners) == 0 or np.ptp(labels) == 0:
        raise InputError(f"{method} needs frames of two or more sequences, and two or more labels")
    given = data.sequences.rows
    drawn = given.take(frames) if isinstance(given, SparseRows) else given[frames]
    rows = sparse_matrix(drawn, data.encoder.width).astype(np.float64)
    rows.sum_duplicates()
    ranges = (rows.max(axis=0) - rows.min(axis=0)).toarray().ravel()
    rows.data /= np.where(ranges > 0, ranges, np.inf)[rows.indices]
    arrays = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data
    priors, squared = np.bincount(data.truth) / len(data.truth), method == "relief"

    def score(some: Sequence[int]) -> tuple[np.ndarray]:
        totals = np.zeros(data.encoder.width)
        for sample in some:
            frame, own = rows[[sample]].toarray().ravel(), labels[sample]
            distances = _distances(*arrays, frame, squared)
            distances[owners == owners[sample]] = np.inf
            if squared:
                groups, worth, count = (labels != own).astype(np.int64), np.array([-1.0, 1.0]), 1
            else:
                groups, worth, count = labels, priors / (1 - priors[own]), NEIGHBOURS
                worth[own] = -1.0
            nearest = _nearest(distances, groups, len(worth), count)
            group, _ = np.nonzero(nearest >= 0)
            shares = worth[group] / np.bincount(group)[group]
            _add_diffs(*arrays, frame, squared, nearest[nearest >= 0], shares, totals)
        return (totals,)

    chosen = range(min(samples, len(frames)))
    scores = sum_in_order(score, runs_of(_SAMPLES_AT_ONCE, chosen))[0] / len(chosen)
    ranked, names = np.argsort(-scores, kind="stable").tolist(), data.encoder.names
    return {column: float(scores[column]) for column in ranked if names[column] is not None}


@vector_kernel
def _cost(diff: float, squared: bool) -> float:
    return diff * diff if squared else abs(diff)


@vector_kernel
def _distances(
    first: np.ndarray, columns: np.ndarray, values: np.ndarray, frame: np.ndarray, squared: bool
) -> np.ndarray:
    """From `frame` to each sparse row, less the distance to a row of zeros."""
    distances = np.empty(len(first) - 1)
    for row in range(len(distances)):
        total = 0.0
        for entry in range(first[row], first[row + 1]):
            own = frame[columns[entry]]
            total += _cost(values[entry] - own, squared) - _cost(own, squared)
        distances[row] = total
    return distances


@vector_kernel
def _nearest(distances: np.ndarray, groups: np.ndarray, size: int, count: int) -> np.ndarray:
    """The `count` nearest rows of each of `size` groups, with -1 where there are fewer."""
    nearest, lengths = np.full((size, count), -1), np.full((size, count), np.inf)
    for row in range(len(distances)):
        group, place = groups[row], count
        while place > 0 and distances[row] < lengths[group, place - 1]:
            place -= 1
            if place + 1 < count:
                nearest[group, place + 1] = nearest[group, place]
                lengths[group, place + 1] = lengths[group, place]
            nearest[group, place], lengths[group, place] = row, distances[row]
    return nearest


@vector_kernel
def _add_diffs(
    first: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    frame: np.ndarray,
    squared: bool,
    neighbours: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    whole = 0.0
    for place, row in enumerate(neighbours):
        whole += shares[place]
        for entry in range(first[row], first[row + 1]):
            own = frame[columns[entry]]
            excess = _cost(values[entry] - own, squared) - _cost(own, squared)
            totals[columns[entry]] += shares[place] * excess
    for column in range(len(totals)):
        totals[column] += whole * _cost(frame[column], squared)
