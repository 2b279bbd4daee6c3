"""What the parts share: tables of commands run on a tiny and a large input, and trained models."""

import json
import math
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from scripts.benchmark.timing import ASRCRF, PYTHON, Bench, Cost, Row, run

# The least that a process with some module can take.
IMPORTING = f"{PYTHON} -c 'import gc, os; gc.disable(); import %s; os._exit(0)'"
_CORPORA = {
    "an4": "an4",
    "phones": "librispeech-small",
    "timit": "timit-sample",
    "mandarin": "mandarin-aishell",
}


class Job(NamedTuple):
    ours: str  # The arguments of `asrcrf`.
    theirs: str = ""  # A shell command. Without one, the baseline is the length of the speech.
    title: str = ""  # By default, our subcommand.
    peer: str = "Kaldi"


class Inputs(NamedTuple):
    """Every size of input has the same file names, in a folder of its own."""

    label: str
    folder: Path
    speech: float = math.nan  # In seconds.


def alike(command: str, title: str = "") -> Job:
    """A job that Kaldi spells as we do."""
    return Job(command, command, title)


def compare(jobs: Iterable[Job], *sizes: Inputs) -> Iterator[Row]:
    for job in jobs:
        ours, title = f"{ASRCRF} {job.ours} --jobs=1", job.title or f"`{job.ours.split()[0]}`"
        for label, folder, speech in sizes:
            row = Row(f"{title}, {label}", steady(ours, folder))
            if job.theirs and shutil.which(job.theirs.split()[0]):
                yield row._replace(peer=job.peer, theirs=steady(job.theirs, folder, False))
            else:
                yield row if math.isnan(speech) else in_real_time(row.job, row.ours, speech)


def steady(command: str, folder: Path, compiles: bool = True) -> Cost:
    """The better of two runs, if the first was short or may have compiled kernels."""
    command = f"{{ {command}; }} > /dev/null"
    cost = run(command, folder)
    return min(cost, run(command, folder)) if compiles or cost.cpu < 2 else cost


def in_real_time(job: str, cost: Cost, speech: float) -> Row:
    return Row(job, cost, "real time", Cost(speech))


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.2g} h"
    return f"{seconds / 60:.0f} min" if seconds >= 60 else f"{seconds:.0f} s"


def link(folder: Path, targets: Mapping[str, Path]) -> None:
    """Give files short names in `folder`, so that commands need no quoting."""
    folder.mkdir(exist_ok=True)
    for name, target in targets.items():
        (folder / name).symlink_to(target)


def time_recipe(bench: Bench, recipe: str, system: str, jobs: int = 1) -> tuple[Cost, Path]:
    """Run from audio to one system's result, in a new folder that is kept for `trained`."""
    out = bench.kept / f"timed-{system}-{jobs}" / recipe
    shutil.rmtree(out, ignore_errors=True)
    return run(f"{recipe_command(bench, recipe, system, out)} --jobs {jobs}", bench.folder), out


def recipe_command(bench: Bench, recipe: str, system: str, out: Path) -> str:
    recipe = "timit" if bench.quick else recipe
    corpus = bench.corpus(_CORPORA[recipe])
    splits = [f"splits={corpus / 'splits.tsv'}"] if recipe == "timit" else []
    arguments = [recipe, f"corpus={corpus}", *splits, "--system", system, "--out", str(out)]
    return f"{ASRCRF} run {shlex.join(arguments)}"


def hypotheses(run_folder: Path) -> list[bytes]:
    rows = json.loads((run_folder / "results.json").read_bytes())
    return [(run_folder / row["hyp"]).read_bytes() for row in rows]


def has_corpus(bench: Bench, recipe: str) -> bool:
    return bench.corpus(_CORPORA[recipe]).is_dir()


def trained(bench: Bench, recipe: str, system: str) -> Path:
    """A model from any run under the work folder. It is trained only if there is none."""
    found = min(bench.work.glob(f"*/{recipe}/models/{system}"), default=None)
    return found or time_recipe(bench, recipe, system)[1] / "models" / system
