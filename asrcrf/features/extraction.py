"""MFCC, PLP and filter-bank features of an array of samples."""

import difflib
import hashlib
import math
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.features.cepstra import floored_log, mel_cepstra, perceptual_cepstra
from asrcrf.features.encoders.settings import Encoder
from asrcrf.features.encoders.windows import encode
from asrcrf.features.filters import plan_analysis
from asrcrf.features.options import FbankOptions, MelOptions, MfccOptions, PlpOptions
from asrcrf.features.pitch import pitch_features
from asrcrf.features.spectrum import LANES, add_dither, mel_energies

Extraction = MelOptions | Encoder

FULL_SCALE = 32768  # Kaldi's numbers, and its dither, assume samples on the 16-bit scale.
_MAX_PEAK = 64  # Float audio may overshoot 1, but not this far.
_CHUNK_SAMPLES = 1 << 17  # Bounds memory, and keeps a chunk in the processor's cache.


def mfcc(samples: np.ndarray, sample_rate: float, **options: Any) -> np.ndarray:
    """Mel cepstra (frames, 13) of float samples in [-1, 1]. See `MfccOptions` for options."""
    return extract(samples, _options(MfccOptions, sample_rate, **options))


def plp(samples: np.ndarray, sample_rate: float, **options: Any) -> np.ndarray:
    """PLP cepstra (frames, 13) of float samples in [-1, 1]. See `PlpOptions` for options."""
    return extract(samples, _options(PlpOptions, sample_rate, **options))


def fbank(samples: np.ndarray, sample_rate: float, **options: Any) -> np.ndarray:
    """Log mel energies (frames, 23) of float samples in [-1, 1]. See `FbankOptions` for options."""
    return extract(samples, _options(FbankOptions, sample_rate, **options))


def extract(samples: np.ndarray, options: Extraction, key: str = "") -> np.ndarray:
    """Return float32 (frames, dimension). `key` names the utterance and fixes its dither."""
    samples = np.asarray(samples)
    _check_samples(samples, options, key or "the audio")
    if isinstance(options, Encoder):
        return encode(samples, options, key or "the audio")
    analysis = plan_analysis(options)
    digest = hashlib.blake2s(f"{options.seed} {key}".encode(errors="replace"), digest_size=4)
    dither_key = int.from_bytes(digest.digest())
    features = np.empty((options.frame_count(len(samples)), options.dimension), np.float32)
    chunk_frames = LANES * math.ceil(_CHUNK_SAMPLES / max(analysis.shift, 64) / LANES)
    for first in range(0, len(features), chunk_frames):
        rows = features[first : first + chunk_frames, : options.spectral_dimension]
        padded_frames = LANES * math.ceil(len(rows) / LANES)
        start = options.first_sample(first)
        chunk = _scaled_chunk(samples, start, padded_frames * analysis.shift + len(analysis.window))
        if options.dither:
            add_dither(chunk, start, dither_key, float(options.dither))
        energies = np.empty((options.num_mel_bins + 1, padded_frames), np.float32)
        mel_energies(chunk, analysis, energies)
        rows[:] = _coefficients(energies, options).T[: len(rows)]
    if options.pitch:
        features[:, options.spectral_dimension :] = pitch_features(samples, options)
    return features


@lru_cache(maxsize=64)
def _options(kind: type[MelOptions], sample_rate: float, /, **options: Any) -> MelOptions:
    known = [field.name for field in fields(kind) if field.name != "sample_frequency"]
    for name in options.keys() - known:
        nearest = difflib.get_close_matches(name, known) or known
        raise InputError(f"{kind.kind} has no option {name}; try {', '.join(nearest)}")
    return kind(sample_frequency=sample_rate, **options)


def _check_samples(samples: np.ndarray, options: Extraction, name: str) -> None:
    if samples.ndim != 1:
        raise InputError(f"{name} has shape {samples.shape}; choose one channel, as a 1-D array")
    if options.frame_count(len(samples)) == 0 or len(samples) == 0:
        raise InputError(
            f"{name} is too short for one frame: it has {len(samples)} samples, and a frame has "
            f"{options.frame_samples}; leave it out"
        )
    peak = max(-float(samples.min()), float(samples.max())) if samples.dtype.kind == "f" else None
    if peak is not None and not math.isfinite(peak):
        raise InputError(f"{name} holds NaN or infinite samples; repair it or leave it out")
    if peak is None or peak > _MAX_PEAK:
        found = f"{samples.dtype} samples" if peak is None else f"a peak of {peak:g}"
        raise InputError(
            f"{name} has {found}, but samples must be floats in [-1, 1]; divide 16-bit values "
            f"by {FULL_SCALE}"
        )


def _scaled_chunk(samples: np.ndarray, start: int, length: int) -> np.ndarray:
    """`length` samples from `start`, on the 16-bit scale. Past its ends the signal is mirrored."""
    chunk = np.empty(length, np.float32)
    begin, end = max(start, 0), min(start + length, len(samples))
    inside = chunk[begin - start : end - start]
    np.multiply(samples[begin:end], FULL_SCALE, out=inside, dtype=np.float32)
    for low, high in ((start, begin), (end, start + length)):
        if low < high:
            folded = np.arange(low, high) % (2 * len(samples))
            mirrored = samples[np.minimum(folded, 2 * len(samples) - 1 - folded)]
            chunk[low - start : high - start] = mirrored.astype(np.float32) * FULL_SCALE
    return chunk


def _coefficients(energies: np.ndarray, options: MelOptions) -> np.ndarray:
    """Turn what `mel_energies` gave into (dimension, frames)."""
    bands = energies[:-1]
    if options.htk_mode and getattr(options, "use_log_fbank", True):
        bands = np.maximum(bands, 1)
    if isinstance(options, MfccOptions):
        result = mel_cepstra(bands, options)
    elif isinstance(options, PlpOptions):
        result = perceptual_cepstra(bands, options)
    else:
        assert isinstance(options, FbankOptions)
        result = floored_log(bands) if options.use_log_fbank else bands
        if not options.use_energy:
            return result
        result = np.vstack([energies[-1], result])
    if options.use_energy:
        result[0] = floored_log(np.maximum(energies[-1], options.energy_floor))
    return np.roll(result, -1, axis=0) if options.htk_compat else result
