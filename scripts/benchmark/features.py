"""Feature extraction, from Python and by command."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import kaldi_native_fbank
import librosa
import numpy as np
import soundfile

import asrcrf
from scripts.benchmark.timing import ASRCRF, Row, least_cpu, run

RATE = 16_000


def measure(shared: Path) -> Iterator[Row]:
    hour = np.random.default_rng(0).normal(0, 0.05, 3600 * RATE).astype(np.float32)
    clips = np.split(hour, 1200)
    for job, inputs in [("MFCCs of 1,200 clips of 3 s", clips), ("MFCCs of an hour", [hour])]:
        ours = least_cpu(partial(_on_each, partial(asrcrf.mfcc, sample_rate=RATE), inputs))
        yield job, ours, "librosa", least_cpu(partial(_on_each, _librosa, inputs))
        if inputs is clips:
            peer = least_cpu(partial(_on_each, _native_fbank, inputs), repeats=1)
            yield job, ours, "kaldi-native-fbank", peer
    if shutil.which("compute-mfcc-feats"):
        yield from _commands(clips)


def _commands(clips: list[np.ndarray]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        for number, clip in enumerate(clips):
            soundfile.write(folder / f"{number}.wav", clip, RATE)
        for count, kinds in [(len(clips), ("mfcc", "plp", "fbank")), (1, ("mfcc",))]:
            (folder / "wav.scp").write_text("".join(f"u{n} {n}.wav\n" for n in range(count)))
            for kind in kinds:
                files = "scp:wav.scp ark:out.ark"
                ours = min(run(f"{ASRCRF} {kind} --jobs=1 {files}", folder) for _ in range(2))
                kaldi = run(f"compute-{kind}-feats {files}", folder)
                yield f"`asrcrf {kind}`, {count:,} x 3 s", ours.cpu, "Kaldi", kaldi.cpu


def _on_each(extract: Callable[[np.ndarray], object], inputs: list[np.ndarray]) -> None:
    for samples in inputs:
        extract(samples)


def _librosa(samples: np.ndarray) -> np.ndarray:
    return librosa.feature.mfcc(
        y=samples, sr=RATE, n_mfcc=13, n_fft=512, win_length=400, hop_length=160, n_mels=23
    )


def _native_fbank(samples: np.ndarray) -> np.ndarray:
    online = kaldi_native_fbank.OnlineMfcc(kaldi_native_fbank.MfccOptions())
    online.accept_waveform(RATE, 32768 * samples)
    online.input_finished()
    return np.array([online.get_frame(frame) for frame in range(online.num_frames_ready)])
