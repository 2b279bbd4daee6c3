"""Feature-space MLLR: for each speaker, the affine map of frames that suits a model best."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from asrcrf.data.tables import itemize
from asrcrf.features.steps import affine
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.transforms import RowStatistics, likeliest_gaussians
from asrcrf.parallel import map_shards

log = logging.getLogger(__name__)

FEWEST_FRAMES = 25  # Of speech. The prior makes any more than that safe.
_MOST_FRAMES = 60_000  # Ten minutes settle a transform, so more is sampled.
_EM_STEPS = 3


def stiffness_of(target: Gaussians, frames: float) -> np.ndarray:
    """What this many frames would say for the identity, where no speakers' transforms are known."""
    precisions = target.in_frame_units[1].mean(axis=0)
    return frames * np.outer(precisions, np.append(target.spread**2, 1))


def speaker_transforms(
    adapter: SpeakerAdapter,
    frames: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
    speakers: Mapping[str, str],
) -> dict[str, np.ndarray]:
    """The transform of each utterance that has `columns`. One without a speaker stands alone."""
    groups = by_speaker(list(columns), speakers)

    def estimate(keys: Sequence[str]) -> np.ndarray | None:
        speech = speech_of(adapter.first_pass, frames, columns, keys)
        if len(speech[0]) < FEWEST_FRAMES:
            return None
        transform = np.eye(*adapter.stiffness.shape)
        for _ in range(_EM_STEPS):
            transform = improve_transform(adapter, *speech, transform)
        return transform

    found = dict(zip(groups, map_shards(estimate, [*groups.values()]), strict=True))
    if quiet := [speaker for speaker, transform in found.items() if transform is None]:
        log.warning("%s", itemize("too little speech to adapt to, so left unadapted", quiet))
    identity = np.eye(*adapter.stiffness.shape)
    return {
        key: identity if transform is None else transform
        for keys, transform in zip(groups.values(), found.values(), strict=True)
        for key in keys
    }


def by_speaker(keys: Sequence[str], speakers: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[speakers.get(key, key)].append(key)
    return dict(groups)


def speech_of(
    model: AcousticModel,
    frames: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
    keys: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Frames and their columns, without the pauses, which say nothing of a voice."""
    is_speech = model.speech_columns
    stride = sum(len(columns[key]) for key in keys) // _MOST_FRAMES + 1
    kept = {key: np.flatnonzero(is_speech[columns[key]])[::stride] for key in keys}
    return (
        np.concatenate([frames[key][kept[key]] for key in keys]),
        np.concatenate([columns[key][kept[key]] for key in keys]),
    )


def improve_transform(
    adapter: SpeakerAdapter, frames: np.ndarray, columns: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """One step of EM from `transform`, which is (dimension, dimension + 1)."""
    goals = likeliest_gaussians(adapter.target, affine(transform, frames), columns)
    return RowStatistics.gather(frames, *goals).best_transform(adapter.stiffness)
