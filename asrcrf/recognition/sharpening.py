"""Move each boundary between phones to where the spectrum changes.

A model's boundaries are blurred by its derivatives, its context and its frame rate, and an HMM
that never saw time marks puts some kinds always early or late. So a boundary moves by up to three
steps of 10 ms, to where frames stop being nearer the middle of one phone than that of the next.
"""

from dataclasses import replace

import numpy as np

from asrcrf.data.annotation import Annotation, Mark
from asrcrf.data.audio import Audio
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions
from asrcrf.recognition.pieces import to_milliseconds

_REACH = 3
_FURTHEST_MIDDLE = 9  # A long phone is judged this near the boundary.


def sharpened(annotation: Annotation, audio: Audio) -> Annotation:
    """Words move with their phones, and none becomes empty."""
    edges = (time for one in (*annotation.words, *annotation.phones) for time in one[1:3])
    old = np.unique([0, *edges, annotation.duration])
    if len(old) < 3:
        return annotation
    # Without liftering, distances are those between smoothed log spectra.
    options = MfccOptions(sample_frequency=audio.rate, use_energy=False, cepstral_lifter=0)
    front_end = FrontEnd(options)
    cepstra, delay, shift = front_end.apply(audio), front_end.frame_delay, front_end.frame_shift
    frames = np.rint((old - delay) / shift).astype(int).clip(0, len(cepstra))
    free = 1 + np.flatnonzero(np.minimum(np.diff(frames[:-1]), np.diff(frames[1:])) > 1)
    best = _changes(cepstra, frames[free - 1], frames[free], frames[free + 1])
    new = old.copy()
    new[free] = to_milliseconds(np.rint((delay + shift * best) * audio.rate), audio.rate)
    moved = dict(zip(old.tolist(), new.tolist(), strict=True))

    def move(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
        return tuple(one._replace(start=moved[one.start], end=moved[one.end]) for one in marks)

    return replace(annotation, words=move(annotation.words), phones=move(annotation.phones))


def _changes(
    cepstra: np.ndarray, starts: np.ndarray, edges: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """New `edges` between the frames `[starts, edges)` and `[edges, ends)`."""

    def around(middles: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        rows = (middles[:, None] + np.arange(-1, 2)).clip(first[:, None], end[:, None] - 1)
        return cepstra[rows].mean(axis=1, keepdims=True)

    left = np.maximum((starts + edges) // 2, edges - _FURTHEST_MIDDLE)
    right = np.minimum((edges + ends) // 2, edges + _FURTHEST_MIDDLE - 1)
    candidates = edges[:, None] + np.arange(-_REACH, _REACH + 1)
    last_frames = cepstra.take(candidates - 1, axis=0, mode="clip")
    regret = np.linalg.norm(last_frames - around(left, starts, edges), axis=2)
    regret -= np.linalg.norm(last_frames - around(right, edges, ends), axis=2)
    is_allowed = (candidates > left[:, None]) & (candidates <= right[:, None])
    return edges - _REACH + np.where(is_allowed, regret.cumsum(axis=1), np.inf).argmin(axis=1)
