"""Utterances to listen to, and one to look at: its spectrogram, boundaries and posteriors."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.data.attributes import PHONE_CLASS
from asrcrf.data.audio import Audio
from asrcrf.data.ctm import Token
from asrcrf.data.shards import Features
from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.models.detectors import Detectors
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.models.neural import NeuralScorer
from asrcrf.pipeline.report.dev_set import DevSet
from asrcrf.pipeline.report.media import at_speech_rate, mp3_uri, png_uri
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.recognition.saved import load_recognizer
from asrcrf.stages.fitting import brought_to

PICTURE_SECONDS = 5.0
_CLIP_SECONDS = 20.0
_DECODED_SECONDS = 30.0
_COLUMNS, _WINDOW_SECONDS, _BINS = 900, 0.006, 128  # A short window shows formants.
_DECIBELS, _SHADES = 62, 32
_TRACKS = 20
_NO_VALUE = "none"  # What a table gives a phone to which a class does not apply.


class Clip(NamedTuple):
    uri: str
    seconds: float
    is_cut: bool


class Picture(NamedTuple):
    uri: str
    seconds: float
    top_frequency: float
    clip: Clip


class Track(NamedTuple):
    attribute: str
    value: str
    posteriors: list[float]  # For each frame.


class Tiers(NamedTuple):
    """What `system` heard."""

    system: str
    words: Sequence[Token]
    phones: Sequence[Token]
    tracks: list[Track]
    frame_shift: float


def clips(dev: DevSet, keys: Sequence[str]) -> dict[str, Clip]:
    return {key: _clip(audio, _CLIP_SECONDS) for key in keys if (audio := dev.audio(key))}


def picture(dev: DevSet, key: str) -> Picture | None:
    if (whole := dev.audio(key)) is None:
        return None
    audio, clip = at_speech_rate(_start(whole, PICTURE_SECONDS)), _clip(whole, PICTURE_SECONDS)
    return Picture(png_uri(spectrogram(audio)), clip.seconds, audio.rate / 2, clip)


def spectrogram(audio: Audio) -> np.ndarray:
    """uint8 (frequencies, times), with the highest frequency first. Loud is dark."""
    size = round(_WINDOW_SECONDS * audio.rate)
    emphasised = np.pad(audio.samples[1:] - 0.97 * audio.samples[:-1], (size // 2, size))
    starts = np.linspace(0, len(audio.samples) - 1, _COLUMNS).astype(int)
    frames = emphasised[starts[:, None] + np.arange(size)] * np.hanning(size)
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames, 2 * _BINS)) + 1e-9)
    loudest = max(decibels.max(), -100)  # Digital silence stays white.
    quietness = np.clip((loudest - decibels.T[::-1]) / _DECIBELS, 0, 1) ** 0.7
    return (np.round(quietness * _SHADES) * (255 / _SHADES)).astype(np.uint8)


def tiers(dev: DevSet, key: str) -> Tiers | None:
    """From a frame CRF, since it has posteriors, or else from the first recogniser."""
    systems = [one for one in dev.systems if one.is_recogniser and one.kind == "Recognizer"]
    if not systems:
        return None
    system = next(filter(dev.run.is_frame_crf, systems), systems[0])
    recognizer = load_recognizer(dev.run.folder / system.model)
    model, shift = recognizer.model, recognizer.model.front_end.frame_shift
    stored = map(Features, dev.run.sources(system, "Features", "FeatureStream"))
    if (frames := _frames(recognizer, stored, key)) is None:
        return None
    words = recognizer.timed_words(frames) if recognizer.words != model.hmms.phones else ()
    tracks = []
    if isinstance(model.scorer, DetectorScorer | NeuralScorer):
        tracks = _tracks(model.scorer.detectors, frames, math.ceil(PICTURE_SECONDS / shift))
    phones = recognizer.timed_phones(frames)
    return Tiers(system.name, _shown(words), _shown(phones), tracks, shift)


def _frames(recognizer: Recognizer, stored: Iterable[Features], key: str) -> np.ndarray | None:
    """From the first of `stored` that has the utterance and suits the model."""
    length = math.ceil(_DECODED_SECONDS / recognizer.model.front_end.frame_shift)
    for features in stored:
        try:
            frames = brought_to(recognizer.model, features)[key][:length]
        except (InputError, KeyError):
            continue
        if recognizer.model.adapter is None:
            return frames
        return affine(recognizer.speaker_transforms({key: frames}, {})[key], frames)
    return None


def _tracks(detectors: Detectors, frames: np.ndarray, length: int) -> list[Track]:
    """The attributes that are the most present, or the phones if there are no attributes."""
    posteriors = detectors.outputs(frames, "posterior", whole=True)[:length]
    names = [(member.name, value) for member in detectors.members for value in member.values]
    wanted = [
        column
        for column, (attribute, value) in enumerate(names)
        if (attribute == PHONE_CLASS) == (detectors.table is None)
        and value != _NO_VALUE
        and posteriors[:, column].max() > 0.5
    ]
    chosen = sorted(wanted, key=lambda column: -posteriors[:, column].sum())[:_TRACKS]
    return [Track(*names[column], posteriors[:, column].tolist()) for column in sorted(chosen)]


def _shown(tokens: Sequence[Token]) -> list[Token]:
    return [
        token._replace(duration=min(token.duration, PICTURE_SECONDS - token.start))
        for token in tokens
        if token.start < PICTURE_SECONDS
    ]


def _clip(whole: Audio, most_seconds: float) -> Clip:
    audio = _start(whole, most_seconds)
    length = len(audio.samples)
    return Clip(mp3_uri(audio), length / audio.rate, length < len(whole.samples))


def _start(audio: Audio, seconds: float) -> Audio:
    return Audio(audio.samples[: round(seconds * audio.rate)], audio.rate)
