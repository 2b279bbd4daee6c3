"""The words of each utterance, from Kaldi text or sclite trn."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from asrcrf.data.tables import Line, read_lines
from asrcrf.errors import InputError

_TRN_ENDING = re.compile(r"(.*)\(([^()]+)\)")


@dataclass(frozen=True, eq=False)
class Transcripts(Mapping[str, tuple[str, ...]]):
    """A mapping from utterance id to words."""

    words: Mapping[str, tuple[str, ...]]

    def __getitem__(self, utterance: str) -> tuple[str, ...]:
        return self.words[utterance]

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)


def read_transcripts(path: Path) -> Transcripts:
    """Read `ID WORD...` lines (Kaldi text) or `WORD... (ID)` lines (sclite trn)."""
    lines = [line for line in read_lines(path) if not line.fields[0].startswith(";;")]
    is_trn = _is_trn(path, lines)
    words: dict[str, tuple[str, ...]] = {}
    for line in lines:
        fields = _id_first(path, line) if is_trn else line.fields
        if fields[0] in words:
            raise InputError(
                f"{path}, line {line.number}: utterance {fields[0]} is given twice; "
                "each line needs an id of its own, as in `ID WORD...` or `WORD... (ID)`"
            )
        words[fields[0]] = fields[1:]
    return Transcripts(words)


def _is_trn(path: Path, lines: list[Line]) -> bool:
    """Kaldi text may end in `(laughs)` too, but does not end most lines in distinct brackets."""
    if ".trn" in Path(path).suffixes:
        return True
    endings = {line.fields[-1] for line in lines if line.fields[-1].startswith("(")}
    return 2 * sum(ending.endswith(")") for ending in endings) > len(lines)


def _id_first(path: Path, line: Line) -> tuple[str, ...]:
    ending = _TRN_ENDING.fullmatch(line.fields[-1])
    if ending is None:
        raise InputError(
            f"{path}, line {line.number}: a line of a trn file ends in its id, as in `WORD... (ID)`"
        )
    if "{" in line.fields and "/" in line.fields:
        raise InputError(
            f"{path}, line {line.number}: sclite's alternatives `{{ A / B }}` are not supported; "
            "keep one, and equate spellings with the option replace"
        )
    last_word, utterance = ending.groups()
    return (utterance, *line.fields[:-1], *([last_word] if last_word else []))
