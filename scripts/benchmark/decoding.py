"""Decoding: the triphone phone loop, a large synthetic trigram, and Kaldi's own model and graph."""

import math
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from asrcrf.data.archives import read_entries
from asrcrf.data.arpa import write_arpa
from asrcrf.data.lexicon import Lexicon, Pronunciation, read_lexicon, write_lexicon
from asrcrf.data.matrices import read_matrix
from asrcrf.data.tables import read_table
from asrcrf.recognition.saved import load_recognizer
from asrcrf.search.beam import best_path
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.timing import ASRCRF, Row, run

_ALONE = "", math.nan
_VOCABULARY, _SENTENCES, _SENTENCE_WORDS = 20_000, 32_000, 20
_SCALE = 0.083333
_SEARCH = f"--beam=13 --max-active=7000 --acoustic-scale={_SCALE}"
_ROUNDING = 0.02  # Kaldi sums costs in float32.

_KALDI_FEATURES = """
for set in data/dev data/test data/train; do
    apply-cmvn --utt2spk=ark:$set/utt2spk scp:$set/cmvn.scp scp:$set/feats.scp ark:- |
        add-deltas ark:- ark:-
done > all.ark
"""


def measure(shared: Path) -> Iterator[Row]:
    if not (corpus := shared / "corpora/librispeech-small").is_dir():
        return
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        recipe = f"{ASRCRF} run phones corpus={shlex.quote(str(corpus))} --out phones --system"
        run(f"{recipe} hmm && {recipe} tri", folder)
        for stage in folder.glob("phones/cache/tune-*"):
            shutil.rmtree(stage)
        seconds = run(f"{recipe} tri --jobs 1", folder).cpu
        yield "`tune`, triphone phone loop, 12 minutes, with adaptation", seconds, *_ALONE

        write_synthetic_language(corpus, folder)
        for system in ("hmm", "tri"):
            yield from with_large_trigram(folder / "phones/models" / system, corpus, folder)


def write_synthetic_language(corpus: Path, folder: Path) -> None:
    """The corpus's words, and new ones spliced from their halves; its training text, and random
    sentences by Zipf's law. That makes over a million n-grams, which say little about English.
    """
    random, entries = np.random.default_rng(0), dict(read_lexicon(corpus / "lexicon.txt").entries)
    real = [variants[0].phones for variants in entries.values()]
    for first, second in random.integers(len(real), size=(_VOCABULARY - len(real), 2)):
        phones = real[first][: len(real[first]) // 2 + 1] + real[second][len(real[second]) // 2 :]
        entries[f"SYNTHETIC{len(entries)}"] = (Pronunciation(phones),)
    text = [row for path in corpus.glob("train/*/*/*.txt") for row in read_table(path).values()]
    words = sorted(entries, key=len)  # Short words are the frequent ones.
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = random.choice(len(words), (_SENTENCES, _SENTENCE_WORDS), p=shares / shares.sum())
    text += [tuple(words[word] for word in sentence) for sentence in drawn.tolist()]
    write_lexicon(folder / "lexicon.txt", Lexicon(entries))
    write_arpa(folder / "lm.arpa", estimate_ngram(text, 3, entries))


def with_large_trigram(model: Path, corpus: Path, folder: Path) -> Iterator[Row]:
    """`folder` holds a lexicon.txt and an lm.arpa. The speech is that of one dev speaker."""
    speaker = min((corpus / "dev").iterdir())
    speech = sum(soundfile.info(path).duration for path in speaker.rglob("*.flac"))
    language = "--lexicon lexicon.txt --lm lm.arpa --save large"
    cost = run(f"{ASRCRF} transcribe {shlex.quote(str(model))} {language} --jobs 1", folder)
    title = f"Synthetic 20,000-word trigram, `{model.name}`"
    yield f"{title}: build and save ({cost.megabytes:.0f} MB)", cost.cpu, *_ALONE
    for job, form in (("load and transcribe", "text"), ("with confidences", "ctm")):
        command = f"transcribe large {shlex.quote(str(speaker))} --format {form} --jobs 1"
        cost = run(f"{ASRCRF} {command} > output", folder)
        yield f"{title}: {job} ({cost.megabytes:.0f} MB)", cost.cpu, "real time", speech
    shutil.rmtree(folder / "large")


def beside_kaldi(folder: Path) -> Iterator[Row]:
    """Decode all of AN4 with the triphones and the graph of a finished `kaldi_recipe` run."""
    run(_KALDI_FEATURES, folder)
    run(f"{ASRCRF} import-kaldi exp/tri imported", folder)
    run(f"{ASRCRF} import-kaldi-graph {_SEARCH} imported exp/tri/graph recognizer", folder)
    ours, theirs = (
        "--jobs 1 recognizer ark:all.ark",
        "exp/tri/{final.mdl,graph/HCLG.fst} ark:all.ark",
    )
    lattices = f"{ASRCRF} decode-lattices --lattice-beam=6 --write-words=words {ours} ark:ours"
    our_seconds = min(run(lattices, folder).cpu for _ in range(2))
    their_seconds = run(f"gmm-latgen-faster {_SEARCH} --lattice-beam=6 {theirs} ark:theirs", folder)
    best = _exact_costs(folder)
    own, peer = (_search_errors(folder, name, best) for name in ("ours", "theirs"))
    title = f"{len(best)} AN4 utterances on Kaldi's triphones and graph, whole process"
    job = f"Lattices of {title}; {own} search errors"
    yield job, our_seconds, f"gmm-latgen-faster; {peer} search errors", their_seconds.cpu

    our_seconds = run(f"{ASRCRF} decode {ours} heard", folder).cpu
    their_seconds = run(f"gmm-decode-faster {_SEARCH} {theirs} ark:/dev/null", folder)
    yield f"Best paths of {title}", our_seconds, "gmm-decode-faster", their_seconds.cpu


def _exact_costs(folder: Path) -> dict[str, float]:
    recognizer = load_recognizer(folder / "recognizer")
    graph, weights, scorer = recognizer.graph, recognizer.arc_weights, recognizer.model.scorer
    return {
        key: -best_path(graph, weights, scorer.scores(frames), _SCALE).score
        for key, frames in read_entries(f"ark:{folder / 'all.ark'}", read_matrix)
    }


def _search_errors(folder: Path, lattices: str, best: dict[str, float]) -> int:
    """Count the utterances whose lattice, as Kaldi reads it, lacks a path as good as the `best`."""
    run(
        f"lattice-1best --acoustic-scale={_SCALE} ark:{lattices} ark:- | "
        "nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:graph.txt ark,t:acoustic.txt",
        folder,
    )
    graph, acoustic = read_table(folder / "graph.txt"), read_table(folder / "acoustic.txt")
    costs = {key: float(graph[key][0]) + _SCALE * float(acoustic[key][0]) for key in graph}
    return sum(abs(costs.get(key, math.inf) - best[key]) > _ROUNDING for key in best)
