"""The `asrcrf` command as fixtures, for the conftest of a folder of tests to import."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from asrcrf.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def asrcrf(capfd, monkeypatch, tmp_path):
    """Run the command in this process, in an empty folder, and check its status."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        outcome = Outcome(main([str(argument) for argument in arguments]), *capfd.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture
def shell(tmp_path, tmp_path_factory):
    """Run lines of bash, in which `asrcrf` is this checkout's, and check their status."""
    program = tmp_path_factory.mktemp("bin") / "asrcrf"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m asrcrf "$@"\n')
    program.chmod(0o755)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(Path(__file__).parents[1])}

    def call(lines, status=0):
        command = ["bash", "-e", "-o", "pipefail", "-c", lines]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == status, done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)

    return call
