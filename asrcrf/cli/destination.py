"""Write a subcommand's output whole or not at all, and never over a folder of the user's."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from asrcrf.data.streams import open_output
from asrcrf.errors import InputError
from asrcrf.pipeline.workspace import held

# Lists what asrcrf wrote in a folder, so that the same command may replace it.
_CONTENTS = ".asrcrf-contents"
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def require_replaceable(path: Path) -> None:
    if path.is_dir() and any(path.iterdir()):
        record = path / _CONTENTS
        if not record.is_file() or not _stamps(path) <= set(record.read_bytes().splitlines()):
            raise InputError(
                f"{path} holds files that asrcrf did not write, or that have changed since; "
                "name a new or an empty folder"
            )


@contextmanager
def reserved(location: str) -> Iterator[Path | None]:
    """Hold an output against other commands, and give a temporary folder on its disk.

    That lies in `.NAME.asrcrf`, so the same command finds and clears what a kill left there.
    Checkpoints lie beside it, and only they outlast the block. A stream has no such folder.
    """
    if _is_stream(location):
        yield None
        return
    target = Path(location).resolve()
    private = target.with_name(f".{target.name}.asrcrf")
    refusal = f"another command is writing {location}; wait for it to end, or name another output"
    with held(private, refusal) as temporary:
        try:
            yield temporary
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
            if not any(private.glob("*/*")):
                shutil.rmtree(private, ignore_errors=True)


def write_whole(
    location: Path | str, save: Callable[[Path], object], temporary: Path | None = None
) -> None:
    """`save` makes a file or a folder, which then takes the place of `location`.

    A string, which the user typed, may also be `-`, a device or `| COMMAND`. That receives a file
    once it is complete. A `Path` is only ever a place on disk, since data may have named it.
    """
    path = Path(location)
    if isinstance(location, str) and _is_stream(location):
        _write_to_stream("-" if location in _STANDARD_OUTPUT else location, save)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".asrcrf-", dir=temporary or target.parent) as folder:
        made = Path(folder, "new", target.name)
        made.parent.mkdir()
        save(made)
        if target.exists() and made.is_dir() != target.is_dir():
            wanted, found = ("folder", "file") if made.is_dir() else ("file", "folder")
            raise InputError(f"{path} is a {found}, but the output is a {wanted}; rename one")
        if made.is_dir():
            (made / _CONTENTS).write_bytes(b"\n".join(sorted(_stamps(made))))
            if target.exists():
                require_replaceable(target)
                target.rename(Path(folder, "old"))
        made.replace(target)


def _is_stream(location: str) -> bool:
    path = Path(location)
    is_device = path.exists() and not path.is_file() and not path.is_dir()
    return location in _STANDARD_OUTPUT or location.startswith("|") or is_device


def _write_to_stream(location: str, save: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as folder:
        made = Path(folder, "output")
        save(made)
        if made.is_dir():
            raise InputError(
                f"the output is a folder, so it cannot go to {location}; name a folder"
            )
        with made.open("rb") as content, open_output(location) as stream:
            shutil.copyfileobj(content, stream)


def _stamps(folder: Path) -> set[bytes]:
    """Each name below `folder`, with a file's size and time, so that an edit shows."""
    stamps = set()
    for path in folder.rglob("*"):
        if path.name != _CONTENTS:
            status = path.lstat()
            written = "" if path.is_dir() else f" {status.st_size} {status.st_mtime_ns}"
            stamps.add(os.fsencode(f"{path.relative_to(folder)}{written}"))
    return stamps
