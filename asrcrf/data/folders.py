"""The recordings and the transcripts that lie in a user's folder."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from asrcrf.data.tables import itemize
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = (".wav", ".flac", ".sph", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
TEXTGRID = ".textgrid"
TEXT_SUFFIXES = (".lab", ".txt", TEXTGRID)  # In order of preference.
_OTHER_MEDIA = (".m4a", ".aac", ".wma", ".amr", ".3gp", ".webm", ".mp4", ".mov", ".mkv", ".avi")


def files_under(root: Path, corpus_name: str) -> Iterator[Path]:
    """Every file that is not hidden, in a fixed order. A linked folder is entered once."""
    if not root.is_dir():
        reason = "is a file; unpack it and give the folder" if root.exists() else "does not exist"
        raise InputError(f"the {corpus_name} corpus {root} {reason}")
    seen = set()
    for name, subfolders, files in os.walk(root.absolute(), onerror=_warn, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = _visible(subfolders)
        yield from (folder / file for file in _visible(files))


def audio_among(files: Sequence[Path], root: Path) -> list[Path]:
    """A warning lists the recordings that cannot be read and have no copy that can."""
    audio = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    stems = {path.with_suffix("") for path in audio}
    others = (path for path in files if path.suffix.lower() in _OTHER_MEDIA)
    if skipped := [str(path) for path in others if path.with_suffix("") not in stems]:
        heading = "these are in formats that cannot be read; convert them: ffmpeg -i FILE NAME.wav"
        log.warning("%s", itemize(heading, skipped))
    if not audio:
        raise InputError(f"{root} has no audio: no file ends in {', '.join(AUDIO_SUFFIXES)}")
    return audio


def texts_by_stem(
    files: Iterable[Path], suffixes: Sequence[str] = TEXT_SUFFIXES
) -> dict[Path, Path]:
    """The transcript with the earliest of `suffixes`, by its path less the suffix."""
    texts = [path for path in files if path.suffix.lower() in suffixes]
    texts.sort(key=lambda path: -suffixes.index(path.suffix.lower()))
    return {path.with_suffix(""): path for path in texts}


def warn_of_unheard(texts: Iterable[Path]) -> None:
    if names := sorted(map(str, texts)):
        log.warning("%s", itemize("these have no audio of the same name, and go unused", names))


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _warn(error: OSError) -> None:
    log.warning("all in %s is left out, as it cannot be read: %s", error.filename, error.strerror)
