"""The errors that a user is meant to read."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, line or utterance, and the cure."""


class UsageError(InputError):
    """A command line that cannot be right, whatever the files hold."""


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Put `place`, such as a file or an utterance, before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def unknown(what: str, name: str, known: Collection[str]) -> str:
    """Say that `name` is not among `known`, and what might have been meant."""
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    choices = f"choose from {', '.join(known)}" if known else "there are none"
    return f"unknown {what} {name!r}; {choices}"
