"""Kaldi tables: archives of `KEY OBJECT`, and scp files that say where each object is.

This layer knows nothing of the objects. A caller passes the function that reads or encodes one.
"""

import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeVar

from asrcrf.data.commands import permit_command
from asrcrf.data.specifiers import parse_rspecifier, parse_wspecifier
from asrcrf.data.streams import Reader, open_file, open_input, open_output
from asrcrf.data.tables import read_keyed_lines
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

_MAX_KEY_BYTES = 4096
_NO_KEY = "expected a key in UTF-8, then a space; is this a Kaldi archive?"
_PLACE = re.compile(r"(?P<file>.*?)(:(?P<offset>\d{1,18}))?(\[(?P<range>[-\d:, ]*)\])?")


def read_entries(
    rspecifier: str,
    read_object: Callable[[Reader], Value],
    take_range: Callable[[Value, str], Value] | None = None,
) -> Iterator[tuple[str, Value]]:
    """Yield each key and its object, in the table's order.

    `read_object` raises InputError with the reason, to which the file, key and offset are added.
    `take_range` cuts an object by the text between the brackets of `FILE:OFFSET[RANGE]`.
    """
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        yield from _read_script(specifier.location, read_object, take_range, specifier.permissive)
    else:
        with open_input(specifier.location) as stream, tolerating(specifier.permissive):
            yield from _read_archive(Reader(stream), specifier.location, read_object)


def write_entries(
    wspecifier: str, entries: Iterable[tuple[str, Value]], encode: Callable[[Value, bool], bytes]
) -> None:
    """Write a table. `encode(value, text)` gives the bytes that follow a key and its space."""
    specifier = parse_wspecifier(wspecifier)
    objects = _encoded(entries, encode, specifier.text)
    if specifier.archive is None:
        _write_to_listed_files(str(specifier.script), objects)
        return
    with ExitStack() as outputs:
        script = outputs.enter_context(open_output(specifier.script)) if specifier.script else None
        archive = outputs.enter_context(open_output(specifier.archive))
        offset = 0
        for key, content in objects:
            offset += archive.write(f"{key} ".encode())
            if script:
                script.write(f"{key} {specifier.archive}:{offset}\n".encode())
            offset += archive.write(content)
            if specifier.flush:
                archive.flush()
        if script:
            script.flush()  # A full disk should show before either file is replaced.


@contextmanager
def script_path(location: str) -> Iterator[str]:
    """A name under which the reader of text tables finds an scp file, even one from a command."""
    if location.endswith("|"):
        with open_input(location) as pipe:
            yield f"/dev/fd/{pipe.fileno()}"
    else:
        yield location


@contextmanager
def tolerating(permissive: bool) -> Iterator[None]:
    """Under the `p` flag, bad input is a warning."""
    try:
        yield
    except InputError as error:
        if not permissive:
            raise
        logger.warning("left out, as the p flag asks: %s", error)


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{where}: {error}") from None


def _read_archive(
    reader: Reader, name: str, read_object: Callable[[Reader], Value]
) -> Iterator[tuple[str, Value]]:
    name = "standard input" if name == "-" else name
    seen: set[str] = set()
    while True:
        with _blaming(f"{name}, at byte {reader.offset}"):
            # A byte-order mark may stand alone before the key.
            key = _read_key(reader) or _read_key(reader)
            if not key and reader.peek():
                raise InputError(_NO_KEY)
        if not key:
            return
        with _blaming(f"{name}, entry {key} at byte {reader.offset}"):
            if key in seen:
                raise InputError("this key occurs twice; keep one entry for each")
            value = read_object(reader)
        seen.add(key)
        yield key, value


def _read_key(reader: Reader) -> str:
    """The next key, or nothing at the end of the archive."""
    reader.skip_space()
    raw = reader.read_word(_MAX_KEY_BYTES)
    following = reader.peek()
    key = raw.decode(errors="surrogateescape").removeprefix("\ufeff")
    if not key.isprintable() or (following and not following.isspace()):
        raise InputError(_NO_KEY)
    if key and not following:
        raise InputError(f"it is cut off at the key {key}; copy or make the file again")
    if following in (b" ", b"\t"):
        reader.read(1)
    return key


def _read_script(
    location: str,
    read_object: Callable[[Reader], Value],
    take_range: Callable[[Value, str], Value] | None,
    permissive: bool,
) -> Iterator[tuple[str, Value]]:
    with script_path(location) as path:
        lines = read_keyed_lines(path, file_names=True)
    commands = {
        key: permit_command(_split_place(line.rest)[0], f"{location}, line {line.number}")
        for key, line in lines.items()
        if _split_place(line.rest)[0].endswith("|")
    }
    with ExitStack() as opened:
        files: dict[str, IO[bytes]] = {}  # Only the latest: entries mostly share one archive.
        for key, line in lines.items():
            name, offset, selection = _split_place(line.rest)
            where = f"{location}, line {line.number}, entry {key} at {line.rest!r}"
            with tolerating(permissive), _blaming(where):
                if not name:
                    raise InputError("expected a file after the key")
                if key in commands:
                    stream: IO[bytes] = io.BytesIO(commands[key].run())
                elif name in files:
                    stream = files[name]
                else:
                    files.clear()
                    opened.close()
                    stream = files[name] = opened.enter_context(open_file(name))
                stream.seek(offset)
                value = read_object(Reader(stream, offset))
                if selection is not None:
                    if take_range is None:
                        raise InputError("only matrices take a range")
                    value = take_range(value, selection)
                yield key, value


def _split_place(place: str) -> tuple[str, int, str | None]:
    """The parts of `FILE:OFFSET[RANGE]`, of which the last two are optional."""
    parts = _PLACE.fullmatch(place)
    assert parts, "the file part matches anything"
    return parts["file"].strip(), int(parts["offset"] or 0), parts["range"]


def _encoded(
    entries: Iterable[tuple[str, Value]], encode: Callable[[Value, bool], bytes], text: bool
) -> Iterator[tuple[str, bytes]]:
    for key, value in entries:
        if key.split() != [key]:
            raise InputError(f"the key {key!r} is empty or holds a space; rename it")
        with _blaming(f"entry {key}"):
            content = encode(value, text)
        yield key, content


def _write_to_listed_files(script: str, objects: Iterable[tuple[str, bytes]]) -> None:
    """`scp:FILE` alone: FILE already lists where each object goes."""
    lines = read_keyed_lines(script, file_names=True)
    for key, content in objects:
        place = lines[key].rest if key in lines else ""
        if not place or place.startswith("|") or _split_place(place)[0] != place:
            raise InputError(
                f"{script} names no file for {key} alone; to write a new table, use ark,scp:ARK,SCP"
            )
        with open_output(str(Path(place).absolute())) as file:
            file.write(content)
