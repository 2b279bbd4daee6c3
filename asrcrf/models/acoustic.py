"""An acoustic model: everything that scores a string of phones against frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.gaussians import Gaussians
from asrcrf.search.graph import Graph
from asrcrf.search.paths import phone_spans
from asrcrf.search.topology import HmmSet


class Scorer(Protocol):
    """From frames to scores. A new kind of model is a new scorer."""

    kind: ClassVar[str]

    @property
    def columns(self) -> int: ...

    @property
    def dimension(self) -> int: ...

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """(frames, dimension) -> float32 (frames, columns). Only `columns` need be right."""

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain settings and arrays, for storing."""

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self: ...


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """A path scores the sum of its frames' scores, its transitions and its phone pairs.

    transitions     a weight for each transition id of `hmms`
    phone_bigram    see `asrcrf.search.phone_bigram`; a lexicon and a word LM take its place
    silence         the phone that may come between words, with `silence_probability`
    acoustic_scale  what makes the frame and transition scores comparable with an LM's
    adapter         if there is one, the scorer takes frames that are transformed for their speaker
    origin          a hidden CRF's Gaussians as its HMM had them, which are still densities
    """

    front_end: FrontEnd
    hmms: HmmSet
    scorer: Scorer
    transitions: np.ndarray
    phone_bigram: np.ndarray
    silence: str | None
    silence_probability: float
    acoustic_scale: float
    adapter: "SpeakerAdapter | None" = None
    origin: Gaussians | None = None

    def __post_init__(self) -> None:
        if not (
            self.scorer.columns == self.hmms.columns
            and self.transitions.shape == (len(self.hmms.transitions),)
            and self.phone_bigram.shape == (len(self.hmms.phones) + 1,) * 2
            and (self.silence is None or self.silence in self.hmms.phones)
            and np.isfinite(self.transitions).all()
            and np.isfinite(self.phone_bigram).all()
            and 0 < self.acoustic_scale < np.inf
            and 0 <= self.silence_probability < 1
            and (self.adapter is None or self.adapter.fits(self))
            and (self.origin is None or self.origin.is_shaped_like(self.scorer))
            and (self.origin is None or self.origin.has_variances)
        ):
            raise ValueError("the parts of the acoustic model do not fit one another")

    @property
    def speech_columns(self) -> np.ndarray:
        """Whether each column belongs to a phone other than silence."""
        is_speech = np.array([phone != self.silence for phone in self.hmms.phones])
        return is_speech[self.hmms.column_phone]

    def timed_phones(self, graph: Graph, path: np.ndarray) -> tuple[Token, ...]:
        spans = phone_spans(graph, self.hmms, path)
        return spans.tokens(self.hmms.phones, self.front_end.frame_shift)


@dataclass(frozen=True, eq=False)
class SpeakerAdapter:
    """What a speaker-adaptive model needs to find a speaker's transform (fMLLR).

    first_pass  an HMM with the same states, for frames that are not transformed yet
    target      the Gaussians that transformed frames should fit
    stiffness   (dimension, dimension + 1): how firmly each entry is held to the identity's
    """

    first_pass: AcousticModel
    target: Gaussians
    stiffness: np.ndarray

    def fits(self, model: AcousticModel) -> bool:
        scorers = model.scorer, self.first_pass.scorer, self.target
        return bool(
            len({(scorer.columns, scorer.dimension) for scorer in scorers}) == 1
            and self.first_pass.transitions.shape == model.transitions.shape
            and self.target.has_variances
            and self.stiffness.shape == (self.target.dimension, self.target.dimension + 1)
            and np.all((self.stiffness > 0) & np.isfinite(self.stiffness))
        )
