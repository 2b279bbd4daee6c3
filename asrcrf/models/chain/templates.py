"""CRF++ templates, with the prefix T for three-label features.

`%x[r,c]` reads column c at r frames from the current one. Each distinct expansion of a template,
identifier included, is a binary attribute. A bare B or T asks for biases instead.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.sequences import Sequences, SparseRows, bounds_of, locate

MAX_OFFSET = 1000
_MACRO = re.compile(r"%x\[ *([-+]?\d{1,9}) *, *(\d{1,9}) *\]")


@dataclass(frozen=True)
class Template:
    """`pattern` is for `str.format`, with a field for each (offset, column) of `cells`."""

    text: str
    pattern: str
    cells: tuple[tuple[int, int], ...]

    @classmethod
    def parse(cls, text: str) -> "Template":
        if not text.startswith(("U", "B", "T")):
            raise InputError(
                f"template {text!r} must start with U (one label), B (two) or T (three)"
            )
        pattern = _MACRO.sub("{}", text.replace("{", "{{").replace("}", "}}"))
        if "%" in pattern:
            raise InputError(f"template {text!r} has a bad macro; write %x[ROW,COLUMN]")
        cells = tuple((int(offset), int(column)) for offset, column in _MACRO.findall(text))
        if any(abs(offset) > MAX_OFFSET for offset, _ in cells):
            raise InputError(f"template {text!r} looks over {MAX_OFFSET} rows away")
        return cls(text, pattern, cells)

    def require_columns(self, width: int) -> None:
        if any(column >= width for _, column in self.cells):
            raise InputError(
                f"template {self.text!r} reads a column that is not an observation; "
                f"those are columns 0 to {width - 1}"
            )


def template_lines(templates: str | Iterable[str]) -> list[str]:
    """The templates of a text or of a list of lines, without comments and blank lines."""
    lines = map(str.strip, templates.split("\n") if isinstance(templates, str) else templates)
    return [line for line in lines if line and not line.startswith("#")]


def expand(lines: Sequence[str], sequences: Sequence[Any], attributes: Attributes) -> Sequences:
    """Apply templates to sequences, each an integer array (frames, columns) or rows of strings.

    The work is done on integer codes, and a name is spelt only once for each distinct expansion.
    """
    templates = [Template.parse(line) for line in dict.fromkeys(lines) if line not in ("B", "T")]
    bounds = bounds_of(map(len, sequences))
    columns = np.zeros((bounds[-1], len(templates)), np.uint32)
    if columns.size:
        table = _Table(sequences, bounds)
        for place, template in enumerate(templates):
            template.require_columns(table.width)
            names, which = table.expansions(template)
            columns[:, place] = attributes.columns(names)[which]
    first = np.arange(len(columns) + 1) * len(templates)
    return Sequences(SparseRows(first, columns.ravel(), np.ones(columns.size, np.float32)), bounds)


class _Table:
    """Columns of symbols as codes, with each row's distance from its sequence's ends."""

    def __init__(self, sequences: Sequence[Any], bounds: np.ndarray) -> None:
        self._columns = _coded_columns([rows for rows in sequences if len(rows)], bounds)
        self.width = len(self._columns)
        self._rows = np.arange(bounds[-1])
        self._before = self._rows - np.repeat(bounds[:-1], np.diff(bounds))
        self._after = np.repeat(bounds[1:], np.diff(bounds)) - self._rows - 1

    def expansions(self, template: Template) -> tuple[list[str], np.ndarray]:
        """The distinct expansions, and which of them each row has."""
        cells = [self._cell(offset, column) for offset, column in template.cells]
        if not cells:
            return [template.pattern.format()], np.zeros_like(self._rows)
        which, size = np.zeros_like(self._rows), 1
        for symbols, codes in cells:
            distinct, which = _distinct(which * len(symbols) + codes, size * len(symbols))
            size = len(distinct)
        examples = np.empty(size, np.int64)
        examples[which] = self._rows
        fields = (map(symbols.__getitem__, codes[examples].tolist()) for symbols, codes in cells)
        return list(map(template.pattern.format, *fields)), which

    def _cell(self, offset: int, column: int) -> tuple[list[str], np.ndarray]:
        symbols, codes = self._columns[column]
        beyond = abs(offset) - (self._after if offset > 0 else self._before)
        marks = [f"_B{'+' if offset > 0 else '-'}{n}" for n in range(1, abs(offset) + 1)]
        shifted = np.where(beyond > 0, len(symbols) + beyond - 1, np.roll(codes, -offset))
        return symbols + marks, shifted


def _coded_columns(sequences: list[Any], bounds: np.ndarray) -> list[tuple[list[str], np.ndarray]]:
    """Each column's symbols, and each row's index into them."""
    if all(isinstance(rows, np.ndarray) and rows.dtype.kind in "iu" for rows in sequences):
        if len({rows.shape[1:] for rows in sequences}) > 1 or sequences[0].ndim != 2:
            raise InputError("every sequence must be (frames, columns), with the same columns")
        coded = (np.unique(column, return_inverse=True) for column in np.concatenate(sequences).T)
        return [(list(map(str, symbols.tolist())), codes) for symbols, codes in coded]
    rows = list(chain.from_iterable(sequences))
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise InputError(
                f"{locate(bounds, number)}: templates need rows of symbols, all of one length"
            )
    columns = []
    for column in zip(*rows, strict=True):
        code_of = dict(zip(dict.fromkeys(column), count()))
        if not all(isinstance(symbol, str | int | np.integer) for symbol in code_of):
            raise InputError("templates read strings or integers; give real values without them")
        codes = np.fromiter(map(code_of.__getitem__, column), np.int64, len(column))
        columns.append((list(map(str, code_of)), codes))
    return columns


def _distinct(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with the inverse, of keys in [0, limit); by counting if that range is short."""
    if limit > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(limit, bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
