"""A frame CRF on binary templates over the units that HMM detectors hear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.recognition.template_crf import TemplateScorer, detect
from asrcrf.search.phone_bigram import estimate_bigram
from asrcrf.search.topology import left_to_right, tied_hmms
from asrcrf.spool import Spool
from asrcrf.training.biphones import STATES
from asrcrf.training.chain.settings import Optimizer
from asrcrf.training.frame_crf.streamed import StreamedCRF, for_each_utterance
from asrcrf.training.segments import Segments, phones_in

_OFFSETS = (-6, -3, 0, 3, 6)
_POSTERIOR_SCALE = 0.3  # Where tuning starts. The posteriors of neighbouring frames say the same.


@dataclass(frozen=True)
class TemplateSettings:
    order: Annotated[int, Option("1 leaves out the three-label templates", 1, 2)] = 2
    optimizer: Annotated[Optimizer, Option("as for ChainCRF")] = "preconditioned-lbfgs"
    iterations: Annotated[int, Option("of the optimiser; epochs of sgd", 1)] = 20
    l2: Annotated[float, Option("penalty on the squares of the weights", 0)] = 10.0


def usual_templates(detectors: int) -> list[str]:
    """A label sees each detector at five frames, and a triple of labels sees it at the middle."""
    columns = range(detectors)
    return [
        *(f"U{column}@{row}:%x[{row},{column}]" for column in columns for row in _OFFSETS),
        "B",
        "T",
        *(f"T{column}:%x[0,{column}]" for column in columns),
    ]


def fit_template_crf(
    detectors: Sequence[Recognizer],
    frames: Mapping[str, np.ndarray],
    segments: Mapping[str, Segments],
    templates: Sequence[str],
    settings: TemplateSettings,
) -> AcousticModel:
    """The model decodes the CRF's posteriors with a phone bigram, at three frames or more a phone.

    With three-label templates, only triples that occur in training are allowed: all triples of 60
    labels would be 216,000 arcs at each frame.
    """
    phones = phones_in(segments.values())
    numbers = {phone: number for number, phone in enumerate(phones)}
    heard = for_each_utterance(lambda key: detect(detectors, frames[key]), [*segments], "detecting")
    templates = [line for line in templates if settings.order == 2 or not line.startswith("T")]
    has_triples = any(line.startswith("T") for line in templates)
    crf = StreamedCRF(
        templates=templates,
        order=2 if has_triples else 1,
        transitions="seen-triples" if has_triples else "all",
        optimizer=settings.optimizer,
        max_iterations=settings.iterations,
        l2=settings.l2,
    ).fit(heard, Spool(each.labels(numbers) for each in segments.values()))
    columns = [np.full((1, 1, STATES), number) for number in numbers.values()]
    hmms = tied_hmms(phones, [left_to_right(STATES)] * len(phones), columns)
    strings = (np.array([numbers[phone] for phone in each.phones]) for each in segments.values())
    return AcousticModel(
        detectors[0].model.front_end,
        hmms,
        TemplateScorer(tuple(detectors), crf.model_),
        np.zeros(len(hmms.transitions)),
        estimate_bigram(len(phones), strings),
        silence=None,
        silence_probability=0.0,
        acoustic_scale=_POSTERIOR_SCALE,
    )
