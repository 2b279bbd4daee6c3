"""Praat's TextGrids in text form.

The long and the short form hold the same values in the same order: numbers that stand alone,
strings in double quotes and a flag in angle brackets. Everything else is comment.
"""

import codecs
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.ctm import Token
from asrcrf.data.streams import read_file
from asrcrf.errors import InputError

_DECIMALS = 6  # Of seconds: finer than a sample, and coarser than the error of start + duration.
_COMMENT = r'(?:[^"!<0-9+.\[-]++|\[[^\]\n]*+\]|!.*)*+'
_NUMBER = _COMMENT + r"([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)(?![^\s!])"
_STRING = _COMMENT + r'"([^"]*+(?:""[^"]*+)*+)"'
_FLAG = _COMMENT + "<(exists|absent)>"


class Interval(NamedTuple):
    start: float  # seconds
    end: float
    label: str


@dataclass(frozen=True)
class Tier:
    """Every interval, the unlabelled too. Each of a tier of points ends where it starts."""

    name: str
    intervals: tuple[Interval, ...]
    is_points: bool = False


@dataclass(frozen=True)
class TextGrid:
    """Tiers in file order, since their names may repeat."""

    start: float
    end: float
    tiers: tuple[Tier, ...]


def read_textgrid(path: Path | str) -> TextGrid:
    values = _Values(Path(path))
    if not values.string("the file type").startswith("ooTextFile"):
        raise values.error("the file type ooTextFile")
    if values.string("the object class") != "TextGrid":
        raise values.error("the object class TextGrid")
    start, end = values.time("the start time"), values.time("the end time")
    has_tiers = values.take(_FLAG, "<exists>") == "exists"
    tiers = [_read_tier(values) for _ in range(values.count("tiers") if has_tiers else 0)]
    values.expect_end()
    return TextGrid(start, end, tuple(tiers))


def format_textgrid(tiers: Mapping[str, Iterable[Token]], duration: float) -> str:
    """The long form, with an interval tier for each name, from 0 to `duration` seconds."""
    return "".join(f"{line}\n" for line in _lines(tiers, duration))


def write_textgrid(path: Path | str, tiers: Mapping[str, Iterable[Token]], duration: float) -> None:
    Path(path).write_bytes(format_textgrid(tiers, duration).encode())


def tile(tokens: Iterable[Token], duration: float) -> list[Interval]:
    """Ordered, non-empty and disjoint intervals that cover 0 to `duration`, as Praat demands.

    Gaps get an empty label. Of two tokens that overlap, the later one starts late. A token that
    is left with no time adds its label to a neighbour's, so that none is lost.
    """
    total = round(duration, _DECIMALS)
    if not total > 0:
        raise InputError(f"a TextGrid needs a duration above 0, not {duration:g} s")
    intervals: list[Interval] = []
    timeless: list[str] = []
    reached = 0.0
    for token in sorted(tokens, key=lambda token: token.start):
        start = max(round(token.start, _DECIMALS), reached)
        end = min(round(token.start + token.duration, _DECIMALS), total)
        if not end > start:
            timeless.append(token.label)
            continue
        if start > reached:
            intervals.append(Interval(reached, start, ""))
        intervals.append(Interval(start, end, _joined(*timeless, token.label)))
        reached, timeless = end, []
    if reached < total:
        intervals.append(Interval(reached, total, ""))
    intervals[-1] = intervals[-1]._replace(label=_joined(intervals[-1].label, *timeless))
    return intervals


def _joined(*labels: str) -> str:
    return " ".join(filter(None, labels))


def _lines(tiers: Mapping[str, Iterable[Token]], duration: float) -> Iterator[str]:
    yield 'File type = "ooTextFile"\nObject class = "TextGrid"\n'
    yield from _span("", 0, duration)
    yield f"tiers? <exists>\nsize = {len(tiers)}\nitem []:"
    for tier_number, (name, tokens) in enumerate(tiers.items(), 1):
        intervals = tile(tokens, duration)
        yield f"    item [{tier_number}]:"
        yield '        class = "IntervalTier"'
        yield f"        name = {_quoted(name)}"
        yield from _span(" " * 8, 0, duration)
        yield f"        intervals: size = {len(intervals)}"
        for number, (start, end, label) in enumerate(intervals, 1):
            yield f"        intervals [{number}]:"
            yield from _span(" " * 12, start, end)
            yield f"            text = {_quoted(label)}"


def _span(indent: str, start: float, end: float) -> Iterator[str]:
    for name, seconds in (("xmin", start), ("xmax", end)):
        yield f"{indent}{name} = {seconds:.{_DECIMALS}f}".rstrip("0").removesuffix(".")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class _Values:
    """The values of one file, taken in turn."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _read_text(path)
        self._latest = self._next = 0  # Places in the text.

    def take(self, pattern: str, what: str) -> str:
        self._latest = self._next
        if not (match := re.compile(pattern).match(self._text, self._next)):
            raise self.error(what)
        self._next = match.end()
        return match[1]

    def string(self, what: str) -> str:
        return self.take(_STRING, f"{what} in double quotes").replace('""', '"')

    def time(self, what: str) -> float:
        return float(self.take(_NUMBER, what)) + 0.0  # The sum turns -0 into 0.

    def count(self, of_what: str) -> int:
        return int(self.take(_COMMENT + r"([0-9]{1,9})(?![^\s!])", f"the number of {of_what}"))

    def entries(self, count: int, times: int, tier: str) -> Iterator[Interval]:
        """Each has `times` times and a label. A whole entry is matched at once, for speed."""
        entry, text = re.compile(_NUMBER * times + _STRING).match, self._text
        for _ in range(count):
            self._latest = self._next
            if match := entry(text, self._next):
                start, end = float(match[1]) + 0.0, float(match[times]) + 0.0
            if not (match and -math.inf < start <= end < math.inf):
                form = "a time" if times == 1 else "a start, an end not before it,"
                raise self.error(f"{form} and a label in the tier {tier!r}")
            self._next = match.end()
            yield Interval(start, end, match[times + 1].replace('""', '"'))

    def expect_end(self) -> None:
        self.take(_COMMENT + r"(\Z)", "the end of the file, going by the sizes given")

    def error(self, expected: str) -> InputError:
        comment = re.compile(_COMMENT).match(self._text, self._latest)
        place = comment.end() if comment else self._latest
        line = self._text.count("\n", 0, place) + 1
        rest = " ".join(self._text[place : place + 200].split())
        found = repr(rest[:40]) if rest else "the end of the file"
        return InputError(
            f"{self._path}, line {line}: expected {expected}, but found {found}; "
            "save the TextGrid from Praat as a text file"
        )


def _read_text(path: Path) -> str:
    content = read_file(path)
    if content.startswith(b"ooBinaryFile"):
        raise InputError(f"{path} is in Praat's binary form; save it from Praat as a text file")
    is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: byte {error.start:,} is not valid {error.encoding.upper()}; "
            "choose UTF-8 in Praat's text writing settings and save it again"
        ) from None


def _read_tier(values: _Values) -> Tier:
    kind = values.string("the class of a tier")
    if kind not in ("IntervalTier", "TextTier"):
        raise values.error("IntervalTier or TextTier")
    is_points = kind == "TextTier"
    name = values.string("the name of a tier")
    values.time(f"the start of tier {name!r}")
    values.time(f"the end of tier {name!r}")
    count = values.count(f"entries in tier {name!r}")
    return Tier(name, tuple(values.entries(count, 1 if is_points else 2, name)), is_points)
