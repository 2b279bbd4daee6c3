"""`LatentCRF`: the latent-dynamic CRF, a chain over hidden states that belong to labels."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.labels import FirstOrder, Path
from asrcrf.models.chain.latent import HiddenStates, Labelling
from asrcrf.models.chain.model import ChainModel, no_labelling
from asrcrf.models.chain.sequences import Sequences
from asrcrf.models.chain.structure import Structure
from asrcrf.search.chain import Posteriors, Trellis, forward_backward
from asrcrf.training.chain.base import ChainEstimator
from asrcrf.training.chain.design import design
from asrcrf.training.chain.fitting import fit_model, minimise
from asrcrf.training.chain.graphs import MAX_LABELS, Labelled, label_graph
from asrcrf.training.chain.likelihood import Likelihood
from asrcrf.training.optimisers import Minimum

log = logging.getLogger(__name__)

Decoding = Literal["marginal", "blp"]
_GUESS_ITERATIONS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class LatentCRF(ChainEstimator):
    """A labelling's probability is that of all the paths through its labels' hidden states.

    X, y and the other parameters are as for `ChainCRF`, but the order is 1 and there is no gis.

    Args:
        hidden_states: how many each label owns.
        decoding: `predict` takes each frame's best label by summed marginals, or searches for the
            best label path (blp).
        max_paths: the most hidden paths that this search tries for a sequence.
    """

    KIND = "latent-crf"

    hidden_states: int = 3
    decoding: Decoding = "marginal"
    max_paths: int = 100
    all_possible_states: bool = True

    def predict(self, X: Any) -> list[list[Any]]:
        self._check()
        if self.decoding == "marginal":
            return [self._spelt(rows.argmax(axis=1).tolist()) for rows in self.predict_proba(X)]
        found = self.predict_best_labelling(X)
        log.info("%d of %d labellings are proven best", sum(f.proven for f in found), len(found))
        return [each.labels for each in found]

    def predict_best_labelling(self, X: Any) -> list[Labelling]:
        """For each sequence, the best labels found, their log probability, and whether they are
        proven to be the best.
        """

        def search(model: ChainModel, sequences: Sequences) -> list[Labelling]:
            return model.each(decode, sequences, lambda: Labelling([], 0.0, True))

        def decode(batch: Sequences) -> Iterator[Labelling]:
            for _, single in batch.batches(1):
                trellis = self._model.structure.trellis(single, self._model.weights)
                best = self._hidden.best_labelling(trellis, self.max_paths)
                if not best.labels:
                    raise no_labelling(len(single.rows))
                yield best._replace(labels=self._spelt(best.labels))

        self._check()
        return self._infer(search, X)

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        return [self._hidden.summed(rows) for rows in self.predict_hidden_proba(X)]

    def predict_hidden_proba(self, X: Any) -> list[np.ndarray]:
        """For each sequence, (frames, labels * hidden states), a label's states side by side."""
        return super().predict_proba(X)

    def _spelt(self, labels: list[int]) -> list[Any]:
        return [self.classes_[label] for label in labels]

    def _check(self) -> None:
        super()._check()
        self._require_counts("hidden_states", "max_paths", least=1)
        self._require_choice("decoding", Decoding)
        if self.method == "gis":
            raise InputError("gis cannot train hidden states; use lbfgs")

    def _train(self, data: Labelled) -> tuple[ChainModel, Minimum]:
        """The loss is not convex, and alike states would stay alike. So first fit a guess."""
        size, bounds = self.hidden_states, data.sequences.bounds
        if len(data.labels) * size > MAX_LABELS:
            raise InputError(
                f"{len(data.labels)} labels with {size} hidden states each are over "
                f"{MAX_LABELS} states; lower hidden_states"
            )
        guess = data._replace(
            labels=tuple(itertools.product(data.labels, range(size))),
            truth=_shared_evenly(data.truth, bounds, size, self.random_state),
        )
        allowed = label_graph(data.labels, data.truth, bounds, self.transitions, 1).allowed
        owners = np.arange(len(guess.labels) + 1) // size
        structure = design(self, guess, FirstOrder(allowed[np.ix_(owners, owners)]))
        briefly = 0 if self._earlier else min(_GUESS_ITERATIONS, -(-self.iteration_limit // 4))
        model, _ = fit_model(replace(self, max_iterations=briefly), guess, structure, self._earlier)
        hidden = HiddenStates(size)
        loss = LatentLikelihood(structure, data.sequences, guess.truth, float(self.l2), hidden)
        minimum = minimise(self, loss, model.weights)
        return replace(model, weights=minimum.weights), minimum

    def _fitted(self, model: ChainModel, losses: tuple[float, ...], stop_reason: str) -> Self:
        super()._fitted(model, losses, stop_reason)
        states: Any = model.labels
        self.classes_ = [label for label, state in states if state == 0]
        self._hidden = HiddenStates(len(states) // len(self.classes_))
        if list(states) != [*itertools.product(self.classes_, range(self._hidden.size))]:
            raise ValueError("its hidden states do not fit its labels")
        return self


class LatentLikelihood(Likelihood):
    """The reference is every path whose states have the same owners as those of `truth`."""

    def __init__(
        self,
        structure: Structure,
        sequences: Sequences,
        truth: np.ndarray,
        l2: float,
        hidden: HiddenStates,
    ) -> None:
        super().__init__(structure, sequences, truth, l2)
        self._hidden = hidden

    def _subtract_reference(self, trellis: Trellis, path: Path, counts: Posteriors) -> np.ndarray:
        clamped, cells = self._hidden.clamp(trellis, path.states // self._hidden.size)
        log_z, states, arcs = forward_backward(clamped)
        counts.states.ravel()[cells.states] -= states
        np.subtract.at(counts.arcs.ravel(), cells.arcs.ravel(), arcs.ravel())
        return log_z


def _shared_evenly(
    truth: np.ndarray, bounds: np.ndarray, size: int, seed: int | None
) -> np.ndarray:
    """Each run of a label passes through its states in turn. Chance decides where it is short."""
    edges = np.union1d(bounds, np.flatnonzero(np.diff(truth)) + 1)
    lengths = np.diff(edges)
    passed = np.arange(len(truth)) - np.repeat(edges[:-1], lengths)
    progress = (passed + np.random.default_rng(seed).random(len(truth))) / np.repeat(
        lengths, lengths
    )
    return truth * size + (progress * size).astype(np.int64)
