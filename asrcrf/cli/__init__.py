"""The `asrcrf` command. It imports next to nothing until it knows which subcommand is wanted."""

import ast
import atexit
import gc
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from asrcrf import __version__
from asrcrf.cli.signals import stopped_by_signals
from asrcrf.cli.terminal import complain
from asrcrf.errors import InputError, UsageError, unknown
from asrcrf.stages.plugins import STAGES, find_plugin, plugin_names
from asrcrf.stages.registry import OPS, op_names

COMMANDS = {
    "run": "asrcrf.cli.run",
    "init": "asrcrf.cli.init",
    "validate": "asrcrf.cli.validate",
    "report": "asrcrf.cli.report",
    "prune": "asrcrf.cli.prune",
    "transcribe": "asrcrf.cli.transcribe",
    "align": "asrcrf.cli.align",
}

_USAGE = "usage: asrcrf COMMAND [ARGUMENT ...]    (asrcrf COMMAND --help describes each)"


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0, 1 for bad input or a failed stage, or 2 for bad usage."""
    # BLAS reads these when it loads. Its idle threads spin, and asrcrf brings its own.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    # Searching numba's many objects for garbage, on import and at exit, doubles a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with stopped_by_signals():
            status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except BrokenPipeError:
        status = 141  # What a shell reports for any program whose reader has gone.
    except KeyboardInterrupt:
        print("asrcrf: interrupted", file=sys.stderr)
        status = 130
    except (InputError, OSError, MemoryError) as error:
        complain(error)
        status = 2 if isinstance(error, UsageError) else 1
    _drop_unwritable_output()
    return status


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case []:
            print(_overview(), file=sys.stderr)
            return 2
        case ["--help" | "-h", *_]:
            print(_overview())
            return 0
        case ["--version", *_]:
            print(f"asrcrf {__version__}")
            return 0
        case [command, *rest] if command in COMMANDS:
            return pkgutil.resolve_name(f"{COMMANDS[command]}:{command}")(rest)
        case [op, *rest] if op in OPS or op in plugin_names(STAGES):
            return pkgutil.resolve_name("asrcrf.cli.stage:run_stage")(op, rest)
    raise UsageError(unknown("command", arguments[0], [*COMMANDS, *op_names()]))


def _overview() -> str:
    sections = {"Commands": COMMANDS, "Stages": {name: op.module for name, op in OPS.items()}}
    width = max(map(len, [*COMMANDS, *op_names()]))
    lines = [_USAGE, "", "Speech recognition with conditional random fields."]
    for title, modules in sections.items():
        summaries = {module: _summaries(module) for module in set(modules.values())}
        lines += ["", f"{title}:"]
        lines += [f"  {name:{width}}  {summaries[modules[name]][name]}" for name in modules]
    if plugins := plugin_names(STAGES):
        lines += ["", "Stages of other packages:"]
        lines += [f"  {name:{width}}  {_plugin_summary(name)}" for name in plugins]
    return "\n".join([*lines, "", "asrcrf --version prints the version."])


def _plugin_summary(name: str) -> str:
    try:
        find_plugin(STAGES, name, [*COMMANDS, *OPS])
        stage = pkgutil.resolve_name("asrcrf.stages.declaration:stage_of")(name)
    except InputError as error:
        return f"unusable: {error}"
    return (stage.function.__doc__ or "").strip().partition("\n")[0]


def _summaries(module: str) -> dict[str, str]:
    """The first line of each function's docstring, read without importing the module."""
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin, f"{module} is registered but missing"
    return {
        node.name.replace("_", "-"): (ast.get_docstring(node) or "").partition("\n")[0]
        for node in ast.parse(Path(spec.origin).read_bytes()).body
        if isinstance(node, ast.FunctionDef)
    }


def _drop_unwritable_output() -> None:
    """Else Python would try to write it at exit, and report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
