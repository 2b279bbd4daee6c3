"""The words recipe on a small part of the demo corpus, changed as users' corpora differ."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from asrcrf.cli import main
from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.data_dir import write_data_dir
from asrcrf.stages.corpora import DEMO_FOLDER, prepare_demo

DEMO = prepare_demo()
SETS = {
    "train": DEMO.train.utterances[:100],
    "dev": DEMO.dev.utterances[:10],
    "test": DEMO.test.utterances[:10],
}


def run(folder, sets, *assignments):
    for name, utterances in sets.items():
        write_data_dir(folder / name, Corpus(tuple(utterances)))
    inputs = [f"{name}={folder / name}" for name in sets]
    options = ["hmm.rounds=3", "hmm.flat-passes=3", "--system=hmm", f"--out={folder / 'out'}"]
    lexicon = f"lexicon={DEMO_FOLDER / 'lexicon.txt'}"
    return main(["run", "words", *inputs, lexicon, *assignments, *options])


def totals(folder):
    rows = json.loads((folder / "out" / "results.json").read_text())
    return [(row["errors"], row["tokens"]) for row in rows]


@pytest.mark.parametrize(
    ("rewrite", "assignments"),
    [
        (lambda words: tuple(map(str.lower, words)), []),
        (lambda words: ("<s>", *words, "</s>"), []),
        (lambda words: (*words, "[noise]"), ["ignore=[noise]"]),
    ],
    ids=["lower case", "sentence marks", "ignored word"],
)
def test_references_written_otherwise_get_the_same_score(tmp_path, rewrite, assignments):
    assert run(tmp_path, SETS) == 0
    plain = totals(tmp_path)
    rewritten = {
        name: [replace(each, words=rewrite(each.words)) for each in SETS[name]]
        for name in ("dev", "test")
    }
    assert run(tmp_path, SETS | rewritten, *assignments) == 0
    assert totals(tmp_path) == plain
    assert all(errors < tokens for errors, tokens in plain)


def test_a_test_set_at_another_rate_is_refused_before_training(tmp_path, capsys):
    soundfile.write(tmp_path / "wide.wav", np.zeros(16000), 16000)
    assert (
        run(tmp_path, SETS | {"test": [Utterance("u", "u", ("ONE",), tmp_path / "wide.wav")]}) == 1
    )
    assert "test is at 16000 Hz, but train is at 8000 Hz" in capsys.readouterr().err
    assert not (tmp_path / "out" / "logs" / "hmm.log").exists()
