"""Counting word errors, from Python and by command."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jiwer
import numpy as np

from asrcrf.data.tables import write_table
from asrcrf.metrics.score import score
from scripts.benchmark.timing import ASRCRF, Row, least_cpu, run


def measure(shared: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    said = random.integers(5000, size=(20_000, 20))
    heard = np.where(random.random(said.shape) < 0.1, said + 1, said)
    references, hypotheses = (
        {f"u{number:05}": tuple(f"w{word}" for word in row) for number, row in enumerate(words)}
        for words in (said.tolist(), heard.tolist())
    )
    lines = [list(map(" ".join, side.values())) for side in (references, hypotheses)]
    ours = least_cpu(lambda: score(references, hypotheses))
    yield "scoring 400,000 words", ours, "jiwer", least_cpu(lambda: jiwer.wer(lines[0], lines[1]))

    if shutil.which("compute-wer"):
        with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
            folder = Path(name)
            write_table(folder / "ref", references)
            write_table(folder / "hyp", hypotheses)
            command = min(run(f"{ASRCRF} score ref hyp", folder) for _ in range(2))
            kaldi = run("compute-wer --text ark:ref ark:hyp", folder)
            yield "`asrcrf score`, 400,000 words", command.cpu, "Kaldi", kaldi.cpu
