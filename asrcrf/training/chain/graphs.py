"""From training labels and a restriction on transitions to a label graph."""

from collections.abc import Hashable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.encoding import Encoder
from asrcrf.models.chain.labels import FirstOrder, LabelGraph, SecondOrder, previous_labels
from asrcrf.models.chain.sequences import Sequences, locate

MAX_LABELS = 4096
MAX_TRIPLES = 1 << 22


class Labelled(NamedTuple):
    """Training data. `truth` has each frame's index among `labels`."""

    labels: tuple[Hashable, ...]
    truth: np.ndarray
    encoder: Encoder
    sequences: Sequences


def checked_labels(
    observations: Sequence[Any], labellings: Sequence[Any]
) -> tuple[tuple[Hashable, ...], np.ndarray]:
    require_same_lengths(observations, labellings)
    if not any(map(len, observations)):
        raise InputError("there is nothing to train on: no sequence has an item")
    return encode_labels(labellings)


def require_same_lengths(observations: Sequence[Any], labellings: Sequence[Any]) -> None:
    if len(observations) != len(labellings):
        raise InputError(f"X has {len(observations)} sequences, but y has {len(labellings)}")
    for number, (items, labels) in enumerate(zip(observations, labellings, strict=True)):
        if len(items) != len(labels):
            raise InputError(
                f"sequence {number} has {len(items)} items but {len(labels)} labels; "
                "give one label for each item"
            )


def encode_labels(labellings: Sequence[Any]) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """The distinct labels, sorted, and each frame's index among them."""
    plain = (row.tolist() if hasattr(row, "tolist") else row for row in labellings)
    flat = list(chain.from_iterable(plain))
    # Equal tensors do not hash alike, so each would be a label of its own.
    if any(hasattr(kind, "tolist") for kind in set(map(type, flat))):
        flat = [label.tolist() if hasattr(label, "tolist") else label for label in flat]
    try:
        labels = sorted(set(flat))
    except TypeError as error:
        raise InputError(f"labels must be all strings or all integers ({error})") from None
    if any(label is None or label != label for label in labels):
        raise InputError("a label is None or NaN; every item needs a label")
    if len(labels) > MAX_LABELS:
        raise InputError(f"there are {len(labels)} distinct labels; the limit is {MAX_LABELS}")
    index_of = dict(zip(labels, count()))
    return tuple(labels), np.fromiter(map(index_of.__getitem__, flat), np.int64, len(flat))


def label_graph(
    labels: Sequence[Hashable], truth: np.ndarray, bounds: np.ndarray, restriction: Any, order: int
) -> LabelGraph:
    """A graph that holds every training path. `truth` indexes `labels`."""
    boundary, filled = len(labels), np.unique(bounds)
    previous = previous_labels(truth, filled, boundary)
    if isinstance(restriction, str):
        allowed = np.full((boundary + 1, boundary + 1), restriction == "all")
        allowed[previous, truth] = allowed[boundary] = allowed[:, boundary] = True
    else:
        allowed = _listed(restriction, labels)
        _require_allowed(allowed, [*labels, None], previous, truth, bounds)
    if order == 1:
        return FirstOrder(allowed)
    if isinstance(restriction, str) and restriction == "seen-triples":
        return SecondOrder(allowed, _seen_triples(allowed, previous, truth))
    return SecondOrder(allowed, _all_triples(allowed))


def _listed(pairs: Any, labels: Sequence[Hashable]) -> np.ndarray:
    """None is the boundary. If no pair starts with it, any label may start; likewise for ends."""
    pairs = list(pairs)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError("transitions must be pairs of labels: (from, to)")
    index_of = dict(zip([*labels, None], count()))
    allowed = np.zeros((len(index_of), len(index_of)), bool)
    allowed[-1] = all(source is not None for source, _ in pairs)
    allowed[:, -1] = all(target is not None for _, target in pairs)
    for source, target in pairs:
        if source in index_of and target in index_of:
            allowed[index_of[source], index_of[target]] = True
    return allowed


def _require_allowed(
    allowed: np.ndarray, names: list[Any], before: np.ndarray, truth: np.ndarray, bounds: np.ndarray
) -> None:
    lasts = np.unique(bounds)[1:] - 1
    sources = np.append(before, truth[lasts])
    targets = np.append(truth, np.full(len(lasts), len(allowed) - 1))
    if len(forbidden := np.flatnonzero(~allowed[sources, targets])):
        step = forbidden[0]
        row = np.append(np.arange(len(truth)), lasts)[step]
        raise InputError(
            f"{locate(bounds, row)}: the transition {(names[sources[step]], names[targets[step]])} "
            f"is not allowed ({len(forbidden)} such in all); list it or correct the labels"
        )


def _all_triples(allowed: np.ndarray) -> np.ndarray:
    firsts, middles = np.nonzero(allowed[:, :-1])
    if (size := allowed[:-1, :-1].sum(axis=1)[middles].sum()) > MAX_TRIPLES:
        raise InputError(
            f"second order would need {size:,} label triples, and the limit is {MAX_TRIPLES:,}; "
            "set transitions to seen or seen-triples"
        )
    pairs, lasts = np.nonzero(allowed[middles, :-1])
    return np.column_stack([firsts[pairs], middles[pairs], lasts])


def _seen_triples(allowed: np.ndarray, previous: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Any seen pair may also open a sequence."""
    shape, boundary = (len(allowed),) * 3, len(allowed) - 1
    within = previous[1:] != boundary
    seen = np.ravel_multi_index((previous[:-1], truth[:-1], truth[1:]), shape)[within]
    opening = np.ravel_multi_index((boundary, *np.nonzero(allowed[:-1, :-1])), shape)
    return np.column_stack(np.unravel_index(np.union1d(seen, opening), shape))
