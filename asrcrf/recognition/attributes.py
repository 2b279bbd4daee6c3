"""Tiers of phonological attributes, as detectors hear them, regardless of the words."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.detectors import Detectors
from asrcrf.recognition.heard import Tier, means_over
from asrcrf.search.paths import Spans

_SMOOTHING_SECONDS = 0.02  # On each side of a frame.


def detectors_of(model: AcousticModel) -> Detectors | None:
    """The model's detectors, if they are of attributes as well as phones."""
    detectors: Detectors | None = getattr(model.scorer, "detectors", None)
    return detectors if isinstance(detectors, Detectors) and detectors.table else None


def attribute_tiers(detectors: Detectors, frames: np.ndarray) -> dict[str, Tier]:
    """Runs of each class's likeliest value, with its mean posterior as their confidence."""
    reach = round(_SMOOTHING_SECONDS / detectors.front_end.frame_shift)
    posteriors = detectors.outputs(frames, "posterior", whole=True)
    padded = np.pad(posteriors, ((reach, reach), (0, 0)), "edge")
    smoothed = sliding_window_view(padded, 2 * reach + 1, axis=0).mean(axis=2)
    tiers, first = {}, 0
    for member in detectors.members[:-1]:
        value = smoothed[:, first : first + len(member.values)].argmax(axis=1)
        starts = np.flatnonzero(np.diff(value, prepend=-1))
        spans = Spans(value[starts], starts, np.append(starts[1:], len(frames)))
        chosen = posteriors[np.arange(len(frames)), first + value]
        tiers[member.name] = Tier(spans, member.values, means_over(spans, chosen))
        first += len(member.values)
    return tiers
