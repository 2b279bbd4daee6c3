"""Adam, a stochastic minimiser, with a running average of its weights."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from asrcrf.compiled import vector_kernel
from asrcrf.parallel import runs_of
from asrcrf.training.optimisers.descent import Point

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.999
_DAMPING = 0.01  # Gradients are counts of frames, so a weight that hardly any touch stays put.
_RECENCY = 3  # Step n weighs about n^2 in the average.


class Adam:
    """`average` is steadier than `weights`, and is the one to keep."""

    def __init__(self, start: np.ndarray, rate: float) -> None:
        self.weights, self.average = np.array(start, np.float64), np.array(start, np.float64)
        self._moments = np.zeros((2, len(start)))
        self._rate, self._steps = rate, np.zeros((), np.int64)
        self.state = [self.weights, self.average, self._moments, self._steps]  # All that changes.

    def step(self, gradient: np.ndarray) -> None:
        if gradient.shape != self.weights.shape:
            raise ValueError(
                f"a gradient of shape {gradient.shape} for {len(self.weights)} weights"
            )
        self._steps += 1
        _step(self.weights, self.average, self._moments, gradient, self._rate, int(self._steps))


def adam_epochs(
    share: Callable[[np.ndarray, Sequence[int]], tuple[float, np.ndarray]],
    start: Point,
    examples: int,
    batch_size: int,
    rate: float,
    seed: int | None,
) -> Iterator[Point]:
    """The averaged weights after each epoch. `share` gives some examples' part of the objective.

    To spare a second pass, an epoch's loss and gradient are the sums over its steps.
    """
    adam, random = Adam(start.weights, rate), np.random.default_rng(seed)
    yield start
    while True:
        total, gradients = 0.0, np.zeros_like(adam.weights)
        for numbers in runs_of(batch_size, random.permutation(examples).tolist()):
            loss, gradient = share(adam.weights, numbers)
            adam.step(gradient)
            total, gradients = total + loss, gradients + gradient
        yield Point(adam.average.copy(), total, gradients)


@vector_kernel
def _step(
    weights: np.ndarray,
    average: np.ndarray,
    moments: np.ndarray,
    gradient: np.ndarray,
    rate: float,
    steps: int,
) -> None:
    rate /= 1 - _MOMENTUM**steps
    unbias = 1 / (1 - _SQUARE_MOMENTUM**steps)
    share = _RECENCY / (steps + _RECENCY - 1)
    means, squares = moments[0], moments[1]
    for k in range(len(weights)):
        means[k] += (1 - _MOMENTUM) * (gradient[k] - means[k])
        squares[k] += (1 - _SQUARE_MOMENTUM) * (gradient[k] ** 2 - squares[k])
        weights[k] -= rate * means[k] / (math.sqrt(unbias * squares[k]) + _DAMPING)
        average[k] += share * (weights[k] - average[k])
