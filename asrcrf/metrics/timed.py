"""Pair a CTM's words with timed references as sclite does, and settle their alternatives."""

from collections.abc import Mapping, Sequence

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.stm import Channel, Choice, Segment
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation

Words = tuple[str, ...]

MAXIMUM_CELLS = 1 << 28
_SUBSTITUTION, _GAP = 4, 3
_NO_WORD = -1


def paired_words(
    references: Mapping[Channel, Sequence[Segment]],
    hypotheses: Mapping[Channel, Sequence[Choice]],
    normalisation: Normalisation,
) -> tuple[dict[str, Words], dict[str, Words]]:
    """The words of each scored segment on both sides, with the alternatives that agree best.

    A word belongs to the first segment that ends after its middle, or else to the last one.
    """
    if unknown := [" ".join(channel) for channel in hypotheses if channel not in references]:
        heading = "these channels have no reference; check that both sides are of the same set"
        raise InputError(itemize(heading, unknown))
    said, heard = {}, {}
    for channel, segments in references.items():
        choices = hypotheses.get(channel, ())
        ends = np.maximum.accumulate([segment.end for segment in segments])[:-1]
        middles = [max(token.middle for run in choice for token in run) for choice in choices]
        inside: list[list[Choice]] = [[] for _ in segments]
        for choice, place in zip(choices, np.searchsorted(ends, middles, "right"), strict=True):
            inside[place].append(choice)
        for number, segment in enumerate(segments):
            if not segment.is_ignored:
                key = f"{'-'.join(channel)}-{number:05}"
                said[key], heard[key] = _settle(key, segment.choices, inside[number], normalisation)
    return said, heard


def _settle(
    key: str, said: Sequence[Choice], heard: Sequence[Choice], normalisation: Normalisation
) -> tuple[Words, Words]:
    numbers: dict[str, int] = {}
    (first, first_labels), (second, second_labels) = (
        _network(side, normalisation, numbers) for side in (said, heard)
    )
    if len(first) * len(second) > MAXIMUM_CELLS:
        raise InputError(f"the segment {key} is too long to align; cut the reference into parts")
    first_used, second_used = _closest_paths(first, second)
    return (
        tuple(first_labels[row] for row in np.flatnonzero(first_used) if first_labels[row]),
        tuple(second_labels[row] for row in np.flatnonzero(second_used) if second_labels[row]),
    )


def _network(
    choices: Sequence[Choice], normalisation: Normalisation, numbers: dict[str, int]
) -> tuple[np.ndarray, list[str]]:
    """Nodes in order, as rows (word, predecessor, another predecessor), and their labels."""
    rows, labels = [(_NO_WORD, 0, 0)], [""]
    for choice in choices:
        start, joined = len(rows) - 1, 0
        for place, run in enumerate(choice):
            node = start
            for token in run:
                for form in normalisation.apply([token.label]):
                    rows.append((numbers.setdefault(form, len(numbers)), node, node))
                    labels.append(token.label)
                    node = len(rows) - 1
            if place:
                rows.append((_NO_WORD, joined, node))
                labels.append("")
            joined = len(rows) - 1
    return np.array(rows, np.int64), labels


@kernel
def _closest_paths(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the nodes of the two paths with the least edit cost between them."""
    costs = np.zeros((len(first), len(second)), np.int32)
    for row in range(len(first)):
        for column in range(row == 0, len(second)):
            costs[row, column] = _best_move(first, second, costs, row, column)[0]
    first_used, second_used = np.zeros(len(first), np.bool_), np.zeros(len(second), np.bool_)
    row, column = len(first) - 1, len(second) - 1
    while row or column:
        first_used[row] = second_used[column] = True
        _, row, column = _best_move(first, second, costs, row, column)
    return first_used, second_used


@kernel
def _best_move(
    first: np.ndarray, second: np.ndarray, costs: np.ndarray, row: int, column: int
) -> tuple[int, int, int]:
    """The cost of a cell and the cell before it. Earlier alternatives and diagonals win ties."""
    said, above, other_above = first[row, 0], first[row, 1], first[row, 2]
    heard, left, other_left = second[column, 0], second[column, 1], second[column, 2]
    if row and said == _NO_WORD:
        above = above if costs[above, column] <= costs[other_above, column] else other_above
        return costs[above, column] + 0, above, column
    if column and heard == _NO_WORD:
        left = left if costs[row, left] <= costs[row, other_left] else other_left
        return costs[row, left] + 0, row, left
    best = (1 << 30, row, column)
    if row and column:
        best = (costs[above, left] + _SUBSTITUTION * (said != heard), above, left)
    if column and costs[row, left] + _GAP < best[0]:
        best = (costs[row, left] + _GAP, row, left)
    if row and costs[above, column] + _GAP < best[0]:
        best = (costs[above, column] + _GAP, above, column)
    return best
