"""`asrcrf align` and `asrcrf transcribe` on an hour of read speech, as one file and as many."""

import math
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import soundfile

from asrcrf.data.arpa import write_arpa
from asrcrf.data.tables import read_table, write_lines
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.timing import ASRCRF, Row, run

_RATE = 16000


def measure(shared: Path) -> Iterator[Row]:
    if not (corpus := shared / "corpora/librispeech-small").is_dir():
        return
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        run(f"{ASRCRF} run phones corpus={shlex.quote(str(corpus))} --system hmm", folder)
        yield from with_model(folder / "exp/phones/models/hmm", corpus, folder)


def with_model(phone_model: Path, corpus: Path, folder: Path) -> Iterator[Row]:
    short = shlex.quote(str(_write_an_hour(corpus, folder)))
    (folder / "corpus").symlink_to(corpus)
    language = "--lexicon corpus/lexicon.txt --lm lm.arpa"
    run(f"{ASRCRF} transcribe {shlex.quote(str(phone_model))} {language} --save model", folder)
    run(f"{ASRCRF} transcribe model {short} --format ctm", folder)  # Compiles the kernels.
    jobs = {
        "`transcribe`, one short file with confidences": f"transcribe model {short} --format ctm",
        "`align`, an hour in one file": "align model hour.wav hour.txt",
        "`transcribe` of that hour, with confidences": "transcribe model hour.wav --format ctm",
    }
    for job, command in jobs.items():
        cost = run(f"{ASRCRF} {command} --jobs 1 > output", folder)
        yield f"{job} ({cost.megabytes:.0f} MB)", cost.cpu, "", math.nan
    one, two = (
        run(f"{ASRCRF} transcribe model corpus/dev --jobs {count} > output", folder).wall
        for count in (1, 2)
    )
    yield "`transcribe`, 12 minutes in 107 files on two cores, wall time", two, "one core", one


def _write_an_hour(corpus: Path, folder: Path) -> Path:
    """Write hour.wav, hour.txt, and an LM of all the corpus's text. Return the shortest file."""
    text = {
        key: row for path in corpus.rglob("*.trans.txt") for key, row in read_table(path).items()
    }
    files, lines = sorted(corpus.rglob("*.flac")), []
    with soundfile.SoundFile(folder / "hour.wav", "w", _RATE, 1) as hour:
        for path in files:
            if hour.tell() < 3600 * _RATE:
                hour.write(soundfile.read(path, dtype="int16")[0])
                lines.append(" ".join(text[path.stem]))
    write_lines(folder / "hour.txt", lines)
    write_arpa(folder / "lm.arpa", estimate_ngram(text.values(), 2))
    return min(files, key=lambda path: path.stat().st_size)
