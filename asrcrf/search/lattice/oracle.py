"""Lattices against references: the path with fewest errors, and errors over a grid of scales."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from asrcrf.compiled import kernel
from asrcrf.data.lattice import EPSILON, LatticeGraph, Lattices
from asrcrf.data.lattice_words import WordTable, is_numbered
from asrcrf.data.ngram import SENTENCE_MARKS
from asrcrf.data.ragged import offsets
from asrcrf.data.spelling import Speller
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.metrics.edits import count_errors
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.search.lattice.best import best_paths, path_words
from asrcrf.search.lattice.paths import Paths
from asrcrf.search.lattice.scales import UNSCALED, Scales

References = Mapping[str, Sequence[str]]

MAXIMUM_CELLS = 1 << 27
_DELETION = -1
_UNREACHED = 1 << 30


def oracle_paths(
    lattices: Lattices,
    references: References,
    scales: Scales = UNSCALED,
    normalisation: Normalisation = PLAIN,
) -> tuple[Paths, np.ndarray]:
    """Each lattice's best-scoring path among those with the fewest errors, and those errors."""
    table, scored_as = WordTable(), np.zeros(len(lattices.words), np.int64)
    for word in np.unique(lattices.arc_word).tolist():
        for form in normalisation.apply([lattices.words[word]] if word != EPSILON else []):
            scored_as[word] = table.number(form)
    said = [[*map(table.number, row)] for row in _references(lattices, references, normalisation)]
    first_word = offsets([len(row) for row in said])
    cells = np.diff(lattices.first_node) * (np.diff(first_word) + 1)
    if cells.max(initial=0) > MAXIMUM_CELLS:
        raise InputError(f"lattice {lattices.ids[cells.argmax()]} is too large; prune or cut it")
    reference = np.array([word for row in said for word in row], np.int64)
    *paths, errors = _oracle(
        lattices.graph,
        scored_as[lattices.arc_word],
        *scales.scores(lattices),
        reference,
        first_word,
    )
    return Paths(*paths), errors


def grid_errors(
    lattices: Lattices,
    references: References,
    grid: Sequence[Scales],
    normalisation: Normalisation = PLAIN,
) -> np.ndarray:
    """(len(grid), lattices): the word errors of each best path."""
    said = _references(lattices, references, normalisation)
    known: list[dict[tuple[str, ...], int]] = [{} for _ in said]  # Most settings share a path.
    errors = []
    for scales in grid:
        heard = path_words(lattices, best_paths(lattices, scales))
        for reference, words, counted in zip(said, heard, known, strict=True):
            if words not in counted:
                counted[words] = count_errors(reference, normalisation.apply(words))
        errors.append(list(map(dict.__getitem__, known, heard)))
    return np.array(errors, np.int64)


def references_for(lattices: Lattices, text: References) -> dict[str, tuple[str, ...]]:
    """Each lattice's transcript, with the lattices' letter case wherever they have the word."""
    if missing := [key for key in lattices.ids if key not in text]:
        heading = f"{len(missing)} lattices have no transcript; check the ids in the text file"
        raise InputError(itemize(heading, missing))
    find = _speller(lattices.words).find
    return {
        key: tuple(find(word) or word for word in spoken_words(text[key])) for key in lattices.ids
    }


def spoken_words(transcript: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in transcript if word not in SENTENCE_MARKS)


@lru_cache(maxsize=1)
def _speller(words: tuple[str, ...]) -> Speller:
    """Shards share their table of words, which may be long."""
    return Speller(frozenset(words))


def _references(
    lattices: Lattices, references: References, normalisation: Normalisation
) -> list[tuple[str, ...]]:
    said = references_for(lattices, references)
    vocabulary = set[str]().union(*said.values())
    has_numbers = lattices.arc_word.any() and is_numbered(lattices)
    if has_numbers and vocabulary and not any(map(str.isdecimal, vocabulary)):
        raise InputError("the lattices' words are numbers; give their words.txt with --words")
    return list(normalisation.apply_to_all(said).values())


@kernel
def _oracle(
    graph: LatticeGraph,
    words: np.ndarray,
    arc_scores: np.ndarray,
    final_scores: np.ndarray,
    references: np.ndarray,
    first_word: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Cell (n, j) is the fewest errors, then the best score, from node n and word j to the ends.

    Its move is `2 * arc + 1` if the arc takes word j, `2 * arc` if it takes none, `_DELETION`,
    or at the last column of a final node nothing, which is also written `_DELETION`.
    """
    count = len(first_word) - 1
    first, arcs = np.zeros(count + 1, np.int64), np.empty(len(final_scores), np.int64)
    ends, totals = np.full(count, -1, np.int64), np.full(count, -np.inf)
    fewest = np.empty(count, np.int64)
    for lattice in range(count):
        reference = references[first_word[lattice] : first_word[lattice + 1]]
        start, last = graph.first_node[lattice], len(reference)
        shape = (graph.first_node[lattice + 1] - start, last + 1)
        errors, scores = np.full(shape, _UNREACHED, np.int32), np.full(shape, -np.inf)
        moves = np.full(shape, _DELETION, np.int64)
        arc = graph.first_arc[lattice + 1] - 1
        for node in range(shape[0] - 1, -1, -1):
            if final_scores[start + node] > -np.inf:
                errors[node, last], scores[node, last] = 0, final_scores[start + node]
            while arc >= 0 and graph.source[arc] == start + node:
                target, word = graph.target[arc] - start, words[arc]
                for taken in range(1 + (word != EPSILON)):
                    for j in range(last + 1 - taken):
                        wrong = word != (reference[j] if taken else EPSILON)
                        cost = errors[target, j + taken] + wrong
                        score = scores[target, j + taken] + arc_scores[arc]
                        if (cost, -score) <= (errors[node, j], -scores[node, j]):
                            errors[node, j], scores[node, j] = cost, score
                            moves[node, j] = 2 * arc + taken
                arc -= 1
            for j in range(last - 1, -1, -1):
                cost, score = errors[node, j + 1] + 1, scores[node, j + 1]
                if (cost, -score) < (errors[node, j], -scores[node, j]):
                    errors[node, j], scores[node, j], moves[node, j] = cost, score, _DELETION
        first[lattice + 1], fewest[lattice] = first[lattice], last
        if shape[0]:
            node = j = 0
            while j < last or moves[node, j] != _DELETION:
                move = moves[node, j]
                j += move & 1
                if move != _DELETION:
                    arcs[first[lattice + 1]], node = move >> 1, graph.target[move >> 1] - start
                    first[lattice + 1] += 1
            ends[lattice], totals[lattice] = start + node, scores[0, 0]
            fewest[lattice] = errors[0, 0]
    return first, arcs[: first[-1]], ends, totals, fewest
