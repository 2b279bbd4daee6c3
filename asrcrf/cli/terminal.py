"""What the user sees: data on standard output; messages and progress on standard error."""

import errno
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any

from asrcrf import progress

# Told by the message, since libraries and workers pass on the text but not always the number.
_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # One write, so that threads cannot split a line.
    sys.stderr.flush()


def emit(line: str) -> None:
    """Write a line of data, as UTF-8 whatever the locale."""
    sys.stdout.buffer.write(f"{line}\n".encode(errors="surrogateescape"))
    if sys.stdout.isatty():
        sys.stdout.buffer.flush()


def complain(error: BaseException) -> None:
    message = str(error)
    if isinstance(error, MemoryError):
        message = "out of memory; try fewer --jobs, or a smaller model"
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if any(text in message for text in _NO_ROOM):
        message += "; make room for the output and in TMPDIR, then repeat the command"
    say("\n".join([f"asrcrf: error: {message}", *getattr(error, "__notes__", ())]))


class _Warnings(logging.Handler):
    """Shows each warning or note once, however many stages read the file that it is about."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            say(f"asrcrf: {record.levelname.lower()}: {message}")


@contextmanager
def warnings_shown(level: int = progress.NOTE) -> Iterator[None]:
    package, handler = logging.getLogger("asrcrf"), _Warnings(level)
    package.addHandler(handler)
    earlier = package.level
    package.setLevel(min(level, package.getEffectiveLevel()))
    # A log line that a full disk refuses is no reason for a traceback.
    logging.raiseExceptions = False
    try:
        yield
    finally:
        package.setLevel(earlier)
        package.removeHandler(handler)


@contextmanager
def progress_shown() -> Iterator[None]:
    """On a terminal, draw a bar for each loop that `asrcrf.progress.track` passes on."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    bars = Progress(
        TextColumn("  {task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )

    def show(items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        task = bars.add_task(description, total=total or length_hint(items) or None)
        try:
            for item in items:
                yield item
                bars.advance(task)
        finally:
            bars.remove_task(task)

    token = progress.display.set(show)
    try:
        with bars:
            yield
    finally:
        progress.display.reset(token)
