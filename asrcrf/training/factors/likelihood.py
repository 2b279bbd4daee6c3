"""The loss of a CRF made of clique templates, and generalised EM on it.

loss = sum over examples of (log Z - log Z with the labels fixed) + l2 * |w|^2
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.models.cliques import Templates, Unrolled
from asrcrf.parallel import sum_in_order
from asrcrf.search.factors.propagation import HIDDEN, Propagation, Sweeps
from asrcrf.training.optimisers import Point, Stopping, lbfgs

_MAXIMISING = Stopping(max_iterations=5)


class Example(NamedTuple):
    graph: Unrolled
    observed: np.ndarray  # Each variable's state, or HIDDEN.


class Likelihood:
    """`unconverged` holds the examples whose latest belief propagation did not converge."""

    def __init__(
        self, templates: Templates, examples: Sequence[Example], l2: float, sweeps: Sweeps
    ) -> None:
        self._templates, self._examples, self._l2, self._sweeps = templates, examples, l2, sweeps
        self.unconverged: set[int] = set()

    def __len__(self) -> int:
        return len(self._examples)

    def __call__(
        self, weights: np.ndarray, batch: Sequence[int] | None = None
    ) -> tuple[float, np.ndarray]:
        """The loss and its gradient, or the share of both that belongs to a batch of examples."""

        def difference(number: int, scores: np.ndarray) -> tuple[float, np.ndarray]:
            log_z, expected = self._free(number, scores)
            log_fixed, found = self._fixed(number, scores)
            return log_z - log_fixed, expected - found

        batch = range(len(self)) if batch is None else batch
        loss, gradient = self._total(difference, weights, batch)
        l2 = self._l2 * len(batch) / len(self)
        return loss + l2 * float(weights @ weights), gradient + 2 * l2 * weights

    def bound_at(self, touching: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """The E-step: a convex bound on the loss, with the hidden states as `touching` has them."""
        log_fixed, found = self._total(self._fixed, touching, range(len(self)))

        def bound(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_z, expected = self._total(self._free, weights, range(len(self)))
            loss = log_z - log_fixed - (weights - touching) @ found + self._l2 * weights @ weights
            return float(loss), expected - found + 2 * self._l2 * weights

        return bound

    def _total(
        self,
        term: Callable[[int, np.ndarray], tuple[float, np.ndarray]],
        weights: np.ndarray,
        batch: Sequence[int],
    ) -> tuple[float, np.ndarray]:
        """Sum a function of each example's scores, and its gradient with respect to the weights."""

        def one(number: int) -> tuple[float, np.ndarray]:
            graph = self._examples[number].graph
            value, counts = term(number, self._templates.scores(graph, weights))
            return value, self._templates.gradient(graph, counts)

        return sum_in_order(one, batch)

    def _free(self, number: int, scores: np.ndarray) -> tuple[float, np.ndarray]:
        self.unconverged.discard(number)
        return self._expect(number, scores, None)

    def _fixed(self, number: int, scores: np.ndarray) -> tuple[float, np.ndarray]:
        graph, observed = self._examples[number]
        if HIDDEN in observed:
            return self._expect(number, scores, observed)
        entries = graph.layout.entries(observed)
        return float(scores[entries].sum()), np.bincount(entries, minlength=len(scores))

    def _expect(
        self, number: int, scores: np.ndarray, observed: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        messages = Propagation(self._examples[number].graph.layout, scores, observed)
        if not messages.run(self._sweeps, summing=True).converged:
            self.unconverged.add(number)
        log_z, _, counts = messages.beliefs()
        return log_z, counts


def em_iterates(loss: Likelihood, weights: np.ndarray) -> Iterator[Point]:
    """Generalised EM: each M-step is a few iterations of L-BFGS."""
    while True:
        bound = loss.bound_at(weights)
        yield Point(weights, *bound(weights))
        weights = lbfgs(bound, weights, _MAXIMISING).weights
