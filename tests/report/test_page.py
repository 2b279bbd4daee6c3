"""What the page says, and when it is drawn."""

import json
import shutil
from dataclasses import replace

import pytest
import yaml

from asrcrf import ChainCRF
from asrcrf.cli import main
from asrcrf.data.speakers import read_speakers
from asrcrf.data.tables import read_table
from asrcrf.metrics.edits import count_errors
from asrcrf.pipeline.report import page
from asrcrf.pipeline.summary import Summary
from asrcrf.pipeline.workspace import Workspace
from asrcrf.recognition.saved_rescorer import load_rescorer
from tests.report.pages import SCRIPT, scored_recipe, sections

REF = {f"u{n}": ["a", "b", "c", "d"] for n in range(6)}
GOOD = REF | {"u4": ["a", "x", "c", "d", "e"]}
BAD = {key: ["a", "x", "d"] for key in REF} | {"u4": ["x"]}


@pytest.fixture
def run(tmp_path):
    recipe = scored_recipe(tmp_path, REF, {"bad": BAD, "good": GOOD})
    return lambda *more: main(["run", str(recipe), "--out", str(tmp_path / "out"), *more])


def test_the_page_has_the_figures_that_can_be_counted_by_hand(run, tmp_path):
    assert run() == 0
    found = sections(tmp_path / "out")
    assert list(found) == ["results", "errors", "time"]
    assert "bad dev 58.33" in found["results"] and "good dev 8.33" in found["results"]
    # `good` wins all six utterances: 2 / 2**6.
    assert "good −50.00 p = 0.031" in found["results"]
    assert "e inserted 0 1" in found["errors"]
    assert "u4 2 errors in 4 words a b x c d – e Errors of bad : 4" in found["errors"]
    assert "u0" not in found["errors"]


def test_the_page_covers_the_systems_of_separate_runs(run, tmp_path):
    run("--system", "bad")
    assert "good" not in sections(tmp_path / "out")["results"]
    run("--system", "good")
    assert "good −50.0" in sections(tmp_path / "out")["results"]


def test_the_page_is_drawn_again_only_if_it_is_gone_or_the_results_changed(
    run, tmp_path, monkeypatch
):
    drawn, html = [], page.Page.html
    monkeypatch.setattr(page.Page, "html", lambda self: drawn.append(self) or html(self))
    path = tmp_path / "out/report.html"
    run(), run()
    first = path.read_bytes()
    assert len(drawn) == 1
    path.unlink()
    run()
    assert (len(drawn), path.read_bytes()) == (2, first)
    shutil.copy(tmp_path / "ref.txt", tmp_path / "good.txt")
    run()
    assert "good makes no errors" in sections(path.parent)["errors"]


def test_a_fault_in_the_page_costs_no_results_and_is_tried_again(
    run, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patched:
        patched.setattr(page.Page, "html", lambda self: 1 / 0)
        assert run() == 0
    assert "report.html could not be written: division by zero" in capsys.readouterr().err
    assert len(json.loads((tmp_path / "out/results.json").read_text())) == 2
    run()
    assert "results" in sections(tmp_path / "out")


def test_a_run_that_fails_reports_the_systems_that_it_finished(run, tmp_path):
    (tmp_path / "good.txt").write_text("stranger a\n")
    assert run() == 1
    assert "bad dev 58.33" in sections(tmp_path / "out")["results"]


def test_a_page_of_the_users_own_is_not_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    assert run() == 1
    assert (tmp_path / "out/report.html").read_text() == "mine"


@pytest.mark.parametrize("ref", [{"u": []}, {"u": ["a"]}, {"u": [], "v": ["a"]}])
def test_sets_too_small_for_a_rate_or_an_interval_still_get_a_page(tmp_path, capsys, ref):
    recipe = scored_recipe(tmp_path, ref, {"one": ref, "two": {key: ["b"] for key in ref}})
    assert main(["run", str(recipe), "--out", str(tmp_path / "out")]) == 0
    assert "two dev" in sections(tmp_path / "out")["results"]
    assert "warning: the report" not in capsys.readouterr().err


def test_a_run_from_audio_shows_dev_and_never_test(spoken):
    found = sections(spoken)
    assert list(found) == ["results", "errors", "example", "weights", "curves", "time"]
    for row in json.loads((spoken / "results.json").read_text()):
        assert f"{row['set']} {row['rate']:.2f}" in found["results"]
    assert "by speaker" in found["errors"]
    assert "voicing" in found["example"] and "words" in found["example"]
    assert "attribute detector → state" in found["weights"]
    for curve in ("hmm log-likelihood a frame", "detectors loss a frame", "crf loss a frame"):
        assert curve in found["curves"]
    assert "test0" not in (spoken / "report.html").read_text(encoding="utf-8")


def test_each_speakers_rate_can_be_recounted(spoken):
    ref, speakers = (
        read_table(spoken / "scores/hmm/dev/ref.txt"),
        read_speakers(spoken.parent / "dev"),
    )
    hypotheses = [read_table(spoken / f"scores/{name}/dev/hyp.txt") for name in ("hmm", "crf")]
    for speaker in set(speakers.values()):
        keys = [key for key in ref if speakers[key] == speaker]
        tokens = sum(len(ref[key]) for key in keys)
        errors = [sum(count_errors(ref[key], hyp[key]) for key in keys) for hyp in hypotheses]
        rates = " ".join(f"{100 * count / tokens:.1f}" for count in errors)
        assert f" {tokens} {rates} " in sections(spoken)["errors"]


def test_a_classifiers_segments_are_shown_by_utterance(tmp_path):
    for name, labels in {"ref": "abc", "hyp": "axc"}.items():
        lines = (f"u-1 1 {start} 1 {label}\n" for start, label in enumerate(labels))
        (tmp_path / f"{name}.ctm").write_text("".join(lines))
    (tmp_path / "r.yaml").write_text(
        "stages: {dev: {op: score-segments, in: {ref: ./ref.ctm, hyp: ./hyp.ctm}}}\n"
        "systems: {one: {model: dev, dev: dev}}"
    )
    assert main(["run", str(tmp_path / "r.yaml"), "--out", str(tmp_path / "out")]) == 0
    found = sections(tmp_path / "out")
    assert "Phone classification" in found["results"]
    assert "u-1 1 error in 3 phones a b x c" in found["errors"]


def test_audio_without_a_recogniser_has_a_bare_spectrogram(spoken, tmp_path):
    dev, hyp = spoken.parent / "dev", spoken / "scores/hmm/dev/hyp.txt"
    (tmp_path / "r.yaml").write_text(
        f"stages: {{dev: {{op: score, in: {{ref: {dev}, hyp: {hyp}}}}}}}\n"
        "systems: {one: {model: dev, dev: dev}}"
    )
    assert main(["run", str(tmp_path / "r.yaml"), "--out", str(tmp_path / "out")]) == 0
    example = sections(tmp_path / "out")["example"]
    assert "kHz" in example and "phones" not in example


def test_a_recipe_without_systems_has_only_its_times(tmp_path):
    (tmp_path / "text").write_text("u a\n")
    (tmp_path / "r.yaml").write_text("stages: {lm: {op: estimate-lm, in: {transcripts: ./text}}}")
    assert main(["run", str(tmp_path / "r.yaml"), "--out", str(tmp_path / "out")]) == 0
    assert list(sections(tmp_path / "out")) == ["time"]


def test_awkward_ids_write_nothing_outside_the_folder(spoken):
    top = spoken.parents[2]
    assert [path.name for path in [*top.iterdir(), *(top / "deep").iterdir()]] == ["deep", "down"]
    assert not list(top.rglob("*script*"))


def test_even_the_names_that_a_recipe_would_refuse_stay_text(spoken):
    summary = Summary.from_notes(Workspace(spoken).recall("report")["summary"])
    renamed = replace(
        summary,
        command=[SCRIPT, SCRIPT],
        systems=[system._replace(name=SCRIPT + system.name) for system in summary.systems],
        stages=[stage._replace(name=SCRIPT) for stage in summary.stages],
    )
    drawn = page.Page(renamed, spoken)
    text = drawn.html()
    assert not drawn.faults
    assert "&lt;script&gt;" in text and "<script" not in text and "<img" not in text


def test_a_moved_run_is_drawn_without_its_audio_and_whole_once_that_is_back(
    spoken, tmp_path, capsys
):
    moved, audio = shutil.copytree(spoken, tmp_path / "moved"), spoken.parent / "audio"
    hidden = audio.rename(tmp_path / "hidden")
    try:
        assert main(["report", str(moved)]) == 0
    finally:
        hidden.rename(audio)
    assert "the report lacks the audio" in capsys.readouterr().err
    assert "This page lacks the spectrogram" in (moved / "report.html").read_text(encoding="utf-8")
    assert sections(moved)["errors"] == sections(spoken)["errors"]
    assert main(["report", str(moved)]) == 0
    assert (moved / "report.html").read_bytes() == (spoken / "report.html").read_bytes()


def test_a_folder_without_a_run_is_refused_and_left_alone(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 1
    assert "holds no run" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_run_without_audio_has_a_lattice_and_the_rescorers_weights(rescored):
    found = sections(rescored)
    assert "best path" in found["example"] and "kHz" not in found["example"]
    assert "scrf loss" in found["curves"]
    weights = load_rescorer(rescored / "models/scrf").weights
    name = max(weights, key=lambda name: abs(weights[name]))
    assert f"{name} {weights[name]:+.2f}".replace(" -", " −") in found["weights"]


def test_long_utterances_leave_the_page_small_and_pretrained_systems_apart(crowded):
    results = sections(crowded)["results"]
    scratch, pretrained = results.split("Paired tests")[0].split("On a pretrained encoder")
    assert "-pretrained dev" in pretrained and "-pretrained dev" not in scratch
    assert "×7" in sections(crowded)["errors"]
    assert (crowded / "report.html").stat().st_size < 1_000_000


def test_a_chain_crfs_strongest_weights_are_named(tmp_path):
    recipe = scored_recipe(tmp_path, REF, {"tagger": GOOD})
    (tmp_path / "columns").write_text(f"{SCRIPT} A\nb B\n\n" * 5)
    (tmp_path / "template").write_text("U0:%x[0,0]\nB\n")
    content = yaml.safe_load(recipe.read_text())
    trained = {"op": "train-chain", "in": {"data": "./columns"}, "with": {"template": "./template"}}
    content["stages"]["lm"] = trained
    recipe.write_text(yaml.safe_dump(content, sort_keys=False))
    assert main(["run", str(recipe), "--out", str(tmp_path / "out")]) == 0
    crf, found = ChainCRF.load(tmp_path / "out/models/tagger"), sections(tmp_path / "out")
    assert f"A → B {crf.transition_features_['A', 'B']:+.2f}" in found["weights"]
    assert f"U0:b → B {crf.state_features_['U0:b', 'B']:+.2f}" in found["weights"]
    assert "<script>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
