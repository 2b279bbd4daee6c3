"""Align hypotheses with references by edit distance.

Cell (i, j) is the cheapest alignment of i reference tokens with j hypothesis tokens. Each
convention marks, in two planes of bits, the cells best reached by an insertion and by a deletion.
One trace back from the last cell then prefers insertions, then deletions, then the diagonal.

The convention `positions`, for labels of frames and the like, keeps to the diagonal. Its
pairs must be of equal length.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain, count
from typing import Literal, NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.data import ragged
from asrcrf.errors import InputError

Convention = Literal["kaldi", "sclite", "positions"]

CORRECT, SUBSTITUTION, DELETION, INSERTION = range(4)
MAXIMUM_CELLS = 1 << 32  # A gigabyte of bits: about 65,000 tokens on each side of one utterance.

_BITS = 64


class _Rule(NamedTuple):
    """Costs, and the order among edits that tie."""

    substitution: int
    gap: int
    diagonal_first: bool  # Otherwise it comes last, which only unit costs allow.
    deletion_before_insertion: bool


_RULES = {
    "kaldi": _Rule(1, 1, diagonal_first=False, deletion_before_insertion=False),
    "sclite": _Rule(4, 3, diagonal_first=True, deletion_before_insertion=False),
    "diagonal": _Rule(1, 1, diagonal_first=True, deletion_before_insertion=True),
}


def count_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> int:
    """Return the fewest substitutions, deletions and insertions that turn one into the other.

    Python's integers serve as bit vectors of any length, which for one pair is quicker than
    making arrays for a kernel. The recurrence is that of `_mark_unit_costs`.
    """
    positions: dict[Hashable, int] = {}
    for position, token in enumerate(reference):
        positions[token] = positions.get(token, 0) | 1 << position
    rises = column = (1 << len(reference)) - 1
    falls = 0
    for token in hypothesis:
        matches = positions.get(token, 0)
        level = (((matches & rises) + rises) ^ rises) | matches | falls
        right_rises = (falls | ~(level | rises)) << 1 | 1
        rises = ((rises & level) << 1 | ~(level | right_rises)) & column
        falls = right_rises & level & column
    return len(hypothesis) + rises.bit_count() - falls.bit_count()


def align(
    references: Sequence[Sequence[Hashable]],
    hypotheses: Sequence[Sequence[Hashable]],
    convention: Convention | Literal["diagonal"] = "kaldi",
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edits of all pairs, end to end, and offsets (pairs + 1,) that part them."""
    lengths = np.array([list(map(len, references)), list(map(len, hypotheses))], np.int64)
    index: defaultdict[Hashable, int] = defaultdict(count().__next__)
    reference, hypothesis = (
        np.fromiter(map(index.__getitem__, chain.from_iterable(side)), np.int32, total)
        for side, total in zip((references, hypotheses), lengths.sum(axis=1), strict=True)
    )
    if convention == "positions":
        return np.where(reference == hypothesis, CORRECT, SUBSTITUTION), ragged.offsets(lengths[0])
    cells = lengths[0] * lengths[1]
    if cells.max(initial=0) > MAXIMUM_CELLS:
        rows, columns = lengths[:, cells.argmax()]
        raise InputError(
            f"an utterance of {rows} tokens is too long to align with {columns}; cut it into parts"
        )
    planes = np.empty((2, ((lengths[0] // _BITS + 1) * lengths[1]).max(initial=0)), np.int64)
    return _align(reference, hypothesis, lengths, len(index), planes, _RULES[convention])


@kernel
def _align(
    references: np.ndarray,
    hypotheses: np.ndarray,
    lengths: np.ndarray,
    vocabulary_size: int,
    planes: np.ndarray,
    rule: _Rule,
) -> tuple[np.ndarray, np.ndarray]:
    edits = np.empty(len(references) + len(hypotheses), np.uint8)
    offsets = np.zeros(lengths.shape[1] + 1, np.int64)
    positions = np.zeros(vocabulary_size, np.int64)
    border = np.empty(len(hypotheses), np.int64)
    for pair in range(lengths.shape[1]):
        reference, references = references[: lengths[0, pair]], references[lengths[0, pair] :]
        hypothesis, hypotheses = hypotheses[: lengths[1, pair]], hypotheses[lengths[1, pair] :]
        if rule.diagonal_first:
            _mark_diagonal_first(reference, hypothesis, planes, border, rule)
        else:
            _mark_unit_costs(reference, hypothesis, planes, border, positions)
        written = _trace_back(reference, hypothesis, planes, edits[offsets[pair] :])
        offsets[pair + 1] = offsets[pair] + written
    return edits[: offsets[-1]], offsets


@subroutine
def _mark_unit_costs(
    reference: np.ndarray,
    hypothesis: np.ndarray,
    planes: np.ndarray,
    carry: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Myers's bit-parallel edit distance, 64 reference tokens at a time.

    Neighbouring cells differ by at most 1. `rises` and `falls` mark the cells that cost more and
    less than the one above, `right_rises` and `right_falls` likewise for the one to the left, and
    `level` those that equal their diagonal neighbour. A rise is an optimal deletion or insertion.
    `carry` is the step to the right along the last row done; `positions` is zero between calls.
    """
    columns = len(hypothesis)
    carry[:columns] = 1
    for first in range(0, len(reference), _BITS):
        block = reference[first : first + _BITS]
        for row in range(len(block)):
            positions[block[row]] |= 1 << row
        rises, falls, offset = -1, 0, first // _BITS * columns
        for column in range(columns):
            rise_above, fall_above = int(carry[column] > 0), int(carry[column] < 0)
            matches = positions[hypothesis[column]] | fall_above
            # Signed overflow is undefined in a kernel, and this sum must wrap.
            total = np.int64(np.uint64(matches & rises) + np.uint64(rises))
            level = (total ^ rises) | matches | falls
            right_rises, right_falls = falls | ~(level | rises), rises & level
            planes[0, offset + column] = right_rises
            carry[column] = int(right_rises < 0) - int(right_falls < 0)
            right_rises = right_rises << 1 | rise_above
            rises = right_falls << 1 | fall_above | ~(level | right_rises)
            falls = right_rises & level
            planes[1, offset + column] = rises
        for token in block:
            positions[token] = 0


@subroutine
def _mark_diagonal_first(
    reference: np.ndarray,
    hypothesis: np.ndarray,
    planes: np.ndarray,
    costs: np.ndarray,
    rule: _Rule,
) -> None:
    """The plain recurrence with any costs, in which the diagonal wins ties."""
    columns = len(hypothesis)
    for column in range(columns):
        costs[column] = rule.gap * (column + 1)
    for row in range(len(reference)):
        bit, offset = row % _BITS, row // _BITS * columns
        earlier_rows = (1 << bit) - 1 if bit < _BITS - 1 else ~(1 << bit)
        corner, left = rule.gap * row, rule.gap * (row + 1)
        for column in range(columns):
            diagonal = corner + rule.substitution * (reference[row] != hypothesis[column])
            corner = costs[column]
            insertion, deletion = left + rule.gap, corner + rule.gap
            left = costs[column] = min(insertion, min(diagonal, deletion))
            is_gap, cell = left < diagonal, offset + column
            inserts = left < deletion if rule.deletion_before_insertion else left == insertion
            planes[0, cell] = planes[0, cell] & earlier_rows | (is_gap & inserts) << bit
            planes[1, cell] = planes[1, cell] & earlier_rows | is_gap << bit


@subroutine
def _trace_back(
    reference: np.ndarray, hypothesis: np.ndarray, planes: np.ndarray, edits: np.ndarray
) -> int:
    """Write the alignment at the start of `edits`, and return its length."""
    row, column, length = len(reference) - 1, len(hypothesis) - 1, 0
    while row >= 0 or column >= 0:
        cell, bit = row // _BITS * len(hypothesis) + column, row % _BITS
        if row < 0 or (column >= 0 and planes[0, cell] >> bit & 1):
            edits[length] = INSERTION
            column -= 1
        elif column < 0 or planes[1, cell] >> bit & 1:
            edits[length] = DELETION
            row -= 1
        else:
            edits[length] = CORRECT if reference[row] == hypothesis[column] else SUBSTITUTION
            row, column = row - 1, column - 1
        length += 1
    for early in range(length // 2):
        edits[early], edits[length - 1 - early] = edits[length - 1 - early], edits[early]
    return length
