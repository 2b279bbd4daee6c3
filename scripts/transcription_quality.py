"""Measure phone boundaries against TIMIT's own, and word confidences on AN4.

    python -m scripts.transcription_quality boundaries TIMIT MODEL... [--splits FILE] [--set dev]
    python -m scripts.transcription_quality confidences AN4 MODEL... [--set dev]

Each file is heard on its own, as by `asrcrf align` and `asrcrf transcribe`. The normalised
cross-entropy (NCE) is sclite's, so `sctk` must be installed.
"""

import argparse
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import asrcrf
from asrcrf.data.corpus import Corpus
from asrcrf.data.ctm import Ctm
from asrcrf.data.tables import write_lines
from asrcrf.data.timit import read_timit
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.recognition.transcriber import Transcriber
from asrcrf.stages.corpora import prepare_an4
from scripts.errors import errors_reported

TOLERANCES = (0.01, 0.02, 0.03, 0.05)
AN4_RULES = Normalisation(replace=("OH=O",))


def boundaries(model: Transcriber, corpus: Corpus, marks: Ctm) -> str:
    """The start and the end of an utterance are known beforehand, and do not count."""
    errors = []
    for utterance in corpus.utterances:
        found = model.align(Path(str(utterance.source)), " ".join(utterance.words or ())).words
        pairs = zip(found[1:], marks[utterance.id][1:], strict=True)
        errors += [ours.start - theirs.start for ours, theirs in pairs]
    shares = [f"{np.mean(np.abs(errors).round(6) <= limit):.1%}" for limit in TOLERANCES]
    return f"{len(errors)} | {' | '.join(shares)} | {1000 * np.median(errors):+.1f}"


def confidences(model: Transcriber, corpus: Corpus) -> str:
    references, hypotheses = [], []
    for utterance in corpus.utterances:
        heard = model.annotate(Path(str(utterance.source)))
        words = [word._replace(label=AN4_RULES.apply([word.label])[0]) for word in heard.words]
        hypotheses += replace(heard, words=tuple(words)).to_ctm(utterance.id).splitlines()
        said = " ".join(AN4_RULES.apply(utterance.words or ()))
        references.append(f"{utterance.id} 1 {utterance.speaker} 0 {heard.duration} {said}")
    with tempfile.TemporaryDirectory() as folder:
        write_lines(Path(folder, "ref"), references)
        write_lines(Path(folder, "hyp"), hypotheses)
        command = ["sctk", "sclite", "-r", "ref", "stm", "-h", "hyp", "ctm", "-o", "sum", "stdout"]
        table = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    total = next(line for line in table.stdout.splitlines() if "Sum/Avg" in line)
    _, words_said, *_, error_rate, _, entropy = re.findall(r"-?[\d.]+", total)
    return f"{words_said} | {error_rate} | {entropy}"


@errors_reported()
def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=("boundaries", "confidences"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--splits", type=Path, help="as for the recipe timit")
    parser.add_argument("--set", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    if options.measure == "boundaries":
        corpus, marks, _ = read_timit(options.corpus, options.splits)[options.set]
        within = " | ".join(f"Within {1000 * limit:g} ms" for limit in TOLERANCES)
        print(f"| Model | Boundaries | {within} | Median error, ms |\n{'|---' * 7}|")
        for path in options.models:
            print(f"| {path.name} | {boundaries(asrcrf.load(path), corpus, marks)} |")
    else:
        corpus = getattr(prepare_an4(corpus=options.corpus), options.set)
        print("| Model | Words | Error, % | NCE |\n|---|---|---|---|")
        for path in options.models:
            print(f"| {path.name} | {confidences(asrcrf.load(path), corpus)} |")


if __name__ == "__main__":
    main()
