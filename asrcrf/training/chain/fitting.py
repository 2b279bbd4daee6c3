"""From settings and labelled sequences to a trained model."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import learn_encoder
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.templates import template_lines
from asrcrf.training.chain.design import carried_weights, design
from asrcrf.training.chain.graphs import encode_labels
from asrcrf.training.chain.likelihood import Likelihood
from asrcrf.training.chain.scaling import scaling_iterates
from asrcrf.training.chain.settings import Settings
from asrcrf.training.chain.stochastic import stochastic_iterates
from asrcrf.training.optimisers import Minimum, Stop, Stopping, conjugate_gradient, descend, lbfgs

log = logging.getLogger(__name__)

MIXED_CG_SWITCH = 20
MOST_ITERATIONS = 10_000  # When no limit is given.


def fit_model(
    settings: Settings,
    observations: Sequence[Any],
    labellings: Sequence[Any],
    earlier: ChainModel | None,
) -> tuple[ChainModel, Minimum]:
    require_same_lengths(observations, labellings)
    if not any(map(len, observations)):
        raise InputError("there is nothing to train on: no sequence has an item")
    labels, truth = encode_labels(labellings)
    templates = None if settings.templates is None else tuple(template_lines(settings.templates))
    encoder, sequences = learn_encoder(observations, templates)
    structure = design(settings, encoder, sequences, labels, truth)
    log.info("%d items, %d labels, %d weights", len(truth), len(labels), len(structure))
    if earlier is None:
        start = np.zeros(len(structure))
    else:
        start = carried_weights(earlier, labels, encoder, structure)
    minimum = _minimise(settings, Likelihood(structure, sequences, truth, settings.l2), start)
    stuck = minimum.loss == minimum.losses[0] and minimum.stop != Stop.GRADIENT
    if stuck and earlier is None and settings.max_iterations != 0:
        raise InputError("no step lowers the loss; scale the features to a size near 1")
    return ChainModel(labels, encoder, structure, minimum.weights), minimum


def require_same_lengths(observations: Sequence[Any], labellings: Sequence[Any]) -> None:
    if len(observations) != len(labellings):
        raise InputError(f"X has {len(observations)} sequences, but y has {len(labellings)}")
    for number, (items, labels) in enumerate(zip(observations, labellings, strict=True)):
        if len(items) != len(labels):
            raise InputError(
                f"sequence {number} has {len(items)} items but {len(labels)} labels; "
                "give one label for each item"
            )


def _minimise(settings: Settings, loss: Likelihood, start: np.ndarray) -> Minimum:
    limit = MOST_ITERATIONS if settings.max_iterations is None else settings.max_iterations
    stopping = Stopping(limit, settings.tolerance)
    match settings.method:
        case "lbfgs" | "owlqn":
            return lbfgs(loss, start, stopping, l1=settings.l1)
        case "preconditioned-lbfgs":
            return lbfgs(loss, start, stopping, l1=settings.l1, curvature=loss.curvature(start))
        case "cg":
            return conjugate_gradient(loss, start, stopping)
        case "preconditioned-cg":
            return conjugate_gradient(loss, start, stopping, curvature=loss.curvature)
        case "mixed-cg":
            return conjugate_gradient(
                loss, start, stopping, curvature=loss.curvature, plain_after=MIXED_CG_SWITCH
            )
        case "gis":
            return descend(scaling_iterates(loss, start), stopping)
        case "sgd":
            return descend(stochastic_iterates(loss, start, settings.random_state), stopping)
