"""The frame CRF's scorer: detectors, and then a linear map of their outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args

import numpy as np

from asrcrf.models.chain.conjunctions import Conjunctions
from asrcrf.models.detectors import Affine, Detectors, Form, read_affine, stored_affine


@dataclass(frozen=True, eq=False)
class DetectorScorer:
    """With `tests` on the outputs, `linear` has a row for each of those instead."""

    kind: ClassVar[str] = "detectors"

    detectors: Detectors
    form: Form
    linear: Affine
    tests: Conjunctions | None = None

    def __post_init__(self) -> None:
        width = len(self.tests.tests) if self.tests else self.detectors.width
        if self.form not in get_args(Form) or len(self.linear.weights) != width:
            raise ValueError("the CRF's weights do not fit its detectors")

    @property
    def columns(self) -> int:
        return len(self.linear.biases)

    @property
    def dimension(self) -> int:
        return self.detectors.dimension

    def inputs(self, frames: np.ndarray) -> np.ndarray:
        """What the CRF observes."""
        return self.detectors.outputs(frames, self.form)

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        return weighed(self.inputs(frames), self.tests, self.linear)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.detectors.to_parts()
        if self.tests:
            arrays["tests"] = self.tests.to_array()
        return {"form": self.form, **settings}, arrays | stored_affine("linear", self.linear)

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        detectors = Detectors.from_parts(settings, arrays)
        tests = (
            Conjunctions.of_array(detectors.width, arrays["tests"]) if "tests" in arrays else None
        )
        return cls(detectors, settings["form"], read_affine("linear", arrays), tests)


def weighed(outputs: np.ndarray, tests: Conjunctions | None, linear: Affine) -> np.ndarray:
    """From one utterance's detector outputs to its scores."""
    return tests.weigh(outputs, linear.weights) + linear.biases if tests else linear(outputs)
