"""Which encoder makes a front end's frames, and how."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from asrcrf.errors import InputError
from asrcrf.features.options import MAX_FRAME_SAMPLES, Checked
from asrcrf.options import Option

MAX_LAYERS = 256


@dataclass(frozen=True, kw_only=True)
class Encoding(Checked):
    """The user's choices."""

    layer: Annotated[
        int, Option("transformer layer to take, from 1; 0 for three quarters up", 0, MAX_LAYERS)
    ] = 0
    precision: Annotated[
        Literal["auto", "float32"], Option("auto multiplies in bfloat16 if the CPU has it")
    ] = "auto"
    window_seconds: Annotated[float, Option("the most that is heard at once", 1, 120)] = 30.0


@dataclass(frozen=True, kw_only=True)
class Encoder(Encoding):
    """An extraction. `digest` says which encoder it is; the rest of its origin is where to look."""

    kind: ClassVar[str] = "pretrained"

    source: Annotated[str, Option("a name on the hub, or the absolute path of a folder")]
    revision: Annotated[str, Option("the commit on the hub; empty for a folder")]
    digest: Annotated[str, Option("of the encoder's files")]
    sample_frequency: Annotated[int, Option("in Hz", 1, 10**6)]
    frame_samples: Annotated[int, Option("what the convolutions see", 1, MAX_FRAME_SAMPLES)]
    shift_samples: Annotated[int, Option("from one frame to the next", 1, MAX_FRAME_SAMPLES)]
    dimension: Annotated[int, Option("of a frame", 1, 8192)]
    standardise: Annotated[bool, Option("give the samples zero mean and unit variance")]
    copy: Annotated[Path | None, Option("the files that a saved model carries; not stored")] = (
        field(default=None, compare=False)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layer == 0:
            raise InputError("the encoder's layer is not named")

    @property
    def rate(self) -> int:
        return self.sample_frequency

    @property
    def top_frequency(self) -> float:
        return self.rate / 2

    def frame_count(self, samples: int) -> int:
        return max(0, (samples - self.frame_samples) // self.shift_samples + 1)

    def samples_of(self, first: int, end: int) -> slice:
        """The samples behind frames `[first, end)`."""
        return slice(
            first * self.shift_samples, (end - 1) * self.shift_samples + self.frame_samples
        )
