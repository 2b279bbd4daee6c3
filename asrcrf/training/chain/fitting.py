"""From settings and labelled sequences to a trained model."""

import logging

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.structure import Structure
from asrcrf.training.chain.design import carried_weights
from asrcrf.training.chain.graphs import Labelled
from asrcrf.training.chain.likelihood import Likelihood
from asrcrf.training.chain.scaling import scaling_iterates
from asrcrf.training.chain.settings import Settings
from asrcrf.training.chain.stochastic import adam_iterates, stochastic_iterates
from asrcrf.training.optimisers import Minimum, Stop, Stopping, conjugate_gradient, descend, lbfgs

log = logging.getLogger(__name__)

MIXED_CG_SWITCH = 20


def fit_model(
    settings: Settings, data: Labelled, structure: Structure, earlier: ChainModel | None
) -> tuple[ChainModel, Minimum]:
    labels, truth, encoder, sequences = data
    log.info("%d items, %d labels, %d weights", len(truth), len(labels), len(structure))
    if earlier is None:
        start = np.zeros(len(structure))
    else:
        start = carried_weights(earlier, labels, encoder, structure)
    minimum = minimise(settings, Likelihood(structure, sequences, truth, float(settings.l2)), start)
    stuck = minimum.loss == minimum.losses[0] and minimum.stop != Stop.GRADIENT
    if stuck and earlier is None and settings.max_iterations != 0:
        raise InputError("no step lowers the loss; scale the features to a size near 1")
    return ChainModel(labels, encoder, structure, minimum.weights), minimum


def minimise(settings: Settings, loss: Likelihood, start: np.ndarray) -> Minimum:
    stopping = Stopping(settings.iteration_limit, settings.tolerance)
    l1 = float(settings.l1)  # A float32 would make the loss one too.
    match settings.method:
        case "lbfgs" | "owlqn":
            return lbfgs(loss, start, stopping, l1=l1)
        case "preconditioned-lbfgs":
            return lbfgs(loss, start, stopping, l1=l1, curvature=loss.curvature(start))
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
        case "adam":
            points = adam_iterates(loss, start, settings.learning_rate, settings.random_state)
            return descend(points, stopping)
        case "sgd":
            return descend(stochastic_iterates(loss, start, settings.random_state), stopping)
