from itertools import groupby
from typing import NamedTuple

import pytest

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.stages.detectors import train_detectors
from asrcrf.training.detectors.settings import DetectorSettings
from tests.toy_speech import toy_set

TABLE = "phone height voice\nA low on\nB high on\nC low off\nD mid on\npau none off\n"


class Speech(NamedTuple):
    words: Transcripts
    phones: Transcripts
    feats: Features
    marks: Ctm
    labels: dict


def speech(folder, utterances, seed):
    words, feats, labels = toy_set(folder, utterances, seed)
    labels = {key: [label.replace("_", "SIL") for label in row] for key, row in labels.items()}
    marks = {}
    for key, row in labels.items():
        marks[key], start = (), 0
        for label, run in groupby(row):
            frames = len(list(run))
            marks[key] += (Token(start / 100, frames / 100, label),)
            start += frames
    phones = {key: tuple(token.label for token in tokens) for key, tokens in marks.items()}
    return Speech(words, Transcripts(phones), feats, Ctm(marks), labels)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return speech(tmp_path_factory.mktemp("train"), 80, seed=0)


@pytest.fixture(scope="session")
def dev(tmp_path_factory):
    return speech(tmp_path_factory.mktemp("dev"), 20, seed=1)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "toy.tsv"
    path.write_text(TABLE)
    return path


@pytest.fixture(scope="session")
def small():
    return DetectorSettings(
        offsets=(-2, -1, 0, 1, 2), phone_layers=(32,), attribute_layers=(8, 8), batch_frames=600
    )


@pytest.fixture(scope="session")
def detectors(train, table, small):
    return train_detectors(train.marks, train.feats, attribute_table=table, settings=small)
