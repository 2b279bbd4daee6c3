"""Runs of unequal length, laid end to end in flat arrays."""

import numpy as np


def offsets(counts: np.ndarray | list[int]) -> np.ndarray:
    """(len(counts) + 1,) where each run begins when runs of these lengths lie end to end."""
    first = np.zeros(len(counts) + 1, np.int64)
    first[1:] = counts
    return np.add.accumulate(first, out=first)


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The indices `start + [0, count)` of each pair, end to end."""
    first = offsets(counts)
    return np.arange(first[-1]) + (starts - first[:-1]).repeat(counts)


def owned_ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pair that each index of `ranges` comes from, and those indices."""
    return np.arange(len(counts)).repeat(counts), ranges(starts, counts)


def runs(flags: np.ndarray) -> np.ndarray:
    """(runs, 2): where each run of true `flags` begins and ends."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes, and on millions of integers is twenty times slower."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
