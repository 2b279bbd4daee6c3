"""The least that any command can take, beside all that Kaldi needs for one utterance."""

import shutil
from collections.abc import Iterator

from scripts.benchmark.jobs import IMPORTING, steady
from scripts.benchmark.timing import ASRCRF, PYTHON, Bench, Row

_COMMANDS = {
    "Floor: an empty Python process": f"{PYTHON} -c pass",
    "Floor: `import numpy`": IMPORTING % "numpy",
    "Floor: `import numba`": IMPORTING % "numba",
    "`asrcrf --help`": f"{ASRCRF} --help",
}


def measure(bench: Bench) -> Iterator[Row]:
    (bench.folder / "one").write_text("u [ 1 2 3 ]\n")
    for job, command in _COMMANDS.items():
        row = Row(job, steady(command, bench.folder))
        if shutil.which("copy-feats"):
            kaldi = steady("copy-feats ark:one ark:copy", bench.folder)
            row = row._replace(peer="Kaldi's `copy-feats`", theirs=kaldi)
        yield row
