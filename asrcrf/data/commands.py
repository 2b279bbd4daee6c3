"""The one place where a command from a data file runs.

A data directory is often someone else's download, so its commands run only when the user allows
them. Permission is settled when the table is read, because worker threads do not inherit it.
"""

import os
import shlex
import subprocess
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from asrcrf.errors import InputError

allow_commands: ContextVar[bool] = ContextVar("allow_commands", default=False)

_STDERR_BYTES_SHOWN = 2000
_CLOSED_PIPE = 141  # The status when a later program, such as `head`, has read all that it wants.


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
        if result.returncode not in (0, _CLOSED_PIPE):
            stderr = result.stderr[-_STDERR_BYTES_SHOWN:].decode(errors="replace").strip()
            raise InputError(
                f"the command {self.text!r} failed with status {result.returncode}: "
                f"{stderr or 'it gave no message'}"
            )
        return result.stdout

    def anchored(self) -> "Command":
        """The same command, made to run in the present working directory from anywhere."""
        if self._folder():
            return self
        return Command(f"cd {shlex.quote(str(Path.cwd()))} && {self.text}")

    def mentioned_files(self) -> list[Path]:
        """The words of the command that name files: the best guess at what its output rests on."""
        folder = self._folder() or Path.cwd()
        paths = (folder / word for word in self._words())
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)

    def _folder(self) -> Path | None:
        match self._words():
            case ["cd", folder, "&&", *_] if Path(folder).is_absolute():
                return Path(folder)
        return None

    def _words(self) -> list[str]:
        try:
            return shlex.split(self.text)
        except ValueError:  # Bash has ways of quoting that shlex lacks.
            return self.text.split()


def permit_command(text: str, where: str) -> Command:
    """Return the command in `text`, less its closing `|`, or refuse it. `where` names the line."""
    if not allow_commands.get():
        raise InputError(
            f"{where} is a shell command: {text!r}. If you trust every command in that file, pass "
            "--allow-commands (in Python, call asrcrf.data.commands.allow_commands.set(True))"
        )
    return Command(text.removesuffix("|").strip())
