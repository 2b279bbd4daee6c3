"""Stages that label frames with a plain, a latent-dynamic or a kernel chain."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from asrcrf.data.examples import Examples
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec
from asrcrf.training.chain.base import ChainEstimator
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.kernel import MAX_CENTRES, KernelCRF, Placement
from asrcrf.training.chain.latent import Decoding, LatentCRF
from asrcrf.training.chain.settings import Optimizer


@dataclass(frozen=True)
class Training:
    l2: Annotated[float, Option("weight of the penalty in the loss", 0)] = 1.0
    optimizer: Annotated[Optimizer, Option("as for ChainCRF")] = "preconditioned-lbfgs"
    max_iterations: Annotated[int, Option("of the optimiser; epochs of sgd and adam", 1)] = 100
    learning_rate: Annotated[float, Option("of adam", 0)] = ChainCRF.learning_rate


def train_plain_chain(examples: Examples, *, training: Training) -> ChainEstimator:
    """Train a linear chain on examples of frames."""
    return _fit(ChainCRF(**asdict(training)), examples)


def train_latent_chain(
    examples: Examples,
    *,
    hidden_states: Annotated[int, Option("that each label owns", 1, 64)] = LatentCRF.hidden_states,
    decoding: Annotated[Decoding, Option("summed marginals, or the best label path")] = "marginal",
    max_paths: Annotated[int, Option("hidden paths that blp tries", 1)] = LatentCRF.max_paths,
    training: Training,
) -> ChainEstimator:
    """Train a latent-dynamic CRF on examples of frames."""
    crf = LatentCRF(hidden_states=hidden_states, decoding=decoding, max_paths=max_paths)
    return _fit(crf.set_params(**asdict(training)), examples)


def train_kernel_chain(
    examples: Examples,
    *,
    centres: Annotated[int, Option("of the Gaussian kernels", 1, MAX_CENTRES)] = 500,
    placement: Annotated[Placement, Option("how the centres are chosen")] = "k-means",
    gamma: Annotated[float, Option("larger makes the kernels narrower", 0)] = KernelCRF.gamma,
    training: Training,
) -> ChainEstimator:
    """Train a kernel CRF on examples of frames."""
    crf = KernelCRF(centres=centres, placement=placement, gamma=gamma, **asdict(training))
    return _fit(crf, examples)


def label_frames(model: ChainEstimator, examples: Examples) -> Transcripts:
    """Give each frame its most probable label, or as a latent-dynamic CRF is set to decode."""
    if isinstance(model, LatentCRF):
        labellings = model.predict(examples.inputs)
    else:
        best = (rows.argmax(axis=1) for rows in model.predict_proba(examples.inputs))
        labellings = [[model.classes_[label] for label in labels] for labels in best]
    return Transcripts(dict(zip(examples.arrays, map(tuple, labellings), strict=True)))


def _fit(crf: ChainEstimator, examples: Examples) -> ChainEstimator:
    if len(examples.params.get("chains", ())) != 1:
        raise InputError("give examples that frame-examples made, without `classes`")
    return crf.fit(examples.inputs, [*map(np.ravel, examples.labels)])


def _load(path: Path) -> ChainEstimator:
    for kind in (LatentCRF, KernelCRF):
        if (path / f"{kind.KIND}.json").is_file():
            return kind.load(path)
    return ChainCRF.load(path)


CHAIN_ESTIMATOR = Codec(load=_load, save=lambda path, model: model.save(path))
