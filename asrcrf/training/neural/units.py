"""HMMs for a low frame rate: a phone's first frame has one score, and any further ones another."""

from collections.abc import Iterable, Sequence

import numpy as np

from asrcrf.search.arcs import NONE
from asrcrf.search.topology import HmmSet, Topology, monophones, tied_hmms

ONSET_AND_REST: Topology = ((NONE, 0), (0, 1), (0, NONE), (1, 1), (1, NONE))
_MOST_PAIRS = 400  # Each slows the sum over all phone strings.


def plain_hmms(phones: Sequence[str]) -> HmmSet:
    """Column `2 * p` is the first frame of phone p, and `2 * p + 1` the rest."""
    return monophones(phones, [ONSET_AND_REST] * len(phones))


def paired_hmms(phones: Sequence[str], strings: Iterable[np.ndarray], fewest: int) -> HmmSet:
    """`plain_hmms`, and then a column for the first frame after each frequent left neighbour."""
    size = len(phones)
    counts = np.zeros((size + 1, size), int)
    for string in strings:
        np.add.at(counts, (np.append(size, string[:-1]), string), 1)
    rarest_allowed = np.sort(counts, axis=None)[-_MOST_PAIRS:][0]
    # A phone's plain column must stay in use, so its rarest pair never gets another.
    own = (counts >= max(fewest, rarest_allowed)) & (counts > counts.min(axis=0))
    if not (fewest and own.any()):
        return plain_hmms(phones)
    onset = np.tile(2 * np.arange(size), (size + 1, 1))
    columns = np.stack([onset, onset + 1], axis=-1)
    columns[own, 0] = 2 * size + np.arange(own.sum())
    return tied_hmms(phones, [ONSET_AND_REST] * size, list(columns.transpose(1, 0, 2)[:, :, None]))
