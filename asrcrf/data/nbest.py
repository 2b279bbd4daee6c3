"""N-best lists as lattices, from the text tables that Kaldi's nbest-to-linear writes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, EPSILON, Lattices
from asrcrf.data.lattice_assembly import LatticeArrays, lattices_from
from asrcrf.data.lattice_words import WordTable, numbered_words
from asrcrf.data.tables import read_keyed_lines
from asrcrf.errors import InputError

Hypothesis = tuple[Sequence[int], float, float]  # words, graph cost, acoustic cost

_NUMBER = re.compile(r"[1-9][0-9]{0,5}")
_RANKED = re.compile(r"(.+)-\d+")


def nbest_lattices(
    texts: dict[str, tuple[str, ...]], graph_costs: Path | None, acoustic_costs: Path | None
) -> Lattices:
    """Join the hypotheses `ID-1`, `ID-2`, ... into the lattice `ID`. They have no times."""
    graph, acoustic = (_read_costs(path, texts) for path in (graph_costs, acoustic_costs))
    vocabulary, table, lists = set[str]().union(*texts.values()), WordTable(), defaultdict(list)
    are_numbers = all(map(_NUMBER.fullmatch, vocabulary))  # Kaldi's, for a words.txt to name.
    number: Callable[[str], int] = int if are_numbers else table.number
    for key, words in texts.items():
        if not (ranked := _RANKED.fullmatch(key)):
            raise InputError(f"the hypothesis {key} has no rank; name them ID-1, ID-2 and so on")
        lists[ranked[1]].append(([*map(number, words)], graph[key], acoustic[key]))
    parts = {key: _parallel_paths(hypotheses) for key, hypotheses in lists.items()}
    names = numbered_words(max(map(int, vocabulary), default=0)) if are_numbers else table.words
    return lattices_from(parts, names, frame_shift=DEFAULT_FRAME_SHIFT, word_aligned=False)


def _read_costs(path: Path | None, texts: dict[str, tuple[str, ...]]) -> dict[str, float]:
    if path is None:
        return dict.fromkeys(texts, 0.0)
    costs = {}
    for key, line in read_keyed_lines(path).items():
        try:
            costs[key] = float(line.rest)
        except ValueError:
            costs[key] = math.nan
        if not math.isfinite(costs[key]):
            raise InputError(f"{path}, line {line.number}: expected `ID-RANK COST`")
    if missing := [key for key in texts if key not in costs]:
        raise InputError(f"{path} has no cost for {missing[0]}; give one for each hypothesis")
    return costs


def _parallel_paths(hypotheses: Sequence[Hypothesis]) -> LatticeArrays:
    """Each path's costs are its final weight. An empty one gets a wordless arc."""
    paths = [words or [EPSILON] for words, _, _ in hypotheses]
    ends = np.cumsum([len(path) for path in paths])
    source, zeros = np.arange(ends[-1]), np.zeros(ends[-1], np.int32)
    source[ends[:-1]] = 0
    finals = np.full((ends[-1] + 1, 2), np.inf)
    finals[ends] = [costs for _, *costs in hypotheses]
    return LatticeArrays(
        source, np.arange(ends[-1]) + 1, np.concatenate(paths), zeros, zeros, zeros, *finals.T
    )
