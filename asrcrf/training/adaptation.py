"""One speaker's model, from an HMM or a hidden CRF and some of that speaker's speech."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, cast

import numpy as np

from asrcrf.features.steps import Transform, affine
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.fmllr import speaker_transforms, speech_of, stiffness_of
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.transforms import likeliest_gaussians
from asrcrf.options import Option
from asrcrf.parallel import sum_in_order
from asrcrf.training import regression
from asrcrf.training.aligned import Columns, aligned_columns, statistics_along
from asrcrf.training.examples import Example, align, pieces
from asrcrf.training.hidden_crf import HiddenCrfObjective, full_batch
from asrcrf.training.optimisers import Stopping, lbfgs
from asrcrf.training.sequence_loss import SequenceLoss

log = logging.getLogger(__name__)

_MARGIN, _LEAST_SHARE = 0.3, 1e-4

Method = Literal["fmllr", "mllr", "mcllr", "map"]


@dataclass(frozen=True)
class AdaptationSettings:
    method: Annotated[
        tuple[Method, ...], Option("in order; a model that adapts itself always takes fmllr first")
    ] = ("fmllr", "map")
    fewest_seconds: Annotated[
        float, Option("of speech, without pauses; with less, the model stays as it is", 0)
    ] = 2.0
    transform_frames: Annotated[
        float, Option("frames' worth of belief that fmllr and mllr should change nothing", 1)
    ] = 1000.0
    map_frames: Annotated[float, Option("likewise for each mean, in an HMM's map", 0.01)] = 10.0
    map_l2: Annotated[float, Option("the penalty in a hidden CRF's map", 0)] = 3.0
    mcllr_l2: Annotated[float, Option("the penalty in mcllr", 0)] = 30.0
    iterations: Annotated[int, Option("of L-BFGS, in mcllr and a hidden CRF's map", 1)] = 8


def adapt_model(
    model: AcousticModel,
    examples: Sequence[Example],
    loss: SequenceLoss,
    settings: AdaptationSettings,
) -> AcousticModel | None:
    """None if there is too little speech. The `examples` have the graphs of `loss`."""
    columns = _columns(model.adapter.first_pass if model.adapter else model, examples)
    frames = sum(int(model.speech_columns[each].sum()) for each in columns.values())
    if (seconds := frames * model.front_end.frame_shift) < settings.fewest_seconds or not frames:
        log.warning(
            "%.1f s of speech is too little to adapt to, so the model stays unadapted; give at "
            "least %g s",
            *(seconds, settings.fewest_seconds),
        )
        return None
    for method in dict.fromkeys(("fmllr",) * bool(model.adapter) + settings.method):
        if method == "fmllr":
            transform = _fmllr(model, examples, columns, settings.transform_frames)
            front_end = model.front_end.then(Transform.of(transform))
            model = replace(model, front_end=front_end, adapter=None)
            examples = [each._replace(frames=affine(transform, each.frames)) for each in examples]
        elif method == "mllr":
            model = _mllr(model, examples, columns, settings)
        elif method == "map" and cast(Gaussians, model.scorer).is_normalised:
            gaussians = cast(Gaussians, model.scorer)
            statistics = statistics_along(gaussians, examples, columns)
            scorer = regression.map_means(gaussians, statistics, settings.map_frames)
            model = replace(model, scorer=scorer)
        else:
            model = _conditional(method, model, examples, columns, loss, settings)
        log.info("adapted by %s to %.1f s of speech", method, seconds)
        columns = _columns(model, examples)
    return model


def _columns(model: AcousticModel, examples: Sequence[Example]) -> Columns:
    return aligned_columns(examples, align(model, examples))


def _fmllr(
    model: AcousticModel, examples: Sequence[Example], columns: Columns, prior_frames: float
) -> np.ndarray:
    frames = {example.id: example.frames for example in examples}
    adapter = model.adapter or _own_adapter(model, frames, columns, prior_frames)
    transforms = speaker_transforms(adapter, frames, columns, dict.fromkeys(frames, "the speaker"))
    return transforms[examples[0].id]


def _own_adapter(
    model: AcousticModel, frames: dict[str, np.ndarray], columns: Columns, prior_frames: float
) -> SpeakerAdapter:
    """For a model that was not trained to adapt."""
    target = cast(Gaussians, model.scorer)
    if not target.is_normalised:
        # A hidden CRF's Gaussians are far too broad, and a transform would inflate the frames.
        spoken, aligned = speech_of(model, frames, columns, list(frames))
        means, precisions = likeliest_gaussians(target, spoken, aligned)
        sharpness = 1 / np.mean((spoken - means) ** 2 * precisions)
        target = replace(target, weights=np.float32(sharpness) * target.weights)
    return SpeakerAdapter(model, target, stiffness_of(target, prior_frames))


def _mllr(
    model: AcousticModel,
    examples: Sequence[Example],
    columns: Columns,
    settings: AdaptationSettings,
) -> AcousticModel:
    """Speech has one map, and silence another."""
    gaussians = cast(Gaussians, model.scorer)
    statistics = statistics_along(gaussians, examples, columns)
    is_speech = model.speech_columns[gaussians.component_column]
    for moved in filter(np.any, (is_speech, ~is_speech)):
        gaussians = regression.mllr(gaussians, statistics, moved, settings.transform_frames)
    return replace(model, scorer=gaussians)


def _conditional(
    method: str,
    model: AcousticModel,
    examples: Sequence[Example],
    columns: Columns,
    loss: SequenceLoss,
    settings: AdaptationSettings,
) -> AcousticModel:
    """The two methods that raise the conditional likelihood of the transcripts."""
    objective = HiddenCrfObjective(
        model,
        loss,
        columns,
        scale=model.acoustic_scale,
        scale_on="states",
        margin=_MARGIN,
        least_share=_LEAST_SHARE,
    )
    if method == "map":
        penalised = partial(full_batch, objective, examples, settings.map_l2)
        stopping = Stopping(settings.iterations)
        return objective.model(lbfgs(penalised, np.zeros(objective.size), stopping).weights)

    def measure(gaussians: Gaussians) -> tuple[float, np.ndarray]:
        trial = replace(model, scorer=gaussians)
        value, moments, *_ = sum_in_order(partial(objective.measure, trial), pieces(examples))
        return value, moments

    gaussians = cast(Gaussians, model.scorer)
    scorer = regression.mcllr(gaussians, measure, settings.mcllr_l2, settings.iterations)
    return replace(model, scorer=scorer)
