"""Turn a recipe, its bases and its groups into a plan, checking all of it on the way."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from asrcrf.errors import InputError, UsageError, unknown
from asrcrf.pipeline.document import Table, Text, expect, read_document
from asrcrf.pipeline.plan import Output, Plan, Step, System
from asrcrf.pipeline.recipe import named, read_recipe
from asrcrf.pipeline.scope import Namespace, Scope, Value
from asrcrf.pipeline.shelves import PRESETS, RECIPES
from asrcrf.pipeline.wiring import SwitchedOff, link_inputs, option_values
from asrcrf.stages.declaration import Stage, stage_of
from asrcrf.stages.plugins import STAGES, find_plugin
from asrcrf.stages.registry import OPS, op_names

MAX_STAGES = 2000
MAX_DEFINITIONS = 20_000  # Those of a group count each time that it is used.


def plan_recipe(recipe: str, assignments: Mapping[str, str], system: str | None = None) -> Plan:
    """Plan a shipped recipe or a file.

    `assignments` holds variables, and options named as STAGE.OPTION. `system`, if given, is checked
    to be among the plan's.
    """
    path = RECIPES.find(Text(None, 0, recipe))
    try:
        return _Planner(path, assignments).plan(system)
    except RecursionError:
        raise InputError(f"{path}: stages, groups or variables are chained too deep") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read {error.filename}: {error.strerror}") from None


class _Planner:
    def __init__(self, path: Path, assignments: Mapping[str, str]) -> None:
        # A group may be used a thousand times.
        self.read, self.find, self.real = (
            cache(read_recipe),
            cache(RECIPES.find),
            cache(Path.resolve),
        )
        self.stage_named = cache(_stage_named)
        self.made: dict[str, Step | Namespace | SwitchedOff] = {}
        self.under_way: list[str] = []
        self.overrides: dict[str, list[tuple[Text, Value]]] = {}
        self.scopes: list[Scope] = []
        self.definitions = 0
        self.top = Namespace("")
        root = Scope(self.read(path), self.top, None, {}, assignments)
        self._enter(root)
        variables = [
            name
            for scope in self.scopes
            for name in scope.recipe.variables
            if name not in scope.bindings
        ]
        for name, text in assignments.items():
            if "." in name:
                self._override(self.top, Text(None, 0, name), Value(Text(None, 0, text), root))
            elif name not in variables:
                raise UsageError(f"{path.name}: {unknown('variable', name, variables)}")

    def plan(self, wanted_system: str | None) -> Plan:
        self._check(self.top)
        steps = {name: made for name, made in self.made.items() if not isinstance(made, Namespace)}
        for name, ((key, _), *_) in self.overrides.items():
            if not any(_matches(step, name) for step in steps):
                raise key.error(unknown("stage", name, steps))
        if wanted_system is not None and wanted_system not in self.top.systems:
            raise UsageError(unknown("system", wanted_system, self.top.systems))

        systems, outputs = {}, {}
        for name, value in self.top.systems.items():
            try:
                systems[name] = self._system(value)
            except SwitchedOff as condition:
                if name == wanted_system:
                    raise UsageError(f"the system {name} runs only if {condition} is set") from None
        for name, value in self.top.outputs.items():
            with contextlib.suppress(SwitchedOff):
                outputs[name] = self._output(value)
        if not self.top.systems and not self.top.outputs:
            every = (
                Output(step, name)
                for step in steps.values()
                if isinstance(step, Step)
                for name in step.stage.outputs
            )
            outputs = {str(output): output for output in every}
        if not systems and not outputs:
            raise InputError(f"{self.scopes[0].recipe.path} has no stages to run")
        return Plan(systems, outputs)

    def _enter(self, scope: Scope) -> None:
        """Add the definitions of a recipe's bases, and then its own, to its namespace."""
        self.scopes.append(scope)
        recipe, names = scope.recipe, scope.names
        if recipe.base.entries:
            self._include(recipe.base, scope, names, scope.typed)
        for definitions, nodes in (
            (names.stages, recipe.stages),
            (names.systems, recipe.systems.entries),
            (names.outputs, recipe.outputs.entries),
        ):
            definitions.update({name: Value(node, scope) for name, node in nodes.items()})
            self.definitions += len(nodes)
        self.definitions += len(recipe.settings.keys)
        if self.definitions > MAX_DEFINITIONS:
            raise InputError(
                f"{self.scopes[0].recipe.path} has over {MAX_DEFINITIONS:,} stages, settings, "
                "systems and outputs, counting those of its groups; split it"
            )
        for name, key in recipe.settings.keys.items():
            self._override(names, key, Value(recipe.settings.entries[name], scope))

    def _include(
        self, definition: Table, caller: Scope, names: Namespace, typed: Mapping[str, str]
    ) -> None:
        if "use" not in definition.entries:
            raise definition.error("name the recipe to build on, with 'use: RECIPE'")
        path = self.find(Value(definition.entries["use"], caller).text())
        outer: Scope | None = caller
        while outer:
            if self.real(outer.recipe.path) == self.real(path):
                raise definition.error(f"{path} includes itself")
            outer = outer.caller
        recipe, bindings = self.read(path), definition.section("with")
        bindings.allow_only(recipe.variables, f"variable of {path.name}")
        self._enter(Scope(recipe, names, caller, bindings.entries, typed))

    def _override(self, names: Namespace, key: Text, value: Value) -> None:
        stage, _, option = key.text.rpartition(".")
        if not stage:
            raise key.error(f"write {key.text!r} as STAGE.OPTION")
        override = (dataclasses.replace(key, text=option), value)
        earlier = self.overrides.setdefault(names.prefix + stage, [])
        if len(self.overrides) > MAX_STAGES:
            raise key.error(f"the recipe sets options of more than {MAX_STAGES:,} stages")
        # A group is entered after the recipe that uses it, whose word must still be the last.
        outer = [item for item in earlier if item[1].scope.names is not names]
        earlier.insert(len(earlier) - len(outer), override)

    def _check(self, names: Namespace) -> None:
        """Make every stage, needed or not, so that no mistake waits for a later run."""
        for name, (node, _) in names.stages.items():
            with contextlib.suppress(SwitchedOff):
                made = self._stage(names, Text(node.file, node.line, name))
                if isinstance(made, Namespace):
                    self._check(made)

    def _stage(self, names: Namespace, mention: Text) -> Step | Namespace:
        if mention.text not in names.stages:
            problem = unknown("stage", mention.text, names.stages)
            raise mention.error(f"{problem} (a file's path needs a slash, as in ./FILE)")
        name = names.prefix + mention.text
        if name in self.under_way:
            circle = [*self.under_way[self.under_way.index(name) :], name]
            raise mention.error(f"stages form a cycle: {' needs '.join(circle)}")
        if len(self.made) > MAX_STAGES:
            raise mention.error(f"the recipe has more than {MAX_STAGES:,} stages")
        if name not in self.made:
            self.under_way.append(name)
            try:
                self.made[name] = self._make(name, names.stages[mention.text])
            except SwitchedOff as condition:
                self.made[name] = condition
            self.under_way.pop()
        if isinstance(made := self.made[name], SwitchedOff):
            raise made
        return made

    def _make(self, name: str, value: Value) -> Step | Namespace:
        definition, scope = expect(value.node, Table), value.scope
        condition = definition.entries.get("if")
        if condition and Value(condition, scope).text().text.lower() in ("", "false"):
            raise SwitchedOff(condition.text if isinstance(condition, Text) else f"{name}'s 'if'")
        if "use" in definition.entries:
            group = Namespace(f"{name}.")
            self._include(definition, scope, group, {})
            return group
        stage = self.stage_named(Value(definition.entries["op"], scope).text())
        links = tuple(link_inputs(stage, value, self._output))
        given = list(_written_options(definition, scope))
        for pattern in sorted(self.overrides, key=lambda pattern: pattern == name):
            given += self.overrides[pattern] if _matches(name, pattern) else []
        return Step(name, stage, links, option_values(stage, definition, given))

    def _lookup(self, value: Value) -> Output | Mapping[str, Value]:
        """What `stage` or `stage.output` names: one output, or all those of a group."""
        value = value.follow()
        reference = expect(value.node, Text)
        name, _, output = reference.text.partition(".")
        made = self._stage(value.scope.names, dataclasses.replace(reference, text=name))
        known = made.outputs if isinstance(made, Namespace) else made.stage.outputs
        if isinstance(made, Namespace) and not output:
            return made.outputs
        if output in known:
            if isinstance(made, Namespace):
                return self._output(made.outputs[output])
            return Output(made, output)
        if "" in known:
            raise reference.error(f"{name} has one output; write just {name!r}")
        choices = [f"{name}.{output}" for output in known]
        raise reference.error(unknown("output", reference.text, choices))

    def _output(self, value: Value) -> Output:
        found = self._lookup(value)
        if not isinstance(found, Output):
            group = value.text()
            choices = ", ".join(f"{group.text}.{name}" for name in found)
            raise group.error(f"{group.text} is a group; name one of its outputs: {choices}")
        return found

    def _system(self, value: Value) -> System:
        node, scope = value.follow()
        if isinstance(node, Table):
            parts: object = {name: Value(part, scope) for name, part in named(node).entries.items()}
        else:
            parts = self._lookup(value)
        if not isinstance(parts, dict) or "model" not in parts:
            raise node.error("a system is {model: ..., SET: ...}, or a group with such outputs")
        model, scores = self._output(parts["model"]), {}
        for name, part in parts.items():
            if name != "model":
                with contextlib.suppress(SwitchedOff):  # A system can do without a set.
                    scores[name] = self._output(part)
        for name, score in scores.items():
            if score.kind != "Score":
                raise parts[name].node.error(f"{name} must be a Score, but {score} is {score.kind}")
        return System(model, scores)


def _stage_named(op: Text) -> Stage:
    if op.text not in op_names():
        raise op.error(unknown("op", op.text, op_names()))
    find_plugin(STAGES, op.text, OPS)  # A name that is defined twice is an error.
    return stage_of(op.text)


def _matches(stage: str, pattern: str) -> bool:
    """`*.hmm` is the stage hmm wherever it is: at the top, or in any group."""
    return stage == pattern or (pattern.startswith("*.") and f".{stage}".endswith(pattern[1:]))


def _written_options(definition: Table, scope: Scope) -> Iterator[tuple[Text, Value]]:
    """A stage's preset, and then its `with`."""
    tables = [definition.section("with")]
    if "preset" in definition.entries:
        preset = Value(definition.entries["preset"], scope).text()
        if preset.text:
            tables.insert(0, read_document(PRESETS.find(preset)))
    for table in tables:
        for name, node in table.entries.items():
            yield table.keys[name], Value(node, scope)
