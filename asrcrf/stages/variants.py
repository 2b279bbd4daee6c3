"""Stages that train a CRF on a factor graph, label examples with it, and count wrong labels."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from asrcrf.data.examples import Examples, read_examples, write_examples
from asrcrf.data.stored import read_stored
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.score import Score
from asrcrf.options import Option
from asrcrf.search.factors.propagation import Schedule
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.scoring import score
from asrcrf.training.factors.estimator import KIND
from asrcrf.training.factors.settings import Decoding, Optimizer
from asrcrf.training.factors.variants import (
    FactorialCRF,
    GridCRF,
    RelationalCRF,
    SkipChainCRF,
    TreeCRF,
    Variant,
)

Shape = Literal["factorial", "skip", "tree", "grid", "relational"]
_VARIANTS: dict[Shape, type[Variant]] = {
    "factorial": FactorialCRF,
    "skip": SkipChainCRF,
    "tree": TreeCRF,
    "grid": GridCRF,
    "relational": RelationalCRF,
}


@dataclass(frozen=True)
class Training:
    without: Annotated[tuple[str, ...], Option("templates to leave out")] = ()
    l2: Annotated[float, Option("weight of |w|^2 in the loss", 0)] = 1.0
    optimizer: Annotated[Optimizer, Option("how the loss is lowered")] = "lbfgs"
    max_iterations: Annotated[int, Option("iterations, or epochs of adam", 1)] = 100
    learning_rate: Annotated[float, Option("of adam", 0)] = 0.03
    batch_size: Annotated[int, Option("examples in a step of adam", 1)] = 4
    schedule: Annotated[Schedule, Option("the order of messages")] = "tree"
    damping: Annotated[float, Option("the share of an old message that stays", 0, 0.99)] = 0.0
    max_sweeps: Annotated[int, Option("of belief propagation on a graph with loops", 1)] = 50
    sweep_tolerance: Annotated[float, Option("a change in a log message that is none", 0)] = 1e-4
    decoding: Annotated[Decoding, Option("the best labelling, or each best label")] = "marginal"


def train_variant(
    examples: Examples,
    *,
    shape: Annotated[Shape, Option("the kind of CRF, which the examples must suit")],
    training: Training,
) -> Variant:
    """Train a factorial, skip-chain, tree, grid or relational CRF."""
    variant = _VARIANTS[shape]
    if not {field.name for field in fields(variant)}.issuperset(examples.params):
        raise InputError(f"these examples were made for another shape than {shape}")
    return variant(**examples.params, **asdict(training)).fit(examples.inputs, examples.labels)


def label_examples(model: Variant, examples: Examples) -> Transcripts:
    """Label each example. Of a factorial CRF's chains, only the first is given."""
    return _as_text(examples, model.predict(examples.inputs))


def score_labels(
    examples: Examples,
    hyp: Transcripts,
    *,
    unit: Annotated[str, Option("what has a label, such as a frame")] = "label",
) -> Score:
    """Count the labels that differ from those of the examples, position by position."""
    return score(_as_text(examples, examples.labels), hyp, convention="positions", unit=unit)


def _as_text(examples: Examples, labellings: list[Any]) -> Transcripts:
    lines = {}
    for key, labels in zip(examples.arrays, map(np.asarray, labellings), strict=True):
        scored = labels[:, 0] if "chains" in examples.params else labels.ravel()
        distinct, numbers = np.unique(scored, return_inverse=True)
        lines[key] = tuple(distinct.astype(str).astype(object)[numbers])
    return Transcripts(lines)


def _load_variant(path: Path) -> Variant:
    name = read_stored(path, KIND)[0].get("class")
    for variant in _VARIANTS.values():
        if variant.__name__ == name:
            return variant.load(path)
    raise InputError(f"{path} holds a {name}; give a model that train-variant made")


EXAMPLES = Codec(load=read_examples, save=write_examples)
VARIANT = Codec(load=_load_variant, save=lambda path, model: model.save(path))
