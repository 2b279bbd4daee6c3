"""Any stage as a subcommand: read its inputs, call it, and write or print its result."""

import logging
import shlex
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from asrcrf.cli import kaldi_options
from asrcrf.cli.common import running
from asrcrf.cli.destination import require_replaceable, reserved, write_whole
from asrcrf.cli.resuming import checkpoints_beside
from asrcrf.cli.stage_arguments import parse_arguments
from asrcrf.cli.terminal import emit, progress_shown, say
from asrcrf.data.specifiers import is_specifier
from asrcrf.errors import InputError, UsageError
from asrcrf.progress import NOTE
from asrcrf.spool import scratch_space
from asrcrf.stages.artifacts import Codec, codec_of
from asrcrf.stages.declaration import Input, Options, stage_of
from asrcrf.stages.text_codecs import load_location, text_location, write_text


def run_stage(op: str, arguments: list[str]) -> int:
    stage = stage_of(op)
    codec = codec_of(stage.outputs[""]) if "" in stage.outputs else _folder_of(stage.outputs)
    writing = Options((codec.show if stage.prints else codec.write_specifier) or (lambda: None))
    settings = {**stage.options.settings, **writing.settings}
    options = parse_arguments(stage, settings, arguments)
    values = kaldi_options.read_values(options, settings)
    stage.options.arguments(values)
    sources = {
        name: _labelled(name, wanted, getattr(options, name))
        for name, wanted in stage.inputs.items()
        if getattr(options, name)
    }
    _refuse_sharing_standard_input(sources)
    output = "" if stage.prints and options.output == "-" else options.output
    to_path = not stage.prints and not _is_specifier(codec, output, "OUTPUT")
    if to_path:
        _refuse_writing_options(writing, values)
        require_replaceable(Path(output))
    elif stage.prints and output:
        _require_text_specifier(output)
    if options.print_args:
        say(shlex.join(["asrcrf", op, *arguments]))

    level = logging.INFO if options.verbose > 0 else NOTE
    reservation = reserved(output) if to_path else nullcontext()
    with running(options, level), reservation as temporary, scratch_space(temporary):
        with progress_shown():
            inputs = {
                name: {label: _read(name, stage.inputs[name], text) for label, text in each.items()}
                for name, each in sources.items()
            }
            resuming = temporary and checkpoints_beside(temporary, stage, inputs, values)
            with resuming or nullcontext():
                outputs = stage.call(inputs, values)
                result = outputs.get("", outputs)
                if to_path:
                    write_whole(output, lambda path: codec.save(path, result), temporary)
                elif not stage.prints and codec.write_specifier:
                    codec.write_specifier(output, result, **writing.arguments(values))
        if stage.prints and codec.show:
            lines = codec.show(result, **writing.arguments(values))
            if output:
                write_text(output, lines)
            else:
                for line in lines:
                    emit(line)
    return 0


def _labelled(name: str, wanted: Input, arguments: list[str]) -> dict[str, str]:
    if wanted.shape == "one" and len(arguments) > 1:
        raise UsageError(f"--{name} is given twice; keep one")
    if wanted.shape != "mapping":
        return {str(place): argument for place, argument in enumerate(arguments)}
    named = {label: text for label, _, text in (each.partition("=") for each in arguments)}
    if len(named) < len(arguments) or not all(named.values()):
        raise UsageError(f"--{name} takes NAME=PATH, with another NAME each time")
    return named


def _read(name: str, wanted: Input, argument: str) -> Any:
    codec = codec_of(wanted.kind)
    if _is_specifier(codec, argument, name) and codec.read_specifier:
        return codec.read_specifier(argument)
    if argument == "-" and codec.read_specifier:
        return codec.load(Path(argument))
    if argument == "-" or argument.endswith("|") or Path(argument).exists():
        return load_location(codec.load, argument)
    raise InputError(f"{name}: there is no file or folder {argument}")


def _is_specifier(codec: Codec, argument: str, name: str) -> bool:
    if codec.is_specifier is None and is_specifier(argument):
        raise UsageError(f"{name} is not a Kaldi table; give a plain path, not {argument}")
    return codec.is_specifier is not None and codec.is_specifier(argument)


def _require_text_specifier(output: str) -> None:
    """A bare path might be one input too many, which must not be written over."""
    if not is_specifier(output):
        raise UsageError(f"unexpected argument {output}; to write to it, use ark,t:{output}")
    text_location(output)


def _refuse_sharing_standard_input(sources: Mapping[str, Mapping[str, str]]) -> None:
    readers = [
        name
        for name, each in sources.items()
        for text in each.values()
        if (text.partition(":")[2].strip() if is_specifier(text) else text) == "-"
    ]
    if len(readers) > 1:
        raise UsageError(f"{' and '.join(readers)} cannot both be standard input; use a file")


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
