"""Stages that give corpora whose transcripts are phones."""

from pathlib import Path
from typing import Annotated, NamedTuple

from asrcrf.data.aishell import read_aishell
from asrcrf.data.corpus import Corpus
from asrcrf.data.ctm import Ctm, read_ctm
from asrcrf.data.lexicon import Lexicon, read_lexicon
from asrcrf.data.librispeech import find_file, read_librispeech
from asrcrf.data.marked import SETS, marked_corpus
from asrcrf.data.tables import itemize
from asrcrf.data.timit import read_timit
from asrcrf.errors import InputError
from asrcrf.options import Option


class PhoneData(NamedTuple):
    """Each set, and the time marks of its transcripts."""

    train: Corpus
    train_marks: Ctm
    dev: Corpus
    dev_marks: Ctm
    test: Corpus
    test_marks: Ctm


class TimitData(NamedTuple):
    """As `PhoneData`, in 48 phones. Fine marks have TIMIT's own 61 labels."""

    train: Corpus
    train_marks: Ctm
    train_fine_marks: Ctm
    dev: Corpus
    dev_marks: Ctm
    dev_fine_marks: Ctm
    test: Corpus
    test_marks: Ctm
    test_fine_marks: Ctm


class WordData(NamedTuple):
    """Each set with words for transcripts, the time marks of all of them, and their lexicon."""

    train: Corpus
    dev: Corpus
    test: Corpus
    marks: Ctm
    lexicon: Lexicon


class MandarinData(NamedTuple):
    train: Corpus
    dev: Corpus
    test: Corpus


def prepare_timit(
    *,
    corpus: Annotated[Path, Option("the folder with TIMIT's TRAIN and TEST, or one above it")],
    splits: Annotated[
        Path | None, Option("lines `SPEAKER train|dev|test`, in place of the standard split")
    ] = None,
) -> TimitData:
    """Read TIMIT by the standard protocol: no SA sentences, 48 phones, the core test set."""
    sets = read_timit(corpus, splits)
    return TimitData(*sets["train"], *sets["dev"], *sets["test"])


def prepare_phones(
    *, corpus: Annotated[Path, Option("the folder with train, dev, test and phones.ctm")]
) -> PhoneData:
    """Read audio in LibriSpeech's layout, with the phones and times of its phones.ctm."""
    sets = read_librispeech(corpus)
    return PhoneData(*sets["train"], *sets["dev"], *sets["test"])


def prepare_word_marks(
    *, corpus: Annotated[Path, Option("as for prepare-phones, with words.ctm and lexicon.txt")]
) -> WordData:
    """Read audio in LibriSpeech's layout, with the words and times of its words.ctm."""
    sets = read_librispeech(corpus)
    marks = read_ctm(find_file(corpus, "words.ctm", "ID 1 START DURATION WORD"))
    lexicon = read_lexicon(find_file(corpus, "lexicon.txt", "WORD PHONE PHONE ..."))
    for each in sets.values():
        if unmarked := [key for key in each.marks if key not in marks]:
            raise InputError(itemize("words.ctm lacks these utterances; add their words", unmarked))
    train, dev, test = (marked_corpus(sets[name].corpus.utterances, marks).corpus for name in SETS)
    return WordData(train, dev, test, marks, lexicon)


def prepare_aishell(
    *, corpus: Annotated[Path, Option("the folder with AISHELL-1's wav and transcript")]
) -> MandarinData:
    """Read AISHELL-1, with transcripts in initials and toneless finals."""
    return MandarinData(**read_aishell(corpus))
