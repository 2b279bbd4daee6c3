"""The awkward places for a signal to fall. The trials cover the ordinary ones."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import contextlib, signal, time
from asrcrf.cli import signals

def stop(*_):
    signal.raise_signal(signal.SIGTERM)

@contextlib.contextmanager
def disguised():
    try:
        yield
    except KeyboardInterrupt:
        raise SystemError

{before}
with signals.stopped_by_signals():
    try:
        {within}
        print("went on")
    finally:
        print("tidied", flush=True)
"""


def run(within, before=""):
    command = [sys.executable, "-c", PROGRAM.format(before=before, within=within)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("within", "before", "printed"),
    [
        ("stop()", "", "tidied\n"),
        ("with disguised(): stop()", "", "tidied\n"),
        ("type('Finalised', (), {'__del__': stop})()", "", ""),
        (
            "with contextlib.suppress(BaseException): stop()\n        time.sleep(60)",
            "signals._GRACE_SECONDS = 0.1",
            "",
        ),
    ],
)
def test_the_process_dies_of_the_signal_with_one_line(within, before, printed):
    assert run(within, before) == (-signal.SIGTERM, printed, "asrcrf: interrupted\n")


def test_nohup_is_respected():
    outcome = run("signal.raise_signal(1)", "signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    assert outcome == (0, "went on\ntidied\n", "")
