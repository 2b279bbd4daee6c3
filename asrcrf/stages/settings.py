"""Options as text, typed by their declaration: the same rules in a recipe and in a shell."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from asrcrf.errors import InputError
from asrcrf.options import Option

REQUIRED: Any = object()

_NAME = re.compile(r"\w[\w.-]{0,99}(/\w[\w.-]{0,99})?(@\w[\w./-]{0,99})?")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a finite number"}


@dataclass(frozen=True)
class Setting:
    name: str
    hint: Any
    option: Option
    default: Any

    @property
    def is_list(self) -> bool:
        return get_origin(without_none(self.hint)) is tuple

    @property
    def item_type(self) -> Any:
        hint = without_none(self.hint)
        return get_args(hint)[0] if self.is_list else hint

    def parse(self, text: str | Sequence[str], folder: Path = Path()) -> Any:
        """The value that `text` spells. Relative paths start at `folder`."""
        if text == "" and NoneType in get_args(self.hint):
            return None
        if self.is_list:
            items = filter(None, text.split(",")) if isinstance(text, str) else text
            return tuple(self._parse_item(item, folder) for item in items)
        if not isinstance(text, str):
            raise InputError(f"{self.name} takes one value, not a list")
        return self._parse_item(text, folder)

    def _parse_item(self, text: str, folder: Path) -> Any:
        wanted = self.item_type
        if get_origin(wanted) is Literal:
            choices = {spell(choice): choice for choice in get_args(wanted)}
            if text not in choices:
                raise InputError(f"{self.name} is one of {', '.join(choices)}, not {text!r}")
            return choices[text]
        if wanted in (Path, Path | str):
            path = folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for ~nobody)
            return (
                text if wanted is not Path and _NAME.fullmatch(text) and not path.is_dir() else path
            )
        if wanted is str:
            return text
        try:
            value = _BOOLEANS[text.lower()] if wanted is bool else wanted(text)
            finite = math.isfinite(value)
        except (KeyError, ValueError, OverflowError):
            finite = False
        if not finite:
            raise InputError(f"{self.name} must be {_EXPECTED[wanted]}, not {text!r}")
        if self.option.minimum is not None and value < self.option.minimum:
            raise InputError(f"{self.name} must be at least {self.option.minimum}, not {text}")
        if self.option.maximum is not None and value > self.option.maximum:
            raise InputError(f"{self.name} must be at most {self.option.maximum}, not {text}")
        return value


def spell(value: Any) -> str:
    """The text that `Setting.parse` reads as `value`."""
    if isinstance(value, tuple):
        return ",".join(map(spell, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def paths_in(value: Any) -> list[Path]:
    items = value if isinstance(value, tuple) else (value,)
    return [item for item in items if isinstance(item, Path)]


def without_none(hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType):
        return reduce(or_, (member for member in get_args(hint) if member is not NoneType))
    return hint
