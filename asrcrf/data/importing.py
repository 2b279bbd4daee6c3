"""What the importers of corpora have in common."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.folders import AUDIO_SUFFIXES
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

_UNFIT_FOR_TABLES = re.compile(r"[\x00-\x1f\ufeff\ud800-\udfff]")
# Spaces too, and what would lead a file of that name to another folder.
_UNFIT_FOR_IDS = re.compile(rf"^\.+|(?:[\s/\\]|{_UNFIT_FOR_TABLES.pattern})+")


class Ids:
    """Turns any names into distinct ids, each of which is one field and a safe file name."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._given: dict[str, str] = {}

    def new(self, name: str) -> str:
        """An id that has not been given before."""
        stem = candidate = _UNFIT_FOR_IDS.sub("_", name) or "_"
        number = 1
        while candidate in self._taken:
            number += 1
            candidate = f"{stem}-{number}"
        self._taken.add(candidate)
        return candidate

    def of(self, name: str) -> str:
        """The same id for the same name."""
        if name not in self._given:
            self._given[name] = self.new(name)
        return self._given[name]


def audio_by_stem(files: Iterable[Path]) -> dict[Path, Path]:
    """The audio among `files`, by its path less the suffix."""
    audio: dict[Path, Path] = {}
    twins = []
    for path in files:
        is_audio = path.suffix.lower() in AUDIO_SUFFIXES
        if is_audio and (first := audio.setdefault(path.with_suffix(""), path)) != path:
            twins.append(f"{first} and {path.name}")
    if twins:
        raise InputError(itemize("these would share a transcript; keep one of each", twins))
    return audio


def imported_corpus(utterances: Iterable[Utterance]) -> Corpus:
    """A data directory has text for all or for none, so list and leave out the few without."""
    corpus = Corpus(tuple(utterances))
    if not corpus:
        raise InputError("there are no utterances to import; check the input and the options")
    if garbled := [
        f"{each.id} ({each.source}): U+{ord(found[0]):04X}"
        for each in corpus.utterances
        if (found := _UNFIT_FOR_TABLES.search(" ".join(each.words or ())))
    ]:
        raise InputError(itemize("these transcripts hold control characters; remove them", garbled))
    transcribed, silent = corpus.split(
        {each.id for each in corpus.utterances if each.words is None}
    )
    if not transcribed:
        log.warning("nothing has a transcript, so the corpus cannot be trained on or scored")
        return corpus
    if silent:
        heading = f"{len(silent)} of {len(corpus)} utterances have no transcript, and are left out"
        lines = [f"{each.id} ({each.source})" for each in silent.utterances]
        log.warning("%s", itemize(heading, lines, len(lines)))
    return transcribed
