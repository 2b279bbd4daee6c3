"""Ten times AN4 through `hcrf`: how time and memory grow, and Dask's workers beside threads.

The large corpus is each recording under ten ids, from ten times as many speakers.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import psutil

from asrcrf.data.arpa import write_arpa
from asrcrf.data.corpus import Corpus
from asrcrf.data.data_dir import write_data_dir
from asrcrf.data.lexicon import write_lexicon
from asrcrf.stages.corpora import prepare_an4
from scripts.benchmark.jobs import hypotheses
from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, run

_FULL_BATCH = "hcrf.optimizer=lbfgs hcrf.epochs=3"


def measure(bench: Bench) -> Iterator[Row]:
    if not bench.corpus("an4").is_dir():
        return
    an4, folder = prepare_an4(corpus=bench.corpus("an4")), bench.folder
    write_lexicon(folder / "lexicon.txt", an4.lexicon)
    write_arpa(folder / "lm.arpa", an4.lm)
    for name, corpus in {"train": an4.train, "dev": an4.dev, "test": an4.test}.items():
        for times in (1, 10):
            copies = tuple(
                replace(each, id=f"{copy}-{each.id}", speaker=f"{copy}-{each.speaker}")
                for copy in range(times)
                for each in corpus.utterances[: bench.size(len(corpus.utterances))]
            )
            write_data_dir(folder / f"{name}{times}", Corpus(copies))

    def recipe(times: int, out: str, options: str) -> Cost:
        sets = " ".join(f"{name}={name}{times}" for name in ("train", "dev", "test"))
        inputs = f"{sets} lexicon=lexicon.txt lm=lm.arpa replace=OH=O"
        command = f"{ASRCRF} run words {inputs} {options} --system hcrf --out {out}"
        return _with_private_memory(command, folder)

    recipe(1, "warm", "")
    once, tenfold = recipe(1, "once", "--jobs 1"), recipe(10, "tenfold", "--jobs 1")
    yield Row("Ten times AN4 to `hcrf`; private memory", tenfold, "AN4 itself", once)

    threads = recipe(10, "threads", f"{_FULL_BATCH} --jobs 2")
    workers = recipe(10, "workers", f"{_FULL_BATCH} --cluster local:2")
    same = (
        "the same" if hypotheses(folder / "threads") == hypotheses(folder / "workers") else "OTHER"
    )
    job = "The same by 3 iterations of L-BFGS, on two Dask workers"
    yield Row(job, workers, f"two threads, {same} words", threads, wall=True)


def _with_private_memory(command: str, folder: Path) -> Cost:
    """Pages of mapped files do not count, since the system takes them back when it needs to."""
    peak = 0
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run, command, folder)
        while wait([running], timeout=0.1).not_done:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    peak = max(peak, memory.rss - memory.shared)
    return running.result()._replace(megabytes=peak / 2**20)
