"""References and hypotheses as NIST's sclite takes them: STM and CTM with alternatives."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.ctm import ALTERNATION_MARKS, Token, read_ctm_lines
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

Channel = tuple[str, str]  # The recording and its channel, in lower case.
Choice = tuple[tuple[Token, ...], ...]  # Any one of these runs is right; most often there is one.

_IGNORED = "ignoretimesegmentinscoring"
_NO_WORD = "@"
_TAGS = re.compile(r"(?<!\\);.*")


class Segment(NamedTuple):
    speaker: str
    start: float
    end: float
    choices: tuple[Choice, ...]
    is_ignored: bool = False


def read_stm(path: Path) -> dict[Channel, list[Segment]]:
    """Read `RECORDING CHANNEL SPEAKER START END [<LABELS>] WORD...` lines, in order of time."""
    channels: dict[Channel, list[Segment]] = {}
    for line in read_lines(path):
        if line.text.startswith(";;"):
            continue
        where = f"{path}, line {line.number}"
        try:
            recording, channel, speaker, start_text, end_text, *words = line.fields
            start, end = float(start_text), float(end_text)
            if not 0 <= start <= end < math.inf:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{where}: expected `RECORDING CHANNEL SPEAKER START END WORD...`, in seconds"
            ) from None
        if words and words[0].startswith("<") and words[0].endswith(">"):
            words = words[1:]
        is_ignored = any(word.replace("_", "").lower() == _IGNORED for word in words)
        choices = _choices((Token(start, 0, word) for word in words), ("{", "/", "}"), where)
        segment = Segment(speaker, start, end, tuple(choices), is_ignored)
        channels.setdefault((recording.lower(), channel.lower()), []).append(segment)
    return {key: sorted(row, key=lambda one: one.start) for key, row in channels.items()}


def read_ctm_choices(path: Path) -> dict[Channel, list[Choice]]:
    """A CTM whose alternatives stand between <ALT_BEGIN>, <ALT> and <ALT_END>, sorted by time."""
    channels: dict[Channel, list[Token]] = {}
    for recording, token in read_ctm_lines(path):
        channels.setdefault((recording.lower(), token.channel.lower()), []).append(token)
    return {
        key: sorted(_choices(tokens, ALTERNATION_MARKS, f"{path}, {key[0]}"), key=_start)
        for key, tokens in channels.items()
    }


def _start(choice: Choice) -> float:
    return min(token.start for run in choice for token in run)


def _choices(tokens: Iterable[Token], marks: tuple[str, str, str], where: str) -> Iterator[Choice]:
    """A word loses its `;tags`. A choice with no word in it is left out."""
    runs: list[list[Token]] = []
    for token in tokens:
        mark = token.label.upper()
        if mark in marks and (mark == marks[0]) == bool(runs):
            raise InputError(
                f"{where}: {mark} is out of place; write {' ... '.join(marks)}, unnested"
            )
        if mark in marks[:2]:
            runs.append([])
        elif mark == marks[2]:
            if any(runs):
                yield tuple(map(tuple, runs))
            runs = []
        elif (word := _TAGS.sub("", token.label).replace("\\;", ";")) not in ("", _NO_WORD):
            if runs:
                runs[-1].append(token._replace(label=word))
            else:
                yield ((token._replace(label=word),),)
    if runs:
        raise InputError(f"{where}: {marks[0]} is never closed; add {marks[2]}")
