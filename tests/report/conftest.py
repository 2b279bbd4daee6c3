"""Small runs of each kind, whose ids, speakers and words are as awkward as can be."""

import shutil
from dataclasses import replace

import pytest

from asrcrf.cli import main
from asrcrf.data.corpus import Corpus
from asrcrf.data.data_dir import write_data_dir
from asrcrf.stages.corpora import DEMO_FOLDER, prepare_demo
from tests.report.pages import SCRIPT, scored_recipe
from tests.segmental.toy_lattices import toy_set, write_folder

SPOKEN = """
stages:
  feats: {use: groups/features, with: {train: ./train, dev: ./dev, test: ./test}}
  lm: {op: estimate-lm, in: {transcripts: ./train, lexicon: ./lexicon.txt}, with: {order: 1}}
  hmm:
    op: train-hmm
    in: {data: ./train, feats: feats.train, lexicon: ./lexicon.txt}
    with: {rounds: 3, flat-passes: 3}
  marks:
    op: align-phones
    in: {model: hmm, data: ./train, feats: feats.train, lexicon: ./lexicon.txt}
  detectors:
    op: train-detectors
    in: {marks: marks, feats: feats.train}
    with: {attributes: english, phone-layers: [32], attribute-layers: [8], batch-frames: 128}
  crf:
    op: train-unaligned-crf
    in: {data: ./train, feats: feats.train, detectors: detectors, lexicon: ./lexicon.txt, like: hmm}
  hmm-results:
    use: groups/evaluate
    with: {model: hmm, feats: feats, lexicon: ./lexicon.txt, lm: lm, dev: ./dev, test: ./test}
  crf-results:
    use: groups/evaluate
    with: {model: crf, feats: feats, lexicon: ./lexicon.txt, lm: lm, dev: ./dev, test: ./test}
systems: {hmm: hmm-results, crf: crf-results}
"""


def awkward(utterance, audio_folder):
    return replace(
        utterance,
        id=f"../../{SCRIPT}{utterance.id}",
        speaker=f"../../{SCRIPT}{utterance.speaker}",
        words=tuple(SCRIPT if word == "THE" else word for word in utterance.words),
        source=audio_folder / utterance.source.name,
    )


@pytest.fixture(scope="session")
def spoken(tmp_path_factory):
    """The folder of a run from audio: an HMM and a frame CRF. The audio is in ../audio."""
    folder, demo = tmp_path_factory.mktemp("spoken") / "deep" / "down", prepare_demo()
    (folder / "audio").mkdir(parents=True)
    sets = {
        "train": demo.train.utterances[:80],
        "dev": demo.dev.utterances[10:22],
        "test": demo.test.utterances[:4],
    }
    for name, utterances in sets.items():
        for source in {each.source for each in utterances}:
            shutil.copy(source, folder / "audio")
        corpus = Corpus(tuple(awkward(each, folder / "audio") for each in utterances))
        write_data_dir(folder / name, corpus)
    lines = (DEMO_FOLDER / "lexicon.txt").read_text().splitlines()
    entries = ([SCRIPT if field == "THE" else field for field in line.split()] for line in lines)
    (folder / "lexicon.txt").write_text("\n".join(map(" ".join, entries)))
    (folder / "spoken.yaml").write_text(SPOKEN)
    assert main(["run", str(folder / "spoken.yaml"), "--out", str(folder / "out")]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def rescored(tmp_path_factory):
    """The folder of a run that has lattices and no audio."""
    folder = tmp_path_factory.mktemp("rescored")
    variables = write_folder(folder, {"train": toy_set("t", 40, 0), "dev": toy_set("d", 16, 1)})
    settings = "scrf.l2=3", "scrf.margin=1"
    assert main(["run", "rescore", *variables, *settings, "--out", str(folder / "out")]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """The folder of a run with many systems, long names and thousands of frames an utterance."""
    folder = tmp_path_factory.mktemp("crowded")
    labels = ["x" * 500, SCRIPT, "静", "שלום", "a"]
    ref = {"u" * 300 + str(n): [labels[t // 7 % 5] for t in range(3000)] for n in range(3)}
    systems = {
        f"{'long' * 9}-{name}": {
            key: [labels[0] if t % period == 0 else label for t, label in enumerate(tokens)]
            for key, tokens in ref.items()
        }
        for period, name in enumerate([*"abcdefg", "pretrained"], 40)
    }
    recipe = scored_recipe(folder, ref, systems, unit="frame")
    assert main(["run", str(recipe), "--out", str(folder / "out")]) == 0
    return folder / "out"
