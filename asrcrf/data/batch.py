"""The recordings that paths stand for: files, folders of them and Kaldi data directories."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from asrcrf.data.audio import Audio, read_audio
from asrcrf.data.commands import Command
from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.data_dir import survey_data_dir
from asrcrf.data.folders import (
    TEXT_SUFFIXES,
    TEXTGRID,
    audio_among,
    files_under,
    texts_by_stem,
    warn_of_unheard,
)
from asrcrf.data.importing import Ids
from asrcrf.data.recordings import recordings_of
from asrcrf.errors import InputError

_OUTPUTS_KEPT = 4


@dataclass(frozen=True)
class Item:
    """One recording of a batch. No other has its `key` or its `name`.

    key   its id, which is one field of a table
    name  where its output goes within a folder, less the suffix; it never leads outside
    text  its transcript's file, or its tokens, if it has one
    """

    key: str
    name: Path
    source: Path | Utterance
    text: Path | tuple[str, ...] | None = None

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else f"utterance {self.source.id}"

    def read(self, channel: int | None) -> Audio:
        if isinstance(self.source, Path):
            return read_audio(self.source, channel)
        (batch,) = recordings_of(Corpus((self.source,))).batches
        return next(iter(batch(channel)))[1]


@dataclass(frozen=True)
class _SharedCommand(Command):
    """Its output is kept for a while, so that it need not run again for each segment."""

    output_of: Callable[[Command], bytes] = field(compare=False)

    def run(self) -> bytes:
        return self.output_of(Command(self.text))


def find_items(paths: Sequence[Path], problems: list[InputError] | None = None) -> list[Item]:
    """In the order of `paths`. Files with the same stem are told apart by their folders.

    Given a list of `problems`, a folder's fault goes there and the search goes on.
    """
    items: list[Item] = []
    for path in paths:
        try:
            items += _items_at(path)  # What comes before a fault stays.
        except InputError as error:
            if problems is None:
                raise
            problems.append(error)
    sources = {item.source: item for item in items}
    keys = _distinct({source: item.key for source, item in sources.items()})
    names = _distinct({source: str(item.name) for source, item in sources.items()})
    return [replace(item, key=keys[item.source], name=Path(names[item.source])) for item in items]


def with_texts(
    items: Sequence[Item], audio: Path, texts: Path | None, tier: str | None = None
) -> list[Item]:
    """Pair files with transcripts of the same name, beside them or in the folder `texts`.

    Naming a `tier` puts TextGrids first.
    """
    if texts and not texts.is_dir():
        if audio.is_dir():
            raise InputError(f"{audio} is a folder, so {texts} must be a folder of transcripts")
        return [replace(item, text=texts) for item in items]
    root = audio if audio.is_dir() else audio.parent
    folder = texts or root
    files = files_under(folder, "text") if audio.is_dir() else folder.absolute().iterdir()
    names = (path.relative_to(folder.absolute()) for path in files)
    found = texts_by_stem(names, (TEXTGRID, *TEXT_SUFFIXES) if tier else TEXT_SUFFIXES)

    def stem(item: Item) -> Path:
        source = item.source
        return source.relative_to(root).with_suffix("") if isinstance(source, Path) else item.name

    def paired(item: Item) -> Item:
        if stem(item) not in found or (item.text is not None and texts is None):
            return item
        return replace(item, text=folder / found[stem(item)])

    if audio.is_dir() and (texts or not _is_data_dir(audio)):
        warn_of_unheard(folder / found[name] for name in found.keys() - map(stem, items))
    return [*map(paired, items)]


def _is_data_dir(path: Path) -> bool:
    return (path / "wav.scp").is_file()


def _items_at(path: Path) -> Iterator[Item]:
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        yield _item(path, Path(path.stem))
    elif _is_data_dir(path):
        yield from _utterances_of(path)
    else:
        for file in audio_among(list(files_under(path, "audio")), path):
            name = file.relative_to(path.absolute())
            yield _item(path / name, name.with_suffix(""))


def _utterances_of(folder: Path) -> Iterator[Item]:
    """All that can be made out, and then an error if the tables have any fault."""
    survey, names = survey_data_dir(folder), Ids()
    output_of = lru_cache(_OUTPUTS_KEPT)(Command.run)
    for each in survey.corpus.utterances:
        if isinstance(each.source, Command):
            each = replace(each, source=_SharedCommand(each.source.text, output_of))
        yield Item(each.id, Path(names.new(each.id)), each, each.words)
    survey.require_sound(folder)


def _item(path: Path, name: Path) -> Item:
    # With a space in it, a stem would read as an id and a word.
    key = "_".join(path.stem.split()) or "_"
    return Item(key, name if name.name.strip(".") else name.parent / "_", path)


def _distinct(names: dict[Path | Utterance, str]) -> dict[Path | Utterance, str]:
    """Put as many folders before each shared name as tell its files apart, or else a number."""
    counts = Counter(name.casefold() for name in names.values())
    sharing: dict[str, list[Path | Utterance]] = {}
    for source, name in names.items():
        if counts[name.casefold()] > 1:
            sharing.setdefault(name.casefold(), []).append(source)
    result, taken = dict(names), {name for name, count in counts.items() if count == 1}
    for sources in sharing.values():
        folders = {one: one.absolute().parent for one in sources if isinstance(one, Path)}
        common = os.path.commonpath(folders.values()) if folders else ""
        for source in sources:
            parts = folders[source].relative_to(common).parts if source in folders else ()
            prefix = "".join(f"{Ids().new(part)}_" for part in parts)
            stem = candidate = f"{prefix}{names[source]}"
            number = 1
            while candidate.casefold() in taken:
                number += 1
                candidate = f"{stem}-{number}"
            taken.add(candidate.casefold())
            result[source] = candidate
    return result
