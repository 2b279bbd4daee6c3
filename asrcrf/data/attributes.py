"""Tables of phonological attributes: a header `phone CLASS ...`, then a row for each phone.

A line whose first field is `#` is a comment. The shipped tables are model-labelled.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from asrcrf.data.spelling import Speller
from asrcrf.data.tables import itemize, read_lines
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

Shipped = Literal["english", "mandarin"]

PHONE_CLASS = "phone"  # The name of the detector of whole phones.
_STRESS_MARKS = ("0", "1", "2")
_SILENCES = ("sil", "sp", "pau", "h#")


@dataclass(frozen=True)
class AttributeTable:
    """`rows[phone]` has a value for each of `classes`."""

    name: str
    classes: tuple[str, ...]
    rows: Mapping[str, tuple[str, ...]]

    def values(self, of_class: str) -> tuple[str, ...]:
        """All the values that a class takes, in order."""
        column = self.classes.index(of_class)
        return tuple(sorted({row[column] for row in self.rows.values()}))

    def vowels(self, phones: Iterable[str]) -> tuple[str, ...]:
        """Those of `phones` that have a height."""
        height = self.classes.index("height")
        return tuple(phone for phone, row in self.look_up(phones).items() if row[height] != "none")

    def look_up(self, phones: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Each phone's row. Letter case, a stress digit and the name of silence may differ."""
        speller = Speller(self.rows)
        found, missing = {}, []
        for phone in sorted(set(phones)):
            if spelling := next(filter(None, map(speller.find, _spellings(phone))), None):
                found[phone] = self.rows[spelling]
            else:
                near = " or ".join(speller.near(phone))
                missing.append(f"{phone} (did you mean {near}?)" if near else phone)
        if missing:
            heading = (
                f"the attribute table {self.name} lacks these phones; give one that has them "
                f"in its first column, where this one has {' '.join([*self.rows][:5])} and so on"
            )
            raise InputError(itemize(heading, missing))
        return found


def read_attributes(source: Path | str) -> AttributeTable:
    """Read a file, or a shipped table if `source` is its name."""
    shipped = source in get_args(Shipped)
    path = Path(__file__).with_name(f"{source}-attributes.tsv") if shipped else source
    lines = [line for line in read_lines(path) if line.fields[0] != "#"]
    if len(lines) < 2 or len(lines[0].fields) < 2:
        raise InputError(
            f"{path}: expected a header `phone CLASS ...` and then a row for each phone, with "
            "tabs or spaces between the columns"
        )
    header, *rows = lines
    classes = header.fields[1:]
    if len({PHONE_CLASS, *classes}) <= len(classes):
        raise InputError(
            f"{path}, line {header.number}: expected a header `phone CLASS ...` in which each "
            f"class has a name of its own, not {header.text[:80]!r}"
        )
    table: dict[str, tuple[str, ...]] = {}
    for row in rows:
        if len(row.fields) != len(header.fields):
            raise InputError(
                f"{path}, line {row.number}: {len(row.fields)} columns, but the header on line "
                f"{header.number} has {len(header.fields)}; give one word in each, such as `none`"
            )
        if row.fields[0] in table:
            raise InputError(f"{path}, line {row.number}: {row.fields[0]} has two rows; keep one")
        table[row.fields[0]] = row.fields[1:]
    for name, values in zip(classes, zip(*table.values(), strict=True), strict=True):
        _warn_of_near_values(path, name, values)
    return AttributeTable(str(source), classes, table)


def _warn_of_near_values(path: Path | str, of_class: str, values: Iterable[str]) -> None:
    """Not an error, since SAMPA tells s from S."""
    spellings: dict[str, str] = {}
    for value in dict.fromkeys(values):
        if (first := spellings.setdefault(value.casefold(), value)) != value:
            log.warning(
                "%s: %s has both %s and %s, which count as two values; spell them alike if they "
                "are one",
                *(path, of_class, first, value),
            )


def _spellings(phone: str) -> tuple[str, ...]:
    """What to look for, best first."""
    if phone.casefold() in _SILENCES:
        return phone, *_SILENCES
    return (phone, phone[:-1]) if phone.endswith(_STRESS_MARKS) else (phone,)
