"""The full set of binary templates on detectors, against which induction and Relief are measured.

Give each detector a column, which holds its value that has a posterior over 0.5. In CRF++'s
notation, for all columns c < d and all shifts s with t the next one, the templates are

    %x[s,c]    %x[s,c]/%x[t,c]    %x[0,c]/%x[0,d]
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asrcrf.models.chain.conjunctions import Test


def template_tests(
    flags: Sequence[np.ndarray], detector_of: np.ndarray, shifts: Sequence[int]
) -> list[Test]:
    """The expansions that occur. `flags` are binary outputs, and each belongs to a detector."""

    def pairs(first: int, second: int, wanted: np.ndarray) -> list[Test]:
        gap = second - first
        seen = sum(rows[: len(rows[gap:])].T @ rows[gap:] for rows in flags)
        return [((a, first), (b, second)) for a, b in np.argwhere(seen * wanted).tolist()]

    tests: list[Test] = [((a, shift),) for a in range(len(detector_of)) for shift in shifts]
    for first, second in pairwise(sorted(shifts)):
        tests += pairs(first, second, detector_of[:, None] == detector_of)
    return tests + pairs(0, 0, detector_of[:, None] < detector_of)
