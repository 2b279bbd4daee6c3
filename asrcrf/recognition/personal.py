"""A recogniser of one speaker, from a few recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Moments, Normalisation, affine
from asrcrf.parallel import map_in_order
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.training.adaptation import AdaptationSettings, adapt_model
from asrcrf.training.examples import make_examples
from asrcrf.training.sequence_loss import SequenceLoss

_BEAM = 10.0


def personalised(
    recognizer: Recognizer,
    extracted: Mapping[str, np.ndarray],
    transcripts: Mapping[str, Sequence[str]],
    settings: AdaptationSettings,
) -> Recognizer:
    """`extracted` holds features before the front end's steps.

    A recording that is not among `transcripts` gets the words of a first pass.
    """
    front_end = _with_speaker_statistics(recognizer.model.front_end, list(extracted.values()))
    model = replace(recognizer.model, front_end=front_end)
    frames = {key: front_end.apply_steps(each) for key, each in extracted.items()}
    unwritten = {key: each for key, each in frames.items() if key not in transcripts}
    if not settings.method:  # MAP would learn a first pass's errors by heart.
        settings = replace(settings, method=("fmllr",) if unwritten else ("fmllr", "map"))
    transcripts = {**transcripts, **_first_pass(recognizer, unwritten)}

    loss = SequenceLoss(model.hmms, _BEAM)
    lexicon, phones = recognizer.spellings(), model.hmms.phones
    pronouncer = Pronouncer(lexicon, phones, model.silence, model.silence_probability)
    examples = make_examples(
        frames, transcripts, lambda words: loss.transcript_graph(pronouncer.transcript(words))
    )
    loss.narrow_to(examples)
    adapted = adapt_model(model, examples, loss, settings)
    return replace(recognizer, model=adapted) if adapted else recognizer


def _with_speaker_statistics(front_end: FrontEnd, extracted: Sequence[np.ndarray]) -> FrontEnd:
    """A lone file is normalised towards the training set. Let it be towards the speaker instead."""
    steps = list(front_end.steps)
    for place, step in enumerate(steps):
        if isinstance(step, Normalisation) and step.by == "speaker":
            before = replace(front_end, steps=front_end.steps[:place])
            moments = reduce(add, (Moments.of(before.apply_steps(each)) for each in extracted))
            steps[place] = step.having_heard(moments)
    return replace(front_end, steps=tuple(steps))


def _first_pass(
    recognizer: Recognizer, frames: Mapping[str, np.ndarray]
) -> dict[str, tuple[str, ...]]:
    if recognizer.model.adapter and frames:
        transforms = recognizer.speaker_transforms(frames, dict.fromkeys(frames, "the speaker"))
        frames = {key: affine(transforms[key], each) for key, each in frames.items()}
    return dict(zip(frames, map_in_order(recognizer.recognize, frames.values()), strict=True))
