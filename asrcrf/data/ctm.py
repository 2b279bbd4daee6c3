"""NIST's CTM: a line `RECORDING CHANNEL START DURATION LABEL [CONFIDENCE]` for each token."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.tables import Line, read_lines, write_lines
from asrcrf.errors import InputError

ALTERNATION_MARKS = ("<ALT_BEGIN>", "<ALT>", "<ALT_END>")
MAX_SECONDS = 1e10
_ROUNDING_SECONDS = 0.05  # Some recognisers, even in NIST's samples, end a word before it starts.


class Token(NamedTuple):
    start: float  # seconds
    duration: float
    label: str
    confidence: float | None = None
    channel: str = "1"

    @property
    def middle(self) -> float:
        return self.start + self.duration / 2


@dataclass(frozen=True, eq=False)
class Ctm(Mapping[str, tuple[Token, ...]]):
    """The tokens of each utterance or recording, in order of time."""

    tokens: Mapping[str, tuple[Token, ...]]

    def __getitem__(self, key: str) -> tuple[Token, ...]:
        return self.tokens[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)


def read_ctm(path: Path) -> Ctm:
    tokens = defaultdict(list)
    for key, token in read_tokens(path):
        tokens[key].append(token)
    return Ctm({key: tuple(sorted(row, key=lambda one: one.start)) for key, row in tokens.items()})


def read_tokens(path: Path) -> Iterator[tuple[str, Token]]:
    """Each line's id and token, in file order, from a file without alternatives."""
    for key, token in read_ctm_lines(path):
        if token.label.upper() in ALTERNATION_MARKS:
            raise InputError(
                f"{path}: {key} has alternatives ({token.label}), which only score-ctm takes; "
                "keep one of each"
            )
        yield key, token


def read_ctm_lines(path: Path) -> Iterator[tuple[str, Token]]:
    """Each line's id and token, in file order. Marks of alternatives have times of NaN."""
    for line in read_lines(path):
        if not line.text.startswith(";;"):
            yield line.fields[0], _token(path, line)


def _token(path: Path, line: Line) -> Token:
    try:
        _, channel, start, duration, label, *rest = line.fields
        if label.upper() in ALTERNATION_MARKS:
            return Token(math.nan, math.nan, label, None, channel)
        confidence = float(rest[0]) if rest and rest[0].upper() != "NA" else None
        token = Token(float(start), float(duration), label, confidence, channel)
        if -_ROUNDING_SECONDS < token.duration < 0:
            token = token._replace(start=round(token.start + token.duration, 6), duration=0.0)
        is_finite = math.isfinite(token.middle + (confidence or 0))
        if is_finite and 0 <= min(token[:2]) <= max(token[:2]) <= MAX_SECONDS:
            return token
    except ValueError:
        pass
    raise InputError(
        f"{path}, line {line.number}: expected `ID CHANNEL START DURATION LABEL [CONFIDENCE]`, "
        f"with times from 0 to {MAX_SECONDS:g} seconds, not {line.text[:80]!r}"
    )


def ctm_lines(ctm: Mapping[str, tuple[Token, ...]]) -> Iterator[str]:
    for key, tokens in ctm.items():
        for start, duration, label, confidence, channel in tokens:
            ending = "" if confidence is None else f" {confidence:.6g}"
            yield f"{key} {channel} {start:.3f} {duration:.3f} {label}{ending}"


def write_ctm(path: Path, ctm: Mapping[str, tuple[Token, ...]]) -> None:
    write_lines(path, ctm_lines(ctm))
