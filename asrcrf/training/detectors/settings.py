"""The shape of the detectors, and how they are trained."""

from dataclasses import dataclass
from typing import Annotated

from asrcrf.errors import InputError
from asrcrf.options import Option


@dataclass(frozen=True)
class DetectorSettings:
    offsets: Annotated[tuple[int, ...], Option("the frames that are stacked", -100, 100)] = (
        *(-12, -8, -5, -3, -1),
        *(1, 3, 5, 8, 12),
    )
    phone_layers: Annotated[
        tuple[int, ...], Option("sizes of the phone detector's hidden layers", 1, 8192)
    ] = (384, 384, 384)
    attribute_layers: Annotated[
        tuple[int, ...], Option("sizes of each attribute detector's hidden layers", 1, 8192)
    ] = (48, 48)
    phone_parts: Annotated[
        int, Option("equal stretches of a phone, each a target of the phone detector", 1, 9)
    ] = 3
    epochs: Annotated[float, Option("passes over the speech", 0.01)] = 4.0
    learning_rate: Annotated[float, Option("AdamW's largest step", 0, 1)] = 0.005
    batch_frames: Annotated[int, Option("frames in each step", 2, 65536)] = 1024
    weight_decay: Annotated[float, Option("AdamW's shrinking of weights", 0, 1)] = 0.2
    dropout: Annotated[float, Option("share of features hidden from a frame's stack", 0, 0.9)] = 0.1
    stretch: Annotated[float, Option("log of the largest random change of tempo", 0, 1)] = 0.2
    seed: Annotated[int, Option("for the first weights and the order of frames", 0, 2**32)] = 0

    def __post_init__(self) -> None:
        if not self.offsets:
            raise InputError("offsets needs at least one frame, such as 0")
