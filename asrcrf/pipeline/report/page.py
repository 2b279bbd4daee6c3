"""Gather the sections of the report, and fill the templates with them."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jinja2

from asrcrf import __version__
from asrcrf.pipeline.report import comparison, lattice, mistakes, sound, training, weights
from asrcrf.pipeline.report.axes import ticks
from asrcrf.pipeline.report.dev_set import DevSet
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import Summary

Part = TypeVar("Part")


class Page:
    """A part that fails is left out, and `faults` says which and why."""

    def __init__(self, summary: Summary, folder: Path) -> None:
        self._summary = summary
        self._run = StoredRun(folder)
        self.faults: list[str] = []

    def html(self) -> str:
        summary, run, tasks = self._summary, self._run, self._summary.tasks
        with_dev = [task for task in tasks if task.leader]
        dev_sets = self._each("the error analysis", partial(DevSet, run), with_dev)
        analyses = self._each("the error analysis", self._analysis, dev_sets)
        parts = {
            "comparisons": self._each("a comparison", partial(comparison.compare, run), tasks),
            "analyses": analyses,
            "clips": self._clips(analyses[0]) if analyses else {},
            "example": self._example(dev_sets[0]) if dev_sets else None,
            "weights": self._each("some weights", partial(weights.strongest, run), summary.systems),
            "curves": self._attempt("the curves", training.charts, run, summary.stages),
            "times": training.times(summary.stages),
        }
        template = _environment().get_template("page.html")
        return template.render(summary=summary, faults=self.faults, version=__version__, **parts)

    def _analysis(self, dev: DevSet) -> dict[str, Any]:
        return {
            "dev": dev,
            "confusions": mistakes.confusions(dev),
            "matrix": mistakes.confusion_matrix(dev),
            "speakers": self._attempt("the speakers", mistakes.by_speaker, dev),
            "worst": mistakes.worst_utterances(dev),
        }

    def _clips(self, analysis: dict[str, Any]) -> dict[str, sound.Clip]:
        """Only one task has audio, which bounds the page's size."""
        keys = [utterance.id for utterance in analysis["worst"]]
        return self._attempt("the audio", sound.clips, analysis["dev"], keys) or {}

    def _example(self, dev: DevSet) -> dict[str, Any] | None:
        key = mistakes.typical_utterance(dev)
        picture = self._attempt("the spectrogram", sound.picture, dev, key)
        tiers = picture and self._attempt("the boundaries", sound.tiers, dev, key)
        drawing = self._attempt("the lattice", lattice.drawing, dev, key)
        if not (picture or drawing):
            return None
        return {
            "utterance": mistakes.utterance(dev, key),
            "system": dev.leader.name,
            "seconds": max(part.seconds for part in (picture, drawing) if part),
            "picture": picture,
            "tiers": tiers,
            "lattice": drawing,
        }

    def _attempt(self, what: str, make: Callable[..., Part], *arguments: Any) -> Part | None:
        try:
            return make(*arguments)
        except Exception as error:
            if (fault := f"{what}: {error}") not in self.faults:
                self.faults.append(fault)
            return None

    def _each(
        self, what: str, make: Callable[[Any], Part | None], items: Iterable[Any]
    ) -> list[Part]:
        return [part for item in items if (part := self._attempt(what, make, item))]


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["ticks"] = ticks
    environment.filters |= {
        "px": lambda value: f"{value:.1f}",
        "fixed": _fixed,
        "signed": lambda value: f"{value:+.2f}".replace("-", "−"),
        "short": lambda value: f"{value:g}".replace("-", "−"),
        "cut": _cut,
    }
    return environment


def _fixed(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{value:,.{places}f}"


def _cut(text: str, letters: float = 60) -> str:
    return text if len(text) <= letters else text[: max(int(letters) - 1, 0)] + "…"
