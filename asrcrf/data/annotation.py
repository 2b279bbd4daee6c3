"""What was said in a recording and when, and its text in each output format."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from asrcrf.data.ctm import Token, ctm_lines
from asrcrf.data.textgrid import format_textgrid
from asrcrf.errors import InputError, unknown


class Mark(NamedTuple):
    """A label on the seconds `[start, end)`. Neighbours that touch share the very same number."""

    label: str
    start: float
    end: float
    confidence: float | None = None


@dataclass(frozen=True)
class Annotation:
    """Each tier is in order of time. Pauses lie between `words`, and are among `phones`.

    attributes  a tier for each phonological class, if the model has detectors
    unaligned   the words of a transcript for which no place was found
    """

    duration: float
    words: tuple[Mark, ...]
    phones: tuple[Mark, ...]
    attributes: Mapping[str, tuple[Mark, ...]] = field(default_factory=dict)
    unaligned: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return " ".join(word.label for word in self.words)

    @property
    def tiers(self) -> dict[str, tuple[Mark, ...]]:
        return {"words": self.words, "phones": self.phones, **self.attributes}

    def tier(self, name: str) -> tuple[Mark, ...]:
        if name not in self.tiers:
            raise InputError(unknown("tier", name, self.tiers))
        return self.tiers[name]

    def to_ctm(self, key: str, tier: str = "words") -> str:
        return "".join(f"{line}\n" for line in ctm_lines({key: _tokens(self.tier(tier))}))

    def to_json(self, key: str) -> str:
        """One object on one line."""
        content = {
            "id": key,
            "duration": self.duration,
            "text": self.text,
            "words": _objects(self.words),
            "phones": _objects(self.phones),
            "attributes": {name: _objects(marks) for name, marks in self.attributes.items()},
            "unaligned": self.unaligned,
        }
        return json.dumps(content, ensure_ascii=False) + "\n"

    def to_textgrid(self) -> str:
        """The last tier gives each word's confidence."""
        judged = (word for word in self.words if word.confidence is not None)
        confidences = [word._replace(label=f"{word.confidence:.2f}") for word in judged]
        tiers = {**self.tiers, "confidence": confidences}
        return format_textgrid({name: _tokens(tiers[name]) for name in tiers}, self.duration)


def _tokens(marks: Iterable[Mark]) -> tuple[Token, ...]:
    return tuple(
        Token(start, end - start, label, confidence) for label, start, end, confidence in marks
    )


def _objects(marks: Iterable[Mark]) -> list[dict[str, Any]]:
    return [mark._asdict() for mark in marks]
