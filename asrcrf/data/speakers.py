"""Who speaks each utterance, from Kaldi's utt2spk."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from asrcrf.data.tables import read_keyed_lines, write_lines
from asrcrf.errors import InputError


class Speakers(dict[str, str]):
    """A mapping from utterance id to speaker."""


def read_speakers(path: Path) -> Speakers:
    """Read `UTTERANCE SPEAKER` lines, or those of a data directory, which may have none."""
    if path.is_dir():
        return read_speakers(path / "utt2spk") if (path / "utt2spk").exists() else Speakers()
    lines = read_keyed_lines(path)
    for line in lines.values():
        if len(line.fields) != 2:
            raise InputError(f"{path}, line {line.number}: expected `UTTERANCE SPEAKER`")
    return Speakers({key: line.rest for key, line in lines.items()})


def write_speakers(path: Path, speakers: Mapping[str, str]) -> None:
    write_lines(path, (f"{key} {speaker}" for key, speaker in speakers.items()))


def held_out(speakers: Mapping[str, str], share: float, most: int) -> set[str]:
    """The ids of a dev set: whole speakers, until it has `share` of the utterances, or `most`.

    It never passes twice `share`. Where speakers are too few for that, utterances of them all are
    taken instead. The order is that of the names' hashes, so adding data changes few choices.
    """
    wanted = min(max(1, round(share * len(speakers))), most)
    by_speaker: dict[str, list[str]] = {}
    for key, speaker in speakers.items():
        by_speaker.setdefault(speaker, []).append(key)
    chosen: set[str] = set()
    for speaker in sorted(by_speaker, key=_hashed):
        fits = len(chosen) + len(by_speaker[speaker]) <= 2 * share * len(speakers)
        if fits and len(chosen) < wanted:
            chosen.update(by_speaker[speaker])
    return chosen if 2 * len(chosen) >= wanted else set(sorted(speakers, key=_hashed)[:wanted])


def _hashed(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def deal_folds(speakers: Mapping[str, str], most: int) -> list[list[str]]:
    """The ids of at most `most` folds, dealt by speaker; by utterance if there is only one."""
    if len(set(speakers.values())) == 1:
        speakers = {key: key for key in speakers}
    turn = {name: place % most for place, name in enumerate(sorted(set(speakers.values())))}
    folds: list[list[str]] = [[] for _ in range(min(most, len(turn)))]
    for key, speaker in speakers.items():
        folds[turn[speaker]].append(key)
    return folds
