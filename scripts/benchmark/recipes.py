"""Whole recipes and commands, as a user runs them, once the kernels are compiled."""

import json
import math
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from asrcrf.stages.corpora import prepare_an4
from scripts.benchmark import decoding, kaldi_recipe
from scripts.benchmark.timing import ASRCRF, Cost, Row, run

_ALONE = "", math.nan
_KALDI_SYSTEMS = "monophones", "triphones", "adapted triphones"


def measure(shared: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        run(f"{ASRCRF} run demo --system hcrf --out warm", folder)
        run(f"{ASRCRF} run demo full=true --system tri --out warm", folder)
        yield "`asrcrf --help`", min(run(f"{ASRCRF} --help", folder) for _ in range(3)).cpu, *_ALONE
        demo = run(f"{ASRCRF} run demo --system hcrf --jobs 1", folder)
        yield f"`demo` to `hcrf`{_memory(demo)}", demo.cpu, *_ALONE
        if (corpus := shared / "corpora/an4").is_dir():
            yield from _an4(corpus, folder)


def _an4(corpus: Path, folder: Path) -> Iterator[Row]:
    peers = [_ALONE] * 3
    if kaldi_recipe.is_available():
        an4 = prepare_an4(corpus=corpus)
        sets = {"train": an4.train, "dev": an4.dev, "test": an4.test}
        seconds = kaldi_recipe.time_kaldi(
            folder / "kaldi", sets, an4.lexicon, an4.lm, kaldi_recipe.WORDS
        )
        peers = [
            (f"Kaldi {name}", each) for name, each in zip(_KALDI_SYSTEMS, seconds, strict=True)
        ]
        yield from decoding.beside_kaldi(folder / "kaldi")

    recipe = f"{ASRCRF} run an4 corpus={shlex.quote(str(corpus))}"
    for system, peer in zip(("hmm", "hcrf", "tri"), peers, strict=True):
        one = run(f"{recipe} --system {system} --jobs 1 --out {system}", folder)
        yield f"AN4, audio to `{system}`{_memory(one)}", one.cpu, *peer
    two = run(f"{recipe} --system hcrf --jobs 2 --out two", folder)
    same = "the same" if _hypotheses(folder / "two") == _hypotheses(folder / "hcrf") else "OTHER"
    yield (
        f"The same on two cores, wall time{_memory(two)}",
        two.wall,
        f"one core, {same} words",
        one.wall,
    )
    again = run(f"{recipe} --system hcrf --out two", folder)
    yield "The same again, with nothing to do", again.cpu, *_ALONE
    yield "`asrcrf report` on that run", run(f"{ASRCRF} report two", folder).cpu, *_ALONE

    audio = shlex.quote(str(min(corpus.glob("wav/an4_clstk/*/cen1*"))))
    lone = min(run(f"{ASRCRF} transcribe two/models/hcrf {audio}", folder) for _ in range(3))
    yield "`asrcrf transcribe`, one short file", lone.cpu, *_ALONE


def _memory(cost: Cost) -> str:
    return f" ({cost.megabytes:.0f} MB)"


def _hypotheses(run_folder: Path) -> list[bytes]:
    rows = json.loads((run_folder / "results.json").read_bytes())
    return [(run_folder / row["hyp"]).read_bytes() for row in rows]
