"""The commands that are put on trial, and what each leaves when nothing disturbs it."""

import hashlib
import json
import multiprocessing
import re
import shutil
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path

from asrcrf.cli import main
from asrcrf.stages.corpora import DEMO_FOLDER
from scripts.fault_trials.processes import Command, before_each_change, require

Arguments = Callable[[Path], list[object]]

_RECIPE = Path(__file__).with_name("recipe.yaml")
# The sets overlap, so that a model of so little speech still gives words and lattices to compare.
_SPEAKER, _UTTERANCES = "train01", {"train": 17, "dev": 4}
_NOT_RESULTS = re.compile(r"^(cache|logs|[^/]*\.asrcrf)/|\.asrcrf-contents$")
_TIMES_IN_REPORT = re.compile(rb'spare">[\d.,]+</td>\s*</tr>|[\d.,]+ CPU seconds in .*', re.DOTALL)


class Subject:
    """A command that writes in a folder, which is first a copy of `start` if there is one.

    Attributes:
        changes: how many changes to the file system an undisturbed run makes.
        seconds: how long it takes.
    """

    def __init__(self, arguments: Arguments, undisturbed: Path, start: Path | None = None) -> None:
        self.arguments, self.undisturbed, self._start = arguments, undisturbed, start
        self.lay_out(undisturbed)
        self._before = _results_in(undisturbed)
        count, started = multiprocessing.RawValue("i"), time.monotonic()

        def tally() -> None:
            count.value += 1

        outcome = Command(arguments(undisturbed), lambda: before_each_change(tally)).finish()
        require(outcome.status == 0, outcome.messages)
        self.changes, self.seconds = count.value, time.monotonic() - started
        self._expected = _results_in(undisturbed)
        require(self._expected != self._before, "the comparison does not see new results")

    def lay_out(self, folder: Path) -> None:
        if self._start:
            shutil.copytree(self._start, folder)

    def require_whole(self, folder: Path) -> None:
        """Each folder of results, such as a model, is the old one, the new one or absent."""
        present = _results_in(folder)
        for place in {Path(name).parent for name in present} - {Path()}:
            now, *wholes = (
                {name: digest for name, digest in each.items() if Path(name).parent == place}
                for each in (present, self._before, self._expected)
            )
            require(now in wholes, f"{place} is half written")

    def require_results(self, folder: Path, tolerated: str = "^$") -> None:
        names = {name for name, _ in _results_in(folder).items() ^ self._expected.items()}
        wrong = sorted(name for name in names if not re.search(tolerated, name))
        require(not wrong, f"{wrong} differ from those of an undisturbed run")
        require_tidy(folder)

    def require_recovery(self, folder: Path, earlier: str = "", tolerated: str = "^$") -> None:
        """Repeat the command. No stage may run that the `earlier` messages say was done."""
        status, messages = Command(self.arguments(folder)).finish()
        require(status == 0, f"the rerun ended with status {status}:\n{messages}")
        done = set(re.findall(r"] (\S+) +(?:done|reused)", earlier))
        lost = done & set(re.findall(r"] (\S+) +running", messages))
        require(not lost, f"the finished stages {lost} ran again")
        self.require_results(folder, tolerated)


def temporary_files(folder: Path) -> list[Path]:
    return list(folder.glob("*.asrcrf/temporary/*"))


def require_tidy(folder: Path) -> None:
    require(not temporary_files(folder), f"{temporary_files(folder)} were left behind")


def make_subjects(folder: Path) -> dict[str, Subject]:
    """A recipe in a new folder and over older results, and a command over an older model."""
    corpus = _cut_corpus(folder / "corpus")

    def recipe(out: Path) -> list[object]:
        return ["run", _RECIPE, f"corpus={corpus}", "--out", out, "--jobs=2"]

    older = folder / "older"
    _run_here([*recipe(older), "hcrf.epochs=1"])
    rows = json.loads((older / "results.json").read_bytes())
    require(all(row["rate"] < 50 for row in rows), f"the recipe recognises too little: {rows}")
    hmm = next(older.glob("cache/train-hmm-*/output"))
    frames = max(older.glob("cache/normalise-*/*/frames.bin"), key=lambda path: path.stat().st_size)

    def command(out: Path) -> list[object]:
        options = [f"--lexicon={corpus / 'lexicon.txt'}", "--epochs=4", "--jobs=2"]
        return ["train-hcrf", *options, hmm, corpus / "train", frames.parent, out / "model"]

    _run_here([*command(folder / "older-model"), "--seed=1"])
    return {
        "new run": Subject(recipe, folder / "new"),
        "changed run": Subject(recipe, folder / "changed", older),
        "command": Subject(command, folder / "command", folder / "older-model"),
    }


def _run_here(arguments: list[object]) -> None:
    """In this process, so that its forks find the kernels loaded."""
    with redirect_stderr(log := TextIOWrapper(BytesIO())), redirect_stdout(log):
        status = main(list(map(str, arguments)))
    log.seek(0)
    require(status == 0, log.read())


def _results_in(folder: Path) -> dict[str, str]:
    """A digest of each file that is meant for the user, apart from times."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: hashlib.sha256(_without_times(path)).hexdigest()
        for name, path in files.items()
        if path.is_file() and not _NOT_RESULTS.search(name)
    }


def _without_times(path: Path) -> bytes:
    content = path.read_bytes()
    if path.name == "results.json":
        return json.dumps([row | {"cpu_seconds": 0} for row in json.loads(content)]).encode()
    return _TIMES_IN_REPORT.sub(b"", content) if path.name == "report.html" else content


def _cut_corpus(folder: Path) -> Path:
    for name, count in _UTTERANCES.items():
        (folder / name).mkdir(parents=True)
        shutil.copy(DEMO_FOLDER / "train" / f"{_SPEAKER}.ogg", folder / name)
        for table in ("wav.scp", "segments", "text", "utt2spk"):
            lines = (DEMO_FOLDER / "train" / table).read_text("utf-8").splitlines(keepends=True)
            kept = [line for line in lines if line.startswith(_SPEAKER)][:count]
            (folder / name / table).write_text("".join(kept), "utf-8")
    shutil.copy(DEMO_FOLDER / "lexicon.txt", folder)
    return folder
