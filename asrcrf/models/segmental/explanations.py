"""Why the model prefers some words to others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrcrf.data.lattice import EPSILON
from asrcrf.data.spelling import Speller
from asrcrf.models.segmental.design import Design
from asrcrf.models.segmental.durations import Tempo
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.model import (
    Rescorer,
    Weights,
    decode,
    first_pass_words,
    scored_lattices,
)
from asrcrf.search.lattice.oracle import oracle_paths


class Contest(NamedTuple):
    """A stretch on which two paths have different words.

    Its reasons run on to the next such stretch, since words change the LM scores of later ones
    and Kaldi shifts costs along a path. So an utterance's leads add up to that of the whole path.
    A lead is negative where another makes up for it, or where minimum risk chose a lower score.
    """

    utterance: str
    seconds: tuple[float, float]
    winner: tuple[str, ...]
    loser: tuple[str, ...]
    reasons: Mapping[str, float]  # weight times the winner's excess of a feature; largest first
    is_exact: tuple[bool, ...]  # for each side: does its path spell all of that side's words?

    @property
    def lead(self) -> float:
        return sum(self.reasons.values())


def strongest(weights: Weights) -> list[tuple[str, float]]:
    return sorted(weights.items(), key=lambda pair: (-abs(pair[1]), pair[0]))


def explain(
    model: Rescorer,
    evidence: Evidence,
    rivals: Mapping[str, Sequence[str]] | None = None,
    ids: Sequence[str] | None = None,
) -> Iterator[Contest]:
    """Compare the model's words with `rivals`, by default the baseline's, wherever they differ.

    Each side is the best-scoring path among those that are nearest to its words.
    """
    model.check(evidence)
    features, tempo = model.features, model.features.tempo(evidence)
    if rivals is None:
        rivals = first_pass_words(evidence, features.first_pass)
    return _explained(model, evidence, tempo, rivals, ids)


def _explained(
    model: Rescorer,
    evidence: Evidence,
    tempo: Tempo,
    rivals: Mapping[str, Sequence[str]],
    ids: Sequence[str] | None,
) -> Iterator[Contest]:
    features, lattices = model.features, evidence.lattices
    find = Speller(frozenset(lattices.words)).find
    for places in lattices.runs(None if ids is None else map(lattices.index.__getitem__, ids)):
        shard = replace(evidence, lattices=lattices.select(places))
        design = features.design(features.thinned(shard), tempo)
        scored, weights = scored_lattices(design, model.weights), design.vector(model.weights)
        against = {key: [find(word) or word for word in rivals.get(key, ())] for key in scored.ids}
        chosen = decode(design, model.weights, model.decoder)
        sides, errors = zip(*(oracle_paths(scored, one) for one in (chosen, against)), strict=True)
        for place, key in enumerate(scored.ids):
            paths = [side.arcs[side.first[place] : side.first[place + 1]] for side in sides]
            if _words(design, paths[0]) != _words(design, paths[1]):
                endings = [len(scored.arc_word) + side.end[place] for side in sides]
                is_exact = tuple(not side[place] for side in errors)
                yield from _contests(design, weights, key, paths, endings, is_exact)


def _contests(
    design: Design,
    weights: np.ndarray,
    key: str,
    paths: list[np.ndarray],
    endings: list[int],
    is_exact: tuple[bool, ...],
) -> Iterator[Contest]:
    lattices = design.lattices

    starts = [lattices.node_time[lattices.arc_source[path]] for path in paths]
    last = int(lattices.lengths[lattices.index[key]])

    def between(low: int, high: int) -> list[np.ndarray]:
        return [path[(low <= at) & (at < high)] for path, at in zip(paths, starts, strict=True)]

    stretches = [
        (low, high, words)
        for low, high in pairwise([*np.union1d(np.intersect1d(*starts), [0]).tolist(), last + 1])
        if len({*(words := [_words(design, arcs) for arcs in between(low, high)])}) > 1
    ]
    cuts = [0, *(low for low, *_ in stretches[1:]), last + 1]
    for (low, high, (winner, loser)), edges in zip(stretches, pairwise(cuts), strict=True):
        items = between(*edges)
        if edges[1] > last:
            items = [np.append(*pair) for pair in zip(items, endings, strict=True)]
        excess = design.uses[items[0]].sum(axis=0) - design.uses[items[1]].sum(axis=0)
        parts = design.values.T @ excess * weights
        reasons = {design.names[at]: float(parts[at]) for at in np.flatnonzero(abs(parts) > 1e-9)}
        seconds = low * lattices.frame_shift, min(high, last) * lattices.frame_shift
        yield Contest(key, seconds, winner, loser, dict(strongest(reasons)), is_exact)


def _words(design: Design, arcs: np.ndarray) -> tuple[str, ...]:
    lattices = design.lattices
    return tuple(lattices.words[word] for word in lattices.arc_word[arcs] if word != EPSILON)
