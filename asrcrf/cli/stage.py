"""Any stage as a subcommand, made from its declaration.

Required single inputs are positional and the output comes last. Other inputs are options.
"""

import argparse
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from asrcrf.cli import kaldi_options
from asrcrf.cli.common import Parser, running
from asrcrf.cli.destination import require_replaceable, write_whole
from asrcrf.cli.resuming import checkpoints_beside
from asrcrf.cli.terminal import emit, progress_shown
from asrcrf.errors import InputError, UsageError, unknown
from asrcrf.stages.artifacts import Codec, codec_of, scratch_space
from asrcrf.stages.declaration import Input, Options, Stage, stage_of
from asrcrf.stages.registry import OPS
from asrcrf.stages.settings import Setting

_COMMON = ("config", "jobs", "allow-commands", "help")


def run_stage(op: str, arguments: list[str]) -> int:
    stage, prints = stage_of(op), OPS[op].prints
    codec = codec_of(stage.outputs[""]) if "" in stage.outputs else _folder_of(stage.outputs)
    writer = codec.show if prints else codec.write_specifier
    writing = Options(writer or (lambda: None))
    settings = {**stage.options.settings, **writing.settings}
    options = _parse(stage, prints, settings, arguments)
    values = kaldi_options.read_values(options, settings)
    stage.options.arguments(values)

    to_path = not prints and not _is_specifier(codec, options.output)
    if to_path:
        _refuse_writing_options(writing, values)
        require_replaceable(Path(options.output))
    with running(options), scratch_space():
        with progress_shown():
            inputs = {
                name: _read_input(name, wanted, getattr(options, name))
                for name, wanted in stage.inputs.items()
                if getattr(options, name)
            }
            with (
                checkpoints_beside(options.output, stage, inputs, values)
                if to_path
                else nullcontext()
            ):
                outputs = stage.call(inputs, values)
                result = outputs.get("", outputs)
                if to_path:
                    write_whole(Path(options.output), lambda path: codec.save(path, result))
                elif not prints and codec.write_specifier:
                    codec.write_specifier(options.output, result, **writing.arguments(values))
        if prints and codec.show:
            for line in codec.show(result, **writing.arguments(values)):
                emit(line)
    return 0


def _parse(
    stage: Stage, prints: bool, settings: Mapping[str, Setting], arguments: list[str]
) -> argparse.Namespace:
    parser = Parser(stage.op, stage.function)
    positionals = []
    for name, wanted in stage.inputs.items():
        described = _described(wanted.kind)
        if wanted.required and wanted.shape == "one":
            parser.add_argument(name, nargs=1, type=_filled, metavar=name.upper(), help=described)
            positionals.append(name.upper())
        else:
            parser.add_argument(
                f"--{name}",
                dest=name,
                action="append",
                required=wanted.required,
                metavar="NAME=PATH" if wanted.shape == "mapping" else "PATH",
                help=described if wanted.shape == "one" else f"{described}; repeat for each",
            )
    if not prints:
        kind = stage.outputs.get("")
        described = _described(kind) if kind else f"a folder for {', '.join(stage.outputs)}"
        parser.add_argument("output", type=_filled, metavar="OUTPUT", help=described)
        positionals.append("OUTPUT")
    parser.usage = " ".join(["%(prog)s [OPTION ...]", *positionals])
    kaldi_options.add_options(parser, settings)
    parser.add_common_options()

    flags = [f"--{name}" for name in (*settings, *stage.inputs, *_COMMON)]
    arguments = list(kaldi_options.respelled(arguments, settings))
    for flag in (argument.partition("=")[0] for argument in arguments):
        if flag.startswith("--") and flag not in (*flags, "--"):
            parser.error(unknown("option", flag, flags))
    return parser.parse_args(arguments)


def _filled(argument: str) -> str:
    if not argument:
        raise argparse.ArgumentTypeError("is empty")
    return argument


def _described(kind: str) -> str:
    return f"{kind}: a path{' or a Kaldi specifier' if codec_of(kind).is_specifier else ''}"


def _is_specifier(codec: Codec, argument: str) -> bool:
    return codec.is_specifier is not None and codec.is_specifier(argument)


def _read_input(name: str, wanted: Input, arguments: list[str]) -> dict[str, Any]:
    if wanted.shape == "one" and len(arguments) > 1:
        raise UsageError(f"--{name} is given twice; keep one")
    codec, artifacts = codec_of(wanted.kind), {}
    for place, argument in enumerate(arguments):
        label = str(place)
        if wanted.shape == "mapping":
            label, _, argument = argument.partition("=")
            if not argument or label in artifacts:
                raise UsageError(f"--{name} takes NAME=PATH, with another NAME each time")
        if codec.read_specifier and _is_specifier(codec, argument):
            artifacts[label] = codec.read_specifier(argument)
        elif argument == "-" or Path(argument).exists():
            artifacts[label] = codec.load(Path(argument))
        else:
            raise InputError(f"{name}: there is no file or folder {argument}")
    return artifacts


def _refuse_writing_options(writing: Options, values: Mapping[str, Any]) -> None:
    for name, setting in writing.settings.items():
        if values[name] != setting.default:
            raise UsageError(f"--{name} needs a Kaldi specifier as the output, such as ark:FILE")


def _folder_of(kinds: Mapping[str, str]) -> Codec:
    """Named outputs go side by side in one folder."""

    def save(folder: Path, outputs: Mapping[str, Any]) -> None:
        folder.mkdir()
        for name, kind in kinds.items():
            codec_of(kind).save(folder / name, outputs[name])

    def load(folder: Path) -> dict[str, Any]:
        return {name: codec_of(kind).load(folder / name) for name, kind in kinds.items()}

    return Codec(load, save)
