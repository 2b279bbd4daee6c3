"""HTK's configuration files: lines of `[MODULE:] NAME = VALUE`, and `#include "FILE"`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.strings import line_fields
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError, blaming

_SETTING = re.compile(r"(?:(\w+)\s*:\s*)?(\w+)\s*=\s*([^#\s].*)")
_INCLUDE = re.compile(r'#\s*include\s+"([^"]+)"')
_TRUTHS = {"T": True, "TRUE": True, "F": False, "FALSE": False}
_FRONT_END_MODULES = ("", "HPARM", "HWAVE")
_MAX_FILES = 16


@dataclass(frozen=True)
class HtkConfig:
    """The settings that HTK's front end sees, by their names in capitals."""

    files: tuple[Path, ...]  # its own, and then those that it includes
    values: Mapping[str, str]

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def target_kind(self) -> Kind:
        if "TARGETKIND" not in self.values:
            raise InputError(f"{self.path} has no TARGETKIND; give the config of the features")
        with blaming(self.path):
            return Kind.parse(self.values["TARGETKIND"]).content

    def number(self, name: str, default: float) -> float:
        try:
            if math.isfinite(value := float(self.values.get(name, default))):
                return value
        except ValueError:
            pass
        raise InputError(f"{self.path}: {name} must be a number, not {self.values[name]!r}")

    def whole(self, name: str, default: int) -> int:
        if (value := self.number(name, default)) % 1:
            raise InputError(f"{self.path}: {name} must be a whole number, not {value}")
        return int(value)

    def flag(self, name: str, default: bool) -> bool:
        if name in self.values and self.values[name].upper() not in _TRUTHS:
            raise InputError(f"{self.path}: {name} must be T or F, not {self.values[name]!r}")
        return _TRUTHS[self.values[name].upper()] if name in self.values else default


def read_config(path: Path) -> HtkConfig:
    """A later setting replaces an earlier one, and one that names its module beats the others."""
    by_module: dict[str, dict[str, str]] = {module: {} for module in _FRONT_END_MODULES}
    files: list[Path] = []

    def read(file: Path) -> None:
        files.append(file)
        if len(files) > _MAX_FILES:
            raise InputError(f"{path} includes over {_MAX_FILES} files; does it include itself?")
        for line in read_lines(file):
            if included := _INCLUDE.match(line.text):
                read(file.parent / included[1])
            elif setting := _SETTING.fullmatch(line.text):
                module, name, rest = setting.groups("")
                value = line_fields(file, line._replace(text=rest.partition("#")[0]))[0].text
                by_module.get(module.upper(), {})[name.upper()] = value
            elif not line.text.startswith("#"):
                raise InputError(
                    f"{file}, line {line.number}: expected `NAME = VALUE`, as in an HTK config"
                )

    read(path)
    values = {name: value for each in by_module.values() for name, value in each.items()}
    return HtkConfig(tuple(files), values)
