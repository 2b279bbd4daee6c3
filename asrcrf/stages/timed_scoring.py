"""The stage that scores a CTM against timed references."""

import math
from pathlib import Path
from typing import Annotated

from asrcrf.data.stm import Segment, read_ctm_choices, read_stm
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.metrics.score import Score, score
from asrcrf.metrics.timed import paired_words
from asrcrf.options import Option

_AS_SCLITE = Normalisation(ignore_case=True)


def score_ctm(
    *,
    ref: Annotated[Path, Option("An STM file, or a CTM file if its name has .ctm in it")],
    hyp: Annotated[Path, Option("A CTM file")],
    normalisation: Normalisation = _AS_SCLITE,
) -> Score:
    """Count the errors of a CTM against an STM or a CTM as sclite does, alternatives included."""
    if ".ctm" in ref.suffixes:
        references = {
            channel: [Segment(channel[0], 0, math.inf, tuple(choices))]
            for channel, choices in read_ctm_choices(ref).items()
        }
    else:
        references = read_stm(ref)
    said, heard = paired_words(references, read_ctm_choices(hyp), normalisation)
    return score(said, heard, normalisation, convention="sclite")
