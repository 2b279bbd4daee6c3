"""Stages with networks hold a little for each utterance, and nothing for each frame."""

import tracemalloc
from collections import deque

import numpy as np
import pytest
import soundfile

from asrcrf import spool
from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.recordings import read_recordings
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts
from asrcrf.features.corpus import Intake
from asrcrf.features.encoders.settings import Encoding
from asrcrf.features.front_end import FrontEnd
from asrcrf.stages.detectors import Outputs, apply_detectors, score_detectors, train_detectors
from asrcrf.stages.neural import train_neural
from asrcrf.stages.pretrained import pretrained
from asrcrf.training import checkpoints
from asrcrf.training.detectors import fitting, networks
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.neural.settings import Augmentation, NetworkShape, NeuralSchedule

# Python keeps freed tuples of up to 20 items, which would look like growth.
FRAMES, PHONES, FEW, MANY = 2500, 25, 16, 80
SETTINGS = DetectorSettings(offsets=(0,), phone_layers=(4,), epochs=0.01)


def corpus(folder, utterances):
    random = np.random.default_rng(0)
    said = {f"u{n}": tuple(random.choice(list("abc"), PHONES).tolist()) for n in range(utterances)}
    entries = ((key, random.normal(size=(FRAMES, 4))) for key in said)
    feats = write_features(folder, FeatureStream(entries, FrontEnd(None).to_settings()))
    marks = {key: tuple(Token(n, 1, phone) for n, phone in enumerate(said[key])) for key in said}
    return Transcripts(said), feats, Ctm(marks)


def growth(run, small, large):
    """How many more bytes are held at the peak. A first run loads what is loaded only once."""
    run(*small)
    peaks = []
    for inputs in (small, large):
        tracemalloc.start()
        try:
            run(*inputs)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return peaks[1] - peaks[0]


def detectors(_, feats, marks):
    trained = train_detectors(marks, feats, [feats], marks, settings=SETTINGS)
    score_detectors(trained, marks, feats)
    deque(apply_detectors(trained, feats, outputs=Outputs()).entries, maxlen=0)


def neural(said, feats, marks):
    shape = NetworkShape(width=4, dilations=(), pair_count=0)
    schedule = NeuralSchedule(epochs=1, batch_frames=FRAMES)
    train_neural(said, feats, marks, shape=shape, augmentation=Augmentation(), schedule=schedule)


@pytest.mark.parametrize("stages", [detectors, neural])
def test_memory_does_not_grow_with_the_frames(stages, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_KEPT_BYTES", 0)
    monkeypatch.setattr(fitting, "_SAMPLE_FRAMES", FEW * FRAMES)
    monkeypatch.setattr(networks, "_LEAST_STEPS", 10)

    def run(*inputs):
        with checkpoints.kept_in(tmp_path / "checkpoints", lambda: "key"):
            stages(*inputs)

    more = growth(run, corpus(tmp_path / "small", FEW), corpus(tmp_path / "large", MANY))
    assert more / ((MANY - FEW) * FRAMES) < 2  # A frame has 16 bytes, and its label 4.


def test_an_encoders_frames_are_not_kept(tmp_path):
    from tests.pretrained.tiny import RATE, noise, save_encoder

    save_encoder(tmp_path / "encoder")
    soundfile.write(tmp_path / "one.wav", noise(4), RATE)

    def run(utterances):
        listed = tmp_path / "wav.scp"
        listed.write_text("".join(f"u{n} {tmp_path}/one.wav\n" for n in range(utterances)))
        options = {"encoding": Encoding(layer=1), "intake": Intake()}
        audio = read_recordings(f"scp:{listed}")
        deque(pretrained(audio, encoder=tmp_path / "encoder", **options).entries, maxlen=0)

    assert growth(run, [2], [42]) / (40 * 200) < 24  # A frame has 96 bytes.


def test_training_detectors_leaves_no_scratch_files(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "_LEAST_STEPS", 10)
    _, feats, marks = corpus(tmp_path / "feats", 2)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    train_detectors(marks, feats, settings=SETTINGS)
    assert not list(scratch.rglob("array"))
