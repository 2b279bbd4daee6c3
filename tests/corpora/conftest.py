from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

from asrcrf.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def asrcrf(capsys, monkeypatch, tmp_path):
    """The command, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Outcome(main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def files(monkeypatch, tmp_path):
    """Write text, bytes or, for `(seconds, rate, channels)`, audio at a level for each channel."""
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, content in contents.items():
            path = Path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                seconds, rate, channels = content
                levels = (np.arange(channels) + 1) / 8
                soundfile.write(path, np.tile(levels, (round(seconds * rate), 1)), rate)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write
