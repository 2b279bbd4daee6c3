"""Fit what a recipe says about one stage to that stage's declaration."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from asrcrf.errors import InputError, unknown
from asrcrf.pipeline.document import Items, Node, Table, Text, expect
from asrcrf.pipeline.plan import Link, Output
from asrcrf.pipeline.scope import Value
from asrcrf.stages.artifacts import fits
from asrcrf.stages.declaration import Stage
from asrcrf.stages.settings import REQUIRED, Setting, paths_in

Resolver = Callable[[Value], Output]


class SwitchedOff(Exception):
    """A stage is left out by its `if`, or needs one that is. The argument is the condition."""


def link_inputs(stage: Stage, definition: Value, resolve: Resolver) -> Iterator[Link]:
    given = expect(definition.node, Table).section("in")
    given.allow_only(stage.inputs, f"input of {stage.op}")
    for name, wanted in stage.inputs.items():
        node = given.entries.get(name)
        value = Value(node, definition.scope).follow() if node else None
        if value is None or value.is_empty:
            if wanted.required:
                raise given.error(f"{stage.op} needs the input {name} ({wanted.kind}) under 'in'")
            continue
        for label, member in _members(value, wanted.shape):
            try:
                yield Link(name, label, _source(member, name, wanted.kind, resolve))
            except SwitchedOff:
                if wanted.required:
                    raise


def option_values(
    stage: Stage, definition: Table, given: Iterable[tuple[Text, Value]]
) -> dict[str, Any]:
    """Type each (name, value) in `given`. A later value for an option replaces an earlier one."""
    settings = stage.options.settings
    values = {name: setting.default for name, setting in settings.items()}
    for key, value in given:
        name = key.text.replace("_", "-")
        if name not in settings:
            raise key.error(unknown(f"option of {stage.op}", name, settings))
        followed = value.follow()
        if followed is value or not followed.is_empty:  # A variable not given changes nothing.
            values[name] = _parse(settings[name], followed)
    for name, value in values.items():
        if value is REQUIRED:
            raise definition.error(f"{stage.op} needs the option {name} under 'with'")
    try:
        stage.options.arguments(values)
    except InputError as error:
        raise definition.error(str(error)) from None
    return values


def _members(value: Value, shape: str) -> list[tuple[str, Value]]:
    node, scope = value
    if shape == "mapping":
        return [(name, Value(item, scope)) for name, item in expect(node, Table).entries.items()]
    if shape == "list":
        items = node.items if isinstance(node, Items) else (node,)
        return [(str(place), Value(item, scope)) for place, item in enumerate(items, 1)]
    return [("", value)]


def _source(value: Value, name: str, kind: str, resolve: Resolver) -> Output | Path:
    text = value.text()
    if text.file is None or "/" in text.text:
        path = os.path.expanduser(text.text)  # noqa: PTH111 (Path's raises for ~nobody)
        return _existing(text.folder / path, name, text)
    output = resolve(value)
    if not fits(output.kind, kind):
        raise text.error(f"the input {name} takes {kind}, but {output} gives {output.kind}")
    return output


def _parse(setting: Setting, value: Value) -> Any:
    node, scope = value
    text: str | list[str]
    if isinstance(node, Items):
        text = [Value(item, scope).text().text for item in node.items]
    else:
        text = expect(node, Text).text
    try:
        parsed = setting.parse(text, node.folder)
    except InputError as error:
        raise node.error(str(error)) from None
    for path in paths_in(parsed):
        _existing(path, setting.name, node)
    return parsed


def _existing(path: Path, name: str, mention: Node) -> Path:
    if not path.exists():
        where = f"{mention.file}, line {mention.line}: " if mention.file else ""
        raise InputError(f"{where}{name}: there is no file or folder {path}")
    return path
