"""What the estimators on a chain share. A variant changes how X is encoded, or how it trains."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import eq
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from asrcrf.data.stored import DAMAGE, read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.models.chain.conjunctions import ConjunctionEncoder
from asrcrf.models.chain.encoding import Encoder, SparseEncoder, as_sequences, learn_encoder
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.sequences import Sequences
from asrcrf.models.chain.templates import template_lines
from asrcrf.training.chain import storage
from asrcrf.training.chain.design import design
from asrcrf.training.chain.fitting import fit_model
from asrcrf.training.chain.graphs import Labelled, checked_labels, require_same_lengths
from asrcrf.training.chain.settings import Settings
from asrcrf.training.optimisers import Minimum

Result = TypeVar("Result")


class ChainEstimator(Settings):
    KIND: ClassVar[str]  # The name of the stored files.

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, self._train)

    def predict(self, X: Any) -> list[list[Any]]:
        """The most probable labelling of each sequence."""
        return self._infer(ChainModel.best_labels, X)

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """For each sequence, p(label at t) as (frames, labels)."""
        return self._infer(ChainModel.marginals, X)

    def predict_marginals(self, X: Any) -> list[Any]:
        """As `predict_proba`; but for feature dicts, a dict of label to probability per item."""
        marginals, encoder = self.predict_proba(X), self._model.encoder
        reader = encoder.base if isinstance(encoder, ConjunctionEncoder) else encoder
        if not isinstance(reader, SparseEncoder) or reader.templates is not None:
            return marginals
        labels = self.classes_
        return [[dict(zip(labels, p, strict=True)) for p in rows.tolist()] for rows in marginals]

    def score(self, X: Any, y: Any) -> float:
        """The share of items labelled correctly. A label unseen in training counts as wrong."""
        return accuracy(self.predict(X), as_sequences(y, "y"))

    def save(self, path: str | Path) -> None:
        """Write the folder `path`, which holds JSON and safetensors only."""
        model, arrays = storage.pack(self._model)
        params = {name: storage.plain(value) for name, value in self.get_params().items()}
        history = {"losses": self.loss_history_, "stop_reason": self.stop_reason_}
        settings = {"params": params | {"n_jobs": None}, **history, **model}
        write_stored(Path(path), self.KIND, settings, arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        settings, arrays = read_stored(Path(path), cls.KIND)
        try:
            crf = cls(**{name: storage.frozen(value) for name, value in settings["params"].items()})
            model = storage.unpack(settings, arrays)
            return crf._fitted(model, tuple(settings["losses"]), settings["stop_reason"])
        except DAMAGE as error:
            raise InputError(f"{path}: the stored {cls.KIND} is damaged ({error})") from error

    def _fit(self, X: Any, y: Any, train: Callable[[Labelled], tuple[ChainModel, Minimum]]) -> Self:
        self._check()
        observations = as_sequences(X, "X")
        labels, truth = checked_labels(observations, as_sequences(y, "y"))
        with self._threads(), threadpool_limits(1, user_api="blas"):
            model, minimum = train(Labelled(labels, truth, *self._encode(observations)))
        return self._fitted(model, minimum.losses, minimum.stop.value)

    def _encode(self, observations: Sequence[Any]) -> tuple[Encoder, Sequences]:
        lines = None if self.templates is None else tuple(template_lines(self.templates))
        return learn_encoder(observations, lines)

    def _train(self, data: Labelled) -> tuple[ChainModel, Minimum]:
        return fit_model(self, data, design(self, data), self._earlier)

    def _fitted(self, model: ChainModel, losses: tuple[float, ...], stop_reason: str) -> Self:
        self.model_, self.classes_ = model, list(model.labels)
        self.loss_, self.loss_history_, self.n_iter_ = losses[-1], list(losses), len(losses) - 1
        self.stop_reason_, self.n_weights_ = stop_reason, len(model.weights)
        return self

    @property
    def _earlier(self) -> ChainModel | None:
        """The model that a warm start goes on from."""
        return vars(self).get("model_") if self.warm_start else None

    @property
    def _model(self) -> ChainModel:
        self._require_fitted()
        return self.model_

    def _infer(self, method: Callable[[ChainModel, Sequences], Result], X: Any) -> Result:
        with self._threads():
            return method(self._model, self._model.encoder.encode(as_sequences(X, "X")))


def accuracy(predicted: Sequence[Any], truth: Sequence[Any]) -> float:
    require_same_lengths(predicted, truth)
    if not (items := sum(map(len, truth))):
        raise InputError("there is nothing to score: no sequence has an item")
    return float(sum(map(eq, chain(*predicted), chain(*truth))) / items)
