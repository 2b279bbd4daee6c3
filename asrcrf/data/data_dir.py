"""Kaldi data directories: wav.scp, and optionally segments, text, utt2spk and utt2rate."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.audio import MAX_RATE, MIN_RATE
from asrcrf.data.commands import Command, permit_command
from asrcrf.data.corpus import Corpus, Segment, Source, Utterance
from asrcrf.data.tables import Line, itemize, read_keyed_lines, write_table
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

_SIDES = "reco2file_and_channel"
_OPTIONAL = ("segments", "text", "utt2spk", "utt2rate", _SIDES)
_FORMS = {"utt2spk": "UTTERANCE SPEAKER", "utt2rate": "UTTERANCE HZ", _SIDES: "RECORDING FILE SIDE"}
# What would read back from wav.scp as another path, as another line or as a command.
_UNWRITABLE_PATH = re.compile(r"[\x00\r\n\ud800-\udfff]|[ \t|]\Z")

Tables = Mapping[str, Mapping[str, Line]]


class Survey(NamedTuple):
    """What can be made out of a data directory, and all that is wrong with its tables.

    `transcripts` is None without a `text`, and includes those whose audio is not listed.
    """

    corpus: Corpus
    transcripts: Mapping[str, tuple[str, ...]] | None
    problems: Sequence[str] = ()

    def require_sound(self, folder: Path) -> None:
        if self.problems:
            raise InputError(itemize(f"correct these entries in {folder}", self.problems, 100))


def read_wav_scp(path: Path | str) -> dict[str, Source]:
    """Map ids, in file order, to absolute paths or permitted commands."""
    lines = read_keyed_lines(path, file_names=True)
    return {key: _source(Path(path), line) for key, line in lines.items()}


def read_data_dir(path: Path | str) -> Corpus:
    """Join a directory's tables by id, in whatever order they are. No audio is read."""
    survey = survey_data_dir(Path(path))
    survey.require_sound(Path(path))
    return survey.corpus


def survey_data_dir(folder: Path) -> Survey:
    """As `read_data_dir`, but go on past every fault of a table."""
    if not (folder / "wav.scp").is_file():
        reason = "there is no such folder"
        if folder.is_dir():
            reason = "it has no wav.scp; `asrcrf import-folder` makes one from recordings"
        raise InputError(f"{folder} is not a Kaldi data directory: {reason}")
    problems: list[str] = []
    tables = {}
    for name in ("wav.scp", *_OPTIONAL):
        try:
            if (folder / name).exists():
                paths = name == "wav.scp"
                tables[name] = read_keyed_lines(folder / name, file_names=paths, problems=problems)
        except InputError as error:
            problems.append(str(error))
    text = tables.get("text")
    transcripts = None if text is None else {key: line.fields[1:] for key, line in text.items()}
    listing = "segments" if (folder / "segments").exists() else "wav.scp"
    if "wav.scp" not in tables or listing not in tables:
        return Survey(Corpus(()), transcripts, problems)

    sources = _sources(folder / "wav.scp", tables["wav.scp"], problems)
    segments = _segments(tables, problems)
    values = {name: _values(name, tables.get(name, {}), problems) for name in _FORMS}
    problems += _mismatches(tables, listing)
    if not tables[listing]:
        problems.append(f"{folder} lists no utterances")
    utterances = []
    for key in segments if listing == "segments" else sources:
        segment = segments.get(key)
        if source := sources.get(segment.recording if segment else key):
            speaker, rate = values["utt2spk"].get(key, key), int(values["utt2rate"].get(key, 0))
            words = (transcripts or {}).get(key)
            utterances.append(Utterance(key, speaker, words, source, segment, rate or None))
    sides = sorted(line.fields for line in tables.get(_SIDES, {}).values())
    return Survey(Corpus(tuple(utterances), tuple(sides)), transcripts, problems)


def write_data_dir(path: Path | str, corpus: Corpus) -> None:
    """Write the tables in byte order, so that they work from any working directory."""
    folder = Path(path)
    tables = _tables(corpus)
    for name in _OPTIONAL:
        if name not in tables and (folder / name).exists():
            raise InputError(f"{folder / name} belongs to another corpus; write to a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_table(folder / name, table)
    for first, second in pairwise(corpus.utterances):
        if first.speaker > second.speaker:
            logger.warning(
                "Kaldi would refuse this data directory: utterance %s sorts before %s, but its "
                "speaker sorts after. asrcrf does not mind; for Kaldi, start each id with SPEAKER-",
                first.id,
                second.id,
            )
            break


def _source(table: Path, line: Line) -> Source:
    where = f"{table}, line {line.number}"
    if not line.rest:
        raise InputError(f"{where}: expected an audio file after the id {line.fields[0]}")
    if line.rest.endswith("|"):
        return permit_command(line.rest, where)
    return _find_file(Path(line.rest), table.parent)


def _sources(table: Path, lines: Mapping[str, Line], problems: list[str]) -> dict[str, Source]:
    sources = {}
    refused: list[str] = []
    for key, line in lines.items():
        try:
            sources[key] = _source(table, line)
        except InputError as error:
            (refused if line.rest else problems).append(str(error))
    problems += refused[:1]  # One permission serves all the commands.
    return sources


def _find_file(name: Path, folder: Path) -> Path:
    """Take a relative path from the working directory, as Kaldi does, or else from `folder`."""
    with suppress(OSError):  # Reading the audio reports it, with the utterance's id.
        if not name.is_absolute() and not name.exists() and (folder / name).exists():
            name = folder / name
    return name.absolute()


def _segment(line: Line) -> Segment:
    """Raise ValueError, with the reason, unless the line is `ID RECORDING START END [CHANNEL]`."""
    try:
        _, recording, start_text, end_text, *others = line.fields
        start, end = float(start_text), float(end_text)
        (channel,) = [int(other) for other in others] if others else [-1]
    except ValueError:
        raise ValueError(
            f"expected ID RECORDING START END [CHANNEL], with seconds such as 1.25: {line.text!r}"
        ) from None
    if not (0 <= start < math.inf and (start < end < math.inf or end == -1)):
        raise ValueError(f"{line.fields[0]} must start at 0 or later, and end after that or at -1")
    return Segment(recording, start, None if end == -1 else end, None if channel == -1 else channel)


def _segments(tables: Tables, problems: list[str]) -> dict[str, Segment]:
    segments = {}
    for key, line in tables.get("segments", {}).items():
        try:
            segments[key] = _segment(line)
            if (recording := segments[key].recording) not in tables["wav.scp"]:
                problems.append(f"segments, line {line.number}: {recording} is not in wav.scp")
        except ValueError as error:
            problems.append(f"segments, line {line.number}: {error}")
    return segments


def _values(name: str, lines: Mapping[str, Line], problems: list[str]) -> dict[str, str]:
    """What follows the id on each line that has its table's form."""
    values = {}
    for key, line in lines.items():
        fits = len(line.fields) == len(_FORMS[name].split())
        if fits and (name != "utt2rate" or _is_rate(line.rest)):
            values[key] = line.rest
        else:
            problems.append(f"{name}, line {line.number}: expected {_FORMS[name]}: {line.text!r}")
    return values


def _is_rate(text: str) -> bool:
    return text.isdecimal() and MIN_RATE <= float(text) <= MAX_RATE


def _mismatches(tables: Tables, listing: str) -> list[str]:
    problems, ids = [], tables[listing]
    for name in sorted(tables.keys() & {"text", "utt2spk"}):
        problems += [
            f"{name}, line {line.number}: {key} is not in {listing}"
            for key, line in tables[name].items()
            if key not in ids
        ]
        problems += [f"{name} lacks {key}, of {listing}" for key in ids if key not in tables[name]]
    return problems


def _wav_scp_entry(source: Source) -> str:
    text = source.anchored().text if isinstance(source, Command) else str(source.absolute())
    if _UNWRITABLE_PATH.search(text):
        raise InputError(
            f"wav.scp cannot hold {text!r}; rename it, in UTF-8, with no line break in it and no "
            "space or | at its end"
        )
    return f"{text} |" if isinstance(source, Command) else text


def _tables(corpus: Corpus) -> dict[str, Mapping[str, Sequence[str]]]:
    sources, segments = {}, {}
    utterances_of: dict[str, list[str]] = {}
    for utterance in corpus.utterances:
        segment = utterance.segment or Segment(utterance.id)
        sources[segment.recording] = _wav_scp_entry(utterance.source)
        numbers = (segment.start, -1 if segment.end is None else segment.end, segment.channel)
        segments[utterance.id] = [segment.recording, *(str(n) for n in numbers if n is not None)]
        utterances_of.setdefault(utterance.speaker, []).append(utterance.id)
    tables: dict[str, Mapping[str, Sequence[str]]] = {
        "wav.scp": sources,
        "utt2spk": corpus.speakers,
        "spk2utt": utterances_of,
    }
    if any(utterance.segment for utterance in corpus.utterances):
        tables["segments"] = segments
    if any(utterance.words is not None for utterance in corpus.utterances):
        tables["text"] = corpus.transcripts
    if rates := {each.id: str(each.rate) for each in corpus.utterances if each.rate}:
        tables["utt2rate"] = rates
    if corpus.sides:
        tables[_SIDES] = {row[0]: row[1:] for row in corpus.sides if row[0] in sources}
    return tables
