"""CRF++ column files: a token to a line, and a blank line between sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrcrf.data.tables import read_lines, write_lines
from asrcrf.errors import InputError

Row = tuple[str, ...]


@dataclass(frozen=True)
class Columns:
    """At least one sequence of rows. None is empty, and all rows have one length."""

    sequences: tuple[tuple[Row, ...], ...]

    @property
    def width(self) -> int:
        return len(self.sequences[0][0])

    def lines(self) -> Iterator[str]:
        for sequence in self.sequences:
            yield from map("\t".join, sequence)
            yield ""


def read_columns(path: Path | str) -> Columns:
    sequences: list[list[Row]] = []
    first, previous = None, -1
    for line in read_lines(path):
        first = first or line
        if len(line.fields) != len(first.fields):
            raise InputError(
                f"{path}, line {line.number}: {len(line.fields)} columns, but line {first.number} "
                f"has {len(first.fields)}; every token needs the same columns, without spaces"
            )
        if line.number > previous + 1:
            sequences.append([])
        sequences[-1].append(line.fields)
        previous = line.number
    if not sequences:
        raise InputError(f"{path} is empty; write a token to a line")
    return Columns(tuple(map(tuple, sequences)))


def write_columns(path: Path | str, columns: Columns) -> None:
    write_lines(path, columns.lines())
