"""Audio in LibriSpeech's layout, SET/SPEAKER/CHAPTER/ID.flac, with its words or a `phones.ctm`."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.ctm import Token, read_ctm
from asrcrf.data.folders import files_under
from asrcrf.data.importing import Ids, audio_by_stem, imported_corpus
from asrcrf.data.marked import (
    SETS,
    MarkedCorpus,
    checked_durations,
    end_of,
    marked_corpus,
)
from asrcrf.data.tables import itemize, read_table
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

SILENCE = "SIL"
_MARKS = "phones.ctm"
_SHORTEST_PAUSE = 0.05  # In seconds. A shorter gap is an aligner's rounding, or its last window.
_AUDIO_FILE = re.compile(r"(train|dev|test)(-[^/]*)?/[^/]+/[^/]+/[^/]+\.(flac|wav)", re.IGNORECASE)


def read_librispeech(root: Path) -> dict[str, MarkedCorpus]:
    """The train, dev and test sets. Folders such as `train-clean-100` join the set they name."""
    files = list(files_under(root, "LibriSpeech"))
    path = find_file(root, _MARKS, "ID 1 START DURATION PHONE")
    sets, marks = _find_utterances(path.parent, files), read_ctm(path)
    utterances = [each for members in sets.values() for each in members]
    if unmarked := [each.id for each in utterances if each.id not in marks]:
        heading = f"{path} lacks {len(unmarked)} utterances; add their phones or remove their audio"
        raise InputError(itemize(heading, unmarked))
    if unheard := sorted(marks.keys() - {each.id for each in utterances}):
        heading = f"{len(unheard)} utterances of {path} have no audio, and are left out"
        log.warning("%s", itemize(heading, unheard))
    _warn_of_shared_speakers(sets)
    filled = {
        key: tuple(_with_pauses(marks[key], duration))
        for key, duration in checked_durations(utterances, marks).items()
    }
    return {name: marked_corpus(members, filled) for name, members in sets.items()}


def read_librispeech_words(root: Path) -> Corpus:
    """Every utterance below `root`, with the words of the `.trans.txt` file beside it."""
    files = list(files_under(root, "LibriSpeech"))
    tables = [path for path in files if path.name.lower().endswith(".trans.txt")]
    if not tables:
        raise InputError(f"{root} has no SPEAKER/CHAPTER/*.trans.txt; give LibriSpeech's folder")
    audio = audio_by_stem(files)
    words = {path.parent / key: said for path in tables for key, said in read_table(path).items()}
    if unheard := [str(stem) for stem in words if stem not in audio]:
        raise InputError(itemize("these have no audio; unpack the corpus again", unheard))
    ids, speakers = Ids(), Ids()
    return imported_corpus(
        Utterance(ids.new(stem.name), speakers.of(stem.parent.parent.name), words.get(stem), path)
        for stem, path in audio.items()
    )


def find_file(root: Path, name: str, line: str) -> Path:
    """The file of that name which is nearest to `root`. `line` says what it should hold."""
    places = [path for path in files_under(root, "LibriSpeech") if path.name == name]
    if not places:
        raise InputError(f"{root} has no {name}; add one, with lines `{line}`")
    return min(places, key=lambda place: len(place.parts))


def _find_utterances(root: Path, files: Sequence[Path]) -> dict[str, list[Utterance]]:
    sets: dict[str, list[Utterance]] = {name: [] for name in SETS}
    for path in files:
        if match := _AUDIO_FILE.fullmatch("/".join(path.parts[-4:])):
            sets[match[1].lower()].append(Utterance(path.stem, path.parts[-3], None, path))
    for name, members in sets.items():
        if not members:
            raise InputError(f"{root} has no audio in {name}/SPEAKER/CHAPTER/; add a {name} set")
        log.info("%s: %d utterances", name, len(members))
    return sets


def _warn_of_shared_speakers(sets: dict[str, list[Utterance]]) -> None:
    train, dev, test = ({each.speaker for each in sets[name]} for name in SETS)
    if shared := sorted(train & (dev | test)):
        heading = "these training speakers are in dev or test too, which flatters the results"
        log.warning("%s", itemize(heading, shared))


def _with_pauses(tokens: Sequence[Token], duration: float) -> Iterator[Token]:
    """Aligners write silence as SIL, as sil, or not at all."""
    reached = 0.0
    for token in tokens:
        if token.start - reached >= _SHORTEST_PAUSE:
            yield Token(reached, token.start - reached, SILENCE)
        label = SILENCE if token.label.upper() == SILENCE else token.label
        yield Token(token.start, token.duration, label)
        reached = end_of(token)
    if duration - reached >= _SHORTEST_PAUSE:
        yield Token(reached, duration - reached, SILENCE)
