"""Disturb a small real recipe in many ways, and require the results of an undisturbed run."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from random import Random

from scripts.fault_trials.subjects import make_subjects
from scripts.fault_trials.trials import FAULTS, Trial


def main() -> int:
    parser = argparse.ArgumentParser("python -m scripts.fault_trials", description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT[=TRIALS]", help=", ".join(FAULTS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    wanted = [each.partition("=") for each in options.faults or FAULTS]
    if unknown := [name for name, _, _ in wanted if name not in FAULTS]:
        parser.error(f"unknown fault {unknown[0]!r}")

    failures = 0
    with tempfile.TemporaryDirectory(prefix="asrcrf-trials-") as temporary:
        subjects, folder = make_subjects(Path(temporary)), Path(temporary, "trial")
        for name, _, asked in wanted:
            disturb, turns, usual = FAULTS[name]
            count, passed = int(asked or usual), 0
            for number in range(count):
                random = Random(f"{options.seed} {name} {number}")
                point = (number + random.random()) / count  # Random, yet spread over the whole run.
                subject = turns[number % len(turns)]
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    disturb(Trial(subjects[subject], folder, number, point, random))
                    passed += 1
                except AssertionError as error:
                    print(f"{name} {number} ({subject}, at {point:.3f}): {error}", file=sys.stderr)
            print(f"{name}: {passed} of {count} passed", flush=True)
            failures += count - passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
