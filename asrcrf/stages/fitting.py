"""Making features fit a model: checks, the rest of its front end, and speakers' transforms."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Splice, Transform, affine
from asrcrf.models.acoustic import AcousticModel
from asrcrf.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


def brought_to(model: AcousticModel, feats: Features) -> Features:
    """Check `feats`, after any splicing and projecting that they still lack.

    So a triphone model takes the same features as the monophones that it started from.
    """
    steps = model.front_end.steps
    while steps and isinstance(steps[-1], Splice | Transform):
        steps = steps[:-1]
    rest = FrontEnd(None, model.front_end.steps[len(steps) :])
    theirs, width = FrontEnd.from_settings(feats.settings).without_deltas(feats.dimension)
    if rest.steps and rest.takes(width) and not any(isinstance(s, Transform) for s in theirs.steps):
        settings = theirs.then(*rest.steps).to_settings()
        feats = feats.mapped(lambda _, frames: rest.apply_steps(frames[:, :width]), settings)
    require_fit(model, feats)
    return feats


def heard_by(recognizer: Recognizer, feats: Features) -> Features:
    """The scorer's input. A model that adapts does so here, to its own first pass."""
    feats = brought_to(recognizer.model, feats)
    if recognizer.model.adapter is None:
        return feats
    return transformed(feats, recognizer.speaker_transforms(feats, speakers_of(feats)))


def transformed(feats: Features, transforms: Mapping[str, np.ndarray]) -> Features:
    return feats.mapped(lambda key, frames: affine(transforms[key], frames), feats.settings)


def speakers_of(feats: Features) -> Mapping[str, str]:
    if not feats.speakers:
        log.warning(
            "the features do not name their speakers, so the model adapts to each utterance alone; "
            "`normalise --data` and `copy-feats --speakers` name them"
        )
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
