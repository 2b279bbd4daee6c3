"""report.html: one self-contained page about a run. It is drawn again only if the run changed."""

import logging
from dataclasses import asdict
from pathlib import Path

from asrcrf.errors import InputError
from asrcrf.pipeline.digests import digest_of
from asrcrf.pipeline.summary import Summary
from asrcrf.pipeline.workspace import Workspace

logger = logging.getLogger(__name__)

PLACE = "report.html"


def bring_up_to_date(summary: Summary, workspace: Workspace) -> None:
    """A fault in drawing is only a warning. A failure to write would leave a stale page."""
    notes, digests = asdict(summary), workspace.digests

    def key() -> str:
        page = digests.of_path(workspace.folder / PLACE)
        return digest_of([notes, digests.of_code([__name__]), page])

    if workspace.recall("report").get("key") == key():
        return
    try:
        workspace.remember("report", {"summary": notes})
        if _publish(summary, workspace):
            workspace.remember("report", {"summary": notes, "key": key()})
    except OSError:
        raise
    except Exception as error:
        logger.warning("%s could not be written: %s", workspace.folder / PLACE, error)


def redraw(folder: Path) -> Path:
    """Draw the page of the last run in `folder` again, with no need of its recipe."""
    workspace = Workspace(folder)
    try:
        summary = Summary.from_notes(workspace.recall("report")["summary"])
    except (KeyError, TypeError):
        raise InputError(f"{folder} holds no run; give the --out folder of `asrcrf run`") from None
    with workspace.opened([PLACE]):
        _publish(summary, workspace)
    return folder / PLACE


def _publish(summary: Summary, workspace: Workspace) -> bool:
    """Return whether the page is whole."""
    from asrcrf.pipeline.report.page import Page  # A run with nothing to do is spared its imports.

    page = Page(summary, workspace.folder)
    with workspace.temporary() as folder:
        (folder / PLACE).write_text(page.html(), encoding="utf-8", errors="replace")
        workspace.publish(PLACE, folder / PLACE)
    for fault in page.faults:
        logger.warning("the report lacks %s", fault)
    return not page.faults
