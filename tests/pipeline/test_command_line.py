import json
import os
import pty
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import asrcrf as package
from asrcrf.stages.registry import OPS

ROOT = Path(__file__).parents[2]


def python(*arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_help_lists_every_command_without_importing_numpy():
    result = python("-X", "importtime", "-m", "asrcrf", "--help")
    summaries = dict(line.split(None, 1) for line in result.stdout.splitlines() if line[:2] == "  ")
    assert {"run", "transcribe", "mfcc", "score"} <= set(summaries)
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("command", ["run", "transcribe", "align", "say", *OPS])
def test_each_command_describes_itself(asrcrf, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        asrcrf(command, "--help")
    assert f"usage: asrcrf {command}" in capsys.readouterr().out


def test_the_version_is_the_projects(asrcrf):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert asrcrf("--version").out == f"asrcrf {project.get('version', package.__version__)}\n"


def test_blas_starts_with_one_thread():
    script = (
        "from asrcrf.cli import main; main(['--version']); import numpy, threadpoolctl;"
        "print(max([pool['num_threads'] for pool in threadpoolctl.threadpool_info()] + [1]))"
    )
    assert python("-c", script, OPENBLAS_NUM_THREADS="2").stdout.split()[-1] == "1"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--loud"], "HELLO"),
        (["--loud=true", "--times", "2"], "HELLOHELLO"),
        (["--loud=false", "--text=--x=y"], "--x=y"),
        (["--config=say.conf"], "HIHIHI"),
        (["--times=1", "--config", "say.conf"], "HI"),
    ],
)
def test_options_are_spelled_as_in_kaldi(asrcrf, arguments, said):
    Path("say.conf").write_bytes(b"# A comment\r\n--text=hi  # why\r\n\r\n--loud\r\n--times=3\r\n")
    assert asrcrf("say", *arguments, "-") == (0, said, "")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage:"),
        (["scor"], 2, "did you mean 'score'"),
        (["say"], 2, "required: OUTPUT"),
        (["say", ""], 2, "is empty"),
        (["say", "--tims=2", "out"], 2, "did you mean '--times'"),
        (["say", "--times=0", "out"], 2, "--times must be at least 1"),
        (["say", "--jobs=0", "out"], 2, "from 1 up"),
        (["fail", "out"], 2, "--how is required"),
        (["run", "demo", "corpus"], 2, "NAME=VALUE"),
        (["run", "an5"], 2, "did you mean 'an4'"),
        (["say", "--config=bad.conf", "out"], 1, "bad.conf, line 2: unknown option 'tims'"),
        (["pack", "absent", "out"], 1, "no file or folder absent"),
        (["fail", "--how=input", "out"], 1, "utterance 7"),
    ],
)
def test_mistakes_give_a_message_a_status_and_no_output(asrcrf, write, arguments, status, message):
    write("bad.conf", "--loud\n--tims=2\n")
    outcome = asrcrf(*arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["bad.conf"]


def test_stages_chain_through_files_and_folders(asrcrf):
    asrcrf("say", "--text=abcd", "new folder/note")
    asrcrf("halve", "new folder/note", "halves")
    asrcrf("unpack", "halves/second", "second")
    outcome = asrcrf("join", "--notes=second", "--notes=halves/first", "--named=n=second", "-")
    assert outcome.out == "cdabn:cd"


def test_an_output_folder_is_replaced_only_if_all_of_it_is_ours(asrcrf, write):
    for text in ("old", "new"):
        assert asrcrf("pack", write("note", text), "box").status == 0
    assert Path("box/tail").read_text() == "ew"
    write("box/mine", "mine")
    outcome = asrcrf("pack", "note", "box")
    assert outcome.status == 1 and "did not write" in outcome.err
    assert asrcrf("pack", "note", "box/mine").status == 1
    assert Path("box/mine").read_text() == "mine"


def test_a_printing_stage_takes_options_for_the_printing(asrcrf, write):
    outcome = asrcrf("score", write("ref", "u a b\n"), "--json", write("hyp", "u a\n"))
    assert json.loads(outcome.out)["rate"] == 50


def test_a_closed_pipe_ends_the_command_quietly(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert spawn("say", "-", stdout=pipe) == (141, None, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line(spawn):
    with Path("/dev/full").open("w") as full:
        outcome = spawn("say", "-", stdout=full)
    (line,) = outcome.err.splitlines()
    assert outcome.status == 1 and line.startswith("asrcrf: error: No space left on device; make")


def test_a_terminal_gets_bars_and_a_pipe_gets_plain_lines(spawn, write):
    write("box/head", "a"), write("box/tail", "b")
    write("r.yaml", "stages: {a: {op: unpack, in: {box: ./box}}}")
    screen, terminal = pty.openpty()
    spawn("run", "r.yaml", "--out=one", stderr=terminal, TERM="xterm", COLUMNS="80")
    os.close(terminal)
    with os.fdopen(screen, "rb") as stream:
        shown = stream.read1()
    assert b"[bold]letters" in shown and b"[1/1] a" in shown
    assert "\x1b" not in spawn("run", "r.yaml", "--out=two").err


def test_kernels_run_from_an_install_with_nowhere_to_write(write):
    shutil.copytree(ROOT / "asrcrf", "site/asrcrf", ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not bind root, so files stand where the cache folders would go.
    for marker in list(Path("site").rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    nowhere = str(write("nowhere", "").absolute() / "home")
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    files = write("ref", "u a b\n"), write("hyp", "u a\n")
    result = python("-m", "asrcrf", "score", *files, PYTHONPATH="site", **folders)
    assert "50.00%" in result.stdout
    assert not list(Path().rglob("*.nbc"))
