"""Varied utterances laid end to end, with the labels of their frames."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf.training.examples import Example, Examples, fewest_frames
from asrcrf.training.neural.augmentation import Augmenter

PARTS = 3  # Equal stretches of a phone, each a target of the side task.
GAP = -1  # The label between utterances.
_ROUND_TO = 32  # Torch prepares a routine for each size of product, so sizes should recur.


class Timing(NamedTuple):
    """Phone number `phones[k]` lasts from `edges[k]` to `edges[k + 1]` seconds."""

    phones: np.ndarray
    edges: np.ndarray

    def labels(self, times: np.ndarray) -> np.ndarray:
        """`phone * PARTS + part` at each time."""
        place = np.interp(times, self.edges, np.arange(len(self.edges)))
        owner, part = np.divmod(
            (place * PARTS).astype(int).clip(max=len(self.phones) * PARTS - 1), PARTS
        )
        return self.phones[owner] * PARTS + part


class Run(NamedTuple):
    """Standardised frames. Each utterance has one of `spans`, and between them lie zeros."""

    frames: np.ndarray
    labels: np.ndarray
    spans: list[slice]


class Runs(NamedTuple):
    """What makes a `Run`. Utterances lie `gap` frames apart, out of each other's sight."""

    timings: Mapping[str, Timing]
    augmenter: Augmenter
    centre: np.ndarray
    spread: np.ndarray
    gap: int

    def draw(self, examples: Sequence[Example], random: np.random.Generator) -> Run:
        varied = [
            self.augmenter.vary(example.frames, fewest_frames(example.graph), random)
            for example in examples
        ]
        *starts, end = np.cumsum([0, *(len(frames) + self.gap for frames, _ in varied)]).tolist()
        length = end + -end % _ROUND_TO
        run = Run(np.zeros((length, len(self.centre)), np.float32), np.full(length, GAP), [])
        for example, start, (frames, times) in zip(examples, starts, varied, strict=True):
            run.spans.append(span := slice(start, start + len(frames)))
            run.frames[span] = (frames - self.centre) / self.spread
            run.labels[span] = self.timings[example.id].labels(times)
        return run


def shuffled_batches(
    examples: Examples, batch_frames: int, random: np.random.Generator
) -> list[Examples]:
    """One epoch, in batches that all have about `batch_frames` frames, the last one too."""
    order = random.permutation(len(examples))
    ends = np.cumsum(examples.lengths[order])
    bounds = np.linspace(0, ends[-1], max(1, round(ends[-1] / batch_frames)) + 1)[1:-1]
    batches = np.split(order, np.searchsorted(ends, bounds, side="right"))
    return [examples.at(batch) for batch in batches if len(batch)]
