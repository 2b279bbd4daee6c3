"""Feature extraction from Python."""

from collections.abc import Callable, Iterator
from functools import partial

import kaldi_native_fbank
import librosa
import numpy as np

import asrcrf
from scripts.benchmark.jobs import duration, in_real_time
from scripts.benchmark.timing import Bench, Row, call

_RATE = 16_000
_FRAMING: dict = {"sr": _RATE, "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 23}


def measure(bench: Bench) -> Iterator[Row]:
    hour = np.random.default_rng(0).normal(0, 0.05, bench.size(3600) * _RATE).astype(np.float32)
    clips = np.split(hour, bench.size(1200))
    for name, inputs, peer, theirs in (
        ("mfcc", clips[:1], "librosa", _librosa_mfcc),
        ("mfcc", clips * 8, "librosa", _librosa_mfcc),
        ("mfcc", [hour], "librosa", _librosa_mfcc),
        ("mfcc", clips, "kaldi-native-fbank", _native_mfcc),
        ("fbank", clips[:1], "librosa", _librosa_fbank),
        ("fbank", clips * 8, "librosa", _librosa_fbank),
        ("plp", clips[:1], "", None),
        ("plp", clips * 8, "", None),
    ):
        job = f"`asrcrf.{name}`, {len(inputs):,} x {duration(len(inputs[0]) / _RATE)}"
        repeats = 3 if len(inputs) == 1 else 1
        extract = partial(getattr(asrcrf, name), sample_rate=_RATE)
        ours = call(partial(_on_each, extract, inputs), repeats)
        if theirs:
            yield Row(job, ours, peer, call(partial(_on_each, theirs, inputs), repeats))
        else:
            yield in_real_time(job, ours, sum(map(len, inputs)) / _RATE)


def _on_each(extract: Callable[[np.ndarray], object], inputs: list[np.ndarray]) -> None:
    for samples in inputs:
        extract(samples)


def _librosa_mfcc(samples: np.ndarray) -> np.ndarray:
    return librosa.feature.mfcc(y=samples, n_mfcc=13, **_FRAMING)


def _librosa_fbank(samples: np.ndarray) -> np.ndarray:
    return np.log(librosa.feature.melspectrogram(y=samples, **_FRAMING))


def _native_mfcc(samples: np.ndarray) -> np.ndarray:
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither = 0
    online = kaldi_native_fbank.OnlineMfcc(options)
    online.accept_waveform(_RATE, 32768 * samples)
    online.input_finished()
    return np.array([online.get_frame(frame) for frame in range(online.num_frames_ready)])
