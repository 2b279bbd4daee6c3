"""Ops and artifacts that other installed packages add through entry points.

Searching the installed packages takes time, so asrcrf's own stages do without it as commands. A
plug-in is imported only when it is used, so a broken one stops nothing else.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from asrcrf.errors import InputError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

STAGES, ARTIFACTS = "asrcrf.stages", "asrcrf.artifacts"


def plugin_names(group: str) -> list[str]:
    return sorted(_installed().select(group=group).names)


def find_plugin(group: str, name: str, built_in: Container[str] = ()) -> "EntryPoint | None":
    """The entry point called `name`, if there is one. It is an error if that name is not unique."""
    entries = list(_installed().select(group=group, name=name))
    owners = ["asrcrf"] * (name in built_in) + sorted(map(_package, entries))
    if len(owners) > 1:
        raise InputError(
            f"{' and '.join(owners)} each define {name!r}; rename the entry point in "
            f"[{group}] of {owners[-1]}, or uninstall that package"
        )
    return entries[0] if entries else None


@contextmanager
def blaming(entry: "EntryPoint") -> Iterator[None]:
    """Whatever goes wrong while another package's code is loaded is that package's to mend."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(
            f"the plug-in {entry.name} = {entry.value} of the package {_package(entry)} is broken "
            f"({cause}); correct or uninstall it"
        ) from error


@cache
def _installed() -> Any:
    from importlib.metadata import entry_points

    return entry_points()


def _package(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else entry.module
