"""Declared options in Kaldi's spelling: `--use-energy=false`, a bare `--flag`, `--config=FILE`."""

import argparse
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError, UsageError, blaming, unknown
from asrcrf.options import Option
from asrcrf.stages.settings import REQUIRED, Setting, spell

_PLACEHOLDERS: dict[Any, str] = {
    bool: "true|false",
    int: "N",
    float: "X",
    str: "TEXT",
    Path: "PATH",
    Path | str: "PATH|NAME",
}
_PRINT_ARGS = Setting("print-args", bool, Option("show the command on standard error"), False)


def add_options(parser: argparse.ArgumentParser, settings: Mapping[str, Setting]) -> None:
    parser.add_argument(
        "--config",
        action="append",
        default=[],
        metavar="FILE",
        help="a file of --option=value lines; the command line overrides it",
    )
    parser.add_argument(
        "--verbose", type=int, default=0, metavar="N", help="from 1 up, show the stage's log"
    )
    parser.add_argument(
        "--print-args",
        type=_PRINT_ARGS.parse,
        metavar=_placeholder(_PRINT_ARGS),
        help=_help(_PRINT_ARGS),
    )
    for name, setting in settings.items():
        parser.add_argument(
            f"--{name}", dest=name, metavar=_placeholder(setting), help=_help(setting)
        )


def respelled(
    arguments: list[str], settings: Mapping[str, Setting], others: Collection[str]
) -> Iterator[str]:
    """The arguments as argparse needs them: a bare flag would swallow the next one."""
    for argument in arguments:
        name, text = _split(argument, {**settings, _PRINT_ARGS.name: _PRINT_ARGS})
        if argument.startswith("--") and (name in settings or name in others):
            yield f"--{name}" if text is None else f"--{name}={text}"
        else:
            yield argument


def read_values(options: argparse.Namespace, settings: Mapping[str, Setting]) -> dict[str, Any]:
    values = {name: setting.default for name, setting in settings.items()}
    for path in options.config:
        values.update(_read_config(path, settings))
    for name, setting in settings.items():
        if (text := getattr(options, name)) is not None:
            try:
                values[name] = setting.parse(text)
            except InputError as error:
                raise UsageError(f"--{error}") from None
        if values[name] is REQUIRED:
            raise UsageError(f"--{name} is required: {setting.option.help}")
    return values


def _read_config(path: str, settings: Mapping[str, Setting]) -> Iterator[tuple[str, Any]]:
    for line in read_lines(path):
        if not (argument := line.text.partition("#")[0].strip()):
            continue
        with blaming(f"{path}, line {line.number}"):
            name, text = _split(argument, settings)
            if not argument.startswith("--") or text is None:
                raise InputError(f"expected --option=value, not {argument!r}")
            if name not in settings:
                raise InputError(unknown("option", name, settings))
            yield name, settings[name].parse(text.strip())


def _split(argument: str, settings: Mapping[str, Setting]) -> tuple[str, str | None]:
    """The option's name and its text, which is None if it is missing."""
    name, equals, text = argument.removeprefix("--").partition("=")
    name = name.strip().lower().replace("_", "-")
    if equals:
        return name, text
    return name, "true" if name in settings and settings[name].item_type is bool else None


def _placeholder(setting: Setting) -> str:
    wanted = setting.item_type
    is_choice = get_origin(wanted) is Literal
    item = "|".join(map(spell, get_args(wanted))) if is_choice else _PLACEHOLDERS[wanted]
    return f"{item},..." if setting.is_list else item


def _help(setting: Setting) -> str:
    text = setting.option.help
    if setting.default is REQUIRED:
        text += " (required)"
    elif default := spell(setting.default):
        text += f" (default: {default})"
    return text.replace("%", "%%")
