"""What every CRF on factor graphs does, with scikit-learn's conventions."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from asrcrf.data.stored import DAMAGE, read_stored, write_stored
from asrcrf.errors import InputError, blaming, unknown
from asrcrf.models.cliques import Cliques, Template, Templates, Unrolled, read_cliques
from asrcrf.parallel import map_in_order
from asrcrf.search.factors.inference import LARGEST_SCORE, FactorGraph
from asrcrf.search.factors.propagation import HIDDEN, Inference, any_assignment
from asrcrf.training.chain.storage import frozen, plain
from asrcrf.training.factors.labels import Labels, classes_of, observed_states, read_labels
from asrcrf.training.factors.likelihood import Example, Likelihood
from asrcrf.training.factors.settings import Settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")
ByKind = dict[str, np.ndarray]

KIND = "factor-crf"
_FIRST_SPREAD = 0.3  # Of random first weights. From zero, latent states would never differ.


class Design(NamedTuple):
    """The kinds of variable that each template joins; see `FactorCRF` for the rest."""

    templates: Mapping[str, tuple[str, ...]]
    latent: Mapping[str, int] = {}
    forbidden: Mapping[str, Sequence[Sequence[Any]]] = {}

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(kind for kinds in self.templates.values() for kind in kinds))


class GraphEstimator(Settings, ABC):
    """A subclass gives its templates, an input's cliques, and the shape of its labels."""

    @abstractmethod
    def _design(self) -> Design: ...

    @abstractmethod
    def _cliques(self, x: Any) -> Mapping[str, Cliques]: ...

    def _by_kind(self, x: Any, y: Any) -> Any:
        return y

    def _shape_labels(self, x: Any, labels: ByKind) -> Any:
        return {kind: each.tolist() for kind, each in labels.items()}

    def _shape_marginals(self, x: Any, marginals: ByKind) -> Any:
        return marginals

    def fit(self, X: Any, y: Any) -> Self:
        self._check()
        design, sweeps = self._design(), self._sweeps
        cliques, labellings = zip(*self._labelled(design, X, y), strict=True)
        classes = {
            kind: list(range(design.latent[kind]))
            if kind in design.latent
            else classes_of(kind, labellings)
            for kind in design.kinds
        }
        widths = {name: each.features.shape[1] for x in cliques[::-1] for name, each in x.items()}
        templates = _templates(design, classes, widths)
        start, examples = np.zeros(len(templates)), []
        random = np.random.default_rng(self.random_state)
        for number, (each, labelling) in enumerate(zip(cliques, labellings, strict=True)):
            with blaming(f"example {number}"):
                graph = templates.unroll(each)
                examples.append(Example(graph, observed_states(graph, labelling, classes)))
                if any(design.forbidden.values()):  # Impossible labels are refused here.
                    scores = templates.scores(graph, start)
                    any_assignment(graph.layout, scores, examples[-1].observed, random)
        if not any((example.observed != HIDDEN).any() for example in examples):
            raise InputError("there is nothing to train on: no variable has a label")
        if design.latent:
            start = random.normal(0, _FIRST_SPREAD, len(start))
        loss = Likelihood(templates, examples, float(self.l2), sweeps)
        with self._threads(), threadpool_limits(1, user_api="blas"):
            minimum = self._minimise(loss, start)
        self.unconverged_ = len(loss.unconverged)
        _warn_of_unconverged(self.unconverged_, len(examples))
        return self._fitted(templates, classes, minimum.weights, minimum.losses, minimum.stop.value)

    def predict(self, X: Any) -> list[Any]:
        """The labels of each input, as `decoding` finds them."""

        def label(x: Any, graph: Unrolled, scored: FactorGraph) -> tuple[Inference, Any]:
            options = asdict(self._sweeps)
            found = (
                scored.best(**options) if self.decoding == "max" else scored.marginals(**options)
            )
            labels = {
                kind: np.array(self._classes[kind])[found.states[own]]
                for kind, own in graph.variables.items()
            }
            return found, self._shape_labels(x, labels)

        return self._infer(label, X)

    def predict_marginals(self, X: Any) -> list[Any]:
        """For each input, p(label) of each variable, with a column for each of `classes_`."""

        def weigh(x: Any, graph: Unrolled, scored: FactorGraph) -> tuple[Inference, Any]:
            found = scored.marginals(**asdict(self._sweeps))
            marginals = {}
            for kind, own in graph.variables.items():
                states = len(self._classes[kind])
                marginals[kind] = found.variables[own, :states].reshape(-1, states)
            return found, self._shape_marginals(x, marginals)

        return self._infer(weigh, X)

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled variables that `predict` gets right."""
        X, y = _paired(X, y)
        right = total = 0
        for x, labels, guess in zip(X, y, self.predict(X), strict=True):
            guessed = self._by_kind(x, guess)
            for kind, (known, values) in read_labels(self._by_kind(x, labels), [*guessed]).items():
                if len(known) != len(guessed[kind]):
                    raise InputError(f"give one label for each {kind!r} of each example")
                right += int(np.sum(np.array(guessed[kind], object)[known] == values))
                total += len(values)
        if not total:
            raise InputError("there is nothing to score: no variable has a label")
        return right / total

    def graph(self, x: Any) -> FactorGraph:
        """The scored graph of one input. Its variables are numbered kind by kind."""
        return self._unroll(x)[1]

    @property
    def classes_(self) -> Any:
        """The sorted labels of each kind of variable."""
        self._require_fitted()
        return self._classes

    @property
    def weights_(self) -> ByKind:
        """By template: (1 + features, states, states, ...), with the biases first."""
        self._require_fitted()
        shares = self._templates.shares(self._weights)
        return {name: shares[name].reshape(shape) for name, shape in self._templates.shapes.items()}

    def save(self, path: str | Path) -> None:
        """Write the folder `path`, which holds JSON and safetensors only."""
        self._require_fitted()
        settings = {
            "class": type(self).__name__,
            "params": plain(self.get_params() | {"n_jobs": None}),
            "classes": self._classes,
            "widths": {name: each.width for name, each in self._templates.templates.items()},
            "history": [self.loss_history_, self.stop_reason_, self.unconverged_],
        }
        write_stored(Path(path), KIND, settings, {"weights": self._weights})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        settings, arrays = read_stored(Path(path), KIND)
        if settings.get("class") != cls.__name__:
            raise InputError(f"{path} holds a {settings.get('class')}; load it as one")
        try:
            crf = cls(**frozen(settings["params"]))
            for labels in settings["classes"].values():
                if labels != sorted(set(labels)) or not isinstance(labels[0], str | int):
                    raise ValueError("its labels are not distinct strings or integers, in order")
            templates = _templates(crf._design(), settings["classes"], settings["widths"])
            weights = arrays["weights"].astype(np.float64)
            if weights.shape != (len(templates),) or not np.isfinite(weights).all():
                raise ValueError("its weights do not fit the rest")
            losses, stop_reason, crf.unconverged_ = settings["history"]
            return crf._fitted(templates, settings["classes"], weights, losses, stop_reason)
        except DAMAGE as error:
            raise InputError(f"{path}: the stored {KIND} is damaged ({error})") from error

    def _fitted(
        self,
        templates: Templates,
        classes: dict[str, list[Any]],
        weights: np.ndarray,
        losses: Sequence[float],
        stop_reason: str,
    ) -> Self:
        self._templates, self._classes, self._weights = templates, classes, weights
        self.loss_, self.loss_history_, self.n_iter_ = losses[-1], list(losses), len(losses) - 1
        self.stop_reason_ = stop_reason
        return self

    def _labelled(
        self, design: Design, X: Any, y: Any
    ) -> Iterator[tuple[dict[str, Cliques], dict[str, Labels]]]:
        if strange := [name for name in self.without if name not in design.templates]:
            raise InputError(unknown("template", str(strange[0]), design.templates))
        labelled = [kind for kind in design.kinds if kind not in design.latent]
        for number, (x, labels) in enumerate(zip(*_paired(X, y), strict=True)):
            with blaming(f"example {number}"):
                yield (
                    self._read(x, design.templates),
                    read_labels(self._by_kind(x, labels), labelled),
                )

    def _read(self, x: Any, kinds: Mapping[str, tuple[str, ...]]) -> dict[str, Cliques]:
        cliques = read_cliques(self._cliques(x), kinds)
        return {name: each for name, each in cliques.items() if name not in self.without}

    def _unroll(self, x: Any) -> tuple[Unrolled, FactorGraph]:
        self._require_fitted()
        kinds = {name: each.kinds for name, each in self._templates.templates.items()}
        graph = self._templates.unroll(self._read(x, kinds))
        scores = self._templates.scores(graph, self._weights)
        if not scores.max(initial=0) <= LARGEST_SCORE:
            raise InputError("its scores overflow; scale the features to a size near 1")
        return graph, FactorGraph.laid_out(graph.layout, scores)

    def _infer(
        self, method: Callable[[Any, Unrolled, FactorGraph], tuple[Inference, Result]], X: Any
    ) -> list[Result]:
        def one(numbered: tuple[int, Any]) -> tuple[bool, Result]:
            number, x = numbered
            with blaming(f"example {number}"):
                found, result = method(x, *self._unroll(x))
            return found.converged, result

        self._require_fitted()
        self._check()
        with self._threads():
            results = list(map_in_order(one, enumerate(_listed(X, "X"))))
        _warn_of_unconverged(sum(not converged for converged, _ in results), len(results))
        return [result for _, result in results]


def _templates(
    design: Design, classes: Mapping[str, list[Any]], widths: Mapping[str, int]
) -> Templates:
    def entry(name: str, labels: Sequence[Any]) -> int:
        choices = [classes[kind] for kind in design.templates[name]]
        try:
            states = [each.index(label) for each, label in zip(choices, labels, strict=True)]
        except (ValueError, TypeError):
            raise InputError(f"{name!r} forbids {labels!r}, which are not labels of it") from None
        return int(np.ravel_multi_index(states, [*map(len, choices)]))

    templates = {
        name: Template(
            kinds,
            widths.get(name, 0),
            tuple(entry(name, labels) for labels in design.forbidden.get(name, ())),
        )
        for name, kinds in design.templates.items()
    }
    return Templates({kind: len(classes[kind]) for kind in design.kinds}, templates)


def _listed(examples: Any, name: str) -> list[Any]:
    if isinstance(examples, Mapping | str) or not np.iterable(examples):
        raise InputError(f"{name} must be a list of examples; put a single one in a list")
    return list(examples)


def _paired(X: Any, y: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    X, y = _listed(X, "X"), _listed(y, "y")
    if len(X) != len(y) or not len(X):
        raise InputError(f"X has {len(X)} examples and y has {len(y)}; give both one or more each")
    return X, y


def _warn_of_unconverged(count: int, total: int) -> None:
    if count:
        log.warning(
            "belief propagation did not converge on %d of %d graphs; "
            "raise max_sweeps or damping, or take the results as rough",
            *(count, total),
        )
