"""A corpus: utterances with their speakers, their words and the places of their audio."""

import logging
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.audio import Audio, AudioReader, open_audio, resample
from asrcrf.data.commands import Command
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.parallel import map_in_order, runs_of
from asrcrf.progress import track

logger = logging.getLogger(__name__)

MAX_OVERSHOOT_SECONDS = 0.5
_RECORDINGS_PER_PIECE = 64

Source = Path | Command


@dataclass(frozen=True)
class Segment:
    """A part of a recording, in seconds. An `end` of None means the end of the recording."""

    recording: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None


@dataclass(frozen=True)
class Utterance:
    """`words` is None without a transcript; `segment` is None for the whole of `source`.

    With a `rate`, in Hz, the audio is resampled to it whenever it is loaded.
    """

    id: str
    speaker: str
    words: tuple[str, ...] | None
    source: Source
    segment: Segment | None = None
    rate: int | None = None


@dataclass(frozen=True)
class Corpus:
    """Utterances, kept in byte order of id.

    `sides` holds (recording, file, side) rows: the names that CTM and STM files give to recordings.
    """

    utterances: tuple[Utterance, ...]
    sides: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        ordered = tuple(sorted(self.utterances, key=lambda utterance: utterance.id))
        repeats = [first.id for first, second in pairwise(ordered) if first.id == second.id]
        if repeats:
            raise InputError(itemize("these utterance ids occur twice; rename them", repeats))
        object.__setattr__(self, "utterances", ordered)

    def __len__(self) -> int:
        return len(self.utterances)

    @property
    def transcripts(self) -> dict[str, tuple[str, ...]]:
        """The words of every utterance. It is an error to ask this of an untranscribed corpus."""
        found = {each.id: each.words for each in self.utterances if each.words is not None}
        if len(found) < len(self):
            first = next(each.id for each in self.utterances if each.words is None)
            raise InputError(
                f"utterance {first} has no transcript; its data directory needs a `text` file"
            )
        return found

    @property
    def speakers(self) -> dict[str, str]:
        return {utterance.id: utterance.speaker for utterance in self.utterances}

    def split(self, ids: Container[str]) -> tuple["Corpus", "Corpus"]:
        """The utterances that are not among `ids`, and those that are."""
        rest = tuple(each for each in self.utterances if each.id not in ids)
        chosen = tuple(each for each in self.utterances if each.id in ids)
        return Corpus(rest, self.sides), Corpus(chosen, self.sides)

    def audio_files(self) -> list[Path]:
        """The files that the audio comes from, with those that commands mention."""
        files: list[Path] = []
        for source in _by_source(self.utterances):
            files += source.mentioned_files() if isinstance(source, Command) else [source]
        return files


class Extent(NamedTuple):
    """Where an utterance lies in its recording: samples `[start, stop)` of one channel."""

    rate: int
    channel: int
    start: int
    stop: int
    clipped: bool
    is_blank: bool = False  # Its samples were decoded, and all are 0.

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def duration(self) -> float:
        return self.length / self.rate


def load_audio(utterances: Sequence[Utterance], channel: int | None = None) -> Iterator[Audio]:
    """Yield the audio of each utterance in turn, decoding a recording once for all its segments.

    `channel` serves the utterances whose segment names none.
    """
    groups = _by_source(utterances)
    decoded: dict[str, Audio] = {}
    for utterance in utterances:
        if utterance.id not in decoded:
            decoded.update(_cut(groups[utterance.source], channel))
        yield decoded.pop(utterance.id)


def check_corpus(
    corpus: Corpus, channel: int | None = None, *, mixed_rates: bool = False
) -> dict[str, Extent]:
    """Return each utterance's extent, or one error that lists every problem with the audio.

    Only headers are read, though commands have to run.
    """
    extents, problems = survey_audio(corpus, channel)
    if not mixed_rates:
        problems += odd_rates({f"utterance {key}": each.rate for key, each in extents.items()})
    if problems:
        raise InputError(itemize("the corpus has audio that cannot be used", problems, limit=100))
    if clipped := [key for key, extent in extents.items() if extent.clipped]:
        logger.warning("%s", itemize("segments clipped to the end of their recording", clipped, 5))
    return extents


def survey_audio(
    corpus: Corpus, channel: int | None = None, *, decode: bool = False
) -> tuple[dict[str, Extent], list[str]]:
    """The extents that can be found, and every problem. `decode` also reads all the samples."""
    pieces = runs_of(_RECORDINGS_PER_PIECE, list(_by_source(corpus.utterances).values()))
    extents: dict[str, Extent] = {}
    problems: list[str] = []
    surveys = map_in_order(lambda piece: _survey(piece, channel, decode), pieces)
    for found, wrong in track(surveys, "checking audio", len(pieces)):
        extents.update(found)
        problems += wrong
    return dict(sorted(extents.items())), problems


def odd_rates(rates: Mapping[str, int]) -> list[str]:
    """Given the rate of each named thing, a problem for each that differs from most."""
    counts = Counter(rates.values())
    usual = max(counts, key=counts.__getitem__, default=None)
    return [
        f"{name}: its rate is {rate} Hz, but most have {usual} Hz; "
        "convert the file, or name a sample-frequency to resample to"
        for name, rate in rates.items()
        if rate != usual
    ]


def _by_source(utterances: Iterable[Utterance]) -> dict[Source, list[Utterance]]:
    groups: dict[Source, list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault(utterance.source, []).append(utterance)
    return groups


def _open(utterance: Utterance) -> AbstractContextManager[AudioReader]:
    source = utterance.source
    if isinstance(source, Command):
        return open_audio(source.run(), f"the output of {source.text!r}")
    return open_audio(source, str(source))


def _channel(utterance: Utterance, reader: AudioReader, default: int | None) -> int:
    own = utterance.segment.channel if utterance.segment else None
    return reader.choose_channel(default if own is None else own)


def _locate(utterance: Utterance, reader: AudioReader, channel: int) -> Extent:
    segment = utterance.segment
    if segment is None or (segment.start, segment.end) == (0, None):
        return Extent(reader.rate, channel, 0, reader.length, False)
    duration = reader.length / reader.rate
    end = duration if segment.end is None else segment.end
    if segment.start >= duration or end > duration + MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"the segment runs from {segment.start:g} to {end:g} s, but {reader.name} lasts "
            f"{duration:g} s; correct its line in `segments`"
        )
    start, stop = (int(time * reader.rate + 0.5) for time in (segment.start, end))
    return Extent(reader.rate, channel, start, min(stop, reader.length), stop > reader.length)


def _cut(group: Sequence[Utterance], channel: int | None) -> dict[str, Audio]:
    """Decode the stretch of one recording that its utterances span, and cut them out."""
    utterance = group[0]
    try:
        with _open(utterance) as reader:
            extents = {}
            for utterance in group:
                column = _channel(utterance, reader, channel)
                extents[utterance.id] = _locate(utterance, reader, column)
            offset = min(extent.start for extent in extents.values())
            samples = reader.read(offset, max(extent.stop for extent in extents.values()))
    except InputError as error:
        raise InputError(f"utterance {utterance.id}: {error}") from None
    cuts = {}
    for utterance in group:
        rate, column, start, stop, *_ = extents[utterance.id]
        audio = Audio(np.ascontiguousarray(samples[start - offset : stop - offset, column]), rate)
        cuts[utterance.id] = resample(audio, utterance.rate or rate)
    return cuts


def _survey(
    groups: Sequence[Sequence[Utterance]], channel: int | None, decode: bool
) -> tuple[dict[str, Extent], list[str]]:
    extents, problems = {}, []

    @contextmanager
    def noting_faults(utterance: Utterance) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems.append(f"utterance {utterance.id}: {error}")

    for group in groups:
        with noting_faults(group[0]), _open(group[0]) as reader:
            if decode:
                samples = reader.read(0, reader.length)
            else:
                reader.check_end()
            for utterance in group:
                column = None
                with noting_faults(utterance):
                    column = _channel(utterance, reader, channel)
                with noting_faults(utterance):
                    extent = _locate(utterance, reader, column or 0)  # Any will show other faults.
                    if decode and column is not None:
                        own = samples[extent.start : extent.stop, column]
                        extent = extent._replace(is_blank=not own.any())
                    extents[utterance.id] = extent
    return extents, problems
