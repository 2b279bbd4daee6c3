"""CRFsuite's data files: `LABEL<tab>NAME[:WEIGHT]...` lines, with a blank between sequences."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

_WEIGHTED = re.compile(r"((?:\\.|[^\\])*):([^:\\]+)")
_ESCAPE = re.compile(r"\\([:\\])")


class Items(NamedTuple):
    """The arguments of `ChainCRF.fit`."""

    features: list[list[dict[str, float]]]
    labels: list[list[str]]


def read_items(path: Path | str) -> Items:
    """A repeated attribute adds up. A colon with no number after it is part of the name."""
    items, previous = Items([], []), -1
    for line in read_lines(path):
        if line.number > previous + 1:
            items.features.append([])
            items.labels.append([])
        previous = line.number
        label, *fields = filter(None, line.text.split("\t"))
        if not fields and " " in label:
            raise InputError(f"{path}, line {line.number}: put tabs between fields, not spaces")
        weights: dict[str, float] = {}
        for name, weight in map(_attribute, fields):
            weights[name] = weights.get(name, 0.0) + weight
        items.features[-1].append(weights)
        items.labels[-1].append(label)
    if not any(map(any, items.features)):
        raise InputError(
            f"{path} has no attributes; write `LABEL NAME...` lines, with tabs between"
        )
    return items


def _attribute(field: str) -> tuple[str, float]:
    name, weight = field, 1.0
    with suppress(ValueError):
        if (match := _WEIGHTED.fullmatch(field)) and math.isfinite(float(match[2])):
            name, weight = match[1], float(match[2])
    return _ESCAPE.sub(r"\1", name), weight
