import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from asrcrf.cli import main
from asrcrf.data.kaldi_folder import KaldiFolder
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts
from asrcrf.recognition.saved import save_model
from asrcrf.search.topology import left_to_right, tied_hmms
from asrcrf.stages.kaldi_models import import_kaldi
from tests.kaldi import tiny_kaldi


@pytest.fixture
def exp(tmp_path):
    return tiny_kaldi.write_folder(tmp_path / "exp" / "tri")


@pytest.fixture
def tiny(exp):
    return import_kaldi(KaldiFolder(exp))


@pytest.fixture(scope="session")
def lexicon():
    return Lexicon({word: (Pronunciation(tuple(word)),) for word in ("a", "ba", "bab", "aab")})


@pytest.fixture(scope="session")
def speech(tmp_path_factory, lexicon):
    """Transcripts and noisy features for the tiny model."""
    random = np.random.default_rng(0)
    words = {f"u{n:02}": tuple(random.choice([*lexicon.entries], 3).tolist()) for n in range(30)}
    frames = {key: tiny_kaldi.speak(["_", *said], random, 1.5)[0] for key, said in words.items()}
    folder = tmp_path_factory.mktemp("speech") / "feats"
    return Transcripts(words), write_features(folder, FeatureStream(frames.items()))


@pytest.fixture
def kaldi(tmp_path):
    """Run a line of Kaldi's programs in the test's folder, and give what it prints."""
    if not shutil.which("gmm-compute-likes"):
        pytest.skip("needs Kaldi's programs on PATH")

    def run(line, tolerated="no warning"):
        command = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert not [
            each for each in done.stderr.split("\n") if "WARNING" in each and tolerated not in each
        ]
        return done.stdout

    return run


@pytest.fixture
def export(tmp_path):
    def write(model):
        save_model(tmp_path / "model", model)
        assert main(["export-kaldi", str(tmp_path / "model"), str(tmp_path / "exported")]) == 0
        return tmp_path / "exported"

    return write


@pytest.fixture(params=[(1, 1), (4, 1), (1, 4), (4, 4)], ids=["mono", "left", "right", "tri"])
def own(request, tiny):
    """A model that never was Kaldi's: two states a phone, tied at random."""
    random = np.random.default_rng(0)
    choices = [[[0], [1]], [[2, 3], [4]], [[5], [6]]]
    tables = [np.dstack([random.choice(each, request.param) for each in two]) for two in choices]
    hmms = tied_hmms(["SIL", "a", "b"], [left_to_right(2)] * 3, tables)
    counts = np.where(hmms.transitions[:, 0] == hmms.transitions[:, 1], 4.0, 1.0)
    return replace(tiny, hmms=hmms, transitions=hmms.normalise(counts))
