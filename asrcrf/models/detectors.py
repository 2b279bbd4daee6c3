"""Detectors: an MLP for each phonological class and one for phones, on a shared input."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from asrcrf.data.attributes import PHONE_CLASS, AttributeTable
from asrcrf.devices import gpu_takes
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.network import Network, silu

Form = Literal["posterior", "log-posterior", "binary", "linear", "klt"]

_BLOCK_FRAMES = 1024  # Stacked frames are wide, so a long recording goes through in blocks.


class Affine(NamedTuple):
    """`rows @ weights + biases`, in float32."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def checked(cls, weights: np.ndarray, biases: np.ndarray) -> Self:
        if weights.ndim != 2 or biases.shape != weights.shape[1:]:
            raise ValueError(f"weights {weights.shape} with biases {biases.shape}")
        if not (np.isfinite(weights).all() and np.isfinite(biases).all()):
            raise ValueError("a weight is not finite")
        return cls(np.ascontiguousarray(weights, np.float32), biases.astype(np.float32))

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls.checked(np.eye(size), np.zeros(size))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = rows @ self.weights
        result += self.biases
        return result


@dataclass(frozen=True, eq=False)
class Detector:
    """An MLP with SiLUs between its layers, and `parts` outputs for each of `values` in turn.

    The parts of a value are equal stretches of its time, such as the thirds of a phone.
    """

    name: str
    values: tuple[str, ...]
    parts: int
    layers: tuple[Affine, ...]

    def logits(self, stacked: np.ndarray) -> np.ndarray:
        if gpu_takes(stacked):
            from asrcrf.models.in_torch import perceptron_logits

            return perceptron_logits(self, self.layers, stacked)
        for layer in self.layers[:-1]:
            stacked = silu(layer(stacked))
        return self.layers[-1](stacked)

    def column_names(self, whole: bool) -> list[str]:
        endings = [""] if whole or self.parts == 1 else [f"/{n + 1}" for n in range(self.parts)]
        return [f"{self.name}={value}{ending}" for value in self.values for ending in endings]

    def outputs(self, stacked: np.ndarray, form: Form, whole: bool) -> np.ndarray:
        logits = self.logits(stacked)
        if whole and self.parts > 1:
            logits = _log_sum(logits.reshape(len(logits), -1, self.parts))[..., 0]
        if form in ("linear", "klt"):
            return logits
        logits -= _log_sum(logits)
        if form == "log-posterior":
            return logits
        posteriors = np.exp(logits)
        return posteriors if form == "posterior" else (posteriors > 0.5).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Detectors:
    """Detectors that share their input. The one for phones comes last.

    offsets         the frames that are stacked, relative to the one in question
    centre, spread  (dimension,): a frame is standardised as `(frame - centre) / spread`
    table           what the attribute detectors' targets were read from
    klt             from all linear outputs to their principal components, the largest first
    network         if there is one, its outputs are stacked in place of the standardised frames
    """

    front_end: FrontEnd
    offsets: tuple[int, ...]
    centre: np.ndarray
    spread: np.ndarray
    table: AttributeTable | None
    members: tuple[Detector, ...]
    klt: Affine
    network: Network | None = None

    def __post_init__(self) -> None:
        classes = self.table.classes if self.table else ()
        # A trial frame finds any layers that do not fit one another.
        trial = self.outputs(self.centre[None], "klt")
        if not (
            tuple(member.name for member in self.members) == (*classes, PHONE_CLASS)
            and all(0 < member.parts <= trial.size for member in self.members)
            and trial.shape == (1, len(self.column_names("linear")))
            and np.isfinite(trial).all()
        ):
            raise ValueError("the parts of the detectors do not fit one another")

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @cached_property
    def width(self) -> int:
        return len(self.klt.biases)

    def column_names(self, form: Form, whole: bool = False) -> list[str]:
        if form == "klt":
            return [f"klt{number + 1}" for number in range(self.width)]
        return [name for member in self.members for name in member.column_names(whole)]

    def shared_input(self, frames: np.ndarray) -> np.ndarray:
        """What is stacked for the members."""
        standard = ((frames - self.centre) / self.spread).astype(np.float32, copy=False)
        return self.network(standard) if self.network else standard

    def outputs(self, frames: np.ndarray, form: Form, whole: bool = False) -> np.ndarray:
        """(frames, dimension) -> float32 (frames, columns). The end frames repeat.

        `whole` pools the parts of each phone, except under the KLT, which takes them all.
        """
        shared, blocks = self.shared_input(frames), []
        for start in range(0, len(frames), _BLOCK_FRAMES):
            times = np.arange(start, min(start + _BLOCK_FRAMES, len(frames)))
            stacked = shared.take(times[:, None] + self.offsets, axis=0, mode="clip")
            stacked = stacked.reshape(len(times), -1)
            pooled = whole and form != "klt"
            blocks.append(np.hstack([each.outputs(stacked, form, pooled) for each in self.members]))
        return self.klt(np.vstack(blocks)) if form == "klt" else np.vstack(blocks)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings: dict[str, Any] = {
            "front_end": self.front_end.to_settings(),
            "offsets": self.offsets,
            "table": self.table and asdict(self.table),
            "members": [{**vars(member), "layers": len(member.layers)} for member in self.members],
        }
        arrays = {"centre": self.centre, "spread": self.spread, **stored_affine("klt", self.klt)}
        for place, member in enumerate(self.members):
            for depth, layer in enumerate(member.layers):
                arrays |= stored_affine(f"{place}.{depth}", layer)
        if self.network:
            settings["network"], weights = self.network.to_parts()
            arrays |= weights
        return settings, arrays

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        members = (
            Detector(
                member["name"],
                tuple(member["values"]),
                member["parts"],
                tuple(read_affine(f"{place}.{n}", arrays) for n in range(member["layers"])),
            )
            for place, member in enumerate(settings["members"])
        )
        if table := settings["table"]:
            rows = {phone: tuple(row) for phone, row in dict(table["rows"]).items()}
            table = AttributeTable(table["name"], tuple(table["classes"]), rows)
        return cls(
            FrontEnd.from_settings(settings["front_end"]),
            tuple(settings["offsets"]),
            arrays["centre"],
            arrays["spread"],
            table,
            tuple(members),
            read_affine("klt", arrays),
            Network.from_parts(settings["network"], arrays) if "network" in settings else None,
        )


def stored_affine(name: str, affine: Affine) -> dict[str, np.ndarray]:
    return {f"{name}.weights": affine.weights, f"{name}.biases": affine.biases}


def read_affine(name: str, arrays: Mapping[str, np.ndarray]) -> Affine:
    return Affine.checked(arrays[f"{name}.weights"], arrays[f"{name}.biases"])


def _log_sum(logits: np.ndarray) -> np.ndarray:
    """Over the last axis, which is kept."""
    peaks = logits.max(axis=-1, keepdims=True)
    return peaks + np.log(np.exp(logits - peaks).sum(axis=-1, keepdims=True))
