"""The frame CRF from time-marked phones: fit a ChainCRF, re-align, and fit it again."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.detectors import Detectors, Form
from asrcrf.models.frame_crf import weighed
from asrcrf.options import Option
from asrcrf.search.arcs import NONE, arc_columns
from asrcrf.search.beam import forced_path
from asrcrf.search.graph import expand
from asrcrf.spool import Spool
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.induction import InducedCRF
from asrcrf.training.chain.settings import Optimizer, Selection
from asrcrf.training.frame_crf.streamed import StreamedCRF, for_each_utterance
from asrcrf.training.frame_crf.templates import template_tests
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
    iterations: Annotated[int, Option("of the optimiser, in each fit; or epochs", 1)] = 15
    learning_rate: Annotated[float, Option("of adam", 0)] = ChainCRF.learning_rate
    l1: Annotated[float, Option("penalty on the weights' sizes", 0)] = 0.0
    l2: Annotated[float, Option("penalty on their squares", 0)] = 1.0
    realignments: Annotated[int, Option("times to re-align the labels and fit again", 0, 99)] = 0
    seed: Annotated[int, Option("for sgd's order, and the samples of induction and Relief", 0)] = 0
    features: Annotated[
        Literal["outputs", "templates", "induced"],
        Option("the outputs themselves; or binary tests on them, all or by likelihood gain"),
    ] = "outputs"
    shifts: Annotated[tuple[int, ...], Option("the frames that tests see", -99, 99)] = (
        -4,
        -2,
        0,
        2,
        4,
    )
    rounds: Annotated[int, Option("of induction, at most", 1)] = 2
    features_per_round: Annotated[int, Option("tests that a round adds, at most", 1)] = 180
    selection: Annotated[Selection, Option("keep only the outputs or tests that score best")] = (
        "none"
    )
    keep: Annotated[int, Option("how many the selection keeps", 1)] = 100

    def __post_init__(self) -> None:
        if self.optimizer == "gis" and self.form not in ("posterior", "binary"):
            raise InputError("gis takes no negative input; set inputs to posterior or binary")
        if self.features == "outputs":
            return
        if self.inputs not in (Design.inputs, "binary") or self.observed_transitions:
            raise InputError("binary tests take neither `inputs` nor `observed-transitions`")
        if not self.shifts or len(set(self.shifts)) < len(self.shifts):
            raise InputError("give one or more shifts, all different")
        if self.features == "induced" and self.selection != "none":
            raise InputError("induction makes its own selection; leave `selection` unset")

    @property
    def form(self) -> Form:
        return self.inputs if self.features == "outputs" else "binary"


def fit_frame_crf(
    detectors: Detectors,
    observations: Sequence[np.ndarray],
    segments: Mapping[str, Segments],
    phones: tuple[str, ...],
    settings: FrameCrfSettings,
) -> Unfolded:
    """`observations` are in the order of `segments`, whose phones have a frame for each state."""
    layout = Layout(phones, settings.states)
    width, numbers = observations[0].shape[1], {phone: n for n, phone in enumerate(phones)}
    strings = [np.array([numbers[phone] for phone in each.phones]) for each in segments.values()]
    labels = Spool(each.labels(numbers, layout.states) for each in segments.values())
    frames = sum(int(each.edges[-1]) for each in segments.values())
    crf = _estimator(detectors, observations, settings).set_params(
        l1=settings.l1,
        l2=settings.l2,
        optimizer=settings.optimizer,
        max_iterations=settings.iterations,
        learning_rate=settings.learning_rate,
        order=settings.order,
        transitions=layout.allowed_pairs(),
        boundary_biases=True,
        transition_features=range(min(settings.observed_transitions, width)) or False,
        selection=settings.selection,
        keep=settings.keep,
        warm_start=True,
        random_state=settings.seed,
    )

    def fit(labels: Sequence[np.ndarray]) -> Unfolded:
        crf.fit(observations, labels)
        loss = crf.loss_ / frames
        log.info("loss %.4f a frame after %d iterations (%s)", loss, crf.n_iter_, crf.stop_reason_)
        log.info("%d weights", crf.n_weights_)
        return unfold(crf, layout, strings)

    model = fit(labels)
    for _ in range(settings.realignments):
        earlier, labels = labels, realign(model, observations, strings)
        moved = sum(map(np.count_nonzero, map(np.not_equal, earlier, labels))) / frames
        log.info("re-alignment changed %.1f%% of the labels", 100 * moved)
        model = fit(labels)
    return model


def _estimator(
    detectors: Detectors, outputs: Sequence[np.ndarray], settings: FrameCrfSettings
) -> ChainCRF:
    match settings.features:
        case "outputs":
            return StreamedCRF()
        case "templates":
            widths = [len(member.column_names(whole=False)) for member in detectors.members]
            detector_of = np.repeat(np.arange(len(widths)), widths)
            return StreamedCRF(tests=template_tests(outputs, detector_of, settings.shifts))
        case "induced":
            return InducedCRF(
                shifts=settings.shifts,
                round_iterations=-(-settings.iterations // 3),
                max_rounds=settings.rounds,
                features_per_round=settings.features_per_round,
            )


def realign(
    model: Unfolded, observations: Sequence[np.ndarray], strings: Sequence[np.ndarray]
) -> Spool[np.ndarray]:
    """Each utterance's best labels among those that spell its string of phones."""

    def best_labels(inputs: np.ndarray, string: np.ndarray) -> np.ndarray:
        nodes = np.arange(len(string) + 1)
        arcs = arc_columns(nodes, target=nodes + 1, label=np.append(string, NONE))
        graph = expand(arcs, model.hmms)
        scores = weighed(inputs, model.tests, model.linear)
        path = forced_path(graph, graph.weigh(model.transitions), scores, 1.0)
        return model.column_labels[graph.columns_along(path.arcs)]

    return for_each_utterance(
        lambda number: best_labels(observations[number], strings[number]),
        range(len(strings)),
        "re-aligning",
    )
