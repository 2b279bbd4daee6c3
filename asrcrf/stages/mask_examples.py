"""The stage that adds noise to speech, and marks the cells in which the speech is louder."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from scipy.ndimage import uniform_filter

from asrcrf.data.audio import resample
from asrcrf.data.corpus import Corpus, Utterance, load_audio
from asrcrf.data.examples import Examples
from asrcrf.errors import InputError
from asrcrf.features.extraction import fbank
from asrcrf.options import Option
from asrcrf.parallel import map_in_order

_TALKERS = 6
_WINDOWS = ((3, 1), (1, 3), (3, 3), (9, 3), (3, 9))  # Frames by bands.


def mask_examples(
    data: Corpus,
    *,
    noise: Annotated[
        Literal["babble", "white"], Option("babble is six utterances of other speakers in `data`")
    ] = "babble",
    snr: Annotated[float, Option("speech over noise in each utterance, in dB", -20, 40)] = 5.0,
    bands: Annotated[int, Option("mel bands", 3, 80)] = 24,
    context: Annotated[bool, Option("let a cell's inputs tell of the cells around it")] = True,
    every: Annotated[int, Option("use one utterance in so many", 1)] = 1,
    piece: Annotated[int, Option("cut examples to this many frames; 0 leaves them whole", 0)] = 0,
    seed: Annotated[int, Option("fixes the noise", 0)] = 0,
) -> Examples:
    """Add noise, and label each cell of the mel spectrogram 1 where the speech is the louder."""

    def example(place: int) -> tuple[np.ndarray, np.ndarray]:
        utterance, random = data.utterances[place], np.random.default_rng([seed, place])
        audio = next(load_audio([utterance]))
        if noise == "white":
            added = random.standard_normal(len(audio.samples))
        else:
            others = [each for each in data.utterances if each.speaker != utterance.speaker]
            added = _babble(others, len(audio.samples), audio.rate, random)
        added *= _loudness(audio.samples) / _loudness(added) * 10 ** (-snr / 20)
        speech, masker, mixed = (
            fbank(samples, audio.rate, num_mel_bins=bands)
            for samples in (audio.samples, added, audio.samples + added)
        )
        return _inputs(mixed, context), (speech > masker).astype(np.int8)

    places = range(0, len(data), every)
    arrays = {}
    for place, (inputs, mask) in zip(places, map_in_order(example, places), strict=True):
        key, length = data.utterances[place].id, piece or len(mask)
        for start in range(0, len(mask), length):
            frames = slice(start, start + length)
            arrays[f"{key}-{start}" if piece else key] = inputs[frames], mask[frames]
    return Examples(arrays, {})


def _babble(
    talkers: Sequence[Utterance], length: int, rate: int, random: np.random.Generator
) -> np.ndarray:
    if not talkers:
        raise InputError("babble needs a second speaker in the corpus; set noise to white")
    babble = np.zeros(length)
    for audio in load_audio([talkers[at] for at in random.integers(len(talkers), size=_TALKERS)]):
        samples = resample(audio, rate).samples
        looped = np.resize(np.roll(samples, random.integers(len(samples))), length)
        babble += looped / _loudness(samples)
    return babble


def _loudness(samples: np.ndarray) -> float:
    return float(np.std(samples)) + 1e-9


def _inputs(log_energies: np.ndarray, context: bool) -> np.ndarray:
    """(frames, bands, inputs). A cell's level is measured from the median of its band."""
    low, median, high = np.percentile(log_energies, [10, 50, 90], axis=0)
    level, band = log_energies - median, np.linspace(-1, 1, len(median))
    inputs = [level, np.maximum(level, 0), median - low - 1, high - median - 2, band]
    if context:
        inputs += [uniform_filter(level, window) - level for window in _WINDOWS]
    return np.stack(np.broadcast_arrays(*inputs), axis=-1, dtype=np.float32)
