"""Finished steps, stored under a key made of their op, code, options and inputs' contents."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrcrf.pipeline.digests import Digests, digest_of
from asrcrf.pipeline.plan import Link, Output, Step
from asrcrf.pipeline.workspace import Workspace, read_notes
from asrcrf.stages.artifacts import codec_name, codec_of
from asrcrf.stages.declaration import Stage
from asrcrf.stages.settings import paths_in, spell

FOLDER = "cache"
LOG = "log.txt"
CURVES = "curves.json"
_RECORD = "record.json"


@dataclass(frozen=True)
class Record:
    cpu_seconds: float
    digests: dict[str, str]  # Of each output, with the files that it refers to.
    refers_to: dict[str, list[str]]


@dataclass(frozen=True)
class Entry:
    folder: Path
    record: Record


def output_path(folder: Path, name: str) -> Path:
    return folder / (name or "output")


def code_digest(digests: Digests, stage: Stage) -> str:
    kinds = [*stage.outputs.values(), *(wanted.kind for wanted in stage.inputs.values())]
    codecs = [codec_name(kind).partition(":")[0] for kind in kinds]
    return digests.of_code([stage.function.__module__, *codecs])


def option_digest(digests: Digests, value: Any) -> str:
    if paths := paths_in(value):
        return spell(tuple(map(digests.of_path, paths)))
    return repr(value)


class Cache:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._digests = workspace.digests
        self._entries: dict[Step, Entry] = {}
        self._identities: dict[Step, dict[str, str]] = {}
        self._given: dict[tuple[Path, str], str] = {}
        self._code: dict[str, str] = {}
        self._last_run = workspace.recall("identities")

    def find(self, step: Step) -> Entry | None:
        """The step's entry, if it and all those before it are present and intact."""
        if step not in self._entries and all(map(self.find, step.parents())):
            folder = self._folder(step)
            notes = read_notes(folder / _RECORD)
            if notes.get("check") == digest_of(notes.get("record")):
                record = Record(**notes["record"])
                if self._output_digests(folder, record.refers_to) == record.digests:
                    self._entries[step] = Entry(folder, record)
        return self._entries.get(step)

    def entry(self, step: Step) -> Entry:
        """The entry of a step that `find` has found or `store` has stored."""
        return self._entries[step]

    def path(self, source: Output | Path) -> Path:
        if isinstance(source, Path):
            return source
        return output_path(self.entry(source.step).folder, source.name)

    def why_missing(self, step: Step) -> str:
        if waiting := [parent.name for parent in step.parents() if not self.find(parent)]:
            return f"unless {waiting[0]} gives the same as before"
        if self._folder(step).exists():
            return "its cached result is damaged, or the files that it points at changed"
        now, before = self._identity(step), self._last_run.get(step.name)
        if not isinstance(before, dict):
            return "not run before"
        changed = [part for part in {**now, **before} if now.get(part) != before.get(part)]
        if "op" in changed:
            return "op changed"
        return f"{', '.join(changed)} changed" if changed else "its cached result is gone"

    def store(self, step: Step, made: Path, cpu_seconds: Callable[[], float]) -> None:
        """Publish the folder `made`, which holds the step's outputs, by one rename.

        `cpu_seconds` is read after the outputs are hashed, so that it covers that work too.
        """
        refers_to = {
            name: _referred_files(output_path(made, name), kind)
            for name, kind in step.stage.outputs.items()
        }
        refers_to[CURVES] = []
        digests = self._output_digests(made, refers_to)
        record = Record(cpu_seconds(), digests, refers_to)
        fields = dataclasses.asdict(record)
        notes = {"identity": self._identity(step), "record": fields, "check": digest_of(fields)}
        (made / _RECORD).write_text(json.dumps(notes, indent=1), encoding="utf-8")
        self._workspace.claim(FOLDER).mkdir(exist_ok=True)
        folder = self._folder(step)
        with self._workspace.temporary() as discarded:
            if folder.exists():
                folder.rename(discarded / "damaged")
            made.rename(folder)
        self._entries[step] = Entry(folder, record)

    def save_notes(self) -> None:
        """Keep what makes the next run quick, and lets it say what changed."""
        identities = {step.name: self._identity(step) for step in self._entries}
        with suppress(OSError):  # They only save time, and must not hide why a run failed.
            self._workspace.remember("identities", {**self._last_run, **identities})
            self._workspace.remember("digests", self._digests.remembered)

    def key(self, step: Step) -> str:
        return digest_of(self._identity(step))[:20]

    def _folder(self, step: Step) -> Path:
        return self._workspace.folder / FOLDER / f"{step.stage.op}-{self.key(step)}"

    def _identity(self, step: Step) -> dict[str, str]:
        if step not in self._identities:
            self._identities[step] = {
                "op": step.stage.op,
                "code": self._code_digest(step),
                **{
                    f"option {name}": option_digest(self._digests, value)
                    for name, value in step.values.items()
                },
                **{f"input {link}": self._input_digest(step, link) for link in step.links},
            }
            if labels := [str(link) for link in step.links if link.label]:
                self._identities[step]["order of inputs"] = json.dumps(labels)
        return self._identities[step]

    def _code_digest(self, step: Step) -> str:
        stage = step.stage
        if stage.op not in self._code:
            self._code[stage.op] = code_digest(self._digests, stage)
        return self._code[stage.op]

    def _input_digest(self, step: Step, link: Link) -> str:
        source, kind = link.source, step.stage.inputs[link.input].kind
        if isinstance(source, Output):
            return self.entry(source.step).record.digests[source.name]
        if (source, kind) not in self._given:
            self._given[source, kind] = self._digest(source, _referred_files(source, kind))
        return self._given[source, kind]

    def _output_digests(self, folder: Path, refers_to: Mapping[str, list[str]]) -> dict[str, str]:
        return {
            name: self._digest(output_path(folder, name), files)
            for name, files in refers_to.items()
        }

    def _digest(self, path: Path, referred: list[str]) -> str:
        return digest_of([self._digests.listing(path), self._digests.of_files(referred)])


def _referred_files(path: Path, kind: str) -> list[str]:
    """The files outside an artifact that count as part of it."""
    refers_to = codec_of(kind).refers_to
    files = (file.absolute() for file in refers_to(path)) if refers_to else ()
    inside = path.absolute()
    return sorted({str(file) for file in files if not file.is_relative_to(inside)})
