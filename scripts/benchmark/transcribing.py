"""`transcribe`, `align` and `adapt` with trained models, from one short file to an hour."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import soundfile

import asrcrf
from asrcrf.data.arpa import write_arpa
from asrcrf.data.tables import read_table, write_lines
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.jobs import (
    Inputs,
    Job,
    compare,
    duration,
    has_corpus,
    in_real_time,
    link,
    trained,
)
from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, call, run

_RATE = 16000
_GAUSSIAN = "hmm", "hcrf", "tri"
_OTHERS = "crf", "neural", "scrf"  # Slow to train, so they are timed only if a run has left them.


def measure(bench: Bench) -> Iterator[Row]:
    if has_corpus(bench, "an4"):
        yield from _each_system(bench)
    if has_corpus(bench, "phones"):
        yield from _an_hour(bench)


def _each_system(bench: Bench) -> Iterator[Row]:
    files = sorted(bench.corpus("an4").glob("wav/an4test_clstk/*/*"))
    one, many = (_speech(bench.folder, files[:count]) for count in (1, bench.size(len(files))))
    left = [name for name in _OTHERS if any(bench.work.glob(f"*/an4/models/{name}"))]
    for system in (*_GAUSSIAN, *left):
        link(bench.folder, {system: trained(bench, "an4", system)})
        job = Job(f"transcribe ../{system} .", title=f"`transcribe`, `{system}`")
        tiny, large = compare([job], one, many)
        yield tiny._replace(peer="budget", theirs=Cost(1)) if system in _GAUSSIAN else tiny
        yield large
    yield from compare([Job("adapt ../hmm . ../adapted")], many)
    loaded = call(partial(asrcrf.load(bench.folder / "hcrf").transcribe, files[0]))
    yield in_real_time(f"Loaded `hcrf` from Python, {one.label}", loaded, one.speech)


def _speech(parent: Path, files: list[Path]) -> Inputs:
    folder = parent / str(len(files))
    link(folder, {path.name: path for path in files})
    seconds = sum(soundfile.info(path).duration for path in files)
    return Inputs(duration(seconds), folder, seconds)


def _an_hour(bench: Bench) -> Iterator[Row]:
    corpus, folder, seconds = bench.corpus("librispeech-small"), bench.folder, bench.size(3600)
    _write_an_hour(corpus, folder, seconds)
    short = min(corpus.rglob("*.flac"), key=lambda path: path.stat().st_size)
    model = trained(bench, "phones", "hmm")
    link(folder, {"corpus": corpus, "short.flac": short, "phones": model})
    write_lines(
        folder / "short.txt", [" ".join(read_table(*short.parent.glob("*.txt"))[short.stem])]
    )

    def cost(arguments: str, jobs: int = 1) -> Cost:
        return run(f"{ASRCRF} {arguments} --jobs {jobs} > output", folder)

    cost("transcribe phones --lexicon corpus/lexicon.txt --lm lm.arpa --save model")
    for command in ("align model {0} {1}.txt", "transcribe model {0} --format ctm"):
        title = "`align`" if command.startswith("align") else "`transcribe` with confidences"
        tiny = min(cost(command.format("short.flac", "short")) for _ in range(3))
        yield Row(f"{title}, one short file", tiny, "budget", Cost(1))
        long = min(cost(command.format("hour.wav", "hour")) for _ in range(2))
        yield in_real_time(f"{title}, {duration(seconds)} in one file", long, seconds)
    files = "short.flac" if bench.quick else "corpus/dev"
    one, two = (cost(f"transcribe model {files}", jobs) for jobs in (1, 2))
    yield Row("`transcribe`, 107 files on two cores", two, "one core", one, wall=True)


def _write_an_hour(corpus: Path, folder: Path, seconds: int) -> None:
    """Write hour.wav, hour.txt, and an LM of all the corpus's text."""
    text = {
        key: row for path in corpus.rglob("*.trans.txt") for key, row in read_table(path).items()
    }
    files, lines = sorted(corpus.rglob("*.flac")), []
    with soundfile.SoundFile(folder / "hour.wav", "w", _RATE, 1) as hour:
        for path in files:
            if hour.tell() < seconds * _RATE:
                hour.write(soundfile.read(path, dtype="int16")[0])
                lines.append(" ".join(text[path.stem]))
    write_lines(folder / "hour.txt", lines)
    write_arpa(folder / "lm.arpa", estimate_ngram(text.values(), 2))
