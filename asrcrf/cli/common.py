"""What the subcommands share: the parser, --jobs, --device and --allow-commands."""

import argparse
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from asrcrf import devices
from asrcrf.cli.terminal import warnings_shown
from asrcrf.data.commands import allow_commands
from asrcrf.errors import UsageError
from asrcrf.parallel import threads
from asrcrf.progress import NOTE


class Parser(argparse.ArgumentParser):
    """Described by the docstring of `function`."""

    def __init__(self, command: str, function: Callable[..., Any]) -> None:
        super().__init__(
            prog=f"asrcrf {command}",
            description=inspect.getdoc(function),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def add_common_options(self) -> None:
        group = self.add_argument_group("running")
        group.add_argument(
            "--jobs",
            type=_thread_count,
            default=_cores(),
            metavar="N",
            help="threads to use; results do not depend on it (default: one for each core)",
        )
        group.add_argument(
            "--device",
            choices=devices.DEVICES,
            default=devices.CPU,
            help="cuda runs networks, encoders and Gaussian scoring on a GPU",
        )
        group.add_argument(
            "--allow-commands",
            action="store_true",
            help="run the shell commands that data files such as wav.scp hold",
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nSee {self.prog} --help")


@contextmanager
def running(options: argparse.Namespace, level: int = NOTE) -> Iterator[None]:
    """Apply the common options, and show what is logged at `level` or above."""
    token = allow_commands.set(options.allow_commands)
    try:
        with warnings_shown(level), devices.using(options.device), threads(options.jobs):
            yield
    finally:
        allow_commands.reset(token)


def _thread_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
