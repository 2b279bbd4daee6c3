"""YAML as untyped text with line numbers.

Nothing is converted here, so `no`, `011` and `1e-3` keep their spelling until the option that
takes them gives them a type.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml

from asrcrf.errors import InputError, UsageError, unknown

MAX_BYTES = 1 << 18
MAX_DEPTH = 20
MAX_VALUES = 20_000

_QUOTE_ADVICE = "put quotes round a value that starts with one of # ! & * @ % or holds ': '"


@dataclass(frozen=True)
class Node:
    file: Path | None  # None for what was typed on the command line.
    line: int

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self.file.parent if self.file else Path()

    def error(self, message: str) -> InputError:
        if self.file is None:
            return UsageError(message)
        return InputError(f"{self.file}, line {self.line}: {message}")


@dataclass(frozen=True)
class Text(Node):
    text: str


@dataclass(frozen=True)
class Blank(Node):
    """A key with nothing after it."""


@dataclass(frozen=True)
class Items(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Table(Node):
    entries: Mapping[str, Node]
    keys: Mapping[str, Text]

    def section(self, key: str) -> "Table":
        """The table under `key`, which is empty if the key is blank or missing."""
        node = self.entries.get(key)
        if node is None or isinstance(node, Blank):
            return Table(self.file, self.line, {}, {})
        return expect(node, Table)

    def allow_only(self, known: Collection[str], what: str) -> None:
        for name, key in self.keys.items():
            if name not in known:
                raise key.error(unknown(what, name, known))


Wanted = TypeVar("Wanted", bound=Node)


def expect(node: Node, wanted: type[Wanted]) -> Wanted:
    if isinstance(node, wanted):
        return node
    if isinstance(node, Blank):
        raise node.error(f"a value is missing; {_QUOTE_ADVICE}")
    names = {Text: "one value", Items: "a list", Table: "'name: value' pairs"}
    found = f"the text {node.text[:60]!r}" if isinstance(node, Text) else names[type(node)]
    raise node.error(f"expected {names[wanted]}, found {found}")


def read_document(path: Path) -> Table:
    with path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too long for a recipe or a preset")
    try:
        return _Builder(path, yaml.parse(content, yaml.SafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "indent with spaces" if "\\t" in str(error.problem) else _QUOTE_ADVICE
        raise Node(path, line).error(f"not valid YAML ({error.problem}); {advice}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} is not YAML text ({reason}); save it as UTF-8") from None


class _Builder:
    """Builds nodes from the parser's events, so that limits apply before the work is done."""

    def __init__(self, path: Path, events: Iterator[yaml.Event]) -> None:
        self.path = path
        self.events = events
        self.values = 0  # As if every alias were written out.
        self.anchors: dict[str | None, tuple[Node, int]] = {}

    def document(self) -> Table:
        documents = [
            self._node(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        if len(documents) != 1:
            raise InputError(f"{self.path} must hold one YAML document, not {len(documents)}")
        return expect(documents[0], Table)

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        here = Node(self.path, event.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise here.error(f"nested more than {MAX_DEPTH} deep")
        if tag := getattr(event, "tag", None):
            raise here.error(f"YAML reads {tag} as a tag, and recipes have none; {_QUOTE_ADVICE}")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise here.error(f"*{event.anchor} names no earlier anchor; {_QUOTE_ADVICE}")
            node, size = self.anchors[event.anchor]
            self._count(size, here)
            return node
        before = self.values
        self._count(1, here)
        node = self._content(event, here.line, depth)
        self.anchors[event.anchor] = (node, self.values - before)
        return node

    def _count(self, values: int, here: Node) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise here.error(f"more than {MAX_VALUES:,} values, counting those behind aliases")

    def _content(self, event: yaml.Event, line: int, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            if found := re.search(r"[\0\ud800-\udfff]", event.value):
                what = "half a surrogate pair" if found[0] != "\0" else "a NUL character"
                raise Node(self.path, line).error(f"a value cannot hold {what}")
            is_blank = not event.value and not event.style
            return Blank(self.path, line) if is_blank else Text(self.path, line, event.value)
        children = []
        while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
            children.append(self._node(child, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(self.path, line, tuple(children))
        keys: dict[str, Text] = {}
        for key in (expect(node, Text) for node in children[::2]):
            if key.text in keys:
                first = keys[key.text].line
                raise key.error(f"duplicate key {key.text!r}, also on line {first}; keep one")
            keys[key.text] = key
        return Table(self.path, line, dict(zip(keys, children[1::2], strict=True)), keys)
