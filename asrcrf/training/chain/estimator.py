"""`ChainCRF`: the linear-chain CRF with scikit-learn's conventions."""

from collections.abc import Callable, Hashable
from itertools import chain
from operator import eq
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import SparseEncoder, as_sequences
from asrcrf.models.chain.labels import Tier
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.sequences import Sequences
from asrcrf.training.chain import storage
from asrcrf.training.chain.fitting import fit_model, require_same_lengths
from asrcrf.training.chain.settings import Settings
from asrcrf.training.parameters import NotFittedError

Result = TypeVar("Result")

_KIND = "chain-crf"


class ChainCRF(Settings):
    """A linear-chain conditional random field.

    X is a list of sequences: arrays (frames, inputs), lists of feature dicts, or, with `templates`,
    rows of symbols. y is a list of label sequences. Arrays that come back have a column for each
    of `classes_`.

    Args:
        l1, l2: the loss is the summed -log p + l1 * |w| + l2 * |w|^2.
        optimizer: lbfgs (which is owlqn if l1 > 0), preconditioned-lbfgs, cg, preconditioned-cg,
            mixed-cg, gis or sgd.
        max_iterations, tolerance: when to stop. An iteration of sgd is an epoch.
        order: 2 adds a bias for each triple of labels.
        transitions: all, seen, seen-triples, or the allowed (from, to) pairs, in which None is
            the start or the end of a sequence.
        boundary_biases: add weights for the first and the last label.
        state_features, transition_features, triple_features: the inputs that are paired with a
            label, a pair and a triple: True, False, columns, or prefixes of feature names.
        templates: CRF++ templates, as text or lines. They replace the three parameters above.
        all_possible_states: pair named features with all labels, not only those seen with them.
        min_count: drop named features that occur less often.
        warm_start: start `fit` from the weights of the last one.
        random_state: the seed of sgd's order.
        n_jobs: threads; -1 is one for each core. Results do not depend on it.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._check()
        earlier = vars(self).get("model_") if self.warm_start else None
        with self._threads(), threadpool_limits(1, user_api="blas"):
            model, minimum = fit_model(self, as_sequences(X, "X"), as_sequences(y, "y"), earlier)
        return self._fitted(model, minimum.losses, minimum.stop.value)

    def _fitted(self, model: ChainModel, losses: tuple[float, ...], stop_reason: str) -> Self:
        self.model_, self.classes_ = model, list(model.labels)
        self.loss_, self.loss_history_, self.n_iter_ = losses[-1], list(losses), len(losses) - 1
        self.stop_reason_ = stop_reason
        return self

    def predict(self, X: Any) -> list[list[Any]]:
        """The most probable labelling of each sequence."""
        return self._infer(ChainModel.best_labels, X)

    def predict_n_best(self, X: Any, n: int) -> list[list[tuple[list[Any], float]]]:
        """For each sequence, up to `n` pairs of a labelling and its log probability, best first."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"n must be a whole number from 1 up, not {n!r}")
        return self._infer(lambda model, sequences: model.n_best(sequences, n), X)

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """For each sequence, p(label at t) as (frames, labels)."""
        return self._infer(ChainModel.marginals, X)

    def predict_marginals(self, X: Any) -> list[Any]:
        """As `predict_proba`; but for feature dicts, a dict of label to probability per item."""
        marginals, encoder = self.predict_proba(X), self._model.encoder
        if not isinstance(encoder, SparseEncoder) or encoder.templates is not None:
            return marginals
        labels = self._model.labels
        return [[dict(zip(labels, p, strict=True)) for p in rows.tolist()] for rows in marginals]

    def predict_pair_marginals(self, X: Any) -> list[np.ndarray]:
        """For each sequence, p(label i at t, label j at t + 1) as (frames - 1, i, j)."""
        return self._infer(ChainModel.pair_marginals, X)

    def score(self, X: Any, y: Any) -> float:
        """The share of items labelled correctly. A label unseen in training counts as wrong."""
        predicted, truth = self.predict(X), as_sequences(y, "y")
        require_same_lengths(predicted, truth)
        if not (items := sum(map(len, truth))):
            raise InputError("there is nothing to score: no sequence has an item")
        return float(sum(map(eq, chain(*predicted), chain(*truth))) / items)

    def state_scores(self, X: Any) -> list[np.ndarray]:
        """For each sequence, the summed weights of the state features as (frames, labels)."""
        return self._infer(ChainModel.state_scores, X)

    def transition_scores(self, X: Any) -> list[np.ndarray]:
        """For each sequence, pair biases plus transition features as (frames - 1, from, to)."""
        return self._infer(ChainModel.transition_scores, X)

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

    def save(self, path: str | Path) -> None:
        """Write the folder `path`, which holds JSON and safetensors only."""
        model, arrays = storage.pack(self._model)
        params = {name: storage.plain(value) for name, value in self.get_params().items()}
        history = {"losses": self.loss_history_, "stop_reason": self.stop_reason_}
        settings = {"params": params | {"n_jobs": None}, **history, **model}
        write_stored(Path(path), _KIND, settings, arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        settings, arrays = read_stored(Path(path), _KIND)
        try:
            crf = cls(**{name: storage.frozen(value) for name, value in settings["params"].items()})
            model = storage.unpack(settings, arrays)
            return crf._fitted(model, tuple(settings["losses"]), settings["stop_reason"])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path}: the stored {_KIND} is damaged ({error})") from error

    @property
    def _model(self) -> ChainModel:
        if not hasattr(self, "model_"):
            raise NotFittedError("this ChainCRF is not trained; call fit or ChainCRF.load first")
        return self.model_

    def _infer(self, method: Callable[[ChainModel, Sequences], Result], X: Any) -> Result:
        sequences = self._model.encoder.encode(as_sequences(X, "X"))
        with self._threads():
            return method(self._model, sequences)
