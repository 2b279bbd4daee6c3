"""The stage that makes one speaker's model."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from asrcrf.data.batch import Item, find_items, with_texts
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.recognition.batches import attempts, words_of
from asrcrf.recognition.personal import personalised
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.stages.artifacts import Codec
from asrcrf.training.adaptation import AdaptationSettings

log = logging.getLogger(__name__)


class Speech(NamedTuple):
    """A recording, a folder of them or a data directory, with any transcripts that it has."""

    items: list[Item]


def _load_speech(path: Path) -> Speech:
    return Speech(with_texts(find_items([path]), path, None))


def _files_of_speech(path: Path) -> list[Path]:
    if (path / "wav.scp").is_file():
        return list(read_data_dir(path).audio_files())
    return [item.text for item in _load_speech(path).items if isinstance(item.text, Path)]


SPEECH = Codec(load=_load_speech, also_loads=("Corpus",), refers_to=_files_of_speech)


def adapt(
    recognizer: Recognizer,
    speech: Speech,
    *,
    supervised: Annotated[
        bool, Option("use the transcripts that there are; a first pass stands in for the rest")
    ] = True,
    channel: Annotated[int | None, Option("channel to use, from 0", 0)] = None,
    settings: AdaptationSettings,
) -> Recognizer:
    """Make one speaker's model from a few recordings.

    SPEECH is an audio file, a folder of them or a data directory. A file's transcript is the .lab,
    .txt or .TextGrid file of its name.
    """
    if not isinstance(recognizer.model.scorer, Gaussians):
        raise InputError("only Gaussian models can be adapted; give hmm, hcrf, tri or tri-hcrf")
    if recognizer.has_imported_graph:
        raise InputError("an imported graph has no lexicon; `tune` the model with one, and an LM")
    speakers = {item.source.speaker for item in speech.items if not isinstance(item.source, Path)}
    if 1 < len(speakers) < len(speech.items):
        log.warning("the speech is by %d speakers, who are taken as one", len(speakers))
    extraction, lexicon = replace(recognizer.model.front_end, steps=()), recognizer.spellings()

    def read(item: Item) -> tuple[np.ndarray, tuple[str, ...] | None]:
        words = words_of(item, lexicon, None) if supervised and item.text is not None else None
        return extraction.apply(item.read(channel), item.key), words

    extracted, transcripts, problems = {}, {}, []
    for item, outcome in attempts(read, speech.items):
        if isinstance(outcome, InputError):
            problems.append(str(outcome))
            continue
        extracted[item.key], words = outcome
        if words is not None:
            transcripts[item.key] = words
    if problems:
        raise InputError(itemize("correct or remove these recordings", problems))
    log.info("%d of %d recordings have a transcript", len(transcripts), len(extracted))
    return personalised(recognizer, extracted, transcripts, settings)
