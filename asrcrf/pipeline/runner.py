"""Run a plan: each step that the cache lacks, one after another, each on all the threads."""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asrcrf import __version__, curves, parallel
from asrcrf.errors import InputError
from asrcrf.pipeline import cache, pruning, report, results
from asrcrf.pipeline.cache import Cache, output_path
from asrcrf.pipeline.plan import Plan, Step, lineage
from asrcrf.pipeline.summary import Summary, summarise
from asrcrf.pipeline.workspace import Workspace
from asrcrf.spool import scratch_space
from asrcrf.stages.artifacts import codec_of
from asrcrf.stages.settings import spell
from asrcrf.training import checkpoints

logger = logging.getLogger(__name__)

_REUSED = "reused (same code, options and inputs)"


def run_plan(
    plan: Plan,
    folder: Path,
    command: Sequence[str],
    system: str | None = None,
    say: Callable[[str], None] = logger.info,
) -> Summary:
    """Bring `folder` up to date, and sum up all that its results.json lists.

    `command`, the recipe's name and its assignments, heads the report. With `system`, only what
    that system needs is run. `say` hears what each step does and why.
    """
    workspace = Workspace(folder)
    batches = _batches(plan, system)
    steps = lineage(step for batch in batches for step in batch)
    places = [cache.FOLDER, report.PLACE, *map(_log_place, steps), *results.places(plan)]
    with workspace.opened(places):
        runner = _Runner(workspace, steps, say)
        before = results.listed_systems(workspace)
        rows: list[results.Row] = []

        def reported() -> Summary:
            summary = summarise(command, plan, rows, runner.cache, workspace)
            report.bring_up_to_date(summary, workspace)
            return summary

        try:
            with pruning.noting_use(plan, runner.cache, workspace):
                for batch in batches:
                    for step in batch:
                        runner.bring_up_to_date(step)
                    rows = results.publish(plan, runner.cache, workspace)
        except Exception:
            if rows:  # The page must not fall behind results.json.
                with suppress(OSError):
                    reported()
            raise
        else:
            summary = reported()
        finally:
            runner.cache.save_notes()
    if stale := before - {row["system"] for row in rows}:
        logger.warning(
            "results.json no longer lists %s, made with other settings, inputs or code than "
            "these; run without --system to bring every system up to date",
            ", ".join(sorted(stale)),
        )
    return summary


def rehearse(plan: Plan, folder: Path, system: str | None = None) -> Iterator[str]:
    """Say what `run_plan` would do with each step, and write nothing."""
    store = Cache(Workspace(folder))
    steps = lineage(step for batch in _batches(plan, system) for step in batch)
    for step in steps:
        action = _REUSED if store.find(step) else f"would run ({store.why_missing(step)})"
        yield f"{_heading(step, steps)} {action}"


def _batches(plan: Plan, wanted: str | None) -> list[list[Step]]:
    """The steps of each system, so that its results are out before the next system starts."""
    batches = [system.steps() for name, system in plan.systems.items() if wanted in (None, name)]
    if wanted is None and plan.outputs:
        batches.append(lineage(output.step for output in plan.outputs.values()))
    return list(map(_features_first, batches))


def _features_first(steps: list[Step]) -> list[Step]:
    """Faults in the audio of any set then show before training starts."""
    features = (step for step in steps if "FeatureStream" in step.stage.outputs.values())
    return lineage([*sorted(features, key=lambda step: len(lineage([step]))), *steps])


def _heading(step: Step, steps: list[Step]) -> str:
    count = f"{steps.index(step) + 1}/{len(steps)}".rjust(2 * len(str(len(steps))) + 1)
    return f"[{count}] {step.name:{max(len(step.name) for step in steps)}} "


def _log_place(step: Step) -> str:
    return f"logs/{step.name}.log"


class _Runner:
    def __init__(self, workspace: Workspace, steps: list[Step], say: Callable[[str], None]) -> None:
        self.cache = Cache(workspace)
        self._workspace = workspace
        self._steps = steps
        self._say = say
        self._finished: set[Step] = set()

    def bring_up_to_date(self, step: Step) -> None:
        if step in self._finished:
            return
        heading, log = _heading(step, self._steps), self._workspace.claim(_log_place(step))
        started, cpu_at_start = time.monotonic(), _cpu_seconds()
        if entry := self.cache.find(step):
            self._say(f"{heading} {_REUSED}")
            if (entry.folder / cache.LOG).is_file():
                shutil.copyfile(entry.folder / cache.LOG, log)
        else:
            self._say(f"{heading} running ({self.cache.why_missing(step)})")
            resuming = checkpoints.kept_in(
                self._workspace.checkpoints(step.name), lambda: self.cache.key(step)
            )
            with resuming, self._workspace.temporary() as temporary:
                made = temporary / "made"
                made.mkdir()
                with _logging_to(log, step), scratch_space(temporary), curves.kept() as drawn:
                    self._run(step, made)
                (made / cache.CURVES).write_text(json.dumps(drawn), encoding="utf-8")
                shutil.copyfile(log, made / cache.LOG)
                self.cache.store(step, made, lambda: _cpu_seconds() - cpu_at_start)
            self._say(f"{heading} done in {time.monotonic() - started:.1f} s")
        self._finished.add(step)

    def _run(self, step: Step, folder: Path) -> None:
        logger.info("asrcrf %s, op %s", __version__, step.stage.op)
        for name, value in step.values.items():
            logger.info("option %s = %s", name, spell(value))
        loaded: dict[str, dict[str, Any]] = {}
        for link in step.links:
            path = self.cache.path(link.source)
            logger.info("input %s = %s", link, path)
            artifact = codec_of(step.stage.inputs[link.input].kind).load(path)
            loaded.setdefault(link.input, {})[link.label] = artifact
        for name, artifact in step.stage.call(loaded, step.values).items():
            codec_of(step.stage.outputs[name]).save(output_path(folder, name), artifact)


@contextmanager
def _logging_to(path: Path, step: Step) -> Iterator[None]:
    """Send the package's log to `path`, and name the step and its log in a failure."""
    package = logging.getLogger("asrcrf")
    handler = logging.FileHandler(path, "w", encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    level = package.level
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield
    except Exception as error:
        logger.info("failed: %s", error, exc_info=not isinstance(error, InputError))
        error.add_note(f"The stage {step.name} failed; its log is {path}")
        raise
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
        with suppress(OSError):  # Lines that a full disk refused would hide the stage's error.
            handler.close()


def _cpu_seconds() -> float:
    times, workers = os.times(), parallel.cluster.get()
    elsewhere = (
        times.children_user + times.children_system + (workers.cpu_seconds if workers else 0)
    )
    return time.process_time() + elsewhere
