"""Run the asrcrf command in a process of its own, and disturb it at a chosen point."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from asrcrf.cli import main

_HANG_SECONDS = 600
_LINGER_SECONDS = 60
_CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.utime"}


class Outcome(NamedTuple):
    """`status` is minus the signal's number, if one ended the command."""

    status: int
    messages: str


def require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def before_each_change(act: Callable[[], object]) -> None:
    """Have this process call `act` before it makes, writes, renames or removes any file."""

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            act()

    sys.addaudithook(watch)


class Command:
    """A fork of this process, which is spared importing, leading a process group of its own.

    `prepare` runs in it first. With `fresh` it then becomes a new interpreter, as workers need.
    """

    def __init__(
        self,
        arguments: Sequence[object],
        prepare: Callable[[], object] = lambda: None,
        fresh: bool = False,
    ) -> None:
        words = list(map(str, arguments))
        self._messages, writing = os.pipe()  # A file would share in a full disk.

        def become_the_command() -> None:
            os.setpgid(0, 0)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # Even under `&`.
            for stream in (1, 2):
                os.dup2(writing, stream)
            prepare()
            if fresh:
                os.execv(sys.executable, [sys.executable, "-m", "asrcrf", *words])
            sys.exit(main(words))

        self._process = multiprocessing.get_context("fork").Process(target=become_the_command)
        self._process.start()
        os.close(writing)
        assert self._process.pid
        self.pid: int = self._process.pid

    def wait_for(self, happened: Callable[[], object]) -> bool:
        """Return whether it happened while the command was still running."""
        deadline = time.monotonic() + _HANG_SECONDS
        while self._process.is_alive() and not happened() and time.monotonic() < deadline:
            time.sleep(0.01)
        return self._process.is_alive()

    def finish(self) -> Outcome:
        """Require that it ends, with no traceback, and that every process of its group does."""
        self._process.join(_HANG_SECONDS)
        status = self._process.exitcode
        deadline = time.monotonic() + _LINGER_SECONDS
        while (strays := self.group()) and time.monotonic() < deadline:
            time.sleep(0.1)
        if strays:
            os.killpg(self.pid, signal.SIGKILL)
        with os.fdopen(self._messages, errors="replace") as pipe:
            messages = pipe.read()
        require(status is not None, f"the command hung:\n{messages}")
        require(not strays, f"the command left the processes {strays}:\n{messages}")
        require("Traceback" not in messages, f"the command gave a traceback:\n{messages}")
        return Outcome(status or 0, messages)

    def group(self) -> list[psutil.Process]:
        members = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(process.pid) == self.pid and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        return members
