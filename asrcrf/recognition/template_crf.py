"""The scorer of a CRF on binary templates over what HMM detectors hear."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from asrcrf.models.chain.model import ChainModel
from asrcrf.recognition.recognizer import Recognizer, Search, make_recognizer
from asrcrf.recognition.saved import arrays_within, model_from_parts, model_to_parts
from asrcrf.training.chain import storage

_LEAST_POSTERIOR = 1e-30


def detect(detectors: Sequence[Recognizer], frames: np.ndarray) -> np.ndarray:
    """(frames, detectors): the number of the unit that each detector hears at each frame."""
    heard = np.zeros((len(frames), len(detectors)), np.int32)
    for units, detector in zip(heard.T, detectors, strict=True):
        path = detector.best_path(detector.model.scorer.scores(frames))
        columns = detector.graph.columns_along(path.arcs)
        units[: len(columns)] = detector.model.hmms.column_phone[columns]
    return heard


@dataclass(frozen=True, eq=False)
class TemplateScorer:
    """Scores a frame by the log of the CRF's posterior for each of its labels."""

    kind: ClassVar[str] = "templates"

    detectors: tuple[Recognizer, ...]
    crf: ChainModel

    @property
    def columns(self) -> int:
        return len(self.crf.labels)

    @property
    def dimension(self) -> int:
        return self.detectors[0].model.scorer.dimension

    def scores(self, frames: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        (posteriors,) = self.crf.marginals(
            self.crf.encoder.encode([detect(self.detectors, frames)])
        )
        return np.log(posteriors + _LEAST_POSTERIOR).astype(np.float32)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        crf, crf_arrays = storage.pack(self.crf)
        detectors, arrays = [], {f"crf.{name}": array for name, array in crf_arrays.items()}
        for place, detector in enumerate(self.detectors):
            model, model_arrays = model_to_parts(detector.model)
            detectors.append({"model": model, "search": asdict(detector.search)})
            arrays |= {f"{place}.{name}": array for name, array in model_arrays.items()}
        return {"detectors": detectors, "crf": crf}, arrays

    @classmethod
    def from_parts(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        detectors = tuple(
            make_recognizer(
                model_from_parts(detector["model"], arrays_within(f"{place}.", arrays)),
                None,
                Search(**detector["search"]),
            )
            for place, detector in enumerate(settings["detectors"])
        )
        return cls(detectors, storage.unpack(settings["crf"], arrays_within("crf.", arrays)))
