"""Making features fit a model: checks, the rest of its front end, and speakers' transforms."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Splice, Step, Transform, affine
from asrcrf.models.acoustic import AcousticModel
from asrcrf.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


def brought_to(model: AcousticModel, feats: Features) -> Features:
    """Check `feats`, after any splicing and projecting that they still lack.

    So a triphone model takes the same features as the monophones that it started from, and one
    speaker's model those of the model that it was adapted from.
    """
    feats = _projected(model.front_end, model.scorer.dimension, feats)
    require_fit(model, feats)
    return feats


def _projected(goal: FrontEnd, dimension: int, feats: Features) -> Features:
    theirs = FrontEnd.from_settings(feats.settings)
    (base, projections), (_, done) = _cut_at_projections(goal), _cut_at_projections(theirs)
    rest = FrontEnd(None, projections[len(done) :])
    # A bare archive may be from any point of the chain, unless the model was trained on one.
    is_from_anywhere = theirs == FrontEnd(None) and base != theirs
    if not rest.steps or (is_from_anywhere and feats.dimension == dimension):
        return feats
    starts = (theirs, feats.dimension), theirs.without_deltas(feats.dimension)
    fitting = [
        (start, width) for start, width in starts if rest.dimension_after(width) == dimension
    ]
    if not fitting:
        return feats
    if is_from_anywhere and base.steps:
        log.warning(
            "the archive's features are projected as they are, so they must have had the model's "
            "%s already; `asrcrf model-feats` does all of it",
            " and ".join(step.kind for step in base.steps),
        )
    start, width = fitting[0]
    if goal.extraction and start.extraction:  # Now, so that a refusal names no step of ours.
        base.then(*projections[: len(done)]).require_same(start)
    settings = start.then(*rest.steps).to_settings()
    return feats.mapped(lambda _, frames: rest.apply_steps(frames[:, :width]), settings)


def _cut_at_projections(front_end: FrontEnd) -> tuple[FrontEnd, tuple[Step, ...]]:
    """The front end without the splices and transforms at its end, and those."""
    steps, kept = front_end.steps, len(front_end.steps)
    while kept and isinstance(steps[kept - 1], Splice | Transform):
        kept -= 1
    return FrontEnd(front_end.extraction, steps[:kept]), steps[kept:]


def heard_by(recognizer: Recognizer, feats: Features) -> Features:
    """The scorer's input. A model that adapts does so here, to its own first pass."""
    feats = brought_to(recognizer.model, feats)
    if recognizer.model.adapter is None:
        return feats
    return transformed(feats, recognizer.speaker_transforms(feats, speakers_of(feats)))


def transformed(feats: Features, transforms: Mapping[str, np.ndarray]) -> Features:
    """An utterance that training has left out has no transform, and stays as it is."""

    def move(key: str, frames: np.ndarray) -> np.ndarray:
        return affine(transforms[key], frames) if key in transforms else frames

    return feats.mapped(move, feats.settings)


def speakers_of(feats: Features) -> Mapping[str, str]:
    if not feats.speakers:
        log.warning(
            "the features do not name their speakers, so the model adapts to each utterance alone; "
            "`normalise --data` and `copy-feats --speakers` name them"
        )
    elif strangers := [key for key in feats if key not in feats.speakers]:
        log.warning("%s", itemize("these have no speaker, so each is adapted to alone", strangers))
    return feats.speakers


def require_fit(model: AcousticModel, feats: Features) -> None:
    require_features(model.front_end, model.scorer.dimension, feats)


def require_versions(feats: Features, perturbed: Sequence[Features]) -> None:
    """Check that each of `perturbed` can stand in for `feats`."""
    for version in perturbed:
        require_features(FrontEnd.from_settings(feats.settings), feats.dimension, version)
        version.require_lengths(feats.lengths, "`feats`")


def require_features(front_end: FrontEnd, dimension: int, feats: Features) -> None:
    """An archive does not say how its features were made, so only their width can be checked."""
    theirs = FrontEnd.from_settings(feats.settings)
    if front_end.extraction and theirs.extraction:
        front_end.require_same(theirs)
    elif (front_end.extraction or theirs.extraction) and feats.dimension == dimension:
        log.warning(
            "%s an archive, which does not say how features were made; check that these are "
            "made as the training features were",
            "the features come from" if front_end.extraction else "the model was made from",
        )
    if feats.dimension != dimension:
        raise InputError(
            f"the features have {feats.dimension} dimensions, but the model takes "
            f"{dimension}; make them as its training features were made"
        )


def require_same_utterances(data: Mapping[str, object], feats: Features) -> None:
    problems = [f"{key} has no features" for key in data if key not in feats.lengths]
    problems += [f"{key} has no transcript" for key in feats if key not in data]
    if problems:
        heading = "transcripts and features must be of the same utterances; add or remove these"
        raise InputError(itemize(heading, problems))
