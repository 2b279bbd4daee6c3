"""Features and training of the semi-Markov CRF on Kaldi's AN4 lattices, in CPU seconds on one core.

No maintained tool does this job, so the baselines are a budget and linear growth. Training
includes the choice of penalties on dev. Copies repeat their features, so they test growth in
lattices and not in vocabulary.
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from asrcrf import Evidence, RescorerTrainer
from asrcrf.data.ctm import read_ctm
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.lattice_sources import Reading, read_lattices
from asrcrf.data.lexicon import read_lexicon
from asrcrf.data.tables import write_table
from scripts.benchmark.jobs import link
from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, call, run

_BUDGET = Cost(10)
_COPIES = 10
_RECIPE = "run rescore lattices=lattices text=text lexicon=lexicon.txt --jobs 1 --out"


def measure(bench: Bench) -> Iterator[Row]:
    folder, corpus = bench.data / "kaldi/lattices/kaldi-tri1", bench.corpus("an4")
    if not (folder.is_dir() and corpus.is_dir()):
        return
    with (corpus / "splits.tsv").open(encoding="utf-8") as file:
        text = {
            row["utterance"]: row["words"].split() for row in csv.DictReader(file, delimiter="\t")
        }
    write_table(bench.folder / "text", text)
    text |= {f"{copy}{key}": words for copy in range(_COPIES) for key, words in text.items()}
    trainer = RescorerTrainer(text, read_lexicon(corpus / "etc/an4.dic"))
    train, dev = _evidence(folder, "train"), _evidence(folder, "dev")

    few = call(partial(trainer.train, train.select(train.lattices.ids[:40]), dev), 2)
    yield Row("`RescorerTrainer.train`, 40 lattices", few)
    train = train.select(train.lattices.ids[: bench.size(len(train.lattices))])
    once, many = (call(partial(trainer.train, each, dev), 1) for each in (train, _copies(train)))
    count = len(train.lattices)
    yield Row(f"`RescorerTrainer.train`, {count} lattices", once, "budget", _BUDGET)
    linear = Cost(_COPIES * once.cpu)
    yield Row(
        f"`RescorerTrainer.train`, {_COPIES * count:,} lattices", many, "linear growth", linear
    )

    link(bench.folder, {"lattices": folder, "lexicon.txt": corpus / "etc/an4.dic"})
    recipe = min(run(f"{ASRCRF} {_RECIPE} {out}", bench.folder) for out in ("first", "second"))
    yield Row("The recipe `rescore`, 1,078 lattices", recipe, "budget", _BUDGET)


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
        {f"{copy}{key}": tokens for copy in range(_COPIES) for key, tokens in stream.items()}
        for stream in (evidence.streams["phones"], evidence.baseline or {})
    )
    renamed = (
        replace(lattices, ids=tuple(f"{copy}{key}" for key in lattices.ids))
        for copy in range(_COPIES)
    )
    return Evidence(concatenate(renamed), {"phones": phones}, baseline)
