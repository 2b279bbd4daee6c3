"""Reading TextGrids, and checking a corpus."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from praatio.textgrid import openTextgrid

from asrcrf.data.ctm import Token
from asrcrf.data.textgrid import read_textgrid, write_textgrid
from scripts.benchmark.timing import ASRCRF, Row, least_cpu, run


def measure(shared: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        path = folder / "hour.TextGrid"
        phones = [Token(number / 10, 0.1, f"p{number % 40}") for number in range(36_000)]
        write_textgrid(path, {"phones": phones}, 3600)
        ours = least_cpu(lambda: read_textgrid(path))
        theirs = least_cpu(lambda: openTextgrid(str(path), includeEmptyIntervals=True))
        yield "reading a TextGrid of 36,000 intervals", ours, "praatIO", theirs

        if (corpus := shared / "corpora/librispeech-small").exists():
            (folder / "corpus").symlink_to(corpus)
            for job, arguments in (
                ("`asrcrf import-librispeech`, 801 utterances", "import-librispeech corpus data"),
                (
                    "`asrcrf validate`, 89 minutes of FLAC",
                    "validate data --lexicon corpus/lexicon.txt",
                ),
            ):
                yield job, run(f"{ASRCRF} {arguments}", folder).cpu, "", 0.0
