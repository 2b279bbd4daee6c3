"""Write docs/reference.md from the stage declarations and the shipped recipes.

python -m scripts.make_reference
"""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from asrcrf.data.tables import write_lines
from asrcrf.pipeline.document import Items, Node, Text
from asrcrf.pipeline.recipe import Variable, read_recipe
from asrcrf.pipeline.shelves import RECIPES
from asrcrf.stages.artifacts import CODECS, codec_of
from asrcrf.stages.declaration import Options, Stage, stage_of
from asrcrf.stages.registry import OPS
from asrcrf.stages.settings import REQUIRED, Setting, spell

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

_OPENING = """# Reference

Every shipped [recipe](#recipes), [stage](#stages) and [artifact](#artifacts).
[Recipes and the command line](recipes.md) explains how they fit together.
`python -m scripts.make_reference` writes this page from the declarations."""
_TYPES = {bool: "true or false", int: "integer", float: "number", str: "text", Path: "path"}
_SHAPES = {"one": "", "list": "a list of ", "mapping": "named "}
_FEWEST_SHARED = 5  # Options that an earlier stage also has are replaced by a link, if this many.


def reference() -> Iterator[str]:
    stages = [stage_of(op) for op in OPS]
    yield _OPENING
    yield "\n## Recipes"
    for name, path in sorted(RECIPES.shipped().items(), key=lambda item: "/" in item[0]):
        yield from _recipe(name, path)
    yield "\n## Stages"
    yield from _table(["Op", "Does"], ([_link(one.op), _summary(one)] for one in stages))
    for place, stage in enumerate(stages):
        yield from _stage(stage, stages[:place])
    yield "\n## Artifacts"
    yield from _table(["Kind", "Made by", "Kaldi specifiers"], _artifacts(stages))


def _recipe(name: str, path: Path) -> Iterator[str]:
    yield f"\n### Recipe `{name}`\n"
    comment = re.match(r"(#.*\n)*", path.read_text("utf-8"))
    prose = (line[2:] for line in (comment[0] if comment else "").splitlines())
    yield _markdown(re.sub(r"(?m)^(\S.*\n)( {4})", r"\1\n\2", "\n".join(prose)))
    recipe = read_recipe(path)
    if isinstance(base := recipe.base.entries.get("use"), Text):
        yield f"\nIt builds on `{base.text}`."
    for title, names in (("Systems", recipe.systems.keys), ("Outputs", recipe.outputs.keys)):
        if names:
            yield f"\n{title}: {', '.join(map(_code, names))}."
    rows = [[_code(key), *_variable(variable)] for key, variable in recipe.variables.items()]
    yield from _table(["Variable", "Default", "Meaning"], rows)


def _variable(variable: Variable) -> list[str]:
    choices = f"one of {', '.join(map(_code, variable.choices))}" if variable.choices else ""
    default = "required" if variable.default is None else _written(variable.default)
    return [default, "; ".join(filter(None, [_markdown(variable.help), choices]))]


def _written(node: Node) -> str:
    if isinstance(node, Items):
        return ", ".join(map(_written, node.items))
    return _code(node.text) if isinstance(node, Text) else "see the recipe"


def _stage(stage: Stage, earlier: Sequence[Stage]) -> Iterator[str]:
    yield f"\n### {stage.op}\n"
    yield _markdown(inspect.getdoc(stage.function) or "")
    inputs = [
        f"`{name}` ({'' if one.required else 'optional '}{_SHAPES[one.shape]}{one.kind})"
        for name, one in stage.inputs.items()
    ]
    outputs = [f"`{name}` ({kind})" if name else kind for name, kind in stage.outputs.items()]
    yield f"\n- Takes: {', '.join(inputs) or 'no input'}"
    yield f"- Gives: {', '.join(outputs)}{', which the command prints' * stage.prints}"
    if writing := _writing_options(stage):
        yield f"- The command also takes: {', '.join(f'`--{name}`' for name in writing)}"
    settings = list(stage.options.settings.values())
    for other in earlier:
        theirs = list(other.options.settings.values())
        if len(theirs) >= _FEWEST_SHARED and all(setting in settings for setting in theirs):
            yield f"- It has all the options of {_link(other.op)}"
            settings = [setting for setting in settings if setting not in theirs]
    yield from _table(["Option", "Type", "Default", "Meaning"], map(_option, settings))


def _writing_options(stage: Stage) -> list[str]:
    if "" not in stage.outputs:
        return []
    codec = codec_of(stage.outputs[""])
    writer = codec.show if stage.prints else codec.write_specifier
    return list(Options(writer).settings) if writer else []


def _option(setting: Setting) -> list[str]:
    wanted, option = setting.item_type, setting.option
    if get_origin(wanted) is Literal:
        kind = ", ".join(_code(spell(choice)) or "empty" for choice in get_args(wanted))
    else:
        kind = " or ".join(_TYPES[member] for member in get_args(wanted) or [wanted])
    for word, bound in (("from", option.minimum), ("to", option.maximum)):
        kind += "" if bound is None else f" {word} {bound:g}"
    default = "required" if setting.default is REQUIRED else _code(spell(setting.default))
    return [
        _code(setting.name),
        "list of " * setting.is_list + kind,
        default,
        _markdown(option.help),
    ]


def _artifacts(stages: Sequence[Stage]) -> Iterator[list[str]]:
    for kind in sorted(CODECS):
        makers = [
            _link(stage.op)
            for stage in stages
            if any(CODECS[made] == CODECS[kind] for made in stage.outputs.values())
        ]
        codec = codec_of(kind)
        ways = ["read"] * bool(codec.read_specifier) + ["write"] * bool(codec.write_specifier)
        also = [f"any {other}" for other in codec.also_loads]
        yield [kind, ", ".join([*makers, *also]) or "you", ", ".join(ways)]


def _summary(stage: Stage) -> str:
    return _markdown((inspect.getdoc(stage.function) or "").partition("\n")[0])


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    if body := list(rows):
        yield ""
        for cells in (heading, ["---"] * len(heading), *body):
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _link(op: str) -> str:
    return f"[{op}](#{op})"


def _code(text: str) -> str:
    return f"`{text}`" if text else ""


def _markdown(text: str) -> str:
    """Escape what Markdown would take for a tag or for emphasis, outside code."""
    return re.sub(r"(?m)(`[^`]*`|^ {4}.*)|([<*])", lambda found: found[1] or f"\\{found[2]}", text)


if __name__ == "__main__":
    write_lines(PAGE, reference())
