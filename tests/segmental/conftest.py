import pytest

from asrcrf import RescorerTrainer
from asrcrf.cli import main
from asrcrf.training.segmental.settings import Settings
from tests.segmental.toy_lattices import LEXICON, toy_set


@pytest.fixture(scope="session")
def sets():
    return {"train": toy_set("t", 60, 0), "dev": toy_set("d", 24, 1), "test": toy_set("e", 24, 2)}


@pytest.fixture(scope="session")
def train(sets):
    return sets["train"][0]


@pytest.fixture(scope="session")
def dev(sets):
    return sets["dev"][0]


@pytest.fixture(scope="session")
def text(sets):
    return {key: words for _, text in sets.values() for key, words in text.items()}


@pytest.fixture(scope="session")
def trainer(text):
    settings = Settings(margin=(1.0,), l2=(3.0, 1.0), decoder=("best-path",))
    return RescorerTrainer(text, LEXICON, settings=settings)


@pytest.fixture(scope="session")
def model(trainer, train, dev):
    return trainer.train(train, dev)


@pytest.fixture
def command(capsys):
    """Run asrcrf, check its status, and return its lines of output, or else its complaint."""

    def run(*arguments, status=0):
        found = main([*map(str, arguments)])
        output, messages = capsys.readouterr()
        run.messages = " ".join(messages.split())
        assert found == status, run.messages
        return run.messages if status else output.splitlines()

    return run
