"""What is known about utterances before rescoring: lattices, and streams of timed units."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import Lattices
from asrcrf.data.lattice_store import selection
from asrcrf.data.speakers import deal_folds

Stream = Mapping[str, Sequence[Token]]
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Evidence:
    """Word-aligned lattices, detector streams by name, and the first pass's own timed words.

    Streams are keyed by utterance, and may hold other utterances too. Without a `baseline`, the
    lattices' best paths stand in for it. An utterance that `speakers` lacks has the speaker that
    its id begins with.
    """

    lattices: Lattices
    streams: Mapping[str, Stream] = field(default_factory=dict)
    baseline: Stream | None = None
    speakers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_timed(self) -> bool:
        """N-best lists have no times."""
        return bool(self.lattices.arc_frames.any()) or not self.lattices.arc_word.any()

    @property
    def speaker_of(self) -> dict[str, str]:
        return {key: self.speakers.get(key) or id_prefix(key) for key in self.lattices.ids}

    def select(self, ids: Iterable[str]) -> "Evidence":
        places = [self.lattices.index[key] for key in ids]
        return replace(self, lattices=selection(self.lattices, places))

    def map(self, function: Callable[["Evidence"], Result]) -> Iterator[Result]:
        """The result for each shard."""
        return self.lattices.map(lambda shard: function(replace(self, lattices=shard)))

    def folds(self, most: int) -> list[list[str]]:
        return deal_folds(self.speaker_of, most)


def id_prefix(key: str) -> str:
    """By Kaldi's convention an utterance's id begins with its speaker's."""
    return re.split("[-_]", key, maxsplit=1)[0]
