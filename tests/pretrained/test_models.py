"""Each kind of model on a tiny encoder's frames, and the encoder that a saved model carries."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import asrcrf
from asrcrf.cli import main
from asrcrf.data.ctm import read_ctm
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.lexicon import write_lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import read_transcripts
from asrcrf.errors import InputError
from asrcrf.features.encoders.network import load_network
from asrcrf.metrics.score import score
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.recognition.saved import load_detectors
from tests.pretrained.tiny import save_encoder, write_tones
from tests.toy_speech import LEXICON


def run(folder, *commands):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in commands:
            assert main([*command.split(), "--jobs=1"]) == 0, command


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A frame CRF `crf`, whose encoder's own folder is gone."""
    folder = tmp_path_factory.mktemp("pretrained")
    save_encoder(folder / "tiny")
    write_tones(folder / "train", 40, seed=0)
    write_tones(folder / "dev", 10, seed=1)
    write_lexicon(folder / "lexicon", LEXICON)
    run(
        folder,
        "pretrained --encoder=tiny train train-feats",
        "pretrained --encoder=tiny dev dev-feats",
        "estimate-lm --order=1 --lexicon=lexicon train lm",
        "train-detectors --offsets=-1,0,1 --phone-layers=32 --phone-parts=1 --batch-frames=128 "
        "train/phones.ctm train-feats detectors",
        "train-unaligned-crf --detectors=detectors --lexicon=lexicon --states=2 train train-feats "
        "untuned",
        "tune --lexicon=lexicon --lm=lm untuned dev dev-feats crf",
    )
    shutil.rmtree(folder / "tiny")
    return folder


def heard_and_said(model, data):
    load_network.cache_clear()  # As in a new process.
    recognizer, utterances = asrcrf.load(model), read_data_dir(data).utterances
    return (
        [recognizer.transcribe(each.source) for each in utterances],
        [" ".join(each.words) for each in utterances],
    )


def test_detectors_label_the_encoders_frames(work):
    detectors, feats = load_detectors(work / "detectors"), Features(work / "dev-feats")
    right = [
        detectors.members[-1].values[detectors.outputs(feats[key], "linear")[frame].argmax()]
        == token.label
        for key, tokens in read_ctm(work / "dev/phones.ctm").items()
        for token in tokens
        for frame in [int(token.middle / 0.02)]
    ]
    assert np.mean(right) > 0.95


@pytest.mark.parametrize("owner", ["detectors", "crf"])
def test_saved_detectors_make_their_own_features(work, owner):
    run(work, f"detector-feats {owner} dev again")
    again, before = Features(work / "again"), Features(work / "dev-feats")
    np.testing.assert_array_equal(again["dev000"], before["dev000"])
    assert again.settings["extraction"]["source"] == str(work / owner / "encoder")


def test_a_frame_crf_that_was_moved_transcribes_audio(work, tmp_path):
    shutil.copytree(work / "crf", tmp_path / "moved")
    heard, said = heard_and_said(tmp_path / "moved", work / "dev")
    assert heard == said


def test_a_frame_crf_on_given_labels_transcribes_audio(work):
    run(
        work,
        "train-frame-crf --states=2 detectors train/phones.ctm train-feats chain",
        "tune --lexicon=lexicon --lm=lm chain dev dev-feats chain-crf",
    )
    heard, said = heard_and_said(work / "chain-crf", work / "dev")
    assert heard == said


def test_the_words_recipe_trains_a_network_that_needs_only_its_own_folder(work, tmp_path):
    save_encoder(tmp_path / "tiny")
    sets = f"train={work / 'train'} dev={work / 'dev'} lexicon={work / 'lexicon'}"
    run(tmp_path, f"run words {sets} pretrained=tiny --system=pretrained --out=exp")
    (row,) = json.loads((tmp_path / "exp/results.json").read_text())
    assert (row["system"], row["set"], row["errors"]) == ("pretrained", "dev", 0)
    (tmp_path / "exp/models/pretrained").rename(tmp_path / "moved")
    for folder in ("exp", "tiny"):
        shutil.rmtree(tmp_path / folder)
    heard, said = heard_and_said(tmp_path / "moved", work / "dev")
    assert heard == said


@pytest.mark.parametrize("recipe", ["an4", "phones", "timit"])
def test_an_encoder_is_used_only_when_named_and_only_by_its_own_system(recipe, tmp_path):
    assert "pretrained" not in plan_recipe(recipe, {"corpus": str(tmp_path)}).systems
    plan = plan_recipe(recipe, {"corpus": str(tmp_path), "pretrained": "some/encoder"})
    users = [
        name
        for name, system in plan.systems.items()
        if any(step.stage.op == "pretrained" for step in system.steps())
    ]
    assert users == ["pretrained"]


def test_a_stream_from_the_encoder_mends_lattices_at_another_frame_shift(work, capsys):
    for part in ("train", "dev"):
        # One cepstrum is too few to tell the tones apart.
        run(
            work,
            f"mfcc --num-ceps=1 {part} {part}-mfcc",
            f"detect-words crf {part}-feats {part}.ctm",
        )
    run(
        work,
        "train-hmm --lexicon=lexicon train train-mfcc hmm",
        "tune --lexicon=lexicon --lm=lm hmm dev dev-mfcc weak",
        "decode weak dev-mfcc first-pass",
        "decode-lattices --lattice-beam=12 weak train-mfcc train-lattices",
        "decode-lattices --lattice-beam=12 weak dev-mfcc dev-lattices",
        "train-scrf --streams=encoder=train.ctm train-lattices train lexicon scrf",
    )
    capsys.readouterr()
    run(work, "rescore --streams=encoder=dev.ctm scrf dev-lattices")
    (work / "rescored").write_text(capsys.readouterr().out)
    said = read_transcripts(work / "dev/text")
    before, after = (
        score(said, read_transcripts(work / name)).rate for name in ("first-pass", "rescored")
    )
    assert after < 2 / 3 * before


@pytest.mark.parametrize(("change", "message"), [("swap", "has changed"), ("delete", "is gone")])
def test_a_model_refuses_any_encoder_but_its_own(work, tmp_path, change, message):
    shutil.copytree(work / "crf", tmp_path / "model")
    shutil.rmtree(tmp_path / "model/encoder")
    if change == "swap":
        save_encoder(tmp_path / "model/encoder", seed=1)
    with pytest.raises(InputError, match=f"{message}.*copy the whole model again"):
        heard_and_said(tmp_path / "model", work / "dev")


def test_the_cache_notices_a_folder_that_changed_or_moved(work, tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text(
        "vars: {data: , encoder: }\n"
        "stages: {feats: {op: pretrained, in: {data: $data}, with: {encoder: $encoder}}}\n"
    )

    def rerun(encoder):
        run(tmp_path, f"run ./recipe.yaml data={work / 'dev'} encoder={encoder} --out=exp")
        stored = Features(tmp_path / "exp/outputs/feats")
        return SimpleNamespace(said=capsys.readouterr().err, **stored.settings["extraction"])

    save_encoder(tmp_path / "tiny")
    first = rerun("tiny")
    assert "reused" in rerun("tiny").said
    save_encoder(tmp_path / "tiny", seed=1)
    changed = rerun("tiny")
    assert "option encoder changed" in changed.said
    assert changed.digest != first.digest
    (tmp_path / "tiny").rename(tmp_path / "moved")
    assert rerun("moved").source == str(tmp_path / "moved")
