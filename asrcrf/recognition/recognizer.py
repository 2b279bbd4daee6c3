"""From audio or frames to words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.audio import Audio, read_audio
from asrcrf.data.ctm import Token
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.models.acoustic import AcousticModel
from asrcrf.search.arcs import NONE
from asrcrf.search.beam import Beam, BestPath, best_path
from asrcrf.search.graph import Graph, expand
from asrcrf.search.paths import word_spans
from asrcrf.search.phone_bigram import phone_loop
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.search.word_graph import word_graph

BEAM, MAX_ACTIVE = 16.0, 7000


class Language(NamedTuple):
    lexicon: Lexicon
    lm: NgramModel


@dataclass(frozen=True)
class Search:
    """A path scores `acoustic_scale * (frames + transitions) + LM + word_bonus * words`."""

    acoustic_scale: float
    word_bonus: float = 0.0
    beam: float = BEAM
    max_active: int = MAX_ACTIVE

    def __post_init__(self) -> None:
        finite = math.isfinite(self.acoustic_scale + self.word_bonus)
        if not (finite and min(self.acoustic_scale, self.beam, self.max_active) > 0):
            raise ValueError(f"{self} is out of range")

    @property
    def pruning(self) -> Beam:
        return Beam(self.beam, self.max_active)


@dataclass(frozen=True, eq=False)
class Recognizer:
    """An acoustic model with the graph of all that it may hear.

    `language` gives what the graph was made from, which decoding does not need. Without one, the
    graph is the model's own phone bigram and the `words` are phones.
    """

    model: AcousticModel
    graph: Graph
    words: tuple[str, ...]
    search: Search
    language: Callable[[], Language] | None = None

    def __post_init__(self) -> None:
        limits = {
            "label": len(self.model.transitions),
            "word": len(self.words),
            "feature": self.model.phone_bigram.size,
        }
        arcs = self.graph.arcs
        if not (
            all(NONE <= arcs[name].min() <= arcs[name].max() < top for name, top in limits.items())
            and self.graph.column.max() < self.model.scorer.columns
            and np.isfinite(arcs["weight"]).all()
        ):
            raise ValueError("the graph does not fit the model")

    def transcribe(self, path: Path | str, channel: int | None = None) -> str:
        """The words of an audio file, with spaces between them. `channel` counts from 0."""
        return " ".join(self.recognize(self.frames_of(read_audio(path, channel), Path(path).stem)))

    def frames_of(self, audio: Audio, key: str = "") -> np.ndarray:
        """The scorer's input for one recording by an unknown speaker."""
        return self.model.front_end.apply(audio, key)

    def recognize(self, frames: np.ndarray) -> tuple[str, ...]:
        return self.words_along(self.best_path(self.model.scorer.scores(frames)))

    def timed_words(self, frames: np.ndarray) -> tuple[Token, ...]:
        path = self.best_path(self.model.scorer.scores(frames)).arcs
        return word_spans(self.graph, path).tokens(self.words, self.model.front_end.frame_shift)

    def timed_phones(self, frames: np.ndarray) -> tuple[Token, ...]:
        path = self.best_path(self.model.scorer.scores(frames)).arcs
        return self.model.timed_phones(self.graph, path)

    def best_path(self, scores: np.ndarray) -> BestPath:
        return best_path(
            self.graph, self.arc_weights, scores, self.search.acoustic_scale, self.search.pruning
        )

    def words_along(self, path: BestPath) -> tuple[str, ...]:
        words = path.arcs["word"]
        return tuple(self.words[word] for word in words[words != NONE].tolist())

    @cached_property
    def language_weights(self) -> np.ndarray:
        """The part of each arc's weight that comes from the LM and the lexicon."""
        return self.graph.weigh(0 * self.model.transitions, self.model.phone_bigram.ravel())

    @cached_property
    def arc_weights(self) -> np.ndarray:
        transitions = self.search.acoustic_scale * self.model.transitions
        weights = self.graph.weigh(transitions, self.model.phone_bigram.ravel())
        return weights + self.search.word_bonus * (self.graph.arcs["word"] != NONE)


def make_recognizer(model: AcousticModel, language: Language | None, search: Search) -> Recognizer:
    """A recogniser of words, or of phones if there is no `language`."""
    hmms = model.hmms
    if language is None:
        return Recognizer(model, expand(phone_loop(len(hmms.phones)), hmms), hmms.phones, search)
    pronouncer = Pronouncer(language.lexicon, hmms.phones, model.silence, model.silence_probability)
    graph = expand(word_graph(pronouncer, language.lm), hmms)
    return Recognizer(model, graph, pronouncer.words, search, lambda: language)


def phone_recognizer(model: AcousticModel, beam: float = BEAM) -> Recognizer:
    """A recogniser of phones that is not tuned: it has the model's own scale, and no bonus."""
    return make_recognizer(model, None, Search(model.acoustic_scale, beam=beam))
