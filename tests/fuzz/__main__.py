"""Fuzz the readers and the Python interface: python -m tests.fuzz [--seconds S] [TARGET ...]

Kernels are compiled afresh with bounds checks, and kept apart from the usual ones.
"""

import argparse
import collections
import faulthandler
import logging
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

MEMORY_BYTES = 2 << 30
TRIAL_SECONDS = 3


class Hang(BaseException):
    """No reader may take this for one of its own errors."""


def main():
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).with_name("__pycache__").resolve()))
    from tests.fuzz.trials import TARGETS, trials  # numba reads those when it is imported.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time for each target")
    parser.add_argument(
        "--first", type=int, default=0, help="trial; to repeat one, add --seconds 0"
    )
    options = parser.parse_args()
    logging.disable()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _interrupt)
    faults = 0
    for target in options.targets:
        with tempfile.TemporaryDirectory() as folder, trials(target, folder) as trial:
            counts = _fuzz(target, trial, options.first, options.seconds)
        print(f"{target}: {counts.total():,} trials, {dict(counts)}", flush=True)
        faults += counts["faults"]
    return bool(faults)


def _fuzz(target, trial, first, seconds):
    """Show the first fault from each line of code."""
    counts, places = collections.Counter(), set()
    end = time.process_time() + seconds
    while not counts or time.process_time() < end:
        number = first + counts.total()
        signal.setitimer(signal.ITIMER_PROF, TRIAL_SECONDS, TRIAL_SECONDS)
        try:
            counts["accepted" if trial(number) else "refused"] += 1
        except (Exception, Hang) as error:
            counts["faults"] += 1
            frames = traceback.extract_tb((error.__context__ or error).__traceback__)
            ours = [frame for frame in frames if "asrcrf" in Path(frame.filename).parts] or frames
            if (place := (type(error), ours[-1].filename, ours[-1].lineno)) not in places:
                places.add(place)
                print(f"FAULT {target} --first {number}")
                print(
                    *traceback.format_list(ours[-2:]),
                    f"{error!r:.300}",
                    *_notes(error),
                    sep="\n",
                    flush=True,
                )
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return counts


def _notes(error):
    return [" ".join(note.split()) for note in getattr(error, "__notes__", ())]


def _interrupt(*_):
    from numba.core.compiler_lock import global_compiler_lock

    if not global_compiler_lock.is_locked():
        raise Hang(f"over {TRIAL_SECONDS} s")


sys.exit(main())
