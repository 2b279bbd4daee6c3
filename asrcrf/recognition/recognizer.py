"""From audio or frames to words."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrcrf.data.audio import Audio
from asrcrf.data.ctm import Token
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.fmllr import speaker_transforms
from asrcrf.parallel import map_shards
from asrcrf.recognition.confidence import Calibration
from asrcrf.recognition.heard import Heard
from asrcrf.recognition.transcriber import Transcriber
from asrcrf.search.arcs import NONE
from asrcrf.search.beam import Beam, BestPath, best_path
from asrcrf.search.graph import Graph, expand
from asrcrf.search.hmm_loop import hmm_loop
from asrcrf.search.paths import word_spans
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.search.word_graph import word_graph
from asrcrf.spool import spooled

BEAM, MAX_ACTIVE = 16.0, 7000
_ROUGH_BEAM, _ROUGH_FRAMES = 10.0, 3000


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
    min_active: int = 0

    def __post_init__(self) -> None:
        finite = math.isfinite(self.acoustic_scale + self.word_bonus)
        positive = min(self.acoustic_scale, self.beam, self.max_active) > 0
        if not (finite and positive and 0 <= self.min_active < 2**31):
            raise ValueError(f"{self} is out of range")

    @property
    def pruning(self) -> Beam:
        return Beam(self.beam, self.max_active, self.min_active)


@dataclass(frozen=True, eq=False)
class Recognizer(Transcriber):
    """An acoustic model with the graph of all that it may hear.

    `language` gives what the graph was made from, which decoding does not need. Without one, the
    graph is the model's own phone bigram and the `words` are phones.
    """

    model: AcousticModel
    graph: Graph
    words: tuple[str, ...]
    search: Search
    language: Callable[[], Language] | None = None
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        limits = len(self.model.transitions), len(self.words), self.model.phone_bigram.size
        if np.any(np.greater(self.graph.extent, limits)) or (
            self.graph.last_column >= self.model.scorer.columns
        ):
            raise ValueError("the graph does not fit the model")

    @property
    def has_imported_graph(self) -> bool:
        """Kaldi's HCLG is a graph of words that comes without a `language`."""
        return self.language is None and self.words != self.model.hmms.phones

    @property
    def members(self) -> Sequence["Recognizer"]:
        return [self]

    # These import late, since what they call is built on this class.

    def hear(self, audio: Audio, key: str) -> Heard:
        from asrcrf.recognition.hearing import hear

        return hear(self, self.frames_of(audio, key))

    def with_language(self, lexicon: Lexicon | None, lm: NgramModel | None) -> "Recognizer":
        from asrcrf.recognition.rewording import reworded

        return reworded(self, lexicon, lm)

    def _save(self, folder: Path) -> None:
        from asrcrf.recognition.saved import save_recognizer

        save_recognizer(folder, self)

    def words_in(self, audio: Audio, key: str) -> Sequence[str]:
        return self.recognize(self.frames_of(audio, key))

    def frames_of(self, audio: Audio, key: str = "") -> np.ndarray:
        """The scorer's input for one recording by an unknown speaker."""
        frames = self.model.front_end.apply(audio, key)
        if self.model.adapter is None:
            return frames
        return affine(self.speaker_transforms({key: frames}, {})[key], frames)

    def speaker_transforms(
        self, frames: Mapping[str, np.ndarray], speakers: Mapping[str, str]
    ) -> dict[str, np.ndarray]:
        """For a model that adapts: each utterance's transform, from a first pass."""
        assert self.model.adapter
        first_pass = self._first_pass
        columns = map_shards(lambda key: first_pass.rough_columns(frames[key]), list(frames))
        return speaker_transforms(self.model.adapter, frames, spooled(frames, columns), speakers)

    def rough_columns(self, frames: np.ndarray) -> np.ndarray:
        """Each frame's column on the best path. A long recording is searched in pieces."""
        pieces = np.array_split(frames, len(frames) // _ROUGH_FRAMES + 1)
        paths = (self.best_path(self.model.scorer.scores(piece)).arcs for piece in pieces)
        return np.concatenate([*map(self.graph.columns_along, paths)])

    @cached_property
    def _first_pass(self) -> "Recognizer":
        assert self.model.adapter
        model = self.model.adapter.first_pass
        search = Search(model.acoustic_scale, 0.0, _ROUGH_BEAM, self.search.max_active)
        return replace(self, model=model, search=search)

    def recognize(self, frames: np.ndarray) -> tuple[str, ...]:
        return self.words_along(self.best_path(self.model.scorer.scores(frames)))

    def require_word_times(self) -> None:
        if self.has_imported_graph and not len(self.model.hmms.variants):
            raise InputError(
                "without word-position-dependent phones, Kaldi's graph does not say where words "
                "begin; make a graph that does from a lexicon and an LM"
            )

    def timed_words(self, frames: np.ndarray) -> tuple[Token, ...]:
        self.require_word_times()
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
        bigram = self.model.phone_bigram.ravel()
        return self.graph.weigh(transitions, bigram, self.search.word_bonus)


def make_recognizer(model: AcousticModel, language: Language | None, search: Search) -> Recognizer:
    """A recogniser of words, or of phones if there is no `language`."""
    hmms = model.hmms
    if language is None:
        return Recognizer(model, hmm_loop(hmms), hmms.phones, search)
    pronouncer = Pronouncer(language.lexicon, hmms.phones, model.silence, model.silence_probability)
    graph = expand(word_graph(pronouncer, language.lm), hmms)
    return Recognizer(model, graph, pronouncer.words, search, lambda: language)


def phone_recognizer(model: AcousticModel, beam: float = BEAM) -> Recognizer:
    """A recogniser of phones that is not tuned: it has the model's own scale, and no bonus."""
    return make_recognizer(model, None, Search(model.acoustic_scale, beam=beam))
