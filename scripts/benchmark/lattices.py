"""Whole commands on 10,000 lattices, against Kaldi's programs where those are on PATH."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asrcrf.data.arpa import write_arpa
from asrcrf.data.kaldi_lattice import write_kaldi_lattices
from asrcrf.data.lattice_sources import read_lattices
from asrcrf.data.lattice_words import read_symbols
from asrcrf.data.tables import read_lines, write_lines, write_table
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.scales import Scales
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.timing import ASRCRF, run

LATTICES = 10_000
WEIGHTS, PENALTIES = (10, 15, 20), (0.0, 0.5)  # Kaldi's time grows with the grid; ours hardly does.

_PROGRAMS = (
    "arpa2fst", "arpa-to-const-arpa", "fstproject", "lattice-lmrescore", "lattice-scale",
    "lattice-lmrescore-const-arpa", "lattice-add-penalty", "lattice-best-path", "compute-wer",
)  # fmt: skip
_OUR_RESCORING = (
    f"{ASRCRF} lattice-lmrescore --jobs=1 --words=words.txt --old-lm=flat.arpa "
    "ark:{} bigram.arpa ark:ours.ark"
)
_OUR_GRID = (
    f"{ASRCRF} lattice-tune --jobs=1 --inv-acoustic-scales={','.join(map(str, WEIGHTS))} "
    f"--word-ins-penalties={','.join(map(str, PENALTIES))} ark:{{}} ref.txt"
)
# As steps/lmrescore_const_arpa.sh and local/score.sh have them, less their gzip.
_KALDI_RESCORING = (
    "lattice-lmrescore --lm-scale=-1 ark:all.ark G.fst ark:- | "
    "lattice-lmrescore-const-arpa ark:- bigram.carpa ark:kaldi.ark"
)
_KALDI_GRID = " && ".join(
    f"lattice-scale --inv-acoustic-scale={weight} ark:all.ark ark:- | "
    f"lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- | "
    "lattice-best-path ark:- ark,t:- | compute-wer --text ark:ref.txt ark:-"
    for weight in WEIGHTS
    for penalty in PENALTIES
)


def measure(shared: Path) -> Iterator[tuple[str, float, str, float]]:
    """Yield the job, our CPU seconds, the peer's name and its CPU seconds."""
    if not (all(map(shutil.which, _PROGRAMS)) and (shared / "kaldi/lattices").is_dir()):
        return
    grid = f"best paths of {LATTICES:,} lattices at {len(WEIGHTS) * len(PENALTIES)} settings"
    jobs = [
        (f"LM rescoring of {LATTICES:,} lattices", _OUR_RESCORING, _KALDI_RESCORING),
        (grid, _OUR_GRID, _KALDI_GRID),
    ]
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        _write_lattices(shared / "kaldi/lattices/kaldi-tri1", folder)
        _write_lms(shared / "kaldi/lattices", folder)
        for job, ours, kaldi in jobs:
            run(ours.format("few.ark"), folder)  # Fills the cache of compiled kernels.
            seconds = run(ours.format("all.ark"), folder).cpu
            yield job, seconds, "Kaldi", run(kaldi, folder).cpu


def _write_lattices(source: Path, folder: Path) -> None:
    """AN4's training lattices, repeated. Their best paths at weight 20 stand in for references."""
    train = read_lattices(source / "train.lat.gz")
    repeated = []
    for first in range(0, LATTICES, len(train)):
        part = train.select(range(min(len(train), LATTICES - first)))
        repeated.append(replace(part, ids=tuple(f"{first:05}-{key}" for key in part.ids)))
    write_kaldi_lattices(f"ark:{folder}/all.ark", repeated)
    write_kaldi_lattices(f"ark:{folder}/few.ark", repeated[:1])
    best = [best_words(part, Scales(inv_acoustic_scale=20)) for part in repeated]
    write_table(folder / "ref.txt", {key: words for part in best for key, words in part.items()})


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
