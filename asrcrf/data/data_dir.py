"""Kaldi data directories: wav.scp, and optionally segments, text and utt2spk."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from asrcrf.data.commands import Command, permit_command
from asrcrf.data.corpus import Corpus, Segment, Source, Utterance
from asrcrf.data.tables import Line, itemize, read_keyed_lines, write_table
from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

_SIDES = "reco2file_and_channel"


def read_wav_scp(path: Path | str) -> dict[str, Source]:
    """Map ids, in file order, to absolute paths or permitted commands."""
    sources: dict[str, Source] = {}
    for key, line in read_keyed_lines(path, file_names=True).items():
        where = f"{path}, line {line.number}"
        if not line.rest:
            raise InputError(f"{where}: expected an audio file after the id {key}")
        if line.rest.endswith("|"):
            sources[key] = permit_command(line.rest, where)
        else:
            sources[key] = _find_file(Path(line.rest), Path(path).parent)
    return sources


def read_data_dir(path: Path | str) -> Corpus:
    """Join a directory's tables by id, in whatever order they are. No audio is read."""
    folder = Path(path)
    if not (folder / "wav.scp").is_file():
        reason = "it has no wav.scp" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a Kaldi data directory: {reason}")
    sources = read_wav_scp(folder / "wav.scp")
    tables = {
        name: read_keyed_lines(folder / name)
        for name in ("segments", "text", "utt2spk", _SIDES)
        if (folder / name).exists()
    }
    if problems := _problems(sources, tables):
        raise InputError(itemize(f"correct these entries in {folder}", problems, limit=100))
    utterances = []
    for key in tables.get("segments", sources):
        segment = _segment(tables["segments"][key]) if "segments" in tables else None
        speaker = tables["utt2spk"][key].fields[1] if "utt2spk" in tables else key
        words = tables["text"][key].fields[1:] if "text" in tables else None
        source = sources[segment.recording if segment else key]
        utterances.append(Utterance(key, speaker, words, source, segment))
    if not utterances:
        raise InputError(f"{folder} lists no utterances")
    sides = sorted(line.fields for line in tables.get(_SIDES, {}).values())
    return Corpus(tuple(utterances), tuple(sides))


def write_data_dir(path: Path | str, corpus: Corpus) -> None:
    """Write the tables in byte order, so that they work from any working directory."""
    folder = Path(path)
    tables = _tables(corpus)
    for name in ("segments", "text", _SIDES):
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


def _problems(sources: Mapping[str, Source], tables: Mapping[str, Mapping[str, Line]]) -> list[str]:
    problems = []
    for line in tables.get("segments", {}).values():
        try:
            if (recording := _segment(line).recording) not in sources:
                problems.append(f"segments, line {line.number}: {recording} is not in wav.scp")
        except ValueError as error:
            problems.append(f"segments, line {line.number}: {error}")
    for name, form in (("utt2spk", "UTTERANCE SPEAKER"), (_SIDES, "RECORDING FILE SIDE")):
        problems += [
            f"{name}, line {line.number}: expected {form}: {line.text!r}"
            for line in tables.get(name, {}).values()
            if len(line.fields) != len(form.split())
        ]
    listing = "segments" if "segments" in tables else "wav.scp"
    ids = tables.get("segments", sources)
    for name in sorted(tables.keys() & {"text", "utt2spk"}):
        problems += [
            f"{name}, line {line.number}: {key} is not in {listing}"
            for key, line in tables[name].items()
            if key not in ids
        ]
        problems += [f"{name} lacks {key}, of {listing}" for key in ids if key not in tables[name]]
    return problems


def _tables(corpus: Corpus) -> dict[str, Mapping[str, Sequence[str]]]:
    sources, segments = {}, {}
    utterances_of: dict[str, list[str]] = {}
    for utterance in corpus.utterances:
        segment = utterance.segment or Segment(utterance.id)
        source = utterance.source
        sources[segment.recording] = str(
            source.anchored() if isinstance(source, Command) else source.absolute()
        )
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
    if corpus.sides:
        tables[_SIDES] = {row[0]: row[1:] for row in corpus.sides if row[0] in sources}
    return tables
