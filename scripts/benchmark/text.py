"""Scoring, language models, TextGrids and the checking of a corpus."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jiwer
import numpy as np
from praatio.textgrid import openTextgrid

from asrcrf.data.ctm import Token
from asrcrf.data.tables import read_table, write_lines, write_table
from asrcrf.data.textgrid import read_textgrid, write_textgrid
from asrcrf.metrics.score import score
from scripts.benchmark.jobs import Inputs, Job, compare, has_corpus, link
from scripts.benchmark.timing import Bench, Row, call

_WORDS = 20  # In an utterance.
_ON_WORDS = (
    Job("score ark:ref ark:hyp", "compute-wer --text ark:ref ark:hyp"),
    Job(
        "score --convention=sclite ref.trn hyp.trn",
        "sctk sclite -r ref.trn -h hyp.trn -i rm -o sum stdout",
        "`score` of trn files",
        "sclite",
    ),
    Job(
        "score-ctm --ref=ref.stm --hyp=hyp.ctm",
        "sctk sclite -r ref.stm stm -h hyp.ctm ctm -o sum stdout",
        peer="sclite",
    ),
    Job("estimate-lm --order=3 ref lm.arpa"),
    Job("perplexity lm.arpa hyp"),
)
_ON_A_CORPUS = (
    Job("import-librispeech corpus data"),
    Job("validate data --lexicon corpus/lexicon.txt"),
)


def measure(bench: Bench) -> Iterator[Row]:
    sizes = [_transcripts(bench.folder, count) for count in (1, bench.size(10_000))]
    for label, folder, _ in sizes:
        sides = read_table(folder / "ref"), read_table(folder / "hyp")
        said, heard = (list(map(" ".join, side.values())) for side in sides)
        ours, theirs = call(partial(_rate, *sides)), call(partial(jiwer.wer, said, heard))
        yield Row(f"Error rate from Python, {label}", ours, "jiwer", theirs)
    yield from compare(_ON_WORDS, *sizes)

    for count in (10, bench.size(36_000)):
        path = bench.folder / "phones.TextGrid"
        phones = [Token(number / 10, 0.1, f"p{number % 40}") for number in range(count)]
        write_textgrid(path, {"phones": phones}, count / 10)
        ours, theirs = call(partial(read_textgrid, path)), call(partial(openTextgrid, path, True))
        yield Row(f"Reading a TextGrid, {count:,} intervals", ours, "praatIO", theirs)

    if has_corpus(bench, "phones"):
        link(bench.folder, {"corpus": bench.corpus("librispeech-small")})
        yield from compare(_ON_A_CORPUS, Inputs("89 min of FLAC", bench.folder, 89 * 60))


def _rate(references: dict, hypotheses: dict) -> float | None:
    return score(references, hypotheses).rate  # A score aligns nothing until it is asked.


def _transcripts(parent: Path, count: int) -> Inputs:
    """Zipfian words, of which a tenth are wrong, at two and a half to the second."""
    random, folder = np.random.default_rng(0), parent / str(count)
    folder.mkdir()
    said = random.zipf(1.2, (count, _WORDS)) % 5000
    heard = np.where(random.random(said.shape) < 0.1, said + 1, said)
    ref, hyp = (
        {f"s{n // 100:03}_{n:05}": [f"w{word}" for word in row] for n, row in enumerate(words)}
        for words in (said.tolist(), heard.tolist())
    )
    for name, table in (("ref", ref), ("hyp", hyp)):
        write_table(folder / name, table)
        write_lines(folder / f"{name}.trn", (f"{' '.join(table[key])} ({key})" for key in table))
    write_lines(folder / "ref.stm", (f"{key} A {key[:4]} 0 8 {' '.join(ref[key])}" for key in ref))
    timed = ((key, place, word) for key in hyp for place, word in enumerate(hyp[key]))
    write_lines(folder / "hyp.ctm", (f"{key} A {0.4 * n:.1f} 0.4 {word}" for key, n, word in timed))
    return Inputs(f"{count * _WORDS:,} words", folder, 8 * count)
