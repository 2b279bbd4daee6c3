"""Progress of long loops. Silent unless a caller, such as the recipe runner, shows it."""

import logging
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

# A level of logging for what a run shows on the terminal though nothing is wrong.
NOTE = logging.INFO + 5
logging.addLevelName(NOTE, "NOTE")

display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Pass `items` through, advancing a bar if one is shown."""
    show = display.get()
    return items if show is None else show(items, description, total)
