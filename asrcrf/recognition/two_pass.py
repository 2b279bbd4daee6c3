"""Recognisers that hear the same frames, and a semi-Markov CRF that weighs what they say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrcrf.data.audio import read_audio
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.model import Rescorer
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.recognition.saved import load_recognizer, reporting_damage, save_recognizer
from asrcrf.recognition.saved_rescorer import load_rescorer, save_rescorer


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`first_pass` writes lattices, and each of the `detectors` a stream of its name."""

    first_pass: Recognizer
    detectors: Mapping[str, Recognizer]
    lattice_beam: float

    def __post_init__(self) -> None:
        for name, detector in self.detectors.items():
            self.first_pass.model.front_end.require_same(
                detector.model.front_end, "the first pass", f"the detector {name}"
            )

    def listen(
        self,
        frames: Mapping[str, np.ndarray],
        shards: Sequence[Sequence[str]],
        speakers: Mapping[str, str],
    ) -> Evidence:
        def hear(keys: Sequence[str]) -> Evidence:
            some = {key: frames[key] for key in keys}
            streams = {
                name: {key: detector.timed_words(some[key]) for key in keys}
                for name, detector in self.detectors.items()
            }
            return Evidence(make_lattices(self.first_pass, some, self.lattice_beam), streams)

        return joined([*track(map_in_order(hear, shards), "decoding", len(shards))], speakers)


@dataclass(frozen=True, eq=False)
class TwoPass:
    """From audio to words, through an ensemble's lattice and streams."""

    ensemble: Ensemble
    rescorer: Rescorer

    def __post_init__(self) -> None:
        if set(self.ensemble.detectors) != set(self.rescorer.features.streams):
            raise InputError(
                f"the ensemble has the detectors [{', '.join(self.ensemble.detectors)}], but the "
                f"CRF was trained on [{', '.join(self.rescorer.features.streams)}]"
            )

    def transcribe(self, path: Path | str, channel: int | None = None) -> str:
        """The words of an audio file, with spaces between them. `channel` counts from 0."""
        key, front_end = Path(path).stem, self.ensemble.first_pass.model.front_end
        frames = front_end.apply(read_audio(path, channel), key)
        return " ".join(self.rescorer.decode(self.ensemble.listen({key: frames}, [[key]], {}))[key])


def joined(parts: Sequence[Evidence], speakers: Mapping[str, str]) -> Evidence:
    """The evidence of different utterances, which has the same streams."""
    if len({frozenset(part.streams) for part in parts}) > 1:
        raise InputError("the sets have different streams; make them all with the same detectors")
    streams = {
        name: {key: tokens for part in parts for key, tokens in part.streams[name].items()}
        for name in parts[0].streams
    }
    return Evidence(concatenate(part.lattices for part in parts), streams, None, speakers)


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


def load_two_pass(folder: Path) -> TwoPass:
    return TwoPass(load_ensemble(folder), load_rescorer(folder))
