"""The one place where a command from a data file runs.

A data directory is often someone else's download, so its commands run only when the user allows
them. Permission is settled when the table is read, because worker threads do not inherit it.
"""

import subprocess
from contextvars import ContextVar
from dataclasses import dataclass

from asrcrf.errors import InputError

allow_commands: ContextVar[bool] = ContextVar("allow_commands", default=False)

_STDERR_BYTES_SHOWN = 2000


@dataclass(frozen=True)
class Command:
    """A shell command whose standard output is data. Make one with `permit_command`."""

    text: str

    def __str__(self) -> str:
        return f"{self.text} |"

    def run(self) -> bytes:
        """Return the command's output. A failure at any point of a pipeline is an error."""
        try:
            result = subprocess.run(
                ["bash", "-o", "pipefail", "-c", self.text],
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise InputError(f"cannot start bash for the command {self.text!r}: {error}") from None
        if result.returncode != 0:
            stderr = result.stderr[-_STDERR_BYTES_SHOWN:].decode(errors="replace").strip()
            raise InputError(
                f"the command {self.text!r} failed with status {result.returncode}: "
                f"{stderr or 'it gave no message'}"
            )
        return result.stdout


def permit_command(text: str, where: str) -> Command:
    """Return the command in `text`, less its closing `|`, or refuse it. `where` names the line."""
    if not allow_commands.get():
        raise InputError(
            f"{where} is a shell command: {text!r}. If you trust every command in that file, pass "
            "--allow-commands (in Python, call asrcrf.data.commands.allow_commands.set(True))"
        )
    return Command(text.removesuffix("|").strip())
