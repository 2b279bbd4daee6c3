"""The recordings that paths stand for: files, folders of them and Kaldi data directories."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrcrf.data.audio import Audio, read_audio
from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.importing import AUDIO_SUFFIXES, Ids
from asrcrf.data.marked import files_under
from asrcrf.data.recordings import recordings_of
from asrcrf.errors import InputError

TEXT_SUFFIXES = (".lab", ".txt", ".textgrid")  # In order of preference.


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


def find_items(paths: Sequence[Path], problems: list[InputError] | None = None) -> list[Item]:
    """In the order of `paths`. Files with the same stem are told apart by their folders.

    Given a list of `problems`, a folder's fault goes there and the search goes on.
    """
    items = []
    for path in paths:
        try:
            items += _items_at(path)
        except InputError as error:
            if problems is None:
                raise
            problems.append(error)
    sources = {item.source: item for item in items}
    keys = _distinct({source: item.key for source, item in sources.items()})
    names = _distinct({source: str(item.name) for source, item in sources.items()})
    return [replace(item, key=keys[item.source], name=Path(names[item.source])) for item in items]


def with_texts(items: Sequence[Item], audio: Path, texts: Path | None) -> list[Item]:
    """Pair files with transcripts of the same name, beside them or in the folder `texts`."""
    if texts and not texts.is_dir():
        if audio.is_dir():
            raise InputError(f"{audio} is a folder, so {texts} must be a folder of transcripts")
        return [replace(item, text=texts) for item in items]
    root = audio if audio.is_dir() else audio.parent
    folder = texts or root
    files = files_under(folder, "text") if audio.is_dir() else _files_in(folder)
    found = {
        (path.relative_to(folder.absolute()).with_suffix(""), path.suffix.lower()): path
        for path in files
    }

    def paired(item: Item) -> Item:
        source = item.source
        stem = source.relative_to(root).with_suffix("") if isinstance(source, Path) else item.name
        paths = (found.get((stem, suffix)) for suffix in TEXT_SUFFIXES)
        path = next(filter(None, paths), None)
        if path is None or (item.text is not None and texts is None):
            return item
        return replace(item, text=folder / path.relative_to(folder.absolute()))

    return [*map(paired, items)]


def _files_in(folder: Path) -> Iterator[Path]:
    return (
        path for path in folder.absolute().iterdir() if path.name.lower().endswith(TEXT_SUFFIXES)
    )


def _items_at(path: Path) -> list[Item]:
    if not path.is_dir():
        return [_item(path, Path(path.stem))]
    if (path / "wav.scp").is_file():
        names = Ids()
        utterances = read_data_dir(path).utterances
        return [Item(each.id, Path(names.new(each.id)), each, each.words) for each in utterances]
    names_within = [file.relative_to(path.absolute()) for file in files_under(path, "audio")]
    items = [
        _item(path / name, name.with_suffix(""))
        for name in names_within
        if name.suffix.lower() in AUDIO_SUFFIXES
    ]
    if not items:
        raise InputError(f"{path} has no audio: no file ends in {', '.join(AUDIO_SUFFIXES)}")
    return items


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
