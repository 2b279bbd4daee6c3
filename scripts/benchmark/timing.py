"""What a function or a shell command costs."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ASRCRF = f"{shlex.quote(sys.executable)} -m asrcrf"

# A job, our seconds, and what they are compared with: its name and its seconds. CPU time, unless
# the job says otherwise.
Row = tuple[str, float, str, float]

# A process inherits its parent's peak memory, so commands are started by this small one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float  # The peak resident memory of the largest process.


def run(command: str, folder: Path) -> Cost:
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *shell]
    done = subprocess.run(launch, cwd=folder, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:].decode(errors='replace')}")
    return Cost(*map(float, done.stdout.split()))


def least_cpu(function: Callable[[], object], repeats: int = 3) -> float:
    """The best of some calls, which leaves out compiling and cold caches."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)
