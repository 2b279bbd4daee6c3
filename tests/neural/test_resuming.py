import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from asrcrf.cli import main
from asrcrf.data.ctm import write_ctm
from asrcrf.data.tables import write_table
from asrcrf.stages.acoustic import train_hcrf, train_hmm
from asrcrf.stages.detectors import train_detectors
from asrcrf.stages.neural import train_neural
from asrcrf.training import checkpoints
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.hidden_crf import HiddenCrfSchedule
from asrcrf.training.hmm import HmmSchedule
from tests.neural.conftest import SMALL
from tests.toy_speech import LEXICON

RESUMED = "2 of 3 epochs done"


@pytest.fixture
def interrupt(monkeypatch):
    """Arrange for one Ctrl-C, when the third checkpoint is written but not yet in its place."""
    rename, written = Path.replace, []

    def replace_or_stop(path, target):
        written.extend([path] if path.suffix == ".unfinished" else [])
        if len(written) == 3 and path == written[-1]:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_stop)


def neural(train):
    schedule = replace(SMALL["schedule"], epochs=3, dropout=0.1)
    options = SMALL | {"schedule": schedule}
    return lambda: train_neural(train.phones, train.feats, train.marks, **options).scorer


def hidden_crf(train):
    speech = train.words, train.feats, LEXICON
    hmm = train_hmm(*speech, states=1, schedule=HmmSchedule(gaussians=5, rounds=3))
    schedule = HiddenCrfSchedule(epochs=3, batch_frames=500)
    return lambda: train_hcrf(hmm, *speech, schedule=schedule).scorer


def detectors(train):
    settings = DetectorSettings(offsets=(0,), phone_layers=(8,), epochs=3, batch_frames=50)
    return lambda: train_detectors(train.marks, train.feats, settings=settings)


@pytest.mark.parametrize("trainer", [neural, hidden_crf, detectors])
def test_a_resumed_training_ends_as_an_undisturbed_one(trainer, train, tmp_path, interrupt, caplog):
    fit, folder = trainer(train), tmp_path / "checkpoints"
    with pytest.raises(KeyboardInterrupt), checkpoints.kept_in(folder, lambda: "key"):
        fit()
    with caplog.at_level(logging.INFO), checkpoints.kept_in(folder, lambda: "key"):
        resumed = fit()
    assert RESUMED in caplog.text and not folder.exists()
    np.testing.assert_equal(resumed.to_parts(), fit().to_parts())


@pytest.mark.parametrize(
    ("key", "damage", "left"),
    [("same", 0, [2, 3]), ("other", 0, [0, 1, 2, 3]), ("same", 9, [0, 1, 2, 3])],
)
def test_a_stale_or_damaged_checkpoint_is_not_used(key, damage, left, tmp_path, interrupt):
    def epochs(key):
        with checkpoints.kept_in(tmp_path, lambda: key):
            return list(checkpoints.resumable(4, [np.zeros(3)], np.random.default_rng(0)))

    with pytest.raises(KeyboardInterrupt):
        epochs("same")
    (path,) = tmp_path.glob("*.safetensors")
    os.truncate(path, path.stat().st_size - damage)
    assert epochs(key) == left


@pytest.fixture
def command(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(Path("text"), train.phones)
    write_ctm(Path("marks"), train.marks)
    return [
        "train-neural",
        "--epochs=3",
        "--width=8",
        "text",
        str(train.feats.folder),
        "marks",
        "out",
    ]


@pytest.mark.parametrize("change", ["nothing", "option", "input"])
def test_a_subcommand_resumes_unless_something_changed(change, command, interrupt, capsys):
    assert main(command) == 130
    if change == "input":
        Path("text").write_text(Path("text").read_text().replace("a", "b", 1))
    assert main([*command, f"--seed={int(change == 'option')}"]) == 0
    assert (RESUMED in capsys.readouterr().err) == (change == "nothing")
    assert sorted(path.name for path in Path().iterdir()) == ["marks", "out", "text"]


def test_a_recipe_resumes(command, train, interrupt, capsys):
    inputs = f"{{data: ./text, marks: ./marks, feats: {train.feats.folder}}}"
    stage = f"{{op: train-neural, in: {inputs}, with: {{epochs: 3, width: 8}}}}"
    Path("recipe.yaml").write_text(f"stages:\n  network: {stage}\n")
    assert [main(["run", "recipe.yaml", "--out", "exp"]) for _ in range(2)] == [130, 0]
    assert RESUMED in capsys.readouterr().err
    assert not list(Path("exp/.asrcrf").rglob("*.safetensors"))
    assert main(command) == 0
    stored = [
        Path(each, "model.safetensors").read_bytes() for each in ("out", "exp/outputs/network")
    ]
    assert stored[0] == stored[1]
