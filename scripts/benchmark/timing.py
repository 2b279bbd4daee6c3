"""What a function or a shell command costs, and the rows of the table.

Each part of the benchmark is a module with `measure(bench: Bench) -> Iterator[Row]`.
"""

import ctypes
import math
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

PYTHON = shlex.quote(sys.executable)
ASRCRF = f"{PYTHON} -m asrcrf"

# A process inherits its parent's peak memory, so commands are started by this small one. No
# command can therefore show less than its 11 MB or so.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    """`Cost(60)` states a budget, or the length of the speech."""

    cpu: float
    wall: float = math.nan
    # Peak resident memory: that of a command's largest process, or what a Python call adds.
    megabytes: float = math.nan


class Row(NamedTuple):
    job: str
    ours: Cost
    peer: str = ""  # Or a stated baseline.
    theirs: Cost = Cost(math.nan)
    wall: bool = False  # Whether wall times are compared, and not CPU times.


class Bench(NamedTuple):
    """Where a part works, and at what size."""

    data: Path  # Holds corpora/ and kaldi/.
    work: Path  # Shared by the parts, and kept. Finished runs lie in exp/RECIPE.
    folder: Path  # The part's own, empty at first and removed afterwards.
    quick: bool = False  # Shrink every input, to see only that the part works.

    @property
    def kept(self) -> Path:
        """For what later parts reuse. Shrunken runs stay apart from real ones."""
        return self.work / "quick" if self.quick else self.work

    def corpus(self, name: str) -> Path:
        return self.data / "corpora" / name

    def size(self, usual: int) -> int:
        return max(usual // 20, 1) if self.quick else usual


def in_turn(*costs: Cost) -> Cost:
    """What some commands cost, one after another."""
    cpu, wall, megabytes = zip(*costs, strict=True)
    return Cost(sum(cpu), sum(wall), max(megabytes))


def run(command: str, folder: Path, repeats: int = 1) -> Cost:
    """The best of some runs of a shell command."""
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    launch, costs = [sys.executable, "-S", "-c", _LAUNCHER, *shell], []
    for _ in range(repeats):
        done = subprocess.run(launch, cwd=folder, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)


def call(function: Callable[[], object], repeats: int = 3) -> Cost:
    """The best of some calls, which leaves out compiling, with the last one's memory."""
    times = []
    for left in reversed(range(repeats)):
        if not left:
            ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse freed pages unseen.
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before = _peak_megabytes()
        cpu, wall = time.process_time(), time.perf_counter()
        function()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return Cost(*min(times), _peak_megabytes() - before)


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
