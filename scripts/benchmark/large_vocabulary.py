"""Building a graph for a large synthetic trigram, and decoding one dev speaker with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from asrcrf.data.arpa import write_arpa
from asrcrf.data.lexicon import Lexicon, Pronunciation, read_lexicon, write_lexicon
from asrcrf.data.tables import read_table
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark.jobs import duration, has_corpus, in_real_time, link, trained
from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, run

_VOCABULARY, _SENTENCES, _SENTENCE_WORDS = 20_000, 32_000, 20
_BUDGET = Cost(120, megabytes=4096)


def measure(bench: Bench) -> Iterator[Row]:
    if not has_corpus(bench, "phones"):
        return
    corpus = bench.corpus("librispeech-small")
    _write_synthetic_language(corpus, bench)
    files = sorted(min((corpus / "dev").iterdir()).rglob("*.flac"))
    files = files[: bench.size(len(files))]
    link(bench.folder / "speech", {path.name: path for path in files})
    speech = sum(soundfile.info(path).duration for path in files)
    for system in ("hmm", "tri"):
        link(bench.folder, {system: trained(bench, "phones", system)})
        title = f"20,000-word trigram, `{system}`"
        language = f"--lexicon lexicon.txt --lm lm.arpa --save large-{system}"
        cost = run(f"{ASRCRF} transcribe {system} {language} --jobs 1", bench.folder)
        yield Row(f"{title}: building", cost, "budget", _BUDGET)
        transcribe = f"{ASRCRF} transcribe large-{system} --jobs 1"
        run(f"{transcribe} speech/{files[0].name} --format ctm", bench.folder)  # Compiles.
        for job, form in ((duration(speech), "text"), ("with confidences", "ctm")):
            cost = run(f"{transcribe} speech --format {form}", bench.folder)
            yield in_real_time(f"{title}: {job}", cost, speech)


def _write_synthetic_language(corpus: Path, bench: Bench) -> None:
    """The corpus's words, and new ones spliced from their halves; its training text, and random
    sentences by Zipf's law. That makes over a million n-grams, which say little about English.
    """
    random, entries = np.random.default_rng(0), dict(read_lexicon(corpus / "lexicon.txt").entries)
    real = [variants[0].phones for variants in entries.values()]
    for first, second in random.integers(len(real), size=(bench.size(_VOCABULARY - len(real)), 2)):
        phones = real[first][: len(real[first]) // 2 + 1] + real[second][len(real[second]) // 2 :]
        entries[f"SYNTHETIC{len(entries)}"] = (Pronunciation(phones),)
    text = [row for path in corpus.glob("train/*/*/*.txt") for row in read_table(path).values()]
    words = sorted(entries, key=len)  # Short words are the frequent ones.
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = random.choice(
        len(words), (bench.size(_SENTENCES), _SENTENCE_WORDS), p=shares / shares.sum()
    )
    text += [tuple(words[word] for word in sentence) for sentence in drawn.tolist()]
    write_lexicon(bench.folder / "lexicon.txt", Lexicon(entries))
    write_arpa(bench.folder / "lm.arpa", estimate_ngram(text, 3, entries))
