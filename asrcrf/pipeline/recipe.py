"""One recipe file: what its sections may hold."""

import re
from dataclasses import dataclass
from pathlib import Path

from asrcrf.pipeline.document import Blank, Items, Node, Table, Text, expect, read_document

# Names become file names, so they hold no dot or slash.
NAME = re.compile(r"\w[\w-]{0,49}")

_SECTIONS = ("vars", "base", "stages", "set", "systems", "outputs")
_STAGE_KEYS = ("op", "in", "with", "preset", "if")
_GROUP_KEYS = ("use", "with", "if")


@dataclass(frozen=True)
class Variable:
    declared: Text
    default: Node | None  # None if the variable must be given.
    choices: tuple[str, ...] = ()
    help: str = ""


@dataclass(frozen=True)
class Recipe:
    path: Path
    variables: dict[str, Variable]
    base: Table
    stages: dict[str, Table]
    settings: Table
    systems: Table
    outputs: Table


def read_recipe(path: Path) -> Recipe:
    document = read_document(path)
    document.allow_only(_SECTIONS, "section")
    base = document.section("base")
    base.allow_only(("use", "with"), "key")
    variables = named(document.section("vars"))
    return Recipe(
        path,
        {name: _variable(variables.keys[name], node) for name, node in variables.entries.items()},
        base,
        {name: _stage(node) for name, node in named(document.section("stages")).entries.items()},
        document.section("set"),
        named(document.section("systems")),
        named(document.section("outputs")),
    )


def named(table: Table) -> Table:
    """Check that the table's keys can serve as names."""
    for name, key in table.keys.items():
        if not NAME.fullmatch(name):
            raise key.error(f"{name!r} cannot be a name; use up to 50 letters, digits, - and _")
    return table


def _variable(key: Text, node: Node) -> Variable:
    if not isinstance(node, Table):
        return Variable(key, None if isinstance(node, Blank) else node)
    node.allow_only(("default", "choices", "help"), "key")
    choices = expect(node.entries["choices"], Items).items if "choices" in node.entries else ()
    return Variable(
        key,
        node.entries.get("default"),
        tuple(expect(choice, Text).text for choice in choices),
        expect(node.entries["help"], Text).text if "help" in node.entries else "",
    )


def _stage(node: Node) -> Table:
    stage = expect(node, Table)
    stage.allow_only(_GROUP_KEYS if "use" in stage.entries else _STAGE_KEYS, "key")
    if "op" not in stage.entries and "use" not in stage.entries:
        raise stage.error("a stage needs 'op: NAME', or 'use: RECIPE' for a group of stages")
    return stage
