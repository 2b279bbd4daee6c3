"""The recipe `variants` and its stages, on synthetic speech."""

import json
from operator import ne

import numpy as np
import pytest

from asrcrf import InputError
from asrcrf.cli import main
from asrcrf.data.examples import read_examples
from asrcrf.data.tables import read_table
from asrcrf.metrics.score import score
from asrcrf.stages.mask_examples import mask_examples
from asrcrf.stages.phone_corpora import prepare_phones, prepare_word_marks
from tests.phones.mock_corpora import encoded, librispeech, put, sound

LEXICON = {"SEEMA": "S IY M AA", "KEY": "K IY", "MOSS": "M AA S"}
SPEAKERS = {"train": (1, 2, 3), "dev": (4, 5), "test": (6, 7)}
SHAPES = ("factorial", "skip", "tree", "grid", "relational")


def write_corpus(root):
    """Each speaker says the three words four times, in any order. A phone lasts 0.1 s."""
    random, lines = np.random.default_rng(0), {"phones": [], "words": []}
    for name, speakers in SPEAKERS.items():
        for speaker, number in ((speaker, number) for speaker in speakers for number in range(4)):
            key, phones = f"{speaker}-7-{number}", ["SIL"]
            for word in random.permutation([*LEXICON]):
                spelt = LEXICON[word].split()
                lines["words"].append(f"{key} 1 {len(phones) / 10} {len(spelt) / 10} {word}\n")
                phones += spelt
            phones.append("SIL")
            lines["phones"] += [f"{key} 1 {at / 10} 0.1 {one}\n" for at, one in enumerate(phones)]
            audio = encoded(sound(phones, np.full(len(phones), 1600), random), "FLAC")
            put(root / f"{name}/{speaker}/7/{key}.flac", audio)
    for name, own in lines.items():
        put(root / f"{name}.ctm", "".join(own))
    put(root / "lexicon.txt", "".join(f"{word} {spelt}\n" for word, spelt in LEXICON.items()))
    return root


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def out(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("variants")
    assert main(["run", "variants", f"corpus={corpus}", "--out", str(out), "--jobs", "1"]) == 0
    return out


@pytest.mark.parametrize("shape", ["latent", "kernel", *SHAPES])
def test_a_variant_and_its_baseline_are_scored_by_position_on_the_same_labels(out, shape):
    rows = {
        (row["system"], row["set"]): row for row in json.loads((out / "results.json").read_text())
    }
    for name in ("dev", "test"):
        pair = rows[shape, name], rows[f"{shape}-baseline", name]
        assert (out / pair[0]["ref"]).read_text() == (out / pair[1]["ref"]).read_text()
        for row in pair:
            said, heard = ([*read_table(out / row[side]).values()] for side in ("ref", "hyp"))
            assert row["tokens"] == sum(map(len, said)) > 0
            assert row["errors"] == sum(map(ne, np.concatenate(said), np.concatenate(heard)))
            assert row["rate"] < 25


def stored(out, op):
    return [read_examples(folder) for folder in out.glob(f"cache/{op}-*/output")]


def test_a_tree_is_a_word_its_syllables_and_their_phones(out):
    _, parents, labels = stored(out, "tree-examples")[0].arrays.popitem()[1]
    root = labels.tolist().index("SEEMA")
    assert " ".join(labels[root : root + 7]) == "SEEMA IY S IY AA M AA"
    assert parents[root] == -1 and (parents[root + 1 : root + 7] - root).tolist() == [
        0,
        1,
        1,
        0,
        4,
        4,
    ]


def test_tokens_that_agree_in_word_and_place_are_the_same_phone(out):
    _, table, labels = stored(out, "token-examples")[0].arrays.popitem()[1]
    assert labels.tolist() == [LEXICON[word].split()[int(place)] for _, word, place in table]


def test_a_saved_model_labels_and_scores_by_command(out, tmp_path, capsys):
    examples = str(next(out.glob("cache/tree-examples-*/output")))
    assert main(["label-examples", str(out / "models/tree"), examples]) == 0
    hyp = put(tmp_path / "hyp", capsys.readouterr().out)
    assert main(["score-labels", examples, str(hyp), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["errors"] == 0
    assert main(["label-examples", str(out / "models/grid"), examples]) == 1


@pytest.mark.parametrize("noise", ["babble", "white"])
def test_louder_noise_only_shrinks_the_mask(corpus, noise):
    dev = prepare_phones(corpus=corpus).dev
    quiet, loud = (np.vstack(mask_examples(dev, noise=noise, snr=snr).labels) for snr in (20, 0))
    assert (loud <= quiet).mean() > 0.999 and 0 < loud.mean() < quiet.mean()


def test_a_corpus_without_words_is_told_what_to_add(tmp_path):
    with pytest.raises(InputError, match=r"has no words\.ctm"):
        prepare_word_marks(corpus=librispeech(tmp_path))


def test_scoring_by_position_allows_no_gaps():
    assert score({"u": "abab"}, {"u": "baba"}, convention="positions").errors == 4
    with pytest.raises(InputError, match="as many labels"):
        score({"u": "abab"}, {"u": "aba"}, convention="positions")
