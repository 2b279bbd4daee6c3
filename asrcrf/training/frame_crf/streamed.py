"""A `ChainCRF` that trains on more frames than fit in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self, TypeVar, cast

import numpy as np

from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.conjunctions import ConjunctionEncoder, Conjunctions, Test
from asrcrf.models.chain.encoding import DenseEncoder, Encoder, SparseEncoder
from asrcrf.models.chain.labels import LabelGraph
from asrcrf.models.chain.sequences import LazyRows, Sequences, bounds_of
from asrcrf.models.chain.templates import template_lines
from asrcrf.parallel import map_shards, runs_of
from asrcrf.progress import track
from asrcrf.spool import Spool
from asrcrf.training.chain.design import design
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.fitting import fit_model
from asrcrf.training.chain.graphs import Labelled, encode_labels, label_graph

Key = TypeVar("Key")

_RUN = 8  # Utterances in a piece of work.


def for_each_utterance(
    function: Callable[[Key], np.ndarray], keys: Sequence[Key], doing: str
) -> Spool[np.ndarray]:
    """The arrays that `function` gives, as `StreamedCRF` takes them."""
    runs = runs_of(_RUN, keys)
    results = map_shards(lambda run: list(map(function, run)), runs)
    return Spool(chain.from_iterable(track(results, doing, len(runs))))


@dataclass(eq=False, repr=False, kw_only=True)
class StreamedCRF(ChainCRF):
    """X and y hold an array for each utterance, as a `Spool` does, and are read a few at a time.

    Labels are numbers from 0. With `tests`, the model is that of a `ConjunctionCRF`.
    """

    tests: Sequence[Test] | None = None

    def fit(self, X: Sequence[np.ndarray], y: Sequence[np.ndarray]) -> Self:
        self._check()
        bounds, (labels, graph) = bounds_of(map(len, y)), self._labels_and_graph(y)
        encoder = self._encoder(X, bounds)
        rows: Any = LazyRows(lambda some: encoder.encode(list(X[some])).rows, bounds)
        truth: Any = LazyRows(lambda some: np.searchsorted(labels, np.hstack([*y[some]])), bounds)
        if self.method == "gis" or self.selection != "none":  # These look at all rows at once.
            rows, truth = rows[0 : len(rows)], truth[0 : len(truth)]
        data = Labelled(labels, truth, encoder, Sequences(rows, bounds))
        model, minimum = fit_model(self, data, design(self, data, graph), self._earlier)
        return self._fitted(model, minimum.losses, minimum.stop.value)

    def _labels_and_graph(self, y: Sequence[np.ndarray]) -> tuple[tuple[Any, ...], LabelGraph]:
        """Both depend only on which triples of labels occur, so one example of each is enough."""
        seen, examples = set[int](), []
        for labelling in y:
            padded = np.pad(labelling.astype(np.int64) + 1, 1)
            triples = np.correlate(padded, [1, 1 << 20, 1 << 40]).tolist()
            if not seen.issuperset(triples):
                seen.update(triples)
                examples.append(labelling)
        labels, truth = encode_labels(examples)
        bounds = bounds_of(map(len, examples))
        return labels, label_graph(labels, truth, bounds, self.transitions, self.order)

    def _encoder(self, X: Sequence[np.ndarray], bounds: np.ndarray) -> Encoder:
        if self.templates is None:
            dense = DenseEncoder(X[0].shape[1])
            if self.tests is None:
                return dense
            return ConjunctionEncoder(dense, Conjunctions(dense.width, self.tests))
        sparse = SparseEncoder(Attributes(), tuple(template_lines(self.templates)))
        rows = LazyRows(lambda some: sparse.encode(list(X[some])).rows, bounds)
        for _ in Sequences(cast(Any, rows), bounds).parts():
            pass  # Encoding them gives each new attribute its column.
        sparse.attributes.freeze()
        return sparse
