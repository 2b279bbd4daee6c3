"""The neural CRF's scorer: a network, and a linear map of its output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from asrcrf.models.detectors import Affine, Detectors, read_affine, stored_affine


@dataclass(frozen=True, eq=False)
class NeuralScorer:
    """The network belongs to the `detectors`, its side task, which read the same output."""

    kind: ClassVar[str] = "neural"

    detectors: Detectors
    linear: Affine

    def __post_init__(self) -> None:
        network = self.detectors.network
        if network is None or len(self.linear.weights) != network.width:
            raise ValueError("the CRF's weights do not fit its network")

    @property
    def columns(self) -> int:
        return len(self.linear.biases)

    @property
    def dimension(self) -> int:
        return self.detectors.dimension

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        return self.linear(self.detectors.shared_input(frames))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.detectors.to_parts()
        return settings, arrays | stored_affine("linear", self.linear)

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(Detectors.from_parts(settings, arrays), read_affine("linear", arrays))
