"""One function for each fault. It raises AssertionError unless the command comes through."""

import itertools
import os
import resource
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil

from scripts.fault_trials.processes import Command, Outcome, before_each_change, require
from scripts.fault_trials.subjects import Subject, require_tidy, temporary_files

SMALL_DISK_BYTES = 200_000_000  # No larger one is ever filled.
_CLUSTER = "--cluster=local:2"


@dataclass(frozen=True)
class Trial:
    """`point`, from 0 to 1, is how far into the run the fault falls."""

    subject: Subject
    folder: Path
    number: int
    point: float
    random: Random

    def start(self, *more: str) -> Command:
        self._start_afresh()
        return Command([*self.subject.arguments(self.folder), *more], fresh=bool(more))

    def start_until_change(self, act: Callable[[], object]) -> Command:
        """The command calls `act` just before one of its changes to the file system."""
        numbers, chosen = itertools.count(), int(self.point * self.subject.changes)

        def arm() -> None:
            before_each_change(lambda: next(numbers) == chosen and act())

        self._start_afresh()
        return Command(self.subject.arguments(self.folder), arm)

    def signal_in_time(self, number: signal.Signals) -> Outcome:
        """Signal the whole group, as a terminal and a queue do. If too late, try sooner."""
        for attempt in itertools.count():
            command = self.start()
            time.sleep(0.02 + self.point * self.subject.seconds * 0.7**attempt)
            with suppress(ProcessLookupError):
                os.killpg(command.pid, number)
            if (outcome := command.finish()).status != 0 or attempt == 10:
                break
        require(outcome.status == -number, f"{number.name} gave {outcome}")
        return outcome

    def require_recovery(self, outcome: Outcome) -> None:
        self.subject.require_whole(self.folder)
        self.subject.require_recovery(self.folder, outcome.messages)

    def _start_afresh(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.subject.lay_out(self.folder)


def kill_at_change(trial: Trial) -> None:
    outcome = trial.start_until_change(_kill_self).finish()
    require(outcome.status == -signal.SIGKILL, f"the kill missed: {outcome}")
    trial.require_recovery(outcome)


def kill_in_time(trial: Trial) -> None:
    trial.require_recovery(trial.signal_in_time(signal.SIGKILL))


def interrupt(trial: Trial) -> None:
    number = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP][trial.number % 3]
    trial.require_recovery(trial.signal_in_time(number))


def full_disk(trial: Trial) -> None:
    """A small disk is really filled. On any other, the system is told to refuse every write."""
    ballast = trial.folder.with_name("ballast")

    def fill() -> None:
        if shutil.disk_usage(ballast.parent).total > SMALL_DISK_BYTES:
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            return
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass

    outcome = trial.start_until_change(fill).finish()
    ballast.unlink(missing_ok=True)
    if outcome.status == 0:  # All that mattered had been written.
        trial.subject.require_results(trial.folder)
    else:
        require(outcome.status == 1 and "make room" in outcome.messages, f"it gave {outcome}")
        require_tidy(trial.folder)
    trial.require_recovery(outcome)


def damage(trial: Trial) -> None:
    """Harm a few files of a finished run, as a power cut or a careless user might."""
    shutil.copytree(trial.subject.undisturbed, trial.folder)
    time.sleep(2.1)  # So that the next run remembers the digests, and must not trust them after.
    trial.subject.require_recovery(trial.folder)
    for pattern in ("cache/**/*", ".asrcrf/**/*.json", "models/**/*", "*.*"):
        files = sorted(filter(Path.is_file, trial.folder.glob(pattern)))
        for path in trial.random.sample(files, min(len(files), trial.random.randint(1, 4))):
            # Without its receipt a file is taken for the user's, and the run refuses to start.
            _harm(path, trial.random, may_delete=path.parent.name != "receipts")
    trial.subject.require_recovery(trial.folder, tolerated=r"\.edited-\d")


def damaged_checkpoint(trial: Trial) -> None:
    def checkpoints() -> list[Path]:
        return list(trial.folder.glob("*.asrcrf/checkpoints/**/*.safetensors"))

    def die_if_any() -> None:
        if checkpoints():
            _kill_self()

    trial.subject.lay_out(trial.folder)
    outcome = Command(
        trial.subject.arguments(trial.folder), lambda: before_each_change(die_if_any)
    ).finish()
    (checkpoint,) = checkpoints()
    _harm(checkpoint, trial.random, may_delete=False)
    trial.require_recovery(outcome)


def second_run(trial: Trial) -> None:
    """The first is paused, so that the second surely meets it."""
    first = trial.start_until_change(lambda: os.kill(os.getpid(), signal.SIGSTOP))
    first.wait_for(lambda: psutil.Process(first.pid).status() == psutil.STATUS_STOPPED)
    at_work = temporary_files(trial.folder)  # Else it may not have the lock yet, or any more.
    try:
        second = Command(trial.subject.arguments(trial.folder)).finish()
    finally:
        os.kill(first.pid, signal.SIGCONT)
        outcome = first.finish()
    require(outcome.status == 0, f"the first run gave {outcome}")
    refused = second.status == 1 and "wait for it to end" in second.messages
    require(refused or (second.status == 0 and not at_work), f"the second run gave {second}")
    trial.subject.require_results(trial.folder)


def kill_worker(trial: Trial) -> None:
    command = _start_on_cluster(trial)
    workers = [each for each in command.group() if "spawn_main" in " ".join(each.cmdline())]
    require(len(workers) == 2, f"expected two workers, not {workers}")
    trial.random.choice(workers).kill()
    outcome = command.finish()
    require(outcome.status == 0, f"the run gave {outcome}")
    trial.subject.require_results(trial.folder)


def stop_cluster(trial: Trial) -> None:
    """The workers must go too, whether or not the signal reaches them."""
    command = _start_on_cluster(trial)
    number = [signal.SIGINT, signal.SIGKILL, signal.SIGTERM][trial.number % 3]
    (os.kill if number == signal.SIGKILL else os.killpg)(command.pid, number)
    outcome = command.finish()
    require(outcome.status == -number, f"{number.name} gave {outcome}")
    trial.require_recovery(outcome)


def _start_on_cluster(trial: Trial) -> Command:
    """Return once the run has reached a stage that uses the workers."""
    stages = ["raw-dev", "hmm", "hmm-tuned", "hcrf", "hcrf-tuned"]
    log = trial.folder / f"logs/{stages[int(trial.point * len(stages))]}.log"
    command = trial.start(_CLUSTER)
    if not command.wait_for(log.exists):
        raise AssertionError(f"the run ended early: {command.finish()}")
    time.sleep(trial.random.uniform(0, 0.3))
    return command


def _kill_self() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def _harm(path: Path, random: Random, may_delete: bool) -> None:
    """The file keeps its time, and after a flipped bit or zeros its size too."""
    content, status = bytearray(path.read_bytes() or b" "), path.stat()
    place = random.randrange(len(content))
    match random.choice(["flip", "flip", "zeros", "cut", "empty", "delete"][: 5 + may_delete]):
        case "flip":
            content[place] ^= 1 << random.randrange(8)
        case "zeros":
            content[place:] = bytes(len(content) - place)
        case "cut":
            del content[place:]
        case "empty":
            content.clear()
        case "delete":
            path.unlink()
            return
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


_ALL = ("new run", "changed run", "new run", "command")
# Each fault, the subjects that take turns at it, and the trials in a full campaign.
FAULTS: dict[str, tuple[Callable[[Trial], None], tuple[str, ...], int]] = {
    "kill-at-change": (kill_at_change, _ALL, 60),
    "kill-in-time": (kill_in_time, _ALL, 20),
    "interrupt": (interrupt, _ALL, 20),
    "full-disk": (full_disk, _ALL, 40),
    "damage": (damage, ("new run",), 20),
    "damaged-checkpoint": (damaged_checkpoint, ("changed run", "command"), 10),
    "second-run": (second_run, _ALL, 8),
    "kill-worker": (kill_worker, ("new run",), 3),
    "stop-cluster": (stop_cluster, ("new run",), 3),
}
