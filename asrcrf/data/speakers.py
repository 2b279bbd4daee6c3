"""Who speaks each utterance, from Kaldi's utt2spk."""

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


def deal_folds(speakers: Mapping[str, str], most: int) -> list[list[str]]:
    """The ids of at most `most` folds, dealt by speaker; by utterance if there is only one."""
    if len(set(speakers.values())) == 1:
        speakers = {key: key for key in speakers}
    turn = {name: place % most for place, name in enumerate(sorted(set(speakers.values())))}
    folds: list[list[str]] = [[] for _ in range(min(most, len(turn)))]
    for key, speaker in speakers.items():
        folds[turn[speaker]].append(key)
    return folds
