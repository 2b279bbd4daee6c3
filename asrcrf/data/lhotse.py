"""Lhotse's manifests of recordings, supervisions and cuts: JSON or JSON lines, gzipped or not."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrcrf.data.commands import permit_command
from asrcrf.data.corpus import Corpus, Segment, Source, Utterance
from asrcrf.data.importing import Ids, imported_corpus
from asrcrf.data.streams import open_file
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError, blaming

Record = Mapping[str, Any]

_PLAIN_CUTS = ("MonoCut", "MultiCut", "Cut")
_NOT_TEXT = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")  # The other halves are a path's bytes.
_DECIMALS = 8  # Of seconds, as Lhotse rounds them.


def read_lhotse(manifest: Path, supervisions: Path | None, channel: int | None = None) -> Corpus:
    """An utterance for each supervision, or else for each cut or recording, without words.

    `channel` chooses where a supervision has several.
    """
    reader = _Reader(manifest, channel)
    if supervisions is None:
        _for_each(manifest, reader.add_cut_or_recording)
    else:
        _for_each(manifest, reader.note_recording)
        _for_each(supervisions, reader.add_supervision)
    with blaming(supervisions or manifest):
        return imported_corpus(reader.utterances.values())


def _for_each(path: Path, add: Callable[[Record], None]) -> None:
    problems = []
    for number, record in enumerate(_records(path), 1):
        try:
            add(record)
        except InputError as error:
            problems.append(f"record {number}: {error}")
        except KeyError as error:
            problems.append(f"record {number} lacks the field {error}")
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            problems.append(f"record {number} has a field of the wrong form ({error})")
    if problems:
        raise InputError(itemize(f"{path} cannot be imported", problems))


def _records(path: Path) -> Iterator[Record]:
    place = str(path)
    try:
        with open_file(str(path)) as file:
            if ".jsonl" not in path.suffixes:
                content = json.load(file)
                yield from content if isinstance(content, list) else [content]
                return
            for number, line in enumerate(file, 1):
                place = f"{path}, line {number}"
                if line.strip():
                    yield json.loads(line)
    except InputError:
        raise
    except (ValueError, RecursionError, OSError) as error:
        raise InputError(
            f"{place} is not a Lhotse manifest ({error}); give .json or .jsonl, gzipped or not"
        ) from None


class _Reader:
    def __init__(self, manifest: Path, channel: int | None) -> None:
        self.utterances: dict[Utterance, Utterance] = {}  # Under their form with Lhotse's own id.
        self._manifest = manifest
        self._channel = channel
        self._recordings: dict[str, Record] = {}
        self._ids, self._speakers, self._recording_ids = Ids(), Ids(), Ids()

    def note_recording(self, record: Record) -> None:
        if "sources" not in record:
            raise InputError("it is not a recording; supervisions go with a manifest of recordings")
        if self._recordings.setdefault(record["id"], record) is not record:
            raise InputError(f"the recording {record['id']} is given twice; keep one")

    def add_supervision(self, record: Record) -> None:
        if (name := record["recording_id"]) not in self._recordings:
            raise InputError(f"its recording {name} is not in {self._manifest}")
        self._add(record, self._recordings[name], offset=0.0)

    def add_cut_or_recording(self, record: Record) -> None:
        if "sources" in record:
            channels = [number for source in record["sources"] for number in source["channels"]]
            whole = {"id": record["id"], "start": 0, "duration": None, "channel": channels}
            self._add(whole, record, offset=0.0)
        elif "type" not in record:
            raise InputError("it is no cut or recording; give supervisions as `supervisions`")
        elif record["type"] not in _PLAIN_CUTS or not record.get("recording"):
            raise InputError(
                f"the {record['type']} {record['id']} is not part of one recording; "
                "write its audio with Lhotse's save_audios, and import the result"
            )
        elif record.get("supervisions"):
            for supervision in record["supervisions"]:  # Their times start where the cut does.
                self._add(supervision, record["recording"], offset=record["start"])
        else:
            self._add(record, record["recording"], offset=0.0)

    def _add(self, record: Record, recording: Record, offset: float) -> None:
        name, duration = str(record["id"]), record["duration"]
        start = round(float(offset + record["start"]), _DECIMALS)
        end = None if duration is None else round(float(start + duration), _DECIMALS)
        if not (0 <= start < math.inf and (end is None or start < end < math.inf)):
            raise InputError(f"{name} must start at 0 or later, and last more than 0 s")
        source, segment = self._locate(recording, record.get("channel", 0))
        words = None if record.get("text") is None else tuple(record["text"].split())
        speaker = self._speakers.of(str(record.get("speaker") or name))
        utterance = Utterance(name, speaker, words, source, replace(segment, start=start, end=end))
        spelt = " ".join([name, speaker, segment.recording, str(source), *(words or ())])
        if _NOT_TEXT.search(spelt):
            raise InputError(f"{name!r} has a NUL or half a surrogate pair in a name or its text")
        if utterance not in self.utterances:  # Cuts that overlap repeat a supervision.
            self.utterances[utterance] = replace(utterance, id=self._ids.new(name))

    def _locate(self, recording: Record, channels: int | list[int]) -> tuple[Source, Segment]:
        """The file or command that holds a channel, and the channel's place within that."""
        name, sources = str(recording["id"]), recording["sources"]
        for transform in recording.get("transforms") or ():
            if transform["name"] != "Resample":
                raise InputError(
                    f"{name} has the transform {transform['name']}, which asrcrf does not apply; "
                    "import the manifest as it was before that"
                )
        channels = channels if isinstance(channels, list) else [channels]
        channel = channels[0] if len(channels) == 1 else self._channel
        if channel not in channels:
            raise InputError(f"{name} is heard on the channels {channels}; choose with `channel`")
        for number, source in enumerate(sources):
            if channel in (held := source["channels"]):
                key = self._recording_ids.of(f"{name}-{number}" if len(sources) > 1 else name)
                column = held.index(channel) if len(held) > 1 else None
                return self._source(name, source), Segment(key, channel=column)
        raise InputError(f"the recording {name} has no channel {channel}")

    def _source(self, name: str, source: Record) -> Source:
        if source["type"] == "command":
            return permit_command(source["source"], f"the source of {name}")
        if source["type"] != "file":
            raise InputError(
                f"{name} has a source of the type {source['type']}; "
                "write its audio to files with Lhotse, and import the result"
            )
        # Lhotse starts at the working directory, which usually was a folder above the manifest.
        places = [
            top / source["source"] for top in (Path.cwd(), *self._manifest.absolute().parents)
        ]
        return next(filter(os.path.isfile, places), places[0])
