from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile

from asrcrf.cli import main
from asrcrf.data.audio import Audio
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions
from asrcrf.features.steps import Stack
from asrcrf.stages.acoustic import train_hmm
from asrcrf.stages.decoding import tune
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from tests.tone_speech import LEXICON, RATE, SPELLINGS, speak


def trained(folder, *steps):
    front_end = FrontEnd(MfccOptions(sample_frequency=RATE), steps)
    spoken = {f"u{seed:02}": speak(1 + seed % 4, seed) for seed in range(60)}
    frames = {key: front_end.apply(Audio(one.samples, RATE)) for key, one in spoken.items()}
    feats = write_features(folder, FeatureStream(frames.items(), front_end.to_settings()))
    data = Transcripts({key: tuple(one.words) for key, one in spoken.items()})
    hmm = train_hmm(data, feats, LEXICON, schedule=HmmSchedule(gaussians=18, rounds=4))
    return tune(hmm, data, feats, LEXICON, estimate_ngram([], 1, SPELLINGS))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    """Its frames are 20 ms apart."""
    return trained(tmp_path_factory.mktemp("features"), Stack(frames=2))


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved model")
    model.save(folder)
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path, saved):
    """Run `asrcrf NAME MODEL ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(name, *arguments, model=saved):
        return Outcome(main([name, str(model), *map(str, arguments)]), *capsys.readouterr())

    return call


@pytest.fixture
def record(tmp_path):
    """Write a recording of some words, and with `suffix` their transcript."""

    def write(name, text, suffix=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speak(text.split(), 99).samples, RATE)
        if suffix:
            path.with_suffix(suffix).write_text(text)
        return Path(name)

    return write
