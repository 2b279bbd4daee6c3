"""Small ops for testing the pipeline. Run as a script, this is `asrcrf` with them added."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.registry import Op


class Note(str):
    """Stored as one file."""


class Box(str):
    """Stored as a folder, in two halves."""


class Pointer(str):
    """The path of a file elsewhere."""


class Halves(NamedTuple):
    first: Note
    second: Box


@dataclass(frozen=True)
class Band:
    low: Annotated[float, Option("Lower edge")] = 0.0
    high: Annotated[float, Option("Upper edge")] = 10.0

    def __post_init__(self):
        if self.low > self.high:
            raise InputError("low is above high")


def say(
    *,
    text: str = "hello",
    times: Annotated[int, Option("Repeats, 100% of them", minimum=1, maximum=99)] = 1,
    loud: bool = False,
    rate: float | None = None,
    words: tuple[str, ...] = (),
    style: Literal["plain", "odd"] = "plain",
    source: Path | None = None,
    band: Band = Band(high=20.0),
) -> Note:
    """Say something."""
    if source:
        text = "".join(path.read_text() for path in sorted(source.rglob("*.txt")))
    return Note((text.upper() if loud else text) * times)


def join(notes: Sequence[Note], named: Mapping[str, Note] | None = None) -> Note:
    """Join notes."""
    return Note("".join(notes) + "".join(f"{key}:{note}" for key, note in (named or {}).items()))


def pack(note: Note, extra: Note | None = None, *, weight: float = 0.0) -> Box:
    """Put a note in a box."""
    logging.getLogger("asrcrf.toy").info("packing")
    return Box(note + (extra or ""))


def unpack(box: Box) -> Note:
    """Take a note out."""
    return Note("".join(track(box, "[bold]letters")))


def halve(note: Note) -> Halves:
    """Cut a note in two."""
    return Halves(Note(note[: len(note) // 2]), Box(note[len(note) // 2 :]))


def point(note: Note) -> Pointer:
    """Point at the file that a note names."""
    return Pointer(note)


def follow(pointer: Pointer) -> Note:
    """Read the file pointed at."""
    return Note(Path(pointer).read_text())


def relay(transcripts: Transcripts) -> Transcripts:
    """Pass transcripts on."""
    return transcripts


def fail(*, how: Literal["input", "disk", "interrupt", "bug"]) -> Note:
    """Fail in one worker."""
    errors = {
        "input": InputError("utterance 7 is bad"),
        "disk": OSError(errno.ENOSPC, "No space left on device"),
        "interrupt": KeyboardInterrupt(),
        "bug": ZeroDivisionError("a bug"),
    }

    def work(piece):
        if piece == 7:
            raise errors[how]
        return "x"

    return Note("".join(map_in_order(work, range(50))))


def save_box(folder, box):
    folder.mkdir()
    (folder / "head").write_text(box[:1])
    if os.environ.get("TOY_DIE_WRITING") == box:
        os.kill(os.getpid(), signal.SIGKILL)
    (folder / "tail").write_text(box[1:])


def die_at_rename(count):
    """Kill this process just before its `count`th rename."""

    def watch(event, _):
        nonlocal count
        if event == "os.rename" and (count := count - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


NOTE = Codec(lambda path: Note(path.read_text()), Path.write_text)
BOX = Codec(lambda path: Box((path / "head").read_text() + (path / "tail").read_text()), save_box)
POINTER = Codec(NOTE.load, NOTE.save, refers_to=lambda path: [Path(path.read_text())])

OPS = {
    function.__name__: Op("toy_ops")
    for function in (say, join, pack, unpack, halve, point, follow, relay, fail)
}
CODECS = {kind: f"toy_ops:{kind.upper()}" for kind in ("Note", "Box", "Pointer")}

if __name__ == "__main__":
    from asrcrf.cli import main
    from asrcrf.stages import artifacts, registry

    registry.OPS.update(OPS)
    artifacts.CODECS.update(CODECS)
    die_at_rename(int(os.environ.get("TOY_DIE_AT_RENAME", 0)))
    sys.exit(main())
