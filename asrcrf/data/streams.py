"""Bytes from and to a location: a file, a `.gz` file, `-`, `COMMAND |` or `| COMMAND`.

A command here runs without question, so a location must be one that the user typed.
"""

import gzip
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from asrcrf.errors import InputError

_BLOCK_BYTES = 1 << 24  # Read at a time, so that a lying header cannot claim much memory.
_MAX_LINE_BYTES = 1 << 26


class Reader:
    """A stream that knows its offset, even in a pipe, and can look one byte ahead."""

    def __init__(self, stream: IO[bytes], offset: int = 0) -> None:
        self._stream = stream
        self._ahead = b""
        self.offset = offset

    def peek(self) -> bytes:
        """The next byte, or none at the end."""
        self._ahead = self._ahead or self._stream.read(1)
        return self._ahead

    def read_up_to(self, count: int) -> bytes:
        blocks = [self._take_ahead()] if self._ahead and count else []
        missing = count - len(blocks)
        while missing > 0 and (block := self._stream.read(min(missing, _BLOCK_BYTES))):
            blocks.append(block)
            missing -= len(block)
        self.offset += count - missing
        return b"".join(blocks)

    def read(self, count: int) -> bytes:
        content = self.read_up_to(count)
        if len(content) != count:
            raise InputError(
                f"it is cut off, with {len(content)} of {count} bytes; copy or make the file again"
            )
        return content

    def read_line(self) -> bytes:
        """Up to and including the next newline; nothing at the end."""
        line = self._take_ahead()
        if line != b"\n":
            line += self._stream.readline(_MAX_LINE_BYTES)
        if len(line) >= _MAX_LINE_BYTES:
            raise InputError(f"a line is over {_MAX_LINE_BYTES:,} bytes long; is it an archive?")
        self.offset += len(line)
        return line

    def _take_ahead(self) -> bytes:
        ahead, self._ahead = self._ahead, b""
        return ahead


def is_plain_file(location: str) -> bool:
    return not (location == "-" or location.startswith("|") or location.endswith(("|", ".gz")))


@contextmanager
def open_input(location: str) -> Iterator[IO[bytes]]:
    if location == "-":
        yield sys.stdin.buffer
    elif location.endswith("|"):
        with _pipe(location[:-1].strip(), reading=True) as pipe:
            yield pipe
    else:
        with open_file(location) as file:
            yield file


def open_file(name: str) -> IO[bytes]:
    """Open a file for reading, unpacking `.gz`. No name runs a command."""
    try:
        return cast(IO[bytes], gzip.open(name) if name.endswith(".gz") else Path(name).open("rb"))
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None


@contextmanager
def open_output(location: str) -> Iterator[IO[bytes]]:
    """A file appears only if the block ends well, and until then an older one is untouched."""
    if location == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif location.startswith("|"):
        with _pipe(location[1:].strip(), reading=False) as pipe:
            yield pipe
    else:
        try:
            with _replacing(Path(location)) as file:
                if location.endswith(".gz"):
                    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                        yield cast(IO[bytes], packed)
                else:
                    yield file
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"cannot write {location}: {error.strerror}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    # A device or a named pipe is written into, never replaced.
    if path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd"))):
        with path.open("ab") as file:
            yield file
        return
    path = path.resolve()
    temporary = path.with_name(f".asrcrf-{secrets.token_hex(8)}.partial")
    try:
        with temporary.open("xb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _pipe(command: str, *, reading: bool) -> Iterator[IO[bytes]]:
    """The command's own messages go straight to standard error."""
    process = subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=None if reading else subprocess.PIPE,
        stdout=subprocess.PIPE if reading else None,
    )
    try:
        with cast(IO[bytes], process.stdout or process.stdin) as pipe:
            yield pipe
        _check_status(command, process.wait())
    except (InputError, BrokenPipeError) as error:
        # If the command failed, that is the cause, and what went wrong here is only its effect.
        with suppress(subprocess.TimeoutExpired):
            _check_status(command, process.wait(timeout=1))
        if isinstance(error, BrokenPipeError) and not reading:
            raise InputError(f"the command {command!r} stopped reading before the end") from None
        raise
    finally:
        process.kill()
        process.wait()


def _check_status(command: str, status: int) -> None:
    # SIGPIPE says only that a later part of the pipeline, such as `head`, had read enough.
    if status not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
        raise InputError(f"the command {command!r} failed with status {status}") from None
