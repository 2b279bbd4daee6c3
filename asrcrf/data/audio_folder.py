"""A folder of recordings, each beside a text file or a TextGrid of the same name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from asrcrf.data.corpus import Corpus, Segment, Utterance
from asrcrf.data.folders import (
    TEXT_SUFFIXES,
    TEXTGRID,
    audio_among,
    files_under,
    texts_by_stem,
    warn_of_unheard,
)
from asrcrf.data.importing import Ids, audio_by_stem, imported_corpus
from asrcrf.data.tables import itemize
from asrcrf.data.textgrid import Interval, Tier, read_textgrid
from asrcrf.data.typed_text import read_prose
from asrcrf.errors import InputError, unknown
from asrcrf.options import Option

# Apostrophes, hyphens and brackets are left: lexicons spell words and noises with them.
_PUNCTUATION = '.,;:!?"“”„«»…¿¡。，、！？；：「」،؟।'


@dataclass(frozen=True)
class FolderLayout:
    speakers: Annotated[
        Literal["folder", "tier", "prefix", "file"],
        Option("what names a speaker; prefix is the name of a file up to its first _ or -"),
    ] = "folder"
    tiers: Annotated[
        tuple[str, ...], Option("the TextGrid tiers with the words, where there are several")
    ] = ()
    join: Annotated[
        float, Option("join a tier's intervals that are less than these seconds apart", 0)
    ] = 0.0
    keep_punctuation: Annotated[bool, Option("keep marks such as . , ? at the ends of words")] = (
        False
    )


class _Speech(NamedTuple):
    """One utterance of a recording. One from a text file has no tier and no interval."""

    text: str | None
    tier: str | None = None
    interval: Interval | None = None


def read_audio_folder(root: Path, layout: FolderLayout) -> Corpus:
    """Ids are `SPEAKER-FILE`, and a number for an interval, so that they sort as Kaldi needs."""
    files = list(files_under(root, "audio"))
    audio = audio_by_stem(audio_among(files, root))
    spoken = _transcribed(files, audio, layout)
    ids, recordings, speakers = Ids(), Ids(), Ids()
    utterances = []
    for stem, path in audio.items():
        parts = stem.relative_to(root.absolute()).parts
        name = "-".join(parts)
        for number, (text, tier, interval) in enumerate(spoken[stem], 1):
            speaker = _speaker(parts, tier, layout)
            key = name if f"{name}-".startswith(f"{speaker}-") else f"{speaker}-{name}"
            segment = None
            if interval:
                key = f"{key}-{number:04}"
                segment = Segment(recordings.of(name), max(interval.start, 0.0), interval.end)
            words = None if text is None else _words(text, layout)
            utterances.append(Utterance(ids.new(key), speakers.of(speaker), words, path, segment))
    return imported_corpus(utterances)


def _transcribed(
    files: Sequence[Path], audio: dict[Path, Path], layout: FolderLayout
) -> dict[Path, list[_Speech]]:
    """Each recording's utterances. One error lists every file that cannot be read."""
    prefers_tiers = layout.tiers or layout.speakers == "tier"
    texts = texts_by_stem(files, (TEXTGRID, *TEXT_SUFFIXES) if prefers_tiers else TEXT_SUFFIXES)
    warn_of_unheard(path for stem, path in texts.items() if stem not in audio)
    spoken, problems = {}, []
    for stem in audio:
        path = texts.get(stem)
        try:
            if path and path.suffix.lower() == TEXTGRID:
                spoken[stem] = list(_intervals(path, layout)) or [_Speech(None)]
            else:
                spoken[stem] = [_Speech(read_prose(path) if path else None)]
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(itemize("these transcripts cannot be used", problems))
    return spoken


def _intervals(path: Path, layout: FolderLayout) -> Iterator[_Speech]:
    for tier in _chosen_tiers(path, layout):
        joined: list[Interval] = []
        for interval in _labelled(tier):
            if layout.join and joined and interval.start - joined[-1].end < layout.join:
                start, _, label = joined.pop()
                interval = Interval(start, interval.end, f"{label} {interval.label}")
            if interval.end <= max(interval.start, 0):
                raise InputError(f"{path}: {interval.label!r} of {tier.name!r} has no duration")
            joined.append(interval)
        yield from (_Speech(interval.label, tier.name, interval) for interval in joined)


def _chosen_tiers(path: Path, layout: FolderLayout) -> list[Tier]:
    tiers = [tier for tier in read_textgrid(path).tiers if not tier.is_points]
    if layout.tiers:
        if chosen := [tier for tier in tiers if tier.name in layout.tiers]:
            return chosen
        names = [tier.name for tier in tiers]
        raise InputError(f"{path}: {unknown('interval tier', ','.join(layout.tiers), names)}")
    tiers = [tier for tier in tiers if _labelled(tier)]
    if len(tiers) > 1 and layout.speakers != "tier":
        raise InputError(
            f"{path} has the tiers {', '.join(repr(tier.name) for tier in tiers)}; name the one "
            "with the words in `tiers`, or set `speakers` to tier if each is a speaker"
        )
    return tiers


def _labelled(tier: Tier) -> list[Interval]:
    return [interval for interval in tier.intervals if interval.label.strip()]


def _speaker(parts: Sequence[str], tier: str | None, layout: FolderLayout) -> str:
    """`parts` is the path below the root, less its suffix."""
    if layout.speakers == "tier" and tier:
        return tier
    if layout.speakers == "prefix":
        return re.split("[-_]", parts[-1])[0]
    return "-".join(parts) if layout.speakers == "file" else parts[0]


def _words(text: str, layout: FolderLayout) -> tuple[str, ...]:
    marks = "" if layout.keep_punctuation else _PUNCTUATION
    return tuple(word for field in text.split() if (word := field.strip(marks)))
