"""The folder of a run: its lock, its temporary files, and what in it asrcrf may replace."""

import itertools
import json
import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asrcrf.errors import InputError
from asrcrf.pipeline.digests import Digests, digest_of

logger = logging.getLogger(__name__)

_CHECK = "# check"
_TEMPORARY = "temporary"


def read_notes(path: Path) -> dict[str, Any]:
    """Read a JSON object of asrcrf's own. One that is missing or damaged is empty."""
    try:
        notes = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    if not isinstance(notes, dict):
        return {}
    check = notes.pop(_CHECK, None)
    return notes if check is None or check == digest_of(notes) else {}


@contextmanager
def held(private: Path, refusal: str) -> Iterator[Path]:
    """Lock a folder of asrcrf's own, and give its temporary folder, rid of what a kill left.

    The system frees the lock when its holder dies, so none is ever stale.
    """
    from filelock import FileLock, Timeout  # Commands that write no folder are spared the import.

    private.mkdir(parents=True, exist_ok=True)
    lock = FileLock(private / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None
    try:
        shutil.rmtree(private / _TEMPORARY, ignore_errors=True)
        (private / _TEMPORARY).mkdir(exist_ok=True)
        yield private / _TEMPORARY
    finally:
        lock.release()


class Workspace:
    """Places are named relative to `folder`. Each that asrcrf makes gets a receipt."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._private = folder / ".asrcrf"
        self.checkpoint_folder = self._private / "checkpoints"
        self.digests = Digests(self.recall("digests"), folder)

    @contextmanager
    def opened(self, places: Iterable[str]) -> Iterator[None]:
        """Hold the folder against other runs, having checked that `places` are ours to write."""
        for place in places:
            self._require_ours(place)
        refusal = f"another run is using {self.folder}; wait for it to end, or choose another --out"
        with held(self._private, refusal):
            yield

    @contextmanager
    def temporary(self) -> Iterator[Path]:
        """A folder from which a rename can publish. What NFS will not remove, the next run does."""
        parent = self._private / _TEMPORARY
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def checkpoints(self, step_name: str) -> Path:
        """A folder for a step's unfinished training. Unlike a temporary one, it outlives a run."""
        return self.checkpoint_folder / digest_of(step_name)[:16]

    def recall(self, name: str) -> dict[str, Any]:
        return read_notes(self._private / f"{name}.json")

    def remember(self, name: str, notes: dict[str, Any]) -> None:
        path = self._private / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        with self.temporary() as folder:
            text = json.dumps({**notes, _CHECK: digest_of(notes)})
            (folder / "notes").write_text(text, encoding="utf-8")
            (folder / "notes").replace(path)

    def claim(self, place: str) -> Path:
        """The path of a place that is written directly, such as a log."""
        if not self._is_ours(place):
            self._require_ours(place)
            self.remember(_receipt(place), {})
        path = self.folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def publish(self, place: str, source: Path) -> None:
        """Copy a file or a folder to `place`. What the user changed there is moved aside."""
        path = self.claim(place)
        wanted = self.digests.listing(source)
        present = self.digests.listing(path) if path.exists() else {}
        if path.exists() and wanted.items() <= present.items():
            return
        with self.temporary() as folder:
            (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / "new")
            if present and digest_of(present) not in self.recall(_receipt(place)).values():
                _move_aside(path)
            # Both are ours, wherever a kill may fall.
            self.remember(_receipt(place), {"old": digest_of(present), "new": digest_of(wanted)})
            if path.exists() and (path.is_dir() or source.is_dir()):
                path.rename(folder / "old")
            (folder / "new").replace(path)
        self.remember(_receipt(place), {"new": digest_of(wanted)})

    def _is_ours(self, place: str) -> bool:
        return (self._private / f"{_receipt(place)}.json").exists()

    def _require_ours(self, place: str) -> None:
        path = self.folder / place
        if (path.exists() or path.is_symlink()) and not self._is_ours(place):
            raise InputError(
                f"{path} was not made by asrcrf and would be overwritten; "
                "move it, or choose another --out"
            )


def _receipt(place: str) -> str:
    return f"receipts/{digest_of(place)[:16]}"


def _move_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.edited-{number}") for number in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    path.rename(kept)
    logger.warning("%s changed after asrcrf wrote it, so it is kept as %s", path, kept)
