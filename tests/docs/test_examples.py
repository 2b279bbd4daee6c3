"""Every example in the docs is run, parsed, or listed here with the reason why it is not.

Shell commands are run on the pages of `FOLLOWED`, but for `NOT_TO_RUN`, and all others
are parsed. Python is run and recipes are planned on every page. A block that is not code,
such as a formula or a program's output, says so with ```text.
"""

import contextlib
import importlib.util
import os
import re
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import soundfile

import asrcrf
from asrcrf.cli import COMMANDS, main
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.stages.registry import OPS
from tests.commands import shell  # noqa: F401
from tests.docs import stand_ins
from tests.docs.pages import PAGES, ROOT, code_spans, examples, needs_shell, programs
from tests.docs.parsing import parse

TUTORIALS = {"kaldi.md", "tutorial-phones.md", "tutorial-rescoring.md"}  # They start with nothing.
FOLLOWED = {*TUTORIALS, "your-data.md", "transcribing.md", "triphones.md", "neural.md"}

# Stand-ins that these pages make for themselves.
MADE_BY = {"your-data.md": "data", "triphones.md": "exp", "neural.md": "exp/an4"}

# Added to the commands that start so.
SHORTENED = {
    "asrcrf train-hmm ": "--rounds=4",
    "asrcrf train-hcrf ": "--epochs=1",
    "asrcrf train-neural ": "--epochs=2 --width=32",
    "asrcrf run (demo|an4|words|phones) ": "hmm.rounds=4 hcrf.epochs=1 tri-hcrf.epochs=1",
    "asrcrf run phones ": "detectors.epochs=1 detectors.phone-layers=32 crf.epochs=1",
    "asrcrf run an4 --system neural": "neural.network.epochs=2 neural.network.width=32",
    "asrcrf run my-recipe/": "--system=hmm hmm.rounds=4",
    "asrcrf run rescore ": "scrf.l2=10 scrf.margin=1 scrf.decoder=best-path",
}

# By page, and by how the example starts.
LEFT_OUT = {
    ("extending.md", ""): "tests/corpora/test_plugins.py installs this package and runs it",
    ("kaldi.md", "cd an4 && ./run.sh"): "tests/shell/test_run_script.py runs it",
    ("kaldi.md", "copy-feats --htk-in"): "it is Kaldi's program of that name",
    ("pretrained.md", "from transformers"): "it downloads a model, and calls nothing of asrcrf",
}
# These are other people's, so there is nothing of ours to parse.
OTHER_PROGRAMS = r"pip install |steps/|utils/|head |dot "
# Placeholders such as FOLDER; installing; and scripts that measure, which need real corpora.
NOT_TO_RUN = r"[ =\[][A-Z]{2,}\b(?!=)|^pip |^python -m scripts"
KALDI_PROGRAM = "compute-wer"


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.shrink_corpora(tmp_path_factory.mktemp("corpus") / "demo", patch)
        with contextlib.chdir(folder):
            stand_ins.lay_out()
        yield folder


def is_left_out(page, text):
    return any(name == page and text.startswith(start) for name, start in LEFT_OUT)


def check_without_running(command, scratch):
    for words in programs(re.sub(r"^[A-Z_]+=\S+ ", "", command)):
        match words:
            case ["asrcrf", *arguments]:
                with contextlib.chdir(scratch.mktemp("parsing")):
                    assert parse(arguments) == 0
            case ["python", "-m", module, *_]:
                assert importlib.util.find_spec(module)
            case _:
                assert (ROOT / words[0]).is_file() or re.match(OTHER_PROGRAMS, " ".join(words)), (
                    "list this program in OTHER_PROGRAMS, or mark the block as ```text"
                )


def run_command(command, bash):
    """In this process where possible, since each new one takes most of a second to start."""
    if needs_shell(command) or not command.startswith("asrcrf "):
        bash(command)
        return
    ((_, *arguments),) = programs(command)
    for start, options in SHORTENED.items():
        if re.match(start, command):
            arguments += options.split()
    assert main(arguments) == 0


def run_python(source, names, capfd):
    """A `print` whose comment is not a sentence must print that comment."""
    capfd.readouterr()
    exec(source, names)
    printed = capfd.readouterr().out.splitlines()
    for promised in re.findall(r"^print\(.*\)  # ([^A-Za-z].*)", source, re.MULTILINE):
        assert promised in printed


def names_taken_as_given():
    samples = soundfile.read("speech.wav")[0] if Path("speech.wav").exists() else None
    inputs = np.random.default_rng(0).normal(size=(8, 10, 24))
    X, y = list(inputs), np.where(inputs[..., 0] > 0, "high", "low").tolist()
    labelled = {"X": X[:6], "y": y[:6], "X_dev": X[6:], "y_dev": y[6:]}
    return {"asrcrf": asrcrf, "samples": samples, **labelled, "total": 1, "frames": 1, "epoch": 0}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_work_in_order(page, request, tmp_path, tmp_path_factory, monkeypatch, capfd):
    found = [each for each in examples(PAGES[page]) if not is_left_out(page, each.text)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)  # For pipes.
    if page in FOLLOWED or any(each.language in ("python", "yaml") for each in found):
        given = request.getfixturevalue("laid_out")
        if page not in TUTORIALS:
            shutil.copytree(given, tmp_path, dirs_exist_ok=True)
        if page in MADE_BY:
            shutil.rmtree(MADE_BY[page])
    bash, names, lacks_kaldi = request.getfixturevalue("shell"), names_taken_as_given(), False

    for line, language, text in found:
        try:
            if language == "python":
                run_python(text, names, capfd)
            elif language == "yaml":
                Path("recipe.yaml").write_text(text, "utf-8")
                plan_recipe("recipe.yaml", {"train": "text"} if "$train" in text else {})
            elif language != "sh":
                assert language == "text", f"nothing checks {language}"
            elif page not in FOLLOWED or re.search(NOT_TO_RUN, text):
                check_without_running(text, tmp_path_factory)
            elif KALDI_PROGRAM in text and not shutil.which(KALDI_PROGRAM):
                lacks_kaldi = True
            else:
                run_command(text, bash)
        except Exception as error:
            error.add_note(f"{page}, in the block at line {line}:\n{text}")
            raise
    if lacks_kaldi:
        pytest.skip("all passed but a command that needs Kaldi's programs on PATH")


@pytest.mark.parametrize("page", PAGES)
def test_commands_within_sentences_parse(page, tmp_path_factory):
    for span in code_spans(PAGES[page]):
        name, _, rest = span.removeprefix("asrcrf ").partition(" ")
        if is_left_out(page, span):
            continue
        if span.startswith("asrcrf ") and (rest or name not in {*COMMANDS, *OPS}):
            check_without_running(span, tmp_path_factory)
        elif name in OPS and "--" in rest:  # A fragment, of which only the options can be checked.
            options = re.findall(r"(?<!\S)--[\w-]+", rest)
            assert parse([name, "--help", *options]) == 0, span


def test_the_maps_from_kaldi_and_htk_name_real_commands():
    maps = PAGES["kaldi.md"].read_text("utf-8").partition("## Kaldi's commands and ours")[2]
    ours = re.findall(r"^\| .* \| (`.*) \|$", maps, re.MULTILINE)
    named = {name for cell in ours for name in re.findall(r"`([^` ]+)[^`]*`", cell)}
    assert len(named) > 50 and named <= {*COMMANDS, *OPS}


@pytest.mark.parametrize(("page", "start"), LEFT_OUT)
def test_no_exception_outlives_its_example(page, start):
    assert start in PAGES[page].read_text("utf-8")


@pytest.mark.parametrize(
    "stale",
    [
        "train-mono data feats model",
        "mfcc --num-cepstra=13 DATA FEATS",
        "decode MODEL OUTPUT",
        "transcribe MODEL AUDIO [--format srt]",
        "run an4 [grammar=bigram]",
        "run demo hmm.passes=3",
        "run demo --system dnn",
    ],
)
def test_a_stale_command_does_not_parse(stale, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse(stale.split()) != 0
