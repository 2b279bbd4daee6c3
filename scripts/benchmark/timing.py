"""What a function or a shell command costs."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ASRCRF = f"{shlex.quote(sys.executable)} -m asrcrf"

# A job, our seconds, and what they are compared with: its name and its seconds. CPU time, unless
# the job says otherwise.
Row = tuple[str, float, str, float]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float  # The peak resident memory of the largest process.


def run(command: str, folder: Path) -> Cost:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        with subprocess.Popen(shell, cwd=folder, stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-2000:].decode(errors='replace')}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def least_cpu(function: Callable[[], object], repeats: int = 3) -> float:
    """The best of some calls, which leaves out compiling and cold caches."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)
