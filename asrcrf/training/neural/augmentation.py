"""An utterance is varied afresh whenever it is drawn, so that a little speech goes further."""

import math

import numpy as np

from asrcrf.features.filters import centre_frequencies
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions
from asrcrf.features.steps import Deltas, Normalisation, Stack
from asrcrf.training.neural.settings import Augmentation

_LONGEST_MASK = 0.1  # Seconds.
_RIPPLES = 4  # Cosines along the spectrum, which make a smooth random curve.


class Augmenter:
    """Works on the frames as they were before a last `Stack`, which have the finer timing.

    If those are filter banks, `bins` is the length of one spectrum with any pitch. Otherwise 0.
    """

    def __init__(self, front_end: FrontEnd, centre: np.ndarray, settings: Augmentation) -> None:
        steps, extraction = front_end.steps, front_end.extraction
        self._settings = settings
        self._stacked = 1
        if steps and isinstance(steps[-1], Stack):
            self._stacked, steps = steps[-1].frames, steps[:-1]
        self._shift = front_end.frame_shift / self._stacked
        self._centre = centre.reshape(self._stacked, -1).mean(axis=0)
        self._by_speaker = next(
            (step for step in steps if isinstance(step, Normalisation) and step.by == "speaker"),
            None,
        )
        self.bins = 0
        if (
            isinstance(extraction, FbankOptions)
            and not extraction.use_energy
            and all(isinstance(step, Normalisation | Deltas) for step in steps)
        ):
            self.bins, self._hertz = extraction.dimension, centre_frequencies(extraction)
            along = (np.arange(len(self._hertz)) + 0.5) / len(self._hertz)
            self._ripples = np.cos(np.pi * np.arange(_RIPPLES)[:, None] * along)

    def vary(
        self, frames: np.ndarray, fewest: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """At least `fewest` new frames, and the time in seconds that the middle of each shows."""
        settings = self._settings
        fine = frames.reshape(len(frames) * self._stacked, -1) - self._centre
        if self._by_speaker and random.random() < settings.lone_share:
            fine -= fine.sum(axis=0) / (len(fine) + self._by_speaker.prior_frames)
        length = max(fewest, round(len(frames) * _factor(settings.stretch, random)))
        # A small delay changes which frames are stacked together.
        delay = random.uniform(-1, 1) if settings.stretch else 0
        places = (np.arange(length * self._stacked) + delay) * (len(frames) / length)
        fine = _interpolated(fine, places.clip(0, len(fine) - 1))
        fine *= _factor(settings.contrast, random)
        if self.bins:
            self._change_voice(fine.reshape(len(fine), -1, self.bins), random)
        self._mask(fine, random)
        fine += self._centre
        middles = places.reshape(length, -1).mean(axis=1) + 0.5
        return fine.reshape(length, -1), middles * self._shift

    def _change_voice(self, spectra: np.ndarray, random: np.random.Generator) -> None:
        """Warp the frequency axis, not quite evenly, and colour the sound. In place."""
        settings, filters = self._settings, np.arange(len(self._hertz))
        uneven = random.normal(0, settings.warp / 4, 2) @ self._ripples[1:3]
        heard = self._hertz * _factor(settings.warp, random) * np.exp(uneven)
        mixing = (1 - abs(filters[:, None] - np.interp(heard, self._hertz, filters))).clip(min=0)
        banks = spectra[..., : len(filters)]
        banks[:] = (banks.reshape(-1, len(filters)) @ mixing.astype(np.float32)).reshape(
            banks.shape
        )
        banks[:, 0] += random.normal(0, settings.colouring, _RIPPLES) @ self._ripples  # No deltas.

    def _mask(self, fine: np.ndarray, random: np.random.Generator) -> None:
        """Hide short stretches of time, and one run of features throughout. In place."""
        longest = max(1, round(_LONGEST_MASK / self._shift))
        masks = random.poisson(self._settings.time_masks * len(fine) / ((longest + 1) / 2))
        for start in random.integers(len(fine), size=masks):
            fine[start : start + random.integers(longest) + 1] = 0
        height = self.bins or fine.shape[1]
        hidden = round(random.uniform(0, 2 * self._settings.feature_masks) * height)
        lowest = random.integers(height - hidden + 1)
        fine.reshape(-1, height)[:, lowest : lowest + hidden] = 0


def _factor(largest_log: float, random: np.random.Generator) -> float:
    return math.exp(random.uniform(-largest_log, largest_log))


def _interpolated(frames: np.ndarray, places: np.ndarray) -> np.ndarray:
    before = places.astype(int)
    earlier, later = frames[before], frames.take(before + 1, axis=0, mode="clip")
    return earlier + (places - before)[:, None].astype(np.float32) * (later - earlier)
