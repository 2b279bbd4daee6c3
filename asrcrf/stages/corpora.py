"""Stages that give corpora. A corpus is stored as a Kaldi data directory."""

from pathlib import Path
from typing import Annotated, NamedTuple

from asrcrf.data.an4 import download_an4, read_an4
from asrcrf.data.arpa import read_arpa
from asrcrf.data.corpus import Corpus
from asrcrf.data.data_dir import read_data_dir, write_data_dir
from asrcrf.data.lexicon import Lexicon, read_lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec

DEMO_FOLDER = Path(__file__).parents[1] / "demo"

CORPUS = Codec(
    load=read_data_dir,
    save=write_data_dir,
    refers_to=lambda path: read_data_dir(path).audio_files(),
)


class An4Data(NamedTuple):
    train: Corpus
    dev: Corpus
    test: Corpus
    lexicon: Lexicon
    lm: NgramModel


class DemoData(NamedTuple):
    train: Corpus
    dev: Corpus
    test: Corpus
    lexicon: Lexicon


def prepare_an4(
    *, corpus: Annotated[Path | None, Option("AN4's folder; downloaded if not given")] = None
) -> An4Data:
    """Read AN4, with its lexicon and flat LM, and set aside a dev set."""
    an4 = read_an4(corpus or download_an4())
    lexicon, lm = read_lexicon(an4.lexicon_path), read_arpa(an4.lm_path)
    return An4Data(an4.train, an4.dev, an4.test, lexicon, lm)


def prepare_demo() -> DemoData:
    """Read the built-in corpus of synthetic speech, with its lexicon."""
    train, dev, test = (read_data_dir(DEMO_FOLDER / split) for split in ("train", "dev", "test"))
    return DemoData(train, dev, test, read_lexicon(DEMO_FOLDER / "lexicon.txt"))
