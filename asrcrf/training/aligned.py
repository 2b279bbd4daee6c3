"""Estimates on a fixed alignment. They cost little: a frame meets only its own state."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.search.arcs import NONE
from asrcrf.search.phone_bigram import estimate_bigram
from asrcrf.search.topology import HmmSet
from asrcrf.spool import Lookup, spooled
from asrcrf.training.best_paths import read_best_paths
from asrcrf.training.examples import Examples
from asrcrf.training.mixtures import reestimate, split

log = logging.getLogger(__name__)

_STATISTICS_FRAMES = 12_000

Columns = Mapping[str, np.ndarray]  # Each frame's score column, by utterance.


@dataclass(frozen=True, eq=False)
class Alignment:
    """The ids of the transitions that each utterance takes, which say all else."""

    hmms: HmmSet
    taken: Mapping[str, np.ndarray]

    @property
    def columns(self) -> Columns:
        entered, taken = self.hmms.transitions[:, 1], self.taken
        column = np.where(entered == NONE, NONE, self.hmms.state_column[entered]).astype(np.int32)

        def columns_of(key: str) -> np.ndarray:
            columns = column.take(taken[key])
            return columns[columns != NONE]

        return Lookup(taken, columns_of)

    def transition_weights(self) -> np.ndarray:
        """Log probabilities of the transitions. States that share a column share their counts."""
        hmms = self.hmms
        left, entered = hmms.transitions.T
        first = hmms.first_state[hmms.transition_hmm]
        kinds = np.column_stack(
            [
                np.where(left == NONE, -1 - hmms.transition_hmm, hmms.state_column[left]),
                np.where(entered == NONE, NONE, entered - first),
            ]
        )
        kind = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
        return hmms.normalise(np.bincount(kind, tally(self.taken, len(kind)))[kind] + 1)

    def phone_bigram(self) -> np.ndarray:
        entered = map(self.hmms.phones_entered, self.taken.values())
        return estimate_bigram(len(self.hmms.phones), (each[each != NONE] for each in entered))


def realign(model: AcousticModel, examples: Examples) -> Alignment:
    taken = read_best_paths(model, examples, lambda _, arcs: arcs["label"][arcs["label"] != NONE])
    return Alignment(model.hmms, spooled(examples.ids, taken))


def tally(numbers: Mapping[str, np.ndarray], size: int) -> np.ndarray:
    """How often each number occurs, in all the utterances."""
    counts = np.zeros(size, int)
    for each in numbers.values():
        np.add.at(counts, each, 1)
    return counts


def grow(
    gaussians: Gaussians, columns: Columns, components: int, random: np.random.Generator
) -> Gaussians:
    counts = tally(columns, gaussians.columns)
    gaussians = split(gaussians, counts, components, random)
    log.info("aligned %d frames; %d Gaussians", counts.sum(), len(gaussians.weights))
    return gaussians


def statistics_along(gaussians: Gaussians, examples: Examples, columns: Columns) -> np.ndarray:
    """Each component's count, sums and sums of squares."""

    def gather(piece: Examples) -> tuple[np.ndarray]:
        expanded = gaussians.expand(piece.joined(piece.frames))
        return (gaussians.statistics(expanded, Shares.whole(piece.joined(columns))),)

    return examples.sum(gather, _STATISTICS_FRAMES)[0]


def refit(
    gaussians: Gaussians, examples: Examples, columns: Columns, smoothing: float = 0.0
) -> Gaussians:
    """One step of EM."""
    return reestimate(gaussians, statistics_along(gaussians, examples, columns), smoothing)
