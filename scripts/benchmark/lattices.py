"""Whole commands on one lattice and on ten times AN4's, beside Kaldi's programs."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asrcrf.data.arpa import write_arpa
from asrcrf.data.kaldi_lattice import write_kaldi_lattices
from asrcrf.data.lattice import Lattices
from asrcrf.data.lattice_sources import read_lattices
from asrcrf.data.lattice_words import read_symbols
from asrcrf.data.tables import read_lines, write_lines, write_table
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.scales import Scales
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.jobs import Inputs, Job, alike, compare, link
from scripts.benchmark.timing import Bench, Row, run

_SCALED = "--acoustic-scale=0.05 ark:lat"
# As local/score.sh has it, less its gzip. Kaldi's time grows with the grid; ours hardly does.
_KALDI_GRID = " && ".join(
    f"lattice-scale --inv-acoustic-scale={weight} ark:lat ark:- | "
    "lattice-add-penalty --word-ins-penalty=0.5 ark:- ark:- | "
    "lattice-best-path ark:- ark,t:- | compute-wer --text ark:ref ark:-"
    for weight in (10, 20)
)
_JOBS = (
    alike("lattice-copy ark:lat ark:out"),
    alike(f"lattice-prune --beam=4 {_SCALED} ark:out"),
    alike(f"lattice-best-path {_SCALED} ark,t:out"),
    alike(f"lattice-to-nbest --n=10 {_SCALED} ark:out"),
    alike(f"lattice-mbr-decode {_SCALED} ark,t:out"),
    alike(f"lattice-to-ctm-conf {_SCALED} out.ctm"),
    alike("lattice-oracle ark:lat ark:ref ark,t:out"),
    Job(
        "lattice-tune --inv-acoustic-scales=10,20 --word-ins-penalties=0.5 ark:lat ref",
        _KALDI_GRID,
        "`lattice-tune`, 2 scales",
    ),
    Job(
        "lattice-lmrescore --words=lm/words.txt --old-lm=lm/flat.arpa "
        "ark:lat lm/bigram.arpa ark:out",
        "lattice-lmrescore --lm-scale=-1 ark:lat lm/G.fst ark:- | "
        "lattice-lmrescore-const-arpa ark:- lm/bigram.carpa ark:out",
    ),
)


def measure(bench: Bench) -> Iterator[Row]:
    if not ((source := bench.data / "kaldi/lattices").is_dir() and shutil.which("arpa2fst")):
        return
    _write_lms(source, bench.folder)
    train = read_lattices(source / "kaldi-tri1/train.lat.gz")
    sizes = (_inputs(train, count, bench.folder) for count in (1, bench.size(10 * len(train))))
    yield from compare(_JOBS, *sizes)


def _inputs(train: Lattices, count: int, parent: Path) -> Inputs:
    """AN4's training lattices, repeated. Their best paths at weight 20 stand in for references."""
    folder, repeated = parent / str(count), []
    link(folder, {"lm": parent})
    for first in range(0, count, len(train)):
        part = train.select(range(min(len(train), count - first)))
        repeated.append(replace(part, ids=tuple(f"{first:05}-{key}" for key in part.ids)))
    write_kaldi_lattices(f"ark:{folder}/lat", repeated)
    best = [best_words(part, Scales(inv_acoustic_scale=20)) for part in repeated]
    write_table(folder / "ref", {key: words for part in best for key, words in part.items()})
    return Inputs(f"{count:,} lattice{'s' * (count > 1)}", folder)


def _write_lms(source: Path, folder: Path) -> None:
    """A flat unigram and the training bigram, also compiled for Kaldi, which is not timed."""
    shutil.copyfile(source / "kaldi-tri1/words.txt", folder / "words.txt")
    shutil.copyfile(source / "an4-train-bigram.arpa", folder / "bigram.arpa")
    number = {word: str(place) for place, word in enumerate(read_symbols(folder / "words.txt"))}
    vocabulary = [word for word in number if word.isalpha()]
    write_arpa(folder / "flat.arpa", estimate_ngram([], 1, vocabulary))
    number["<unk>"] = number["<UNK>"]
    lines = read_lines(folder / "bigram.arpa")
    numbered = ("\t".join(number.get(field, field) for field in line.fields) for line in lines)
    write_lines(
        folder / "bigram.int.arpa", (line.replace("ngram\t", "ngram ") for line in numbered)
    )
    run(
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt flat.arpa - | "
        "fstproject --project_type=output > G.fst && "
        f"arpa-to-const-arpa --bos-symbol={number['<s>']} --eos-symbol={number['</s>']} "
        f"--unk-symbol={number['<unk>']} bigram.int.arpa bigram.carpa",
        folder,
    )
