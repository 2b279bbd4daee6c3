"""How tables of text enter and leave stages: as files, or through Kaldi specifiers."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from asrcrf.data.ctm import Ctm, write_ctm
from asrcrf.data.ctm_store import open_ctm
from asrcrf.data.htk.labels import as_ctm, as_transcripts, read_labels
from asrcrf.data.speakers import read_speakers, write_speakers
from asrcrf.data.specifiers import is_specifier, parse_rspecifier, parse_wspecifier
from asrcrf.data.streams import open_input, open_output
from asrcrf.data.tables import read_lines, read_table, write_lines, write_table
from asrcrf.data.transcripts import Transcripts, read_transcripts
from asrcrf.errors import InputError, UsageError
from asrcrf.spool import scratch_folder
from asrcrf.stages.artifacts import Codec

Value = TypeVar("Value")


@dataclass(frozen=True)
class Listing:
    """Lines of text for people or for other programs."""

    lines: Iterable[str]


def load_location(load: Callable[[Path], Value], location: str) -> Value:
    """Load a file, or a copy of what `-` or `COMMAND |` gives."""
    if location != "-" and not location.endswith("|"):
        return load(Path(location))
    copy = scratch_folder() / "input"
    with open_input(location) as stream, copy.open("xb") as file:
        shutil.copyfileobj(stream, file)
    try:
        return load(copy)
    except InputError as error:
        name = "standard input" if location == "-" else repr(location)
        raise InputError(str(error).replace(str(copy), name)) from None


def text_location(wspecifier: str) -> str:
    """Kaldi's programs read a table of text even as `ark:`, so that is written as text too."""
    specifier = parse_wspecifier(wspecifier)
    if specifier.script or specifier.archive is None:
        raise UsageError(f"{wspecifier}: this output is text; write ark,t:FILE")
    return specifier.archive


def write_text(wspecifier: str, lines: Iterable[str]) -> None:
    with open_output(text_location(wspecifier)) as stream:
        stream.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)


def _read_text(load: Callable[[Path], Value], rspecifier: str) -> Value:
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        raise UsageError(f"{rspecifier}: this input is text; write ark:FILE")
    return load_location(load, specifier.location)


def _load_transcripts(path: Path) -> Transcripts:
    """Of a data directory only the text is read, so its audio need not be at hand."""
    if path.suffix == ".mlf":
        return as_transcripts(read_labels(path))
    if not path.is_dir():
        return read_transcripts(path)
    if not (path / "text").is_file():
        raise InputError(f"{path} has no transcripts; add a file `text` of `ID WORD...` lines")
    return Transcripts(read_table(path / "text"))


def _load_ctm(path: Path) -> Ctm:
    return as_ctm(read_labels(path)) if path.suffix == ".mlf" else open_ctm(path)


def _transcript_lines(transcripts: Transcripts) -> Iterable[str]:
    return (" ".join((key, *words)) for key, words in transcripts.items())


TRANSCRIPTS = Codec(
    load=_load_transcripts,
    save=write_table,
    also_loads=("Corpus",),
    is_specifier=is_specifier,
    read_specifier=partial(_read_text, lambda path: Transcripts(read_table(path))),
    write_specifier=lambda wspecifier, table: write_text(wspecifier, _transcript_lines(table)),
    show=_transcript_lines,
)
SPEAKERS = Codec(
    load=read_speakers,
    save=write_speakers,
    also_loads=("Corpus",),
    is_specifier=is_specifier,
    read_specifier=partial(_read_text, read_speakers),
)
CTM = Codec(load=_load_ctm, save=write_ctm)
LISTING = Codec(
    load=lambda path: Listing([line.text for line in read_lines(path)]),
    save=lambda path, listing: write_lines(path, listing.lines),
    show=lambda listing: listing.lines,
)
