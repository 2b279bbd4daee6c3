"""Right-context biphone HMMs: `a+b` is the model of a before b."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.search.arcs import arc_columns
from asrcrf.search.graph import Graph, expand
from asrcrf.search.topology import HmmSet, left_to_right, tied_hmms
from asrcrf.spool import Lookup
from asrcrf.training.aligned import refit
from asrcrf.training.examples import make_examples
from asrcrf.training.hmm import HmmSchedule, train_hmm
from asrcrf.training.segments import Segments, phones_in

STATES = 3
_END = ""  # What follows the last phone of an utterance.


@dataclass(frozen=True, eq=False)
class Biphones:
    """`model[a, b]` numbers the HMM of phone a before b. The last b is the end of the utterance."""

    phones: tuple[str, ...]
    model: np.ndarray

    @classmethod
    def count(cls, segments: Collection[Segments], fewest: int) -> Self:
        """Give a pair its own HMM if it occurs `fewest` times.

        Its other contexts back off to one context-free HMM. That needs speech too, so it also takes
        over the rarest of the other pairs until it has `fewest` examples.
        """
        phones = phones_in(segments)
        pairs = Counter(pair for each in segments for pair in _pairs(each.phones))
        model, models = np.empty((len(phones), len(phones) + 1), np.int64), 0
        for row, phone in zip(model, phones, strict=True):
            counts = np.array([pairs[phone, following] for following in (*phones, _END)])
            order = np.argsort(counts, kind="stable")
            rarer = np.cumsum(counts[order]) - counts[order]
            own = (counts[order] >= fewest) & (rarer >= fewest)
            row[order] = models + np.cumsum(own)
            models = row.max() + 1
        return cls(phones, model)

    @property
    def hmms(self) -> HmmSet:
        columns = STATES * self.model[:, None, :, None] + np.arange(STATES)
        return tied_hmms(self.phones, [left_to_right(STATES)] * len(self.phones), list(columns))

    def even_columns(self, segments: Segments) -> np.ndarray:
        """Each frame's column, if the states of a phone share its time evenly."""
        phones = self.numbers(segments.phones)
        models = self.model[phones, np.append(phones[1:], len(self.phones))]
        state = segments.labels(dict.fromkeys(self.phones, 0), STATES)
        return STATES * np.repeat(models, np.diff(segments.edges)) + state

    def numbers(self, phones: Sequence[str]) -> np.ndarray:
        return np.searchsorted(self.phones, phones)


def train_biphones(
    flat: AcousticModel,
    biphones: Biphones,
    frames: Mapping[str, np.ndarray],
    segments: Mapping[str, Segments],
    schedule: HmmSchedule,
) -> AcousticModel:
    """Train `flat`, which has the HMMs of `biphones`. Boundaries give only the first Gaussians."""

    def graph_of(phones: Sequence[str]) -> Graph:
        nodes = np.arange(len(phones))
        return expand(
            arc_columns(nodes, target=nodes + 1, label=biphones.numbers(phones)), flat.hmms
        )

    examples = make_examples(frames, {key: each.phones for key, each in segments.items()}, graph_of)
    columns = Lookup(segments, lambda key: biphones.even_columns(segments[key]))
    gaussians = refit(cast(Gaussians, flat.scorer), examples, columns)
    return train_hmm(replace(flat, scorer=gaussians), examples, schedule)


def _pairs(phones: Sequence[str]) -> Iterable[tuple[str, str]]:
    return zip(phones, (*phones[1:], _END), strict=True)
