"""Bad input ends a script as it ends a command: with a message and status 1."""

from collections.abc import Iterator
from contextlib import contextmanager

from asrcrf.cli.terminal import complain
from asrcrf.errors import InputError


@contextmanager
def errors_reported() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        complain(error)
        raise SystemExit(1) from None
