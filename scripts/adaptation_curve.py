"""Print phone error against seconds of adaptation speech, as a Markdown table.

    asrcrf run phones corpus=FOLDER
    python -m scripts.adaptation_curve FOLDER exp/phones/models/tri-hcrf fmllr mllr fmllr,map

A random half of each dev speaker's utterances are scored, each as a lone file. The others are
adapted to, cut down to so many seconds. A method that ends in `?` takes its transcripts from a
first pass.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from asrcrf.data.audio import Audio
from asrcrf.data.corpus import load_audio
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.metrics.score import score
from asrcrf.models.fmllr import by_speaker
from asrcrf.recognition.personal import personalised
from asrcrf.recognition.saved import load_recognizer
from asrcrf.stages.phone_corpora import prepare_phones
from asrcrf.training.adaptation import AdaptationSettings, Method
from scripts.errors import errors_reported

SECONDS = (0, 5, 15, 45, 90)


def about(seconds: float, keys: Sequence[str], audio: dict[str, Audio]) -> Iterator[str]:
    """As many whole utterances as fit."""
    for key in keys:
        if audio[key].duration <= seconds:
            seconds -= audio[key].duration
            yield key


@errors_reported()
def main(corpus: str, model: str, *methods: str) -> None:
    dev, recognizer = prepare_phones(corpus=Path(corpus)).dev, load_recognizer(Path(model))
    text, audio = (
        dev.transcripts,
        dict(zip(dev.transcripts, load_audio(dev.utterances), strict=True)),
    )
    speakers = by_speaker(random.Random(0).sample(list(text), len(text)), dev.speakers).values()
    scored = {key: text[key] for keys in speakers for key in keys[len(keys) // 2 :]}
    extraction = replace(recognizer.model.front_end, steps=())

    def error(method: str, seconds: float) -> str:
        settings = AdaptationSettings(cast(tuple[Method], tuple(method.rstrip("?").split(","))))
        heard = dict[str, Sequence[str]]()
        for keys in speakers:
            used = list(about(seconds, keys[: len(keys) // 2], audio))
            extracted = {key: extraction.apply(audio[key], key) for key in used}
            written = {key: text[key] for key in used if not method.endswith("?")}
            own = personalised(recognizer, extracted, written, settings) if used else recognizer
            heard |= {key: own.words_in(audio[key], key) for key in keys if key in scored}
        return f"{score(scored, heard, Normalisation(ignore=('SIL',))).rate:.1f}"

    print("| Method |", " | ".join(f"{seconds} s" for seconds in SECONDS), "|")
    print("|---" * (1 + len(SECONDS)) + "|")
    unadapted = error(methods[0], 0)
    for method in methods:
        cells = (error(method, seconds) for seconds in SECONDS[1:])
        print(f"| `{method}` | {unadapted} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
