"""What `transcribe` and `align` share: their options, and where each result goes."""

import argparse
import hashlib
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from asrcrf.cli.common import Parser
from asrcrf.cli.destination import write_whole
from asrcrf.cli.terminal import complain, emit, progress_shown
from asrcrf.data.annotation import Annotation
from asrcrf.data.batch import Item
from asrcrf.errors import InputError, UsageError, unknown

_SUFFIXES = {"text": ".txt", "json": ".json", "ctm": ".ctm", "textgrid": ".TextGrid"}
# The digests of the files that asrcrf wrote in a folder. Only those may be replaced.
_WRITTEN = ".asrcrf-written"


def add_options(parser: Parser, default_format: str) -> None:
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=_SUFFIXES,
        default=default_format,
        help=f"all but text have times and confidences (default: {default_format})",
    )
    parser.add_argument(
        "--tier",
        default="words",
        metavar="NAME",
        help="what text or a CTM lists: words (default), phones, or a class such as manner",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write a file for each recording, and print nothing"
    )
    parser.add_argument(
        "--lexicon", type=Path, metavar="FILE", help="more words, in the model's phones"
    )
    parser.add_argument("--channel", type=int, metavar="N", help="which of several, from 0")
    parser.add_common_options()


class Output:
    """Prints results, or writes them under `--out` without ever replacing a user's file."""

    def __init__(
        self,
        options: argparse.Namespace,
        items: Sequence[Item],
        tier_names: Sequence[str],
        problems: Iterable[InputError],
    ) -> None:
        """`problems` are those met in finding the `items`."""
        self._format, self._tier, self._folder = options.format, options.tier, options.out
        if self._tier not in tier_names:
            raise UsageError(unknown("tier", self._tier, tier_names))
        if self._format == "textgrid" and self._folder is None and len(items) > 1:
            raise UsageError("a TextGrid holds one recording; give a folder for them with --out")
        if self._folder and self._folder.exists() and not self._folder.is_dir():
            raise InputError(f"{self._folder} is a file; --out takes a folder")
        record = self._folder and self._folder / _WRITTEN
        if record and record.is_symlink():
            raise InputError(f"{record} is a link, which asrcrf did not make; remove it")
        self._written = set(record.read_bytes().split() if record and record.is_file() else ())
        self._transcripts = {item.text.resolve() for item in items if isinstance(item.text, Path)}
        self.status = 0
        for problem in problems:
            self.fail(problem)

    def writable(self, items: Sequence[Item]) -> list[Item]:
        """Name those whose place is taken, before any work is spent on them."""
        free = []
        for item in items:
            try:
                self._target(item)
                free.append(item)
            except (InputError, OSError) as error:
                self.fail(error)
        return free

    def progress(self) -> AbstractContextManager[None]:
        """Bars would garble results that go to the same terminal."""
        return nullcontext() if self._folder is None and sys.stdout.isatty() else progress_shown()

    def deliver(self, results: Iterable[tuple[Item, Annotation | str | InputError]]) -> int:
        """Return the exit status."""
        for item, result in results:
            if isinstance(result, InputError):
                self.fail(result)
                continue
            self._put(item, self._formatted(item, result))
            if isinstance(result, Annotation) and (count := len(result.unaligned)):
                self.fail(InputError(f"{item}: {count} words have no place, and are left out"))
        return self.status

    def fail(self, error: Exception) -> None:
        complain(error)
        self.status = 1

    def _formatted(self, item: Item, result: Annotation | str) -> str:
        if isinstance(result, str):
            labels = result.split()
        elif self._format == "text":
            labels = [mark.label for mark in result.tier(self._tier)]
        elif self._format == "ctm":
            return result.to_ctm(item.key, self._tier)
        else:
            return result.to_json(item.key) if self._format == "json" else result.to_textgrid()
        return " ".join(labels if self._folder else [item.key, *labels]) + "\n"

    def _put(self, item: Item, text: str) -> None:
        if self._folder is None:
            if text:
                emit(text.removesuffix("\n"))
            return
        content = text.encode(errors="surrogateescape")
        try:
            write_whole(self._target(item), lambda path: path.write_bytes(content))
            with (self._folder / _WRITTEN).open("ab") as record:
                record.write(_digest(content) + b"\n")
            self._written.add(_digest(content))
        except (InputError, OSError) as error:
            self.fail(error)

    def _target(self, item: Item) -> Path:
        if self._folder is None:
            return Path("-")
        path: Path = self._folder / f"{item.name}{_SUFFIXES[self._format]}"
        is_ours = path.is_file() and _digest(path.read_bytes()) in self._written
        if path.is_symlink() or path.resolve() in self._transcripts or path.exists() != is_ours:
            raise InputError(
                f"{path} is yours, or you have changed it, so {item} is not written there; "
                "give another folder to --out"
            )
        return path


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
