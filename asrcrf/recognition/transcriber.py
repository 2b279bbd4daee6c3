"""What every saved model does with audio: transcribe, annotate and align it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from asrcrf.data.annotation import Annotation, Mark
from asrcrf.data.audio import MAX_RATE, MIN_RATE, Audio, read_audio
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.typed_text import read_typed, spoken_words
from asrcrf.errors import InputError
from asrcrf.models.detectors import Detectors
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.attributes import attribute_tiers, detectors_of
from asrcrf.recognition.heard import Heard, merged
from asrcrf.recognition.pieces import Piece, cut
from asrcrf.recognition.sharpening import sharpened
from asrcrf.recognition.vocabulary import as_lexicon, extended, with_pauses
from asrcrf.search.pronouncing import phone_lexicon

if TYPE_CHECKING:
    from asrcrf.recognition.recognizer import Recognizer

Sound = Path | str | np.ndarray
Result = TypeVar("Result")


class Recording(NamedTuple):
    """`key` fixes the dither, and `name` is for messages."""

    audio: Audio
    key: str
    name: str


class Transcriber(ABC):
    """Audio is a file's path, or a 1-D array of floats in [-1, 1] with its `sample_rate`.

    `channel` counts from 0. A kind of model says only how it hears one piece of a recording.
    """

    def transcribe(
        self, audio: Sound | Recording, channel: int | None = None, sample_rate: int | None = None
    ) -> str:
        """The words, with spaces between them."""
        pieces, key = self._pieces(audio, channel, sample_rate)
        heard = _each(lambda piece: self.words_in(piece.audio(), key), pieces)
        return " ".join(word for words in heard for word in words)

    def annotate(
        self, audio: Sound | Recording, channel: int | None = None, sample_rate: int | None = None
    ) -> Annotation:
        """The words that `transcribe` gives, with times, confidences, phones and attributes."""
        pieces, key = self._pieces(audio, channel, sample_rate)
        model = with_pauses(self.members[0].model)
        words: list[Mark] = []
        phones: list[Mark] = []
        results = _each(lambda piece: self.hear(piece.audio(), key), pieces)
        for piece, heard in zip(pieces, results, strict=True):
            edges = piece.edges(heard.frames, model.front_end)
            words += heard.words.marks(edges)
            phones += heard.phones.marks(edges)
        pauses = [] if model.silence in self.members[0].words else [model.silence]
        found = Annotation(pieces[-1].end, tuple(words), merged(phones, pauses))
        return self._finished(found, pieces, key)

    def align(
        self,
        audio: Sound | Recording,
        text: str | Path,
        channel: int | None = None,
        sample_rate: int | None = None,
        *,
        lexicon: Lexicon | Path | str | None = None,
    ) -> Annotation:
        """Find the times of a transcript, which is a string, or the `Path` of a file.

        `lexicon` adds words to the model's own. Without any, the transcript is in phones.
        """
        spellings = self.spellings(lexicon)
        if isinstance(text, str):
            words = spoken_words(text.split(), spellings, "the transcript")
        else:
            words = spoken_words(read_typed(text), spellings, str(text))
        return self.align_words(as_recording(audio, channel, sample_rate), words, spellings)

    def align_words(
        self, recording: Recording, words: Sequence[str], lexicon: Lexicon
    ) -> Annotation:
        """As `align`, for words that are spelt as in `lexicon`."""
        # Imported late, since it makes a recogniser, which is built on this class.
        from asrcrf.recognition.aligner import align_frames

        (pieces, key), own = self._pieces(recording), self.members[0]
        frames = list(_each(lambda piece: own.frames_of(piece.audio(), key), pieces))
        edges = [
            piece.edges(len(some), own.model.front_end)[:-1]
            for piece, some in zip(pieces, frames, strict=True)
        ]
        times = np.concatenate([*edges, [pieces[-1].end]])
        aligned = align_frames(own.model, lexicon, words, frames, times, recording.name)
        return self._finished(aligned, pieces, key)

    def spellings(self, lexicon: Lexicon | Path | str | None = None) -> Lexicon:
        """The words that can be aligned: the model's and those of `lexicon`, or else its phones."""
        if lexicon is not None:
            return extended(self.lexicon, as_lexicon(lexicon))
        return self.lexicon or phone_lexicon(self.members[0].model.hmms.phones)

    def save(self, folder: Path | str) -> None:
        """Write a new folder that `asrcrf.load` reads."""
        if (folder := Path(folder)).exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} exists already; name a new or an empty folder")
        self._save(folder)

    @cached_property
    def lexicon(self) -> Lexicon | None:
        language = self.members[0].language
        return language().lexicon if language else None

    @property
    def tier_names(self) -> list[str]:
        classes = self._detecting[1].members[:-1] if self._detecting else ()
        return ["words", "phones", *(member.name for member in classes)]

    @property
    @abstractmethod
    def members(self) -> Sequence["Recognizer"]:
        """The first one's words and phones are the model's."""

    @abstractmethod
    def words_in(self, audio: Audio, key: str) -> Sequence[str]:
        """Recognise one piece."""

    @abstractmethod
    def hear(self, audio: Audio, key: str) -> Heard:
        """The same words, with their frames, their confidences and their phones."""

    @abstractmethod
    def with_language(self, lexicon: Lexicon | None, lm: NgramModel | None) -> "Transcriber":
        """The same acoustic weights, with more words, another LM, or both."""

    @abstractmethod
    def _save(self, folder: Path) -> None: ...

    def _pieces(
        self, source: Sound | Recording, channel: int | None = None, sample_rate: int | None = None
    ) -> tuple[list[Piece], str]:
        audio, key, name = as_recording(source, channel, sample_rate)
        return cut(self.members[0].model.front_end.resampled(audio, name), audio.duration), key

    @cached_property
    def _detecting(self) -> tuple["Recognizer", Detectors] | None:
        found = ((each, own) for each in self.members if (own := detectors_of(each.model)))
        return next(found, None)

    def _finished(self, found: Annotation, pieces: Sequence[Piece], key: str) -> Annotation:
        attributes = self._attributes(pieces, key)
        return replace(sharpened(found, pieces[0].recording), attributes=attributes)

    def _attributes(self, pieces: Sequence[Piece], key: str) -> dict[str, tuple[Mark, ...]]:
        if self._detecting is None:
            return {}
        member, detectors = self._detecting

        def marks_of(piece: Piece) -> dict[str, list[Mark]]:
            frames = member.frames_of(piece.audio(), key)
            edges = piece.edges(len(frames), member.model.front_end)
            tiers = attribute_tiers(detectors, frames)
            return {name: tier.marks(edges) for name, tier in tiers.items()}

        parts = list(_each(marks_of, pieces))
        tiers = {name: [mark for part in parts for mark in part[name]] for name in parts[0]}
        return {name: merged(marks, {one.label for one in marks}) for name, marks in tiers.items()}


def as_recording(
    source: Sound | Recording, channel: int | None, sample_rate: int | None
) -> Recording:
    if isinstance(source, Recording):
        return source
    if isinstance(source, str | Path):
        return Recording(read_audio(source, channel), Path(source).stem, str(source))
    if sample_rate is None or not MIN_RATE <= sample_rate <= MAX_RATE:
        raise InputError(f"samples need a sample_rate from {MIN_RATE} to {MAX_RATE} Hz")
    samples = np.asarray(source)
    if samples.ndim == 2 and channel is not None and 0 <= channel < samples.shape[1]:
        samples = samples[:, channel]
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(
            f"the samples are {samples.dtype} of shape {samples.shape}, but must be finite floats "
            "in [-1, 1]: a 1-D array, or (samples, channels) with a `channel`"
        )
    audio = Audio(np.ascontiguousarray(samples, np.float32), int(sample_rate))
    return Recording(audio, "", "the audio")


def _each(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterable[Result]:
    if len(pieces) == 1:
        return map(function, pieces)
    return track(map_in_order(function, pieces), "listening", len(pieces))
