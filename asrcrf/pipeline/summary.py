"""A run as plain data: its rows, where its parts lie, and which of its systems is the best."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from asrcrf.pipeline.cache import Cache
from asrcrf.pipeline.plan import Output, Plan, Step, System, lineage
from asrcrf.pipeline.results import Row
from asrcrf.pipeline.workspace import Workspace

DEV = "dev"
_RECOGNISERS = ("Recognizer", "TwoPass", "Rescorer")


class StageSummary(NamedTuple):
    name: str
    op: str
    cpu_seconds: float
    folder: str


class SystemSummary(NamedTuple):
    """Paths are relative to the run's folder, unless they lie outside it.

    rows        by set
    scores      the path of each set's score
    references  a digest of dev's references, or else of the first set's
    sources     the kind and path of all that the dev score was made from, the nearest first
    channel     of the dev audio, where the recipe chooses one
    """

    name: str
    kind: str
    model: str
    rows: Mapping[str, Row]
    scores: Mapping[str, str]
    references: str
    is_classifier: bool
    sources: Sequence[tuple[str, str]]
    channel: int | None

    @property
    def unit(self) -> str:
        return next(iter(self.rows.values()))["unit"]

    @property
    def is_pretrained(self) -> bool:
        return "pretrained" in self.name.split("-")

    @property
    def is_recogniser(self) -> bool:
        return self.kind in _RECOGNISERS and not self.is_classifier


@dataclass(frozen=True)
class Task:
    """Systems whose errors are comparable: they share a unit and references."""

    systems: Sequence[SystemSummary]

    @property
    def unit(self) -> str:
        return self.systems[0].unit

    @property
    def is_recognition(self) -> bool:
        return self.systems[0].is_recogniser

    @property
    def from_scratch(self) -> list[SystemSummary]:
        return [system for system in self.systems if not system.is_pretrained]

    @property
    def leader(self) -> SystemSummary | None:
        """The system with the fewest errors on dev, from scratch if there is any."""
        return _fewest_errors(self.from_scratch or self.systems)

    @property
    def winners(self) -> dict[str, SystemSummary]:
        """The best recogniser on dev, then the best from scratch if that is another, by title."""
        best = _fewest_errors(self.systems)
        if best is None or not self.is_recognition:
            return {}
        if self.leader is None or self.leader is best:
            return {"best on dev": best}
        return {"best on dev": best, "best from scratch": self.leader}


@dataclass(frozen=True)
class Summary:
    """`command` is the recipe's name, and then the assignments that it was given."""

    command: Sequence[str]
    systems: Sequence[SystemSummary]
    stages: Sequence[StageSummary]

    @property
    def rows(self) -> list[Row]:
        return [row for system in self.systems for row in system.rows.values()]

    @property
    def tasks(self) -> list[Task]:
        """Recognition comes first."""
        groups: dict[object, list[SystemSummary]] = {}
        for system in sorted(self.systems, key=lambda system: not system.is_recogniser):
            key = system.unit, system.references, system.is_recogniser
            groups.setdefault(key, []).append(system)
        return list(map(Task, groups.values()))

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> Self:
        """Undo `dataclasses.asdict` and a trip through JSON."""
        systems = [SystemSummary(*fields) for fields in notes["systems"]]
        return cls(notes["command"], systems, [StageSummary(*each) for each in notes["stages"]])


def summarise(
    command: Sequence[str], plan: Plan, rows: list[Row], cache: Cache, workspace: Workspace
) -> Summary:
    """Cover every system that has `rows`, and every named output that is up to date."""

    def place(path: Path) -> str:
        path, folder = path.absolute(), workspace.folder.absolute()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def of_system(name: str, system: System) -> SystemSummary:
        own = {row["set"]: row for row in rows if row["system"] == name}
        score = system.scores[DEV if DEV in own else next(iter(own))]
        steps = list(_nearest_first(score.step))
        sources = (
            (_kind(step, link.input, link.source), place(cache.path(link.source)))
            for step in steps
            for link in step.links
        )
        channel = next((step.values["channel"] for step in steps if "channel" in step.values), -1)
        return SystemSummary(
            name,
            system.model.kind,
            place(cache.path(system.model)),
            own,
            {set_name: place(cache.path(system.scores[set_name])) for set_name in own},
            workspace.digests.of_path(cache.path(score) / "ref.txt"),
            score.step.stage.op == "score-segments",
            list(dict.fromkeys(sources)),
            None if channel in (None, -1) else channel,
        )

    def of_stage(step: Step) -> StageSummary:
        entry = cache.entry(step)
        return StageSummary(step.name, step.stage.op, entry.record.cpu_seconds, place(entry.folder))

    systems = {row["system"]: plan.systems[row["system"]] for row in rows}
    ends = [step for system in systems.values() for step in system.steps()]
    ends += [output.step for output in plan.outputs.values() if cache.find(output.step)]
    summaries = [of_system(name, system) for name, system in systems.items()]
    return Summary(command, summaries, list(map(of_stage, lineage(ends))))


def _fewest_errors(systems: Iterable[SystemSummary]) -> SystemSummary | None:
    """The earlier system wins a tie. Recipes list the simpler ones first."""
    scored = (system for system in systems if DEV in system.rows and system.rows[DEV]["tokens"])
    return min(scored, key=lambda system: system.rows[DEV]["errors"], default=None)


def _nearest_first(last: Step) -> Iterator[Step]:
    seen, pending = {last}, deque([last])
    while pending:
        yield (step := pending.popleft())
        parents = [parent for parent in dict.fromkeys(step.parents()) if parent not in seen]
        seen.update(parents)
        pending += parents


def _kind(step: Step, input_name: str, source: Output | Path) -> str:
    return source.kind if isinstance(source, Output) else step.stage.inputs[input_name].kind
