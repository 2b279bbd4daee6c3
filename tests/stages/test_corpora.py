from itertools import combinations, groupby

import numpy as np
import pytest

from asrcrf.data.corpus import check_corpus, load_audio
from asrcrf.data.tables import read_lines
from asrcrf.stages.corpora import CORPUS, DEMO_FOLDER, prepare_an4, prepare_demo

SPLITS = ("train", "dev", "test")


@pytest.fixture(scope="module")
def demo():
    return prepare_demo()


def test_the_demo_fits_in_four_megabytes():
    assert sum(path.stat().st_size for path in DEMO_FOLDER.rglob("*")) < 4_000_000


def test_demo_splits_share_no_speaker(demo):
    for first, second in combinations(demo[:3], 2):
        assert set(first.speakers.values()).isdisjoint(second.speakers.values())


def test_the_demo_trains_on_every_word_of_its_lexicon(demo):
    train, dev, test = (set().union(*corpus.transcripts.values()) for corpus in demo[:3])
    assert dev | test <= train == set(demo.lexicon.entries)


@pytest.mark.parametrize("split", SPLITS)
def test_demo_phones_tile_each_utterance(demo, split):
    extents = check_corpus(getattr(demo, split))
    rows = (line.fields for line in read_lines(DEMO_FOLDER / split / "phones.ctm.gz"))
    for key, group in groupby(rows, key=lambda row: row[0]):
        _, _, starts, durations, phones = zip(*group, strict=True)
        edges = np.array([*starts, extents.pop(key).duration], dtype=float)
        np.testing.assert_allclose(np.diff(edges), np.array(durations, dtype=float), atol=1e-9)
        assert edges[0] == 0 and np.diff(edges).min() > 0
        assert set(phones) <= {"SIL", *demo.lexicon.phones}
    assert not extents


def test_a_stored_corpus_is_the_same_corpus(demo, tmp_path):
    CORPUS.save(tmp_path / "dev", demo.dev)
    stored = CORPUS.load(tmp_path / "dev")
    assert stored == demo.dev
    assert CORPUS.refers_to(tmp_path / "dev") == sorted(DEMO_FOLDER.glob("dev/*.ogg"))
    assert all(0.01 < audio.samples.std() < 0.1 for audio in load_audio(stored.utterances))


def test_an4_comes_with_a_lexicon_and_lm_that_cover_it(shared):
    an4 = prepare_an4(corpus=shared("corpora/an4"))
    assert [len(corpus) for corpus in an4[:3]] == [848, 100, 130]
    words = set().union(*an4.dev.transcripts.values())
    assert words <= set(an4.lexicon.entries) & set(an4.lm.words)
