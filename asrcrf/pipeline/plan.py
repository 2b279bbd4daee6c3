"""A checked recipe: a graph of steps, with every variable, group and preset resolved."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrcrf.stages.declaration import Stage


@dataclass(frozen=True)
class Output:
    step: "Step"
    name: str

    @property
    def kind(self) -> str:
        return self.step.stage.outputs[self.name]

    def __str__(self) -> str:
        return f"{self.step.name}.{self.name}" if self.name else self.step.name


@dataclass(frozen=True)
class Link:
    """One artifact fed to an input. `label` is its name or place, if the input takes several."""

    input: str
    label: str
    source: Output | Path

    def __str__(self) -> str:
        return f"{self.input}[{self.label}]" if self.label else self.input


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    name: str
    stage: Stage
    links: tuple[Link, ...]
    values: Mapping[str, Any]  # Every option, defaults included.

    def parents(self) -> Iterator["Step"]:
        return (link.source.step for link in self.links if isinstance(link.source, Output))


@dataclass(frozen=True)
class System:
    model: Output
    scores: Mapping[str, Output]  # By set.

    def steps(self) -> list[Step]:
        return lineage(output.step for output in (self.model, *self.scores.values()))


@dataclass(frozen=True)
class Plan:
    systems: Mapping[str, System]
    outputs: Mapping[str, Output]


def lineage(steps: Iterable[Step]) -> list[Step]:
    """The steps and all that they need, each after its parents."""
    ordered: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in ordered:
            for parent in step.parents():
                visit(parent)
            ordered[step] = None

    for step in steps:
        visit(step)
    return list(ordered)
