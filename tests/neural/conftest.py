import pytest

from asrcrf.data.shards import write_features
from asrcrf.stages.features import normalise
from asrcrf.stages.neural import train_neural
from asrcrf.training.neural.settings import Augmentation, NetworkShape, NeuralSchedule
from tests.detectors.conftest import TABLE, speech
from tests.toy_speech import LEXICON

SMALL = {
    "shape": NetworkShape(width=32, dilations=(1, 2), pair_count=20),
    "augmentation": Augmentation(),
    "schedule": NeuralSchedule(epochs=15, batch_frames=601, learning_rate=0.03),
}


def stacked_speech(folder, utterances, seed):
    spoken = speech(folder / "fine", utterances, seed)
    stream = normalise(spoken.feats, by="none", delta_order=0, stack=3)
    return spoken._replace(feats=write_features(folder / "stacked", stream))


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return stacked_speech(tmp_path_factory.mktemp("train"), 160, seed=0)


@pytest.fixture(scope="session")
def dev(tmp_path_factory):
    return stacked_speech(tmp_path_factory.mktemp("dev"), 20, seed=1)


@pytest.fixture(scope="session")
def model(train, tmp_path_factory):
    table = tmp_path_factory.mktemp("table") / "toy.tsv"
    table.write_text(TABLE)
    return train_neural(
        train.words, train.feats, train.marks, LEXICON, attribute_table=table, **SMALL
    )
