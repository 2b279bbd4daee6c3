"""Recognisers that hear the same speech, and a semi-Markov CRF that weighs what they say."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from asrcrf.data.audio import Audio
from asrcrf.data.ctm import Token
from asrcrf.data.ctm_store import gathered_ctm
from asrcrf.data.lattice_store import gathered
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError, blaming
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.model import Rescorer
from asrcrf.parallel import map_shards
from asrcrf.progress import track
from asrcrf.recognition.confidence import Calibration
from asrcrf.recognition.forced import Forcer
from asrcrf.recognition.heard import Heard
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.recognition.saved import load_recognizer, reporting_damage, save_recognizer
from asrcrf.recognition.saved_rescorer import load_rescorer, save_rescorer
from asrcrf.recognition.second_pass import clues_of, reworded_rescorer
from asrcrf.recognition.transcriber import Transcriber
from asrcrf.spool import Spool


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`first_pass` writes lattices, and each of the `detectors` a stream of its name."""

    first_pass: Recognizer
    detectors: Mapping[str, Recognizer]
    lattice_beam: float

    @property
    def members(self) -> list[Recognizer]:
        return [self.first_pass, *self.detectors.values()]

    def listen(
        self,
        frames: Sequence[Mapping[str, np.ndarray]],
        shards: Sequence[Sequence[str]],
        speakers: Mapping[str, str],
    ) -> Evidence:
        """`frames` holds the input of each of the `members`."""

        def hear(keys: Sequence[str]) -> list[Any]:
            """The lattices, and then each stream."""
            some = {key: frames[0][key] for key in keys}
            streams = [
                {key: detector.timed_words(own[key]) for key in keys}
                for detector, own in zip(self.detectors.values(), frames[1:], strict=True)
            ]
            return [make_lattices(self.first_pass, some, self.lattice_beam), *streams]

        heard = track(map_shards(hear, shards), "decoding", len(shards))
        parts = (Spool if len(shards) > 1 else list)(chain.from_iterable(heard))

        def of_member(number: int) -> Iterator[Any]:
            return map(parts.__getitem__, range(number, len(parts), len(frames)))

        streams = {
            name: gathered_ctm(pair for part in of_member(number) for pair in part.items())
            for number, name in enumerate(self.detectors, 1)
        }
        return Evidence(gathered(of_member(0)), streams, None, speakers)


@dataclass(frozen=True, eq=False)
class TwoPass(Transcriber):
    """From audio to words, through an ensemble's lattice and streams."""

    ensemble: Ensemble
    rescorer: Rescorer
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        if set(self.ensemble.detectors) != set(self.rescorer.features.streams):
            raise InputError(
                f"the ensemble has the detectors [{', '.join(self.ensemble.detectors)}], but the "
                f"CRF was trained on [{', '.join(self.rescorer.features.streams)}]"
            )

    @property
    def members(self) -> Sequence[Recognizer]:
        return self.ensemble.members

    def words_in(self, audio: Audio, key: str) -> Sequence[str]:
        _, evidence = self._listen(audio, key)
        if evidence.lattices.empty_ids:
            return self.ensemble.first_pass.words_in(audio, key)
        return self.rescorer.decode(evidence)[key]

    def hear(self, audio: Audio, key: str) -> Heard:
        """The first pass's model finds the frames of the CRF's words."""
        frames, evidence = self._listen(audio, key)
        words = self.rescorer.decode(evidence)[key]
        forced = self._forcer.align(words, frames, slice(0, len(frames)))
        if forced is None or evidence.lattices.empty_ids:
            return self.ensemble.first_pass.hear(audio, key)
        (lattice,), (timed, phones, count) = self.rescorer.scored(evidence), forced.heard
        clues = clues_of(self.calibration, timed, lattice, self.rescorer.features.lexicon)
        timed = timed._replace(confidences=self.calibration.confidences(timed.labels, clues))
        return Heard(timed, phones._replace(confidences=None), count)

    def with_language(self, lexicon: Lexicon | None, lm: NgramModel | None) -> "TwoPass":
        first_pass = self.ensemble.first_pass.with_language(lexicon, lm)
        streams = self.rescorer.features.streams
        detectors = {
            name: each.with_language(lexicon, lm) if streams[name].kind == "words" else each
            for name, each in self.ensemble.detectors.items()
        }
        return replace(
            self,
            ensemble=replace(self.ensemble, first_pass=first_pass, detectors=detectors),
            rescorer=reworded_rescorer(self.rescorer, first_pass.spellings(), lm, detectors),
        )

    def _save(self, folder: Path) -> None:
        save_two_pass(folder, self)

    def _listen(self, audio: Audio, key: str) -> tuple[np.ndarray, Evidence]:
        """The first pass's frames of one piece, and what the ensemble hears in it."""
        frames = [{key: member.frames_of(audio, key)} for member in self.members]
        return frames[0][key], self.ensemble.listen(frames, [[key]], {})

    @cached_property
    def _forcer(self) -> Forcer:
        return Forcer.of(self.ensemble.first_pass.model, self.spellings())


def joined(parts: Sequence[Evidence], speakers: Mapping[str, str]) -> Evidence:
    """The evidence of different utterances, which has the same streams."""
    if len({frozenset(part.streams) for part in parts}) > 1:
        raise InputError("the sets have different streams; make them all with the same detectors")
    streams = {
        name: gathered_ctm(pair for part in parts for pair in _own(part, name))
        for name in parts[0].streams
    }
    lattices = gathered(shard for part in parts for shard in part.lattices.parts())
    return Evidence(lattices, streams, None, speakers)


def _own(evidence: Evidence, name: str) -> Iterator[tuple[str, Sequence[Token]]]:
    stream = evidence.streams[name]
    return ((key, stream[key]) for key in evidence.lattices.ids if key in stream)


def save_ensemble(folder: Path, ensemble: Ensemble) -> None:
    settings = {"detectors": list(ensemble.detectors), "lattice_beam": ensemble.lattice_beam}
    write_stored(folder, "ensemble", settings, {})
    save_recognizer(folder / "first-pass", ensemble.first_pass)
    for place, detector in enumerate(ensemble.detectors.values()):
        save_recognizer(folder / f"detector-{place}", detector)


def load_ensemble(folder: Path) -> Ensemble:
    settings, _ = read_stored(folder, "ensemble")
    with reporting_damage(folder):
        names, beam = list(map(str, settings["detectors"])), float(settings["lattice_beam"])
    detectors = {name: load_recognizer(folder / f"detector-{n}") for n, name in enumerate(names)}
    return Ensemble(load_recognizer(folder / "first-pass"), detectors, beam)


def save_two_pass(folder: Path, model: TwoPass) -> None:
    """The folder also serves wherever an ensemble or a rescorer is wanted."""
    save_ensemble(folder, model.ensemble)
    save_rescorer(folder, model.rescorer)
    write_stored(folder, "calibration", asdict(model.calibration), {})


def load_two_pass(folder: Path) -> TwoPass:
    is_calibrated = (folder / "calibration.json").exists()
    settings = read_stored(folder, "calibration")[0] if is_calibrated else {}
    with reporting_damage(folder):
        calibration = Calibration.from_settings(settings)
    parts = load_ensemble(folder), load_rescorer(folder)
    with blaming(folder):
        return TwoPass(*parts, calibration)
