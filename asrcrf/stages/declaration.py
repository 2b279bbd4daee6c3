'''A stage is a plain typed function. This module reads its signature.

    def train_hmm(
        data: Corpus,
        feats: Features,
        lexicon: Lexicon,
        *,
        gaussians: Annotated[int, Option("Gaussians in all", minimum=1)] = 1000,
    ) -> AcousticModel:
        """Train a GMM-HMM from a flat start."""

Positional parameters are inputs: an artifact `X` (see `asrcrf.stages.artifacts`), an optional
`X | None = None`, several as `Sequence[X]`, or several by name as `Mapping[str, X]`.

Keyword-only parameters are options: bool, int, float, str, a Literal, Path, `tuple[T, ...]` of
those, or any of them `| None`. A Path counts in the cache key by its contents. `Path | str` is a
name such as `owner/model@v2` where no such folder exists, and otherwise a Path. A parameter whose
type is a dataclass stands for its fields, each an option; its `__post_init__` may raise
InputError, and runs before any stage does. `Option` comes from `asrcrf.options`, which any module
may import.

The result is an artifact, or a NamedTuple of artifacts, which are then named outputs. Annotations
are evaluated, so import their types at the top of the module.
'''

import dataclasses
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.stages.artifacts import CODECS, codec_of, is_kind
from asrcrf.stages.plugins import ARTIFACTS, STAGES, blaming, find_plugin
from asrcrf.stages.registry import OPS
from asrcrf.stages.settings import REQUIRED, Setting, without_none

__all__ = ["Input", "Option", "Options", "Stage", "stage_of"]

_OPTION_TYPES = (bool, int, float, str, Path, Path | str)


@dataclass(frozen=True)
class Input:
    kind: str
    shape: Literal["one", "list", "mapping"]
    required: bool

    def argument(self, artifacts: Mapping[str, Any]) -> Any:
        """What the function takes, given the input's artifacts by label."""
        if self.shape == "mapping":
            return dict(artifacts)
        members = tuple(artifacts.values())
        return members if self.shape == "list" else members[0]


class Options:
    """The keyword-only parameters of a function, as flat settings named with hyphens."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.settings = {setting.name: setting for setting in _settings(function)}

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The function's keyword arguments, given the settings that are not at their default."""
        defaults = {name: setting.default for name, setting in self.settings.items()}
        return _arguments(self._function, {**defaults, **values})


@dataclass(frozen=True)
class Stage:
    op: str
    function: Callable[..., Any]
    inputs: Mapping[str, Input]
    options: Options
    outputs: Mapping[str, str]  # The kind of each. A sole output is named "".
    prints: bool  # The subcommand takes no output path, and prints what the result's codec shows.

    def call(
        self, inputs: Mapping[str, Mapping[str, Any]], values: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Run the function on each input's artifacts by label, and return its outputs by name."""
        given = {
            name.replace("-", "_"): wanted.argument(inputs.get(name, {}))
            for name, wanted in self.inputs.items()
            if wanted.required or name in inputs
        }
        result = self.function(**given, **self.options.arguments(values))
        return dict(zip(self.outputs, [result] if "" in self.outputs else result, strict=True))


@cache
def stage_of(op: str) -> Stage:
    entry = None if op in OPS else find_plugin(STAGES, op)
    if entry is None:
        function = pkgutil.resolve_name(f"{OPS[op].module}:{op.replace('-', '_')}")
        return _declared(op, function, OPS[op].prints)
    with blaming(entry):
        function = entry.load()
        _require_annotations(op, function)
        stage = _declared(op, function, getattr(function, "prints", False))
        _require_known_types(stage)
        return stage


def _declared(op: str, function: Callable[..., Any], prints: bool) -> Stage:
    hints = get_type_hints(function)
    inputs = {
        _hyphenated(name): _input(hints[name], parameter.default is parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is not parameter.KEYWORD_ONLY
    }
    return Stage(op, function, inputs, Options(function), _outputs(hints["return"]), prints)


def _require_annotations(op: str, function: Any) -> None:
    if not re.fullmatch(r"\w[\w-]*", op):
        raise InputError("the name of an op has only letters, digits, - and _")
    if not inspect.isfunction(function):
        raise InputError("it must name a function, as MODULE:FUNCTION")
    names = [*inspect.signature(function).parameters, "return"]
    if bare := [name for name in names if name not in function.__annotations__]:
        raise InputError(f"these need a type annotation: {', '.join(bare)}")


def _require_known_types(stage: Stage) -> None:
    for kind in [*(wanted.kind for wanted in stage.inputs.values()), *stage.outputs.values()]:
        if not is_kind(kind):
            raise InputError(
                f"{kind} is no kind of artifact; put `*` before options, and name the codec of a "
                f"new kind in [{ARTIFACTS}]"
            )
        find_plugin(ARTIFACTS, kind, CODECS)
        codec_of(kind)
    for name, setting in stage.options.settings.items():
        wanted = setting.item_type
        if wanted not in _OPTION_TYPES and get_origin(wanted) is not Literal:
            raise InputError(f"the option {name} cannot have the type {setting.hint}")
    if stage.prints and not ("" in stage.outputs and codec_of(stage.outputs[""]).show):
        raise InputError("it prints, so it must return one artifact whose codec has `show`")


def _input(hint: Any, required: bool) -> Input:
    hint = without_none(hint)
    if get_origin(hint) is Sequence:
        return Input(get_args(hint)[0].__name__, "list", required)
    if get_origin(hint) is Mapping:
        return Input(get_args(hint)[1].__name__, "mapping", required)
    return Input(hint.__name__, "one", required)


def _outputs(hint: Any) -> dict[str, str]:
    if is_kind(hint.__name__) or not hasattr(hint, "_fields"):
        return {"": hint.__name__}
    return {_hyphenated(name): kind.__name__ for name, kind in get_type_hints(hint).items()}


def _parameters(owner: Any) -> Iterator[tuple[str, Any, Option, Any]]:
    """Name, type, Option and default of each keyword-only parameter, or dataclass field."""
    hints = get_type_hints(owner, include_extras=True)
    for name, parameter in inspect.signature(owner).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY or dataclasses.is_dataclass(owner):
            hint, option = hints[name], Option("")
            if get_origin(hint) is Annotated:
                hint, option = get_args(hint)
            default = REQUIRED if parameter.default is parameter.empty else parameter.default
            yield name, hint, option, default


def _settings(owner: Any, defaults: Any = None) -> Iterator[Setting]:
    for name, hint, option, default in _parameters(owner):
        default = getattr(defaults, name, default)
        if dataclasses.is_dataclass(hint):
            yield from _settings(hint, default if isinstance(default, hint) else None)  # type: ignore[arg-type]
        else:
            yield Setting(_hyphenated(name), hint, option, default)


def _arguments(owner: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: hint(**_arguments(hint, values))  # type: ignore[operator]
        if dataclasses.is_dataclass(hint)
        else values[_hyphenated(name)]
        for name, hint, _, _ in _parameters(owner)
    }


def _hyphenated(name: str) -> str:
    return name.replace("_", "-")
