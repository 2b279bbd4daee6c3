"""Bytes from and to a location: a file, a `.gz` file, `-`, `COMMAND |` or `| COMMAND`.

A command here runs without question, so a location must be one that the user typed.
"""

import gzip
import io
import os
import secrets
import shutil
import signal
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from asrcrf.errors import InputError

MAX_LINE_BYTES = 1 << 26
MAX_GZIP_RATIO = 200  # Lattices and text pack about 10 to 1, and a bomb about 1,000 to 1.

_BLOCK_BYTES = 1 << 24  # Read at a time, so that a lying header cannot claim much memory.
# One block of a bomb is then enough to show it, before any of it is parsed.
_PACKED_BLOCK_BYTES, _UNPACKED_BLOCK_BYTES = 1 << 13, 1 << 21
_FREELY_UNPACKED_BYTES = 1 << 20
_WRITTEN_BLOCK_BYTES = 1 << 18  # So that a table takes far fewer system calls than it has entries.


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

    def skip_space(self) -> None:
        while self.peek().isspace():
            self._ahead, self.offset = b"", self.offset + 1

    def read_up_to(self, count: int) -> bytes:
        if not self._ahead and count <= _BLOCK_BYTES:  # A buffered stream gives all that it can.
            content = self._stream.read(count)
            self.offset += len(content)
            return content
        blocks = [self._take_ahead()] if self._ahead and count else []
        missing = count - len(blocks)
        while missing > 0 and (block := self._stream.read(min(missing, _BLOCK_BYTES))):
            blocks.append(block)
            missing -= len(block)
        self.offset += count - missing
        return b"".join(blocks)

    def read(self, count: int) -> bytes:
        if count > _BLOCK_BYTES and self._stream.seekable() and _is_on_disk(self._stream):
            left = os.fstat(self._stream.fileno()).st_size - self._stream.tell()
            _require_all(left + len(self._ahead), count)
        content = self.read_up_to(count)
        _require_all(len(content), count)
        return content

    def read_word(self, limit: int) -> bytes:
        """At most `limit` bytes, before any space or control character."""
        word, byte, read = b"", self.peek(), self._stream.read
        while byte > b" " and len(word) < limit:
            word, byte = word + byte, read(1)
        self._ahead, self.offset = byte, self.offset + len(word)
        return word

    def read_line(self) -> bytes:
        """Up to and including the next newline; nothing at the end."""
        line = self._take_ahead()
        if line != b"\n":
            line += self._stream.readline(MAX_LINE_BYTES)
        if len(line) >= MAX_LINE_BYTES:
            raise InputError(f"a line is over {MAX_LINE_BYTES:,} bytes long; is it an archive?")
        self.offset += len(line)
        return line

    def _take_ahead(self) -> bytes:
        ahead, self._ahead = self._ahead, b""
        return ahead


def _is_on_disk(stream: IO[bytes]) -> bool:
    return isinstance(getattr(stream, "raw", None), io.FileIO)


def _require_all(present: int, wanted: int) -> None:
    if present < wanted:
        raise InputError(
            f"it is cut off, with {present} of {wanted} bytes; copy or make the file again"
        )


class _Packed(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        """gzip may ask for far more than it needs, which would hide how much it has used."""
        return super().read(size and min(size, _PACKED_BLOCK_BYTES))


class _Unpacked(io.RawIOBase):
    """What a gzip file holds. Every fault, growth beyond reason included, is an OSError."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed, self._gzip = packed, gzip.GzipFile(fileobj=packed)

    def readinto(self, buffer: Any) -> int:
        try:
            block = self._gzip.read1(min(len(buffer), _UNPACKED_BLOCK_BYTES))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise OSError(f"it is cut off or damaged ({error}); copy or pack it again") from None
        size = self._gzip.tell() if self.seekable() else 0
        if size > _FREELY_UNPACKED_BYTES and size > MAX_GZIP_RATIO * self._packed.tell():
            raise OSError(
                f"it unpacks to over {MAX_GZIP_RATIO} times its size; if that is right, unpack it "
                "with gunzip first"
            )
        buffer[: len(block)] = block
        return len(block)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_UNPACKED_BLOCK_BYTES), b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """By reading, so that the same checks hold."""
        assert whence != io.SEEK_END, "the size is not known"
        offset += self._gzip.tell() if whence == io.SEEK_CUR else 0
        if offset < self._gzip.tell():
            self._gzip.rewind()
        while (gap := offset - self._gzip.tell()) and self.read(min(gap, _UNPACKED_BLOCK_BYTES)):
            pass
        return self._gzip.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._packed.seekable()

    def close(self) -> None:
        self._packed.close()
        super().close()


def is_plain_file(location: str) -> bool:
    return not (location == "-" or location.startswith("|") or location.endswith(("|", ".gz")))


@contextmanager
def open_input(location: str) -> Iterator[IO[bytes]]:
    if location == "-":
        yield sys.stdin.buffer
    elif location.endswith("|"):
        with _pipe(location[:-1].strip(), is_input=True) as pipe:
            yield pipe
    else:
        with open_file(location) as file:
            yield file


def open_file(name: str) -> IO[bytes]:
    """Open a file for reading, unpacking `.gz`. No name runs a command."""
    with reading(name):
        if not name.endswith(".gz"):
            return Path(name).open("rb")
        return io.BufferedReader(_Unpacked(_Packed(io.FileIO(name))), _UNPACKED_BLOCK_BYTES)


def read_file(path: Path) -> bytes:
    """The whole of a file, unpacked if it is `.gz`."""
    with open_file(str(path)) as file, reading(path):
        return file.read()


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    """Turn an OSError into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from None


@contextmanager
def open_output(location: str) -> Iterator[IO[bytes]]:
    """A file appears only if the block ends well, and until then an older one is untouched."""
    if location == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif location.startswith("|"):
        with _pipe(location[1:].strip(), is_input=False) as pipe:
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
        with temporary.open("xb", _WRITTEN_BLOCK_BYTES) as file:
            yield file
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _pipe(command: str, *, is_input: bool) -> Iterator[IO[bytes]]:
    """The command's own messages go straight to standard error."""
    process = subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=None if is_input else subprocess.PIPE,
        stdout=subprocess.PIPE if is_input else None,
    )
    try:
        with cast(IO[bytes], process.stdout or process.stdin) as pipe:
            yield pipe
        _check_status(command, process.wait())
    except (InputError, BrokenPipeError) as error:
        # If the command failed, that is the cause, and what went wrong here is only its effect.
        with suppress(subprocess.TimeoutExpired):
            _check_status(command, process.wait(timeout=1))
        if isinstance(error, BrokenPipeError) and not is_input:
            raise InputError(f"the command {command!r} stopped reading before the end") from None
        raise
    finally:
        process.kill()
        process.wait()


def _check_status(command: str, status: int) -> None:
    # SIGPIPE says only that a later part of the pipeline, such as `head`, had read enough.
    if status not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
        raise InputError(f"the command {command!r} failed with status {status}") from None
