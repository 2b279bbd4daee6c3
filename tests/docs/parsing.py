"""Check a command with the real parser and planner, and stop it before it does any work."""

import re
from pathlib import Path
from unittest import mock

from asrcrf.cli import main

# What a reader would type for a placeholder. Any other one is a path.
_FILLED_IN = {
    "COMMAND": "mfcc",
    "OP": "mfcc",
    "RECIPE": "demo",
    "NAME=VALUE": "hmm.rounds=4",
    "NAME": "hmm",
    "SPEC": "local:2",
    "N": "1",
    "X": "1",
    "HZ": "8000",
}


class _Parsed(Exception):
    pass


def parse(arguments):
    """Return the exit status. Files that the arguments name are made, empty, in this folder."""
    bare = [word.strip("[]") for word in arguments if word != "...]"]
    words = [_FILLED_IN.get(word, word) for word in bare]
    for word in words:
        if named := re.fullmatch(r"(?:--config|\w[\w.-]*)=(\w[\w./-]*)", word):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).touch()
    # Every command enters this once it has understood its arguments.
    with mock.patch("asrcrf.cli.common.warnings_shown", side_effect=_Parsed):
        try:
            return main(words)
        except _Parsed:
            return 0
        except SystemExit as helped:
            return helped.code
