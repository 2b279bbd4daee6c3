"""A recipe in use: its variables bound to values, and the stages that its names refer to."""

import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

from asrcrf.errors import UsageError, unknown
from asrcrf.pipeline.document import Node, Table, Text, expect
from asrcrf.pipeline.recipe import Recipe

_VARIABLE = re.compile(r"\$([\w-]+)([./].*)?")


class Value(NamedTuple):
    """A node, with the scope in which its names mean something."""

    node: Node
    scope: "Scope"

    def follow(self) -> "Value":
        """Replace a variable or a choice by what it stands for."""
        node, scope = self
        if isinstance(node, Text) and node.file and (match := _VARIABLE.fullmatch(node.text)):
            value = scope.variable(match[1], node)
            if not match[2] or value.is_empty:
                return value
            start = expect(value.node, Text)
            return Value(dataclasses.replace(start, text=start.text + match[2]), value.scope)
        if isinstance(node, Table) and len(node.keys) == 1:
            (key,) = node.keys.values()
            if key.text.startswith("$"):
                cases, chosen = node.section(key.text), Value(key, scope).text()
                if chosen.text not in cases.entries:
                    raise key.error(unknown(f"value of {key.text}", chosen.text, cases.entries))
                return Value(cases.entries[chosen.text], scope).follow()
        return self

    def text(self) -> Text:
        return expect(self.follow().node, Text)

    @property
    def is_empty(self) -> bool:
        """An empty value is one that was not given."""
        return isinstance(self.node, Text) and not self.node.text


@dataclasses.dataclass(eq=False)
class Namespace:
    """What a recipe shares with its bases. Where both define a name, the recipe wins."""

    prefix: str  # Such as "feats." within the group `feats`.
    stages: dict[str, Value] = dataclasses.field(default_factory=dict)
    systems: dict[str, Value] = dataclasses.field(default_factory=dict)
    outputs: dict[str, Value] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Scope:
    recipe: Recipe
    names: Namespace
    caller: "Scope | None"
    bindings: Mapping[str, Node]  # What the caller passed under `with`.
    typed: Mapping[str, str]  # What the command line passed. Groups get none of it.
    _values: dict[str, Value | None] = dataclasses.field(default_factory=dict)

    def variable(self, name: str, mention: Node) -> Value:
        if name not in self.recipe.variables:
            raise mention.error(unknown("variable", name, self.recipe.variables))
        if name not in self._values:
            self._values[name] = None
            self._values[name] = self._checked(name, self._source(name).follow())
        if (value := self._values[name]) is None:
            raise mention.error(f"the variable {name} is defined in terms of itself")
        return value

    def _source(self, name: str) -> Value:
        variable = self.recipe.variables[name]
        if self.caller and name in self.bindings:
            return Value(self.bindings[name], self.caller)
        if self.caller and name in self.caller.recipe.variables:
            return self.caller.variable(name, variable.declared)
        if self.typed.get(name):
            return Value(Text(None, 0, self.typed[name]), self)
        if variable.default is not None:
            return Value(variable.default, self)
        meaning = f" ({variable.help})" if variable.help else ""
        if self.names.prefix:
            group = self.names.prefix.rstrip(".")
            raise variable.declared.error(f"the group {group} needs {name}{meaning} under 'with'")
        raise UsageError(
            f"{self.recipe.path.name} needs the variable {name}{meaning}: add {name}=VALUE"
        )

    def _checked(self, name: str, value: Value) -> Value:
        choices = self.recipe.variables[name].choices
        if choices and (given := value.text()).text not in choices:
            raise given.error(f"{name} is one of {', '.join(choices)}, not {given.text!r}")
        return value
