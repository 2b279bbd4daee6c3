"""Averaged SGD and Adam: a step for each sequence or two, with their share of the penalty."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asrcrf.parallel import sum_in_order
from asrcrf.search.chain import ScoreOverflowError
from asrcrf.training.chain.likelihood import Batch, Likelihood, labelled_batches
from asrcrf.training.optimisers import Point
from asrcrf.training.optimisers.adam import adam_epochs

_TRIAL_SEQUENCES, _ADAM_SEQUENCES = 200, 2
_RATES = 4.0 ** np.arange(0, -40, -1)


def adam_iterates(
    likelihood: Likelihood, start: np.ndarray, rate: float, seed: int | None
) -> Iterator[Point]:
    pieces = likelihood.sequences.batches(1)
    examples = labelled_batches(likelihood.structure, likelihood.truth, pieces)
    l2 = likelihood.l2 / len(examples)

    def share(weights: np.ndarray, numbers: Sequence[int]) -> tuple[float, np.ndarray]:
        def one(number: int) -> tuple[float, np.ndarray]:
            gradient = 2 * l2 * weights
            loss = likelihood.add_gradient(weights, examples[number], gradient)
            return loss + l2 * float(weights @ weights), gradient

        return sum_in_order(one, numbers)

    first = Point(start, *likelihood(start))
    return adam_epochs(share, first, len(examples), _ADAM_SEQUENCES, rate, seed)


def stochastic_iterates(
    likelihood: Likelihood, weights: np.ndarray, seed: int | None
) -> Iterator[Point]:
    """Yield the averaged weights after each epoch. Later epochs weigh more in the average."""
    structure, random = likelihood.structure, np.random.default_rng(seed)
    examples = labelled_batches(structure, likelihood.truth, likelihood.sequences.batches(1))
    decay = 2 * likelihood.l2 / len(examples)

    def shuffled() -> Iterator[Batch]:
        """One at a time, since the examples may lie on disk."""
        return (examples[index] for index in random.permutation(len(examples)).tolist())

    yield Point(weights, *likelihood(weights))
    # Past this rate, the penalty alone would undo an epoch's work within the epoch.
    rates = _RATES / max(1.0, likelihood.l2 / 4)
    trial = list(itertools.islice(shuffled(), _TRIAL_SEQUENCES))
    rate = _best_rate(likelihood, trial, weights, decay, rates)
    average = weights
    for epoch in itertools.count(1):
        weights, mean = _epoch(likelihood, shuffled(), weights, decay, rate / epoch**0.5)
        average = average + (mean - average) * (4 / (epoch + 3))
        yield Point(average, *likelihood(average))


def _epoch(
    likelihood: Likelihood, examples: Iterable[Batch], start: np.ndarray, decay: float, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last weights and the mean of all.

    A step touches only its own features, because the weights are kept as `scale * vector`, and
    their running sum as `scales * vector - surplus`.
    """
    structure = likelihood.structure
    vector, surplus, scale, scales, steps = start.copy(), np.zeros_like(start), 1.0, 0.0, 0
    for part, reference in examples:
        scores = [scale * tier for tier in structure.scores(part, vector)]
        _, counts = likelihood.residuals(structure.graph.trellis(scores, part.bounds), reference)
        structure.accumulate(part, [-rate / scale * tier for tier in counts], vector)
        structure.accumulate(part, [-rate / scale * scales * tier for tier in counts], surplus)
        scale /= 1 + rate * decay
        scales, steps = scales + scale, steps + 1
    return scale * vector, (scales * vector - surplus) / steps


@np.errstate(over="ignore", invalid="ignore")  # The trellis reports an overflow.
def _best_rate(
    likelihood: Likelihood, sample: list[Batch], start: np.ndarray, decay: float, rates: np.ndarray
) -> float:
    """Go down `rates` until a pass over `sample` helps, and a smaller rate helps no more."""

    def loss(weights: np.ndarray) -> float:
        losses = (
            likelihood.residuals(likelihood.structure.trellis(part, weights), reference)[0]
            for part, reference in sample
        )
        return sum(losses) + decay * len(sample) / 2 * float(weights @ weights)

    best_rate, best = None, loss(start)
    for rate in rates.tolist():
        try:
            reached = loss(_epoch(likelihood, sample, start, decay, rate)[1])
        except ScoreOverflowError:
            continue
        if reached < best:
            best_rate, best = rate, reached
        elif best_rate is not None:
            break
    return best_rate or float(rates[-1])
