"""One speaker's model, from an HMM or a hidden CRF and some of that speaker's speech."""

import logging
from dataclasses import dataclass, replace
from typing import Annotated, Literal, cast

import numpy as np

from asrcrf.features.steps import Transform
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.fmllr import speaker_transforms, stiffness_of
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.training import regression
from asrcrf.training.aligned import Columns, realign, statistics_along
from asrcrf.training.examples import Examples
from asrcrf.training.hidden_crf import HiddenCrfObjective, full_batch
from asrcrf.training.optimisers import Stopping, lbfgs
from asrcrf.training.sequence_loss import SequenceLoss

log = logging.getLogger(__name__)

_LEAST_SHARE = 1e-4
_KNOWN_SPEAKER = 3.0  # How much stiffer a further transform is.

Method = Literal["fmllr", "mllr", "map", "mcllr", "conditional-map"]


@dataclass(frozen=True)
class AdaptationSettings:
    method: Annotated[
        tuple[Method, ...], Option("in order; by default fmllr, and map if all has transcripts")
    ] = ()
    fewest_seconds: Annotated[
        float, Option("of speech, without pauses; with less, the model stays as it is", 0)
    ] = 2.0
    transform_frames: Annotated[
        float, Option("frames' worth of belief that fmllr and mllr should change nothing", 1)
    ] = 1000.0
    map_frames: Annotated[float, Option("likewise for each mean, in map", 0.01)] = 10.0
    map_l2: Annotated[float, Option("the penalty in conditional-map", 0)] = 100.0
    mcllr_l2: Annotated[float, Option("the penalty in mcllr", 0)] = 300.0
    iterations: Annotated[int, Option("of L-BFGS, in those two", 1)] = 8


def adapt_model(
    model: AcousticModel,
    examples: Examples,
    loss: SequenceLoss,
    settings: AdaptationSettings,
) -> AcousticModel | None:
    """None if there is too little speech. The `examples` have the graphs of `loss`."""
    columns = realign(model.adapter.first_pass if model.adapter else model, examples).columns
    frames = sum(int(model.speech_columns[each].sum()) for each in columns.values())
    if (seconds := frames * model.front_end.frame_shift) < settings.fewest_seconds or not frames:
        log.warning(
            "%.1f s of speech is too little to adapt to, so the model stays unadapted; give at "
            "least %g s",
            *(seconds, settings.fewest_seconds),
        )
        return None
    first: tuple[Method, ...] = ("fmllr",) if model.adapter else ()
    for method in dict.fromkeys(first + settings.method):
        if method == "fmllr":
            transform = _fmllr(model, examples, columns, settings.transform_frames)
            front_end = model.front_end.then(Transform.of(transform))
            model = replace(model, front_end=front_end)
            examples = examples.transformed(transform)
        elif method in ("mllr", "map"):
            model = _by_likelihood(method, model, examples, columns, settings)
        else:
            model = _conditional(method, model, examples, columns, loss, settings)
        log.info("adapted by %s to %.1f s of speech", method, seconds)
        columns = realign(model, examples).columns
    if model.adapter:
        # It goes on adapting to each recording, but now starts from this speaker.
        densities = _densities(model)
        first_pass = replace(model.adapter.first_pass, front_end=model.front_end, scorer=densities)
        adapter = SpeakerAdapter(first_pass, densities, _KNOWN_SPEAKER * model.adapter.stiffness)
        model = replace(model, adapter=adapter)
    return model


def _densities(model: AcousticModel) -> Gaussians:
    """What likelihoods are measured by.

    Fitting speech to a hidden CRF's own Gaussians would undo its training, so its HMM's stand in.
    """
    return model.origin or cast(Gaussians, model.scorer)


def _fmllr(
    model: AcousticModel, examples: Examples, columns: Columns, prior_frames: float
) -> np.ndarray:
    frames, target = examples.frames, _densities(model)
    adapter = model.adapter or SpeakerAdapter(model, target, stiffness_of(target, prior_frames))
    transforms = speaker_transforms(adapter, frames, columns, dict.fromkeys(frames, "the speaker"))
    return transforms[examples.ids[0]]


def _by_likelihood(
    method: Method,
    model: AcousticModel,
    examples: Examples,
    columns: Columns,
    settings: AdaptationSettings,
) -> AcousticModel:
    """A hidden CRF's means move as its HMM's do. MLLR maps speech and silence apart."""
    before = _densities(model)
    statistics = statistics_along(before, examples, columns)
    if method == "map":
        after = regression.map_means(before, statistics, settings.map_frames)
    else:
        after, is_speech = before, model.speech_columns[before.component_column]
        for moved in filter(np.any, (is_speech, ~is_speech)):
            after = regression.mllr(after, statistics, moved, settings.transform_frames)
    own = cast(Gaussians, model.scorer)
    means = own.moments()[1] + after.moments()[1] - before.moments()[1]
    return replace(model, scorer=regression.with_means(own, means), origin=model.origin and after)


def _conditional(
    method: Method,
    model: AcousticModel,
    examples: Examples,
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
        least_share=_LEAST_SHARE,
    )
    gaussians = cast(Gaussians, model.scorer)

    def penalised(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = full_batch(objective, examples, settings.map_l2, offsets)
        gradient[gaussians.weights.size :] = 0  # What was said tells nothing of what will be.
        return value, gradient

    if method == "conditional-map":
        stopping = Stopping(settings.iterations)
        return objective.model(lbfgs(penalised, np.zeros(objective.size), stopping).weights)

    def measure(gaussians: Gaussians) -> tuple[float, np.ndarray]:
        trial = replace(model, scorer=gaussians)
        value, moments, *_ = examples.sum(lambda piece: objective.measure(trial, list(piece)))
        return value, moments

    scorer = regression.mcllr(gaussians, measure, settings.mcllr_l2, settings.iterations)
    return replace(model, scorer=scorer)
