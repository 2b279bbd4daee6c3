"""Estimates on a fixed alignment. They cost little: a frame meets only its own state."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.parallel import sum_in_order
from asrcrf.search.arcs import NONE
from asrcrf.search.topology import HmmSet
from asrcrf.training.examples import Example, pieces
from asrcrf.training.mixtures import reestimate, split

log = logging.getLogger(__name__)

_STATISTICS_FRAMES = 12_000

Columns = Mapping[str, np.ndarray]  # Each frame's score column, by utterance.


def aligned_columns(examples: Iterable[Example], paths: Iterable[np.ndarray]) -> Columns:
    return {
        example.id: example.graph.columns_along(path)
        for example, path in zip(examples, paths, strict=True)
    }


def grow(
    gaussians: Gaussians, columns: Columns, components: int, random: np.random.Generator
) -> Gaussians:
    counts = np.bincount(np.concatenate([*columns.values()]), minlength=gaussians.columns)
    gaussians = split(gaussians, counts, components, random)
    log.info("aligned %d frames; %d Gaussians", counts.sum(), len(gaussians.weights))
    return gaussians


def statistics_along(
    gaussians: Gaussians, examples: Sequence[Example], columns: Columns
) -> np.ndarray:
    """Each component's count, sums and sums of squares."""

    def gather(piece: list[Example]) -> tuple[np.ndarray]:
        expanded = gaussians.expand(np.concatenate([example.frames for example in piece]))
        shares = Shares.whole(np.concatenate([columns[example.id] for example in piece]))
        return (gaussians.statistics(expanded, shares),)

    return sum_in_order(gather, pieces(examples, _STATISTICS_FRAMES))[0]


def refit(
    gaussians: Gaussians, examples: Sequence[Example], columns: Columns, smoothing: float = 0.0
) -> Gaussians:
    """One step of EM."""
    return reestimate(gaussians, statistics_along(gaussians, examples, columns), smoothing)


def transitions_along(hmms: HmmSet, paths: Sequence[np.ndarray]) -> np.ndarray:
    """Log probabilities of the transitions. States that share a column share their counts."""
    taken = np.concatenate([path["label"] for path in paths])
    counts = np.bincount(taken[taken != NONE], minlength=len(hmms.transitions))
    left, entered = hmms.transitions.T
    first = hmms.first_state[hmms.transition_hmm]
    kinds = np.column_stack(
        [
            np.where(left == NONE, -1 - hmms.transition_hmm, hmms.state_column[left]),
            np.where(entered == NONE, NONE, entered - first),
        ]
    )
    kind = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
    return hmms.normalise(np.bincount(kind, counts)[kind] + 1)
