"""Read what a run's summary points at."""

from collections.abc import Iterator
from pathlib import Path

from asrcrf.metrics.score import Score
from asrcrf.pipeline.summary import SystemSummary
from asrcrf.pipeline.workspace import read_notes
from asrcrf.stages.artifacts import codec_of


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._scores: dict[str, Score] = {}

    def score(self, system: SystemSummary, set_name: str) -> Score:
        place = system.scores[set_name]
        if place not in self._scores:
            self._scores[place] = codec_of("Score").load(self.folder / place)
        return self._scores[place]

    def sources(self, system: SystemSummary, *kinds: str) -> Iterator[Path]:
        """The artifacts of some kinds that led to a system's dev score, the nearest first."""
        return (self.folder / place for kind, place in system.sources if kind in kinds)

    def is_frame_crf(self, system: SystemSummary) -> bool:
        """Told without loading the model, which for some kinds would import torch."""
        settings = read_notes(self.folder / system.model / "model.json")
        return settings.get("scorer", {}).get("kind") == "detectors"
