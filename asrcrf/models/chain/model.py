"""A trained chain CRF, and what it can tell about sequences."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import Encoder
from asrcrf.models.chain.features import Biases
from asrcrf.models.chain.labels import Tier
from asrcrf.models.chain.sequences import Sequences
from asrcrf.models.chain.structure import Structure
from asrcrf.parallel import map_in_order
from asrcrf.search.chain import ScoreOverflowError, best_paths, forward_backward, n_best_paths

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class ChainModel:
    """Methods take encoded sequences. Arrays have a column for each of `labels`, in order."""

    labels: tuple[Hashable, ...]
    encoder: Encoder
    structure: Structure
    weights: np.ndarray

    def best_labels(self, sequences: Sequences) -> list[list[Any]]:
        def decode(batch: Sequences) -> Iterator[list[Any]]:
            states, scores = best_paths(self.structure.trellis(batch, self.weights))
            _require_paths(scores, batch)
            return _split(self._spelling(states), batch)

        return self.each(decode, sequences, list)

    def n_best(self, sequences: Sequences, n: int) -> list[list[tuple[list[Any], float]]]:
        """Up to `n` labellings of each sequence with their log probabilities, best first."""

        def decode(batch: Sequences) -> Iterator[list[tuple[list[Any], float]]]:
            trellis = self.structure.trellis(batch, self.weights)
            totals = _require_paths(forward_backward(trellis).log_z, batch).tolist()
            for paths, log_z in zip(n_best_paths(trellis, n), totals, strict=True):
                yield [(self._spelling(path), min(score - log_z, 0.0)) for path, score in paths]

        return self.each(decode, sequences, lambda: [([], 0.0)])

    def marginals(self, sequences: Sequences) -> list[np.ndarray]:
        def infer(batch: Sequences) -> Iterator[np.ndarray]:
            return _split(self._counts(batch, self.structure.scores(batch, self.weights))[0], batch)

        return self.each(infer, sequences, lambda: np.empty((0, len(self.labels))))

    def pair_marginals(self, sequences: Sequences) -> list[np.ndarray]:
        def infer(batch: Sequences) -> Iterator[np.ndarray]:
            scores = self._scores_with_pairs_by_frame(batch)
            return self._square(self._counts(batch, scores)[Tier.PAIR], batch, 0.0)

        return self.each(infer, sequences, lambda: np.empty((0, *[len(self.labels)] * 2)))

    def state_scores(self, sequences: Sequences) -> list[np.ndarray]:
        def score(batch: Sequences) -> Iterator[np.ndarray]:
            return _split(_finite(self.structure.scores(batch, self.weights)[Tier.LABEL]), batch)

        return self.each(score, sequences, lambda: np.empty((0, len(self.labels))))

    def transition_scores(self, sequences: Sequences) -> list[np.ndarray]:
        def score(batch: Sequences) -> Iterator[np.ndarray]:
            scores = self._scores_with_pairs_by_frame(batch)[Tier.PAIR]
            return self._square(_finite(scores), batch, -np.inf)

        return self.each(score, sequences, lambda: np.empty((0, *[len(self.labels)] * 2)))

    def biases(self) -> np.ndarray:
        """(L + 1, L + 1) pair biases, minus infinity where forbidden. L is the boundary."""
        graph = self.structure.graph
        matrix = np.zeros(graph.allowed.shape)
        for table, share in self.structure.shares(self.weights):
            if isinstance(table, Biases) and table.tier in (Tier.PAIR, Tier.EDGE):
                matrix[tuple(graph.outcomes[table.tier].T)] = share
        return np.where(graph.allowed, matrix, -np.inf)

    def state_weights(self) -> np.ndarray:
        """(inputs, L), with zero where there is no feature."""
        matrix = np.zeros((self.encoder.width, len(self.labels)))
        for table, share in self.structure.shares(self.weights):
            if table.tier == Tier.LABEL:
                matrix[table.features()] = share
        return matrix

    def named_weights(self, tier: Tier) -> dict[Any, float]:
        """The weights that are not zero, by feature (unless a bias) and labels."""
        inputs, names, named = self.encoder.names, (*self.labels, None), {}
        spelt = [
            tuple(names[label] for label in outcome)
            for outcome in self.structure.graph.outcomes[tier].tolist()
        ]
        for table, share in self.structure.shares(self.weights):
            if table.tier == tier:
                parts = (part[share != 0].tolist() for part in (*table.features(), share))
                for column, outcome, weight in zip(*parts, strict=True):
                    feature = (inputs[column],) if column >= 0 else ()
                    named[feature + spelt[outcome]] = weight
        return named

    def _spelling(self, states: np.ndarray) -> list[Any]:
        labels = self.structure.graph.state_labels[states]
        return list(map(self.labels.__getitem__, labels.tolist()))

    def _scores_with_pairs_by_frame(self, batch: Sequences) -> list[np.ndarray]:
        scores = self.structure.scores(batch, self.weights)
        scores[Tier.PAIR] = scores[Tier.PAIR] + np.zeros((len(batch.rows), 1))
        return scores

    def _counts(self, batch: Sequences, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        graph = self.structure.graph
        log_z, states, arcs = forward_backward(graph.trellis(scores, batch.bounds))
        _require_paths(log_z, batch)
        return graph.counts(states, arcs, batch.bounds)

    def _square(self, pairs: np.ndarray, batch: Sequences, absent: float) -> Iterator[np.ndarray]:
        """From (frames, allowed pairs) to (frames - 1, L, L) for each sequence."""
        allowed = self.structure.graph.pairs
        for rows in _split(pairs, batch):
            square = np.full((len(rows) - 1, allowed.states, allowed.states), absent)
            square[:, allowed.sources, allowed.targets] = rows[1:]
            yield square

    def each(
        self,
        work: Callable[[Sequences], Iterator[Result]],
        sequences: Sequences,
        empty: Callable[[], Result],
    ) -> list[Result]:
        """Gather `work`'s result for each sequence of each batch, with `empty()` for the rest."""
        batches = (batch for _, batch in self.structure.batches(sequences))
        results = itertools.chain.from_iterable(map_in_order(lambda b: list(work(b)), batches))
        return [next(results) if length else empty() for length in np.diff(sequences.bounds)]


def _split(rows: Any, batch: Sequences) -> Iterator[Any]:
    return (rows[start:end] for start, end in itertools.pairwise(batch.bounds.tolist()))


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise ScoreOverflowError
    return scores


def _require_paths(scores: np.ndarray, batch: Sequences) -> np.ndarray:
    if scores.min() == -np.inf:
        raise no_labelling(np.diff(batch.bounds)[scores.argmin()])
    return scores


def no_labelling(length: int) -> InputError:
    return InputError(
        f"the allowed transitions give no labelling of a sequence of length {length}; "
        "allow more transitions"
    )
