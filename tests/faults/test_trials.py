"""A seeded sample of the trials in scripts/fault_trials."""

import subprocess
import sys
from pathlib import Path

SAMPLE = {
    "kill-at-change": 4,
    "kill-in-time": 1,
    "interrupt": 2,
    "full-disk": 4,
    "damage": 1,
    "damaged-checkpoint": 1,
    "second-run": 2,
    "kill-worker": 1,
}


def test_a_disturbed_run_ends_like_an_undisturbed_one():
    """In a process of its own, since the trials fork."""
    counts = [f"{fault}={count}" for fault, count in SAMPLE.items()]
    command = [sys.executable, "-m", "scripts.fault_trials", *counts]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    passed = [f"{fault}: {count} of {count} passed" for fault, count in SAMPLE.items()]
    assert done.stdout.splitlines() == passed, done.stderr
