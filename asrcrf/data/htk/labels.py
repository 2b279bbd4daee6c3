"""HTK's label files and master label files (MLFs).

A line is `[START [END]] LABEL [SCORE] {LABEL [SCORE]}`, with times in ticks of 100 ns. Further
labels are higher levels, such as the word that starts with this phone.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.htk.listings import by_id, file_name, list_folder
from asrcrf.data.htk.parameters import TICKS_A_SECOND
from asrcrf.data.htk.strings import Field, escaped, line_fields
from asrcrf.data.tables import Line, read_lines
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError, blaming

logger = logging.getLogger(__name__)

MLF_HEADER = "#!MLF!#"
_END_OF_FILE, _NEXT_ALTERNATIVE = ".", "///"
_NUMBER = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


class Label(NamedTuple):
    names: tuple[str, ...]  # from the lowest level up
    start: int | None = None  # ticks
    end: int | None = None


Labels = Mapping[str, Sequence[Label]]


def read_labels(path: Path, id_parts: int = 1) -> Labels:
    """The labels of each utterance, from an MLF, a label file or a folder of label files."""
    if path.is_dir():
        listed = list_folder(path, (".lab", ".rec"))
        files = [(name, _labels(file, read_lines(file))) for name, file, _ in listed]
    elif (lines := list(read_lines(path))) and lines[0].text == MLF_HEADER:
        files = [(name, _labels(path, entry)) for name, entry in _entries(path, lines)]
    elif path.suffix.lower() == ".mlf":
        raise InputError(f"{path}: a master label file starts with the line {MLF_HEADER}; add it")
    else:
        files = [(str(path), _labels(path, lines))]
    with blaming(path):
        return by_id(files, id_parts)


def at_level(labels: Labels, level: int) -> Labels:
    """The labels of one level, from 1 up. Each lasts until the next one of its level starts."""
    chosen: dict[str, list[Label]] = {key: [] for key in labels}
    for key, lines in labels.items():
        for names, start, end in lines:
            if len(names) >= level:
                chosen[key].append(Label((names[level - 1],), start, end))
            elif chosen[key]:
                chosen[key][-1] = chosen[key][-1]._replace(end=end)
    if any(labels.values()) and not any(chosen.values()):
        raise InputError(f"no label has a level {level}; choose a lower one")
    return chosen


def as_transcripts(labels: Labels) -> Transcripts:
    return Transcripts({key: tuple(each.names[0] for each in row) for key, row in labels.items()})


def as_ctm(labels: Labels) -> Ctm:
    def tokens(key: str, row: Sequence[Label]) -> Iterator[Token]:
        for (names, start, end), following in zip(row, [*row[1:], Label(())], strict=False):
            end = following.start if end is None else end
            if start is None or end is None:
                raise InputError(f"{names[0]} in {key} lacks its times; read it as a transcript")
            yield Token(start / TICKS_A_SECOND, (end - start) / TICKS_A_SECOND, names[0])

    return Ctm({key: tuple(tokens(key, row)) for key, row in labels.items()})


def timed_label(token: Token) -> Label:
    """Each edge is rounded once, so that neighbours share it."""
    edges = (token.start, token.start + token.duration)
    return Label((token.label,), *(round(edge * TICKS_A_SECOND) for edge in edges))


def label_lines(labels: Iterable[Label]) -> Iterator[str]:
    for names, *times in labels:
        yield " ".join([*(str(time) for time in times if time is not None), *map(_written, names)])


def mlf_lines(labels: Labels, suffix: str) -> Iterator[str]:
    yield MLF_HEADER
    for key, row in labels.items():
        yield from (f'"*/{escaped(file_name(key, suffix))}"', *label_lines(row), _END_OF_FILE)


def _written(name: str) -> str:
    """HTK would take a bare number for a time or a score."""
    is_special = _NUMBER.fullmatch(name) or name in (_END_OF_FILE, _NEXT_ALTERNATIVE)
    return f'"{name}"' if is_special else escaped(name)


def _entries(path: Path, lines: list[Line]) -> Iterator[tuple[str, list[Line]]]:
    """Each pattern of an MLF, with the lines that follow it. Files may be joined with `cat`."""
    remaining = (line for line in lines if line.text != MLF_HEADER)
    for heading in remaining:
        where = f"{path}, line {heading.number}"
        pattern, *rest = line_fields(path, heading)
        if rest and rest[0].text in ("->", "=>"):
            raise InputError(f"{where}: this MLF points to a folder of labels; give that folder")
        if rest or not pattern.is_quoted:
            raise InputError(f'{where}: expected a file name in quotes, such as "*/utt1.lab"')
        entry: list[Line] = []
        for line in remaining:
            if line.text == _END_OF_FILE or re.fullmatch(r'".+\.(lab|rec)"', line.text):
                break
            entry.append(line)
        else:
            line = heading
        if line.text != _END_OF_FILE:
            raise InputError(f"{where}: the labels of {pattern.text} do not end in a line `.`")
        yield pattern.text, entry


def _labels(path: Path, lines: Iterable[Line]) -> list[Label]:
    labels = []
    for line in lines:
        if line.text == _NEXT_ALTERNATIVE:
            logger.warning("%s has alternatives (///); only the first of each is read", path)
            break
        labels.append(_label(path, line))
    return labels


def _label(path: Path, line: Line) -> Label:
    """A number is a time only where a label can follow it, and mere digits are never a score."""
    fields, times = line_fields(path, line), list[float]()
    while len(times) < 2 and len(fields) > 1 and _is_number(fields[0]):
        times.append(float(fields.pop(0).text))
    first, *rest = fields
    if times != sorted(times) or min(times, default=0) < 0 or not first.text.strip():
        problem = "expected `[START END] LABEL`, with times that rise from 0"
    elif len(times) == 1 and _is_number(first):
        problem = "two times lack their label; a label that is a number goes in quotes"
    elif any(time % 1 for time in times):
        problem = "times are whole numbers of 100 ns; multiply seconds by 10,000,000"
    else:
        higher = [field for field in rest if not _is_number(field) or field.text.isdecimal()]
        names = tuple("_".join(field.text.split()) for field in [first, *higher])
        return Label(names, *map(int, times))
    raise InputError(f"{path}, line {line.number}: {problem}")


def _is_number(field: Field) -> bool:
    return not field.is_quoted and _NUMBER.fullmatch(field.text) is not None
