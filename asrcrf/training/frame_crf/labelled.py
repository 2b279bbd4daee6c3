"""The frame CRF from time-marked phones: fit a ChainCRF, re-align, and fit it again."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.detectors import Form
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.search.arcs import NONE, arc_columns
from asrcrf.search.beam import forced_path
from asrcrf.search.graph import expand
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.settings import Optimizer
from asrcrf.training.frame_crf.unfolding import Layout, Unfolded, unfold
from asrcrf.training.segments import Segments

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Design:
    inputs: Annotated[Form, Option("the form of the detectors' outputs")] = "klt"
    states: Annotated[int, Option("left-to-right labels in each phone", 1, 9)] = 3


@dataclass(frozen=True)
class FrameCrfSettings(Design):
    observed_transitions: Annotated[
        int, Option("how many of the first inputs the transitions also see", 0)
    ] = 0
    order: Annotated[int, Option("2 adds a bias for each triple of labels", 1, 2)] = 1
    optimizer: Annotated[Optimizer, Option("as for ChainCRF")] = "preconditioned-lbfgs"
    iterations: Annotated[int, Option("of the optimiser, in each fit; epochs of sgd", 1)] = 15
    l1: Annotated[float, Option("penalty on the weights' sizes", 0)] = 0.0
    l2: Annotated[float, Option("penalty on their squares", 0)] = 1.0
    realignments: Annotated[int, Option("times to re-align the labels and fit again", 0, 99)] = 0
    seed: Annotated[int, Option("for sgd's order of utterances", 0)] = 0

    def __post_init__(self) -> None:
        if self.optimizer == "gis" and self.inputs not in ("posterior", "binary"):
            raise InputError("gis takes no negative input; set inputs to posterior or binary")


def fit_frame_crf(
    inputs: Mapping[str, np.ndarray],
    segments: Mapping[str, Segments],
    phones: tuple[str, ...],
    settings: FrameCrfSettings,
) -> Unfolded:
    """Every phone of `segments` must have a frame for each of its states."""
    layout, observations = Layout(phones, settings.states), [inputs[key] for key in segments]
    width, numbers = observations[0].shape[1], {phone: n for n, phone in enumerate(phones)}
    strings = [np.array([numbers[phone] for phone in each.phones]) for each in segments.values()]
    labels = [each.labels(numbers, layout.states) for each in segments.values()]
    crf = ChainCRF(
        l1=settings.l1,
        l2=settings.l2,
        optimizer=settings.optimizer,
        max_iterations=settings.iterations,
        order=settings.order,
        transitions=layout.allowed_pairs(),
        boundary_biases=True,
        transition_features=range(min(settings.observed_transitions, width)) or False,
        warm_start=True,
        random_state=settings.seed,
    )

    def fit(labels: Sequence[np.ndarray]) -> Unfolded:
        crf.fit(observations, labels)
        loss = crf.loss_ / sum(map(len, labels))
        log.info("loss %.4f a frame after %d iterations (%s)", loss, crf.n_iter_, crf.stop_reason_)
        return unfold(crf, layout, width, strings)

    model = fit(labels)
    for _ in track(range(settings.realignments), "re-aligning"):
        earlier, labels = labels, realign(model, observations, strings)
        moved = np.mean(np.concatenate(earlier) != np.concatenate(labels))
        log.info("re-alignment changed %.1f%% of the labels", 100 * moved)
        model = fit(labels)
    return model


def realign(
    model: Unfolded, observations: Sequence[np.ndarray], strings: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Each utterance's best labels among those that spell its string of phones."""

    def best_labels(utterance: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        inputs, string = utterance
        nodes = np.arange(len(string) + 1)
        arcs = arc_columns(nodes, target=nodes + 1, label=np.append(string, NONE))
        graph = expand(arcs, model.hmms)
        path = forced_path(graph, graph.weigh(model.transitions), model.linear(inputs), 1.0)
        return model.column_labels[graph.columns_along(path.arcs)]

    return list(map_in_order(best_labels, zip(observations, strings, strict=True)))
