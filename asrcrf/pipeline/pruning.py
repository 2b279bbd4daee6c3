"""Reclaim the space of what the last run in a folder had no use for."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asrcrf.errors import InputError
from asrcrf.pipeline import cache
from asrcrf.pipeline.plan import Plan, lineage
from asrcrf.pipeline.workspace import Workspace

_NOTES = "in-use"
_OURS = re.compile(r".+-[0-9a-f]{20}|[0-9a-f]{16}")  # A cache entry, or a step's checkpoints.


@contextmanager
def noting_use(plan: Plan, store: cache.Cache, workspace: Workspace) -> Iterator[None]:
    """Record what every system and output of `plan` needs, once the block has succeeded.

    Until then there is no record, so an interrupted run loses nothing to `prune`.
    """
    workspace.remember(_NOTES, {})
    yield
    ends = [step for system in plan.systems.values() for step in system.steps()]
    folders = [
        entry.folder if (entry := store.find(step)) else workspace.checkpoints(step.name)
        for step in lineage([*ends, *(output.step for output in plan.outputs.values())])
    ]
    workspace.remember(_NOTES, {"names": [folder.name for folder in folders]})


def prune(folder: Path, dry_run: bool = False) -> dict[Path, int]:
    """Delete the unused cache entries and checkpoints, and return the bytes in each."""
    workspace = Workspace(folder)
    _names_in_use(workspace)  # A folder that holds no run is left untouched.
    with workspace.opened([cache.FOLDER]):
        in_use = _names_in_use(workspace)
        stored = [*folder.glob(f"{cache.FOLDER}/*"), *workspace.checkpoint_folder.glob("*")]
        unused = {
            path: sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
            for path in sorted(stored)
            if _OURS.fullmatch(path.name) and path.name not in in_use
        }
        if not dry_run:
            for path in unused:
                shutil.rmtree(path)
    return unused


def _names_in_use(workspace: Workspace) -> set[str]:
    if "names" not in (notes := workspace.recall(_NOTES)):
        raise InputError(
            f"the last run in {workspace.folder} did not finish, or there was none; "
            "repeat it, or choose what to delete from its cache by hand"
        )
    return set(notes["names"])
