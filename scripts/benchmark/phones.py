"""Phone recognition on a small cut of LibriSpeech, from audio to the frame CRF's result."""

import math
import shlex
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asrcrf.search.pronouncing import phone_lexicon
from asrcrf.stages.phone_corpora import prepare_phones
from asrcrf.training.ngram import estimate_ngram
from scripts.benchmark import kaldi_recipe
from scripts.benchmark.timing import ASRCRF, Row, run


def measure(shared: Path) -> Iterator[Row]:
    if not (corpus := shared / "corpora/librispeech-small").is_dir():
        return
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder, peer = Path(name), ("", math.nan)
        if kaldi_recipe.is_available():
            data = prepare_phones(corpus=corpus)
            sets = {"train": data.train, "dev": data.dev, "test": data.test}
            strings = list(data.train.transcripts.values())
            language = phone_lexicon(sorted(set[str]().union(*strings))), estimate_ngram(strings, 2)
            systems = kaldi_recipe.time_kaldi(
                folder / "kaldi", sets, *language, kaldi_recipe.PHONES
            )
            peer = "Kaldi triphones", next(islice(systems, 1, None))
        run(f"{ASRCRF} run demo --system crf", folder)  # Compiles the kernels.
        recipe = f"{ASRCRF} run phones corpus={shlex.quote(str(corpus))}"
        cost = run(f"{recipe} --system crf --jobs 1", folder)
        yield f"`phones`, audio to `crf` ({cost.megabytes:.0f} MB)", cost.cpu, *peer
