"""AISHELL-1: read Mandarin, as wav/SET/SPEAKER/ID.wav, transcribed into initials and finals."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from asrcrf.data.corpus import Corpus, Utterance
from asrcrf.data.folders import files_under
from asrcrf.data.marked import SETS
from asrcrf.data.pinyin import NotMandarin, pinyin_of, units_of
from asrcrf.data.tables import Line, itemize, read_keyed_lines
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

_PINYIN, _CHARACTERS = "pinyin.tsv", "aishell_transcript_v0.8.txt"
_AUDIO_FILE = re.compile(r"(train|dev|test)/[^/]+/[^/]+\.(wav|flac)", re.IGNORECASE)
_MOST_UNTRANSCRIBED = 0.1  # As a share of a set. AISHELL-1 itself has a few such recordings.


def read_aishell(root: Path) -> dict[str, Corpus]:
    """The train, dev and test sets. A pinyin.tsv, if there is one, stands for the characters."""
    files = list(files_under(root, "AISHELL-1"))
    path = _find_transcripts(root, files)
    lines = {key: line for key, line in read_keyed_lines(path).items() if key.lower() != "id"}
    sets = _find_utterances(root, files)
    recorded = {each.id for members in sets.values() for each in members}
    units = _units(path, (line for key, line in lines.items() if key in recorded))
    if not any(units.values()):
        raise InputError(
            f"{path} transcribes none of the recordings; each line needs an id such as "
            f"{min(recorded)}, a tab or a space, and then the text, with no quotes"
        )
    if unheard := [key for key in lines if key not in recorded]:
        heading = f"{len(unheard)} utterances of {path} have no audio, and are left out"
        log.warning("%s", itemize(heading, unheard, 5))
    corpora = {}
    for name, members in sets.items():
        _report_untranscribed(path, name, members, [m.id for m in members if m.id not in units])
        corpora[name] = Corpus(
            tuple(replace(each, words=units[each.id]) for each in members if each.id in units)
        )
        log.info("%s: %d utterances", name, len(corpora[name]))
    return corpora


def _find_transcripts(root: Path, files: Sequence[Path]) -> Path:
    for name in (_PINYIN, _CHARACTERS):
        if found := [path for path in files if path.name.lower() == name]:
            return min(found, key=lambda path: len(path.parts))
    raise InputError(
        f"{root} has neither transcript/{_CHARACTERS} nor {_PINYIN}; "
        "give the folder with AISHELL-1's wav and transcript"
    )


def _find_utterances(root: Path, files: Sequence[Path]) -> dict[str, list[Utterance]]:
    sets: dict[str, list[Utterance]] = {name: [] for name in SETS}
    for path in files:
        if match := _AUDIO_FILE.fullmatch("/".join(path.parts[-3:])):
            sets[match[1].lower()].append(Utterance(path.stem, path.parent.name, None, path))
    if empty := [name for name in SETS if not sets[name]]:
        packed = any(path.name.endswith(".tar.gz") for path in files)
        cure = "unpack each speaker's .tar.gz inside wav" if packed else f"add a {empty[0]} set"
        raise InputError(f"{root} has no audio in wav/{empty[0]}/SPEAKER/; {cure}")
    return sets


def _units(path: Path, lines: Iterable[Line]) -> dict[str, tuple[str, ...]]:
    units, problems = {}, []
    for line in lines:
        syllables: Sequence[str] = line.fields[1:]
        try:
            if path.name.lower() == _CHARACTERS:
                syllables = pinyin_of("".join(syllables))
            units[line.fields[0]] = tuple(unit for each in syllables for unit in units_of(each))
        except NotMandarin as error:
            problems.append(f"line {line.number}, {line.fields[0]}: {error}")
    if problems:
        raise InputError(itemize(f"{path} cannot be split into initials and finals", problems))
    return units


def _report_untranscribed(
    path: Path, name: str, members: Sequence[Utterance], missing: Sequence[str]
) -> None:
    heading = f"{len(missing)} of {len(members)} {name} recordings have no line in {path}"
    if len(missing) > _MOST_UNTRANSCRIBED * len(members):
        raise InputError(itemize(f"{heading}; add the lines or remove the audio", missing))
    if missing:
        log.warning("%s", itemize(f"{heading}, and are left out", missing, 5))
        log.info("all that are left out: %s", " ".join(missing))
