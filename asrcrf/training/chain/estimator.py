"""`ChainCRF`: the linear-chain CRF with scikit-learn's conventions."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.labels import Tier
from asrcrf.models.chain.model import ChainModel
from asrcrf.training.chain.base import ChainEstimator


class ChainCRF(ChainEstimator):
    """A linear-chain conditional random field.

    X is a list of sequences: arrays (frames, inputs), lists of feature dicts, or, with `templates`,
    rows of symbols. y is a list of label sequences. Arrays that come back have a column for each
    of `classes_`.

    Args:
        l1, l2: the loss is the summed -log p + l1 * |w| + l2 * |w|^2.
        optimizer: lbfgs (which is owlqn if l1 > 0), preconditioned-lbfgs, cg, preconditioned-cg,
            mixed-cg, gis, sgd or adam.
        max_iterations, tolerance: when to stop. An iteration of sgd or adam is an epoch.
        learning_rate: adam's step.
        order: 2 adds a bias for each triple of labels.
        transitions: all, seen, seen-triples, or the allowed (from, to) pairs, in which None is
            the start or the end of a sequence.
        boundary_biases: add weights for the first and the last label.
        state_features, transition_features, triple_features: the inputs that are paired with a
            label, a pair and a triple: True, False, columns, or prefixes of feature names.
        templates: CRF++ templates, as text or lines. They replace the three parameters above.
        all_possible_states: pair named features with all labels, not only those seen with them.
        min_count: drop named features that occur less often.
        selection, keep: use only the `keep` inputs that relief or relieff scores highest.
        warm_start: start `fit` from the weights of the last one.
        random_state: the seed of sgd's order and of the selection's samples.
        n_jobs: threads; -1 is one for each core. Results do not depend on it.
    """

    KIND = "chain-crf"

    def predict_n_best(self, X: Any, n: int) -> list[list[tuple[list[Any], float]]]:
        """For each sequence, up to `n` pairs of a labelling and its log probability, best first."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"n must be a whole number from 1 up, not {n!r}")
        return self._infer(lambda model, sequences: model.n_best(sequences, n), X)

    def predict_pair_marginals(self, X: Any) -> list[np.ndarray]:
        """For each sequence, p(label i at t, label j at t + 1) as (frames - 1, i, j)."""
        return self._infer(ChainModel.pair_marginals, X)

    def state_scores(self, X: Any) -> list[np.ndarray]:
        """For each sequence, the summed weights of the state features as (frames, labels)."""
        return self._infer(ChainModel.state_scores, X)

    def transition_scores(self, X: Any) -> list[np.ndarray]:
        """For each sequence, pair biases plus transition features as (frames - 1, from, to)."""
        return self._infer(ChainModel.transition_scores, X)

    @property
    def state_weights_(self) -> np.ndarray:
        """The weights of the state features as (inputs, labels)."""
        return self._model.state_weights()

    @property
    def transition_weights_(self) -> np.ndarray:
        """The pair biases as (from, to); minus infinity where forbidden."""
        return self._model.biases()[:-1, :-1]

    @property
    def start_weights_(self) -> np.ndarray:
        return self._model.biases()[-1, :-1]

    @property
    def end_weights_(self) -> np.ndarray:
        return self._model.biases()[:-1, -1]

    @property
    def state_features_(self) -> dict[tuple[Any, Hashable], float]:
        """The weights that are not zero, by (feature name or column, label)."""
        return self._model.named_weights(Tier.LABEL)

    @property
    def transition_features_(self) -> dict[tuple[Hashable, ...], float]:
        """The weights that are not zero: biases by (from, to), others by (feature, from, to)."""
        return self._model.named_weights(Tier.PAIR)

    @property
    def triple_features_(self) -> dict[tuple[Hashable, ...], float]:
        """As `transition_features_`, with three labels. None is the start or the end."""
        return self._model.named_weights(Tier.TRIPLE)
