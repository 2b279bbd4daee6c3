"""Digests of files, folders and source code."""

import hashlib
import json
import os
import re
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order, runs_of

# Some file systems keep times to 2 s, so a file younger than that could change unnoticed.
_SETTLED_NANOSECONDS = 2_000_000_000
_FILES_PER_PIECE = 16
_IMPORT = re.compile(rb"^ *(?:from ([\w.]+) )?import (\([^)]*|[^#\n]+)", re.MULTILINE)


def digest_of(value: Any) -> str:
    """The digest of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Digests:
    """Hashes contents, and remembers each file's hash under its inode, size and times."""

    def __init__(self, remembered: dict[str, str], ignored: Path) -> None:
        """A folder that contains `ignored`, the run's own folder, is hashed without it."""
        self.remembered = remembered
        self._ignored = ignored

    def of_path(self, path: Path) -> str:
        return digest_of(self.listing(path))

    def listing(self, path: Path) -> dict[str, str]:
        """The digest of each file at or under `path`, by its name relative to `path`."""
        names = list(self._walk(path)) if path.is_dir() else [""]
        return dict(zip(names, self.of_files(path / name for name in names), strict=True))

    def of_files(self, paths: Iterable[Path | str]) -> list[str]:
        pieces = runs_of(_FILES_PER_PIECE, list(paths))
        hashed = map_in_order(lambda piece: list(map(self._of_file, piece)), pieces)
        return [digest for piece in hashed for digest in piece]

    def of_code(self, modules: Iterable[str]) -> str:
        """Covers the modules, what they import of their package or asrcrf, and data beside them."""
        sources: set[Path] = set()
        pending = list(modules)
        while pending:
            module = pending.pop()
            source = _source_of(module)
            if source and source not in sources:
                sources.add(source)
                pending += _imports(source, module)
        folders = {source.parent for source in sources}
        data = [file for folder in folders for file in _shipped_data(folder)]
        return digest_of(sorted(self.of_files([*sources, *data])))

    def _of_file(self, path: Path | str) -> str:
        try:
            status = os.stat(path)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return "missing"
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file; a recipe reads its inputs twice")
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"
        if stamp in self.remembered:
            return self.remembered[stamp]
        with open(path, "rb") as stream:  # noqa: PTH123
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS:
            self.remembered[stamp] = digest
        return digest

    def _walk(self, root: Path) -> Iterator[str]:
        seen = {self._ignored.resolve()} - {root.resolve()}
        for folder, subfolders, files in os.walk(root, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders.sort()
            relative = Path(folder).relative_to(root)
            yield from ((relative / file).as_posix() for file in sorted(files))


@cache
def _source_of(module: str) -> Path | None:
    top, *inner = module.split(".")
    if not inner:
        origin = sys.modules[top].__file__  # A namespace package has none.
        return Path(origin) if origin else None
    stems = (Path(folder, *inner) for folder in getattr(sys.modules[top], "__path__", ()))
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return next(filter(Path.is_file, files), None)


@cache
def _imports(source: Path, module: str) -> list[str]:
    """The names that a module imports from its package or asrcrf, late too. Not all are modules."""
    package = module if source.name == "__init__.py" else module.rpartition(".")[0]
    names: list[str] = []
    for origin, listed in _IMPORT.findall(source.read_bytes()):
        members = [member.decode() for member in re.findall(rb"[\w.]+", listed)]
        with suppress(ImportError):  # Text in a docstring may look like a relative import.
            parent = resolve_name(origin.decode(), package)
            names += [parent, *(f"{parent}.{member}" for member in members)] if parent else members
    tops = (module.partition(".")[0], "asrcrf")
    return [name for name in names if name.partition(".")[0] in tops]


@cache
def _shipped_data(folder: Path) -> list[Path]:
    """The files of a package that are not code. Recipes and presets count through the options."""
    if not (folder / "__init__.py").exists():
        return []
    files: list[Path] = []
    for entry in folder.iterdir():
        if entry.name in ("__pycache__", "recipes", "conf") or (entry / "__init__.py").exists():
            continue
        files += filter(Path.is_file, [entry, *entry.rglob("*")])
    return [file for file in files if file.suffix != ".py"]
