import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from asrcrf.cli import main
from asrcrf.stages import artifacts, registry

HERE = Path(__file__).parent


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def ran(self):
        lines = self.err.splitlines()
        return [line.split("] ")[1].split()[0] for line in lines if " running (" in line]


@pytest.fixture(autouse=True)
def toy_ops(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module("toy_ops")
    for table, additions in ((registry.OPS, module.OPS), (artifacts.CODECS, module.CODECS)):
        for name, value in additions.items():
            monkeypatch.setitem(table, name, value)


@pytest.fixture
def write():
    def write(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write


@pytest.fixture
def asrcrf(capsys):
    """The command, in this process."""

    def call(*arguments):
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    """The command with the toy ops, as a process of its own."""

    def call(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **environment):
        result = subprocess.run(
            [sys.executable, HERE / "toy_ops.py", *arguments],
            env={"PYTHONPATH": str(HERE.parents[1]), **os.environ, **environment},
            stdout=stdout,
            stderr=stderr,
            text=True,
            timeout=120,
        )
        return Outcome(result.returncode, result.stdout, result.stderr)

    return call
