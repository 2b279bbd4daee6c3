"""Features and training of the semi-Markov CRF on Kaldi's AN4 lattices, in CPU seconds on one core.

No maintained tool does this job, so the baselines are a budget and linear growth. Training
includes the choice of penalties on dev. Copies repeat their features, so they test growth in
lattices and not in vocabulary.
"""

import csv
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from asrcrf import Evidence, RescorerTrainer
from asrcrf.data.ctm import read_ctm
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.lattice_sources import Reading, read_lattices
from asrcrf.data.lexicon import read_lexicon

BUDGET_SECONDS = 10.0
COPIES, ALLOWED_GROWTH = 10, 12


def measure(shared: Path) -> Iterator[tuple[str, float, str, float]]:
    """Yield (job, our CPU seconds, the baseline's name, its CPU seconds)."""
    folder, corpus = shared / "kaldi/lattices/kaldi-tri1", shared / "corpora/an4"
    if not (folder.is_dir() and corpus.is_dir()):
        return
    with (corpus / "splits.tsv").open(encoding="utf-8") as file:
        text = {
            row["utterance"]: row["words"].split() for row in csv.DictReader(file, delimiter="\t")
        }
    text |= {f"{copy}{key}": words for copy in range(COPIES) for key, words in text.items()}
    trainer = RescorerTrainer(text, read_lexicon(corpus / "etc/an4.dic"))
    train, dev = _evidence(folder, "train"), _evidence(folder, "dev")

    def seconds(evidence: Evidence) -> float:
        start = time.process_time()
        trainer.train(evidence, dev)
        return time.process_time() - start

    with threadpool_limits(1):
        seconds(train.select(train.lattices.ids[:50]))  # Loads the kernels.
        once, many = seconds(train), seconds(_copies(train))
    count = len(train.lattices)
    yield (
        f"semi-Markov CRF, features and training, {count} lattices",
        once,
        "budget",
        BUDGET_SECONDS,
    )
    growth = f"{ALLOWED_GROWTH} times the job above"
    yield f"the same on {COPIES * count:,} lattices", many, growth, ALLOWED_GROWTH * once


def _evidence(folder: Path, name: str) -> Evidence:
    return Evidence(
        read_lattices(folder / f"{name}.lat.gz", Reading(words=folder / "words.txt")),
        {"phones": read_ctm(folder / f"{name}.phones.ctm")},
        read_ctm(folder / f"{name}.1best.ctm"),
    )


def _copies(evidence: Evidence) -> Evidence:
    """Each copy has speakers of its own."""
    lattices = evidence.lattices
    phones, baseline = (
        {f"{copy}{key}": tokens for copy in range(COPIES) for key, tokens in stream.items()}
        for stream in (evidence.streams["phones"], evidence.baseline or {})
    )
    renamed = (
        replace(lattices, ids=tuple(f"{copy}{key}" for key in lattices.ids))
        for copy in range(COPIES)
    )
    return Evidence(concatenate(renamed), {"phones": phones}, baseline)
