"""The whole chain from audio to a model's input, stored with features and with models."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from asrcrf.data.audio import Audio, resample
from asrcrf.errors import InputError
from asrcrf.features.encoders.settings import Encoder
from asrcrf.features.extraction import Extraction, extract
from asrcrf.features.htk_qualifiers import HtkQualifiers
from asrcrf.features.options import FbankOptions, MfccOptions, PlpOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice, Stack, Step, Transform
from asrcrf.progress import NOTE

logger = logging.getLogger(__name__)

EXTRACTIONS = {
    options.kind: options for options in (MfccOptions, PlpOptions, FbankOptions, Encoder)
}
STEPS = {
    step.kind: step for step in (Normalisation, Deltas, Splice, Stack, Transform, HtkQualifiers)
}

# Features that differ only in these suit the same model.
_INCIDENTAL = {"seed", "vtln_warp", "prior_frames", "prior_mean", "prior_variance"}
_INCIDENTAL |= {"source", "revision", "precision", "window_seconds"}


@dataclass(frozen=True)
class FrontEnd:
    """Extraction, then steps. Features imported from an archive have no known extraction."""

    extraction: Extraction | None
    steps: tuple[Step, ...] = ()

    @property
    def sample_rate(self) -> int:
        return self.known_extraction().rate

    @property
    def frame_shift(self) -> float:
        """In seconds. Imported features are taken to have the usual 10 ms."""
        shift = self.extraction.shift_samples / self.sample_rate if self.extraction else 0.01
        return shift * math.prod(step.frames for step in self.steps if isinstance(step, Stack))

    @property
    def frame_delay(self) -> float:
        """Frames t - 1 and t meet midway between their centres, at `t * frame_shift` plus this."""
        extraction = self.known_extraction()
        first = 0 if isinstance(extraction, Encoder) else extraction.first_sample(0)
        return (first + (extraction.frame_samples - extraction.shift_samples) / 2) / extraction.rate

    def apply(self, audio: Audio, key: str = "") -> np.ndarray:
        """The float32 (frames, dimension) features of one recording by an unknown speaker."""
        samples = self.resampled(audio, key).samples
        return self.apply_steps(extract(samples, self.known_extraction(), key))

    def resampled(self, audio: Audio, key: str = "") -> Audio:
        extraction = self.known_extraction()
        if audio.rate != extraction.rate:
            message = "audio at %d Hz is resampled to the model's %d Hz"
            logger.log(NOTE, message, audio.rate, extraction.rate)
        if audio.rate / 2 < extraction.top_frequency:
            logger.warning(
                "%s: at %d Hz it holds no sound above %g Hz, but the model listens up to "
                "%g Hz; expect more errors",
                *(key or "the audio", audio.rate, audio.rate / 2, extraction.top_frequency),
            )
        return resample(audio, extraction.rate)

    def apply_steps(self, features: np.ndarray) -> np.ndarray:
        """The part of `apply` that follows extraction."""
        for step in self.steps:
            features = step.apply(features)
        return features

    def then(self, *steps: Step) -> "FrontEnd":
        return replace(self, steps=self.steps + steps)

    def without_deltas(self, dimension: int) -> tuple["FrontEnd", int]:
        """Undo a last step that appends derivatives. Also give how many columns then remain."""
        if self.steps and isinstance(deltas := self.steps[-1], Deltas):
            return replace(self, steps=self.steps[:-1]), dimension // (deltas.order + 1)
        return self, dimension

    def dimension_after(self, dimension: int) -> int | None:
        """What the steps make of features of this width; None if they cannot take them."""
        try:
            for step in self.steps:
                dimension = step.output_dimension(dimension)
        except InputError:
            return None
        return dimension

    def leads_to(self, dimension: int) -> bool:
        """Whether its features have this width. An archive's may have any."""
        return not self.extraction or self.dimension_after(self.extraction.dimension) == dimension

    def require_same(
        self, other: "FrontEnd", name: str = "the model", other_name: str = "the features"
    ) -> None:
        """Raise an InputError that lists the differences, if there are any that matter."""
        mine, theirs = self._links(), other._links()
        chains = [" + ".join(link["kind"] for link in links) for links in (mine, theirs)]
        if chains[0] != chains[1]:
            differences = [f"{chains[0]} against {chains[1]}"]
        else:
            differences = [
                f"{ours['kind']} {setting.replace('_', '-')} "
                + ("differ" if isinstance(value, tuple) else f"{value} against {its[setting]}")
                for ours, its in zip(mine, theirs, strict=True)
                for setting, value in ours.items()
                if setting not in _INCIDENTAL and value != its[setting]
            ]
        if differences:
            listed = "; ".join(differences)
            cure = " (naming a sample-frequency resamples)" if "sample-frequency" in listed else ""
            raise InputError(
                f"{name} and {other_name} have different front ends: {listed}. "
                f"Make both with the same feature settings{cure}"
            )

    def to_settings(self) -> dict[str, Any]:
        extraction, *steps = self._links()
        return {"extraction": extraction, "steps": steps}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "FrontEnd":
        """The inverse of `to_settings`. Empty settings stand for imported features."""
        if not settings:
            return cls(None)
        try:
            steps = tuple(_build(STEPS, step) for step in settings["steps"])
            if settings["extraction"] == {"kind": "imported"}:
                return cls(None, steps)
            extraction = _build(EXTRACTIONS, settings["extraction"])
            dimension = extraction.dimension
            for step in steps:
                dimension = step.output_dimension(dimension)
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise InputError(
                f"the stored front end is damaged, or from a newer asrcrf ({error})"
            ) from None
        return cls(extraction, steps)

    def _links(self) -> list[dict[str, Any]]:
        return [*map(_stored, (self.extraction, *self.steps))]

    def known_extraction(self) -> Extraction:
        if self.extraction is None:
            raise InputError(
                "the features came from an archive, which does not say how they were made, so "
                "audio cannot be turned into more of them; give features instead of audio"
            )
        return self.extraction


def _stored(link: Extraction | Step | None) -> dict[str, Any]:
    if link is None:
        return {"kind": "imported"}
    settings = {field.name: getattr(link, field.name) for field in fields(link) if field.compare}
    return {"kind": link.kind, **settings}


def _build(kinds: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()
    }
    return kinds[values.pop("kind")](**values)
