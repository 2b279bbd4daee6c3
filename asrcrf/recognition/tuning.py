"""Choose the acoustic scale and the word bonus that make the fewest errors on a dev set.

Decoding at every point of a fine grid would be slow. But a path's score is linear in both numbers,
so the paths that a few decodes have found predict the errors everywhere. The most promising point
is decoded next, until it is one that has been decoded already.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from asrcrf.data.shards import Features
from asrcrf.metrics.edits import count_errors
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.parallel import map_in_order, runs_of
from asrcrf.progress import track
from asrcrf.recognition.hearing import calibrated
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.arcs import NONE

log = logging.getLogger(__name__)

_SCALE_FACTORS = 2.0 ** (np.arange(-12, 13) / 4)
_BONUSES = np.arange(-16, 17) / 2
_CENTRE = len(_SCALE_FACTORS) // 2, len(_BONUSES) // 2
_FIRST_POINTS = [
    (_CENTRE[0] + up, _CENTRE[1] + on) for up, on in ((-3, 0), (0, 5), (3, 0), (0, -3))
]
_MOST_ROUNDS = 10
_PIECE_UTTERANCES = 4  # Finer than shards, since a dev set may have only a few of those.


class _Candidate(NamedTuple):
    acoustic: float
    language: float
    words: int
    errors: int


def tune(
    recognizer: Recognizer,
    features: Features,
    references: Mapping[str, Sequence[str]],
    normalisation: Normalisation,
) -> Recognizer:
    references = normalisation.apply_to_all(references)
    if not _count_recognisable(recognizer, references, normalisation):
        log.warning("dev has no word that can be recognised, so the search is left untuned")
        return recognizer
    scales = recognizer.model.acoustic_scale * _SCALE_FACTORS

    def at(point: tuple[int, int]) -> Recognizer:
        scale, bonus = float(scales[point[0]]), float(_BONUSES[point[1]])
        search = replace(recognizer.search, acoustic_scale=scale, word_bonus=bonus)
        return replace(recognizer, search=search)

    def decode(trials: list[Recognizer], keys: Sequence[str]) -> dict[str, list[_Candidate]]:
        found = {}
        for key in keys:
            scores = recognizer.model.scorer.scores(features[key])
            found[key] = [
                _candidate(each, scores, references[key], normalisation) for each in trials
            ]
        return found

    pools: dict[str, list[_Candidate]] = {key: [] for key in features}
    decoded: list[tuple[int, int]] = []
    points, pieces = _FIRST_POINTS, runs_of(_PIECE_UTTERANCES, features.ids)
    for _ in track(range(_MOST_ROUNDS), "tuning"):
        for found in map_in_order(partial(decode, [*map(at, points)]), pieces):
            for key, candidates in found.items():
                pools[key] += candidates
        decoded += points
        measured = np.sum([[each.errors for each in pool] for pool in pools.values()], axis=0)
        errors = reduce(add, (_predicted_errors(np.array(pool), scales) for pool in pools.values()))
        errors[tuple(np.transpose(decoded))] = measured
        merit = _steadied(errors)
        best = divmod(int(merit.argmin()), len(_BONUSES))
        if best in decoded:
            break
        points = [best]

    for point, count in zip(decoded, measured, strict=True):
        log.info("scale %.4f, bonus %.1f: %d errors", scales[point[0]], _BONUSES[point[1]], count)
    tuned = at(min(decoded, key=lambda point: merit[point]))
    log.info("chose %s", tuned.search)
    return calibrated(tuned, features, references, normalisation)


def _count_recognisable(
    recognizer: Recognizer, references: Mapping[str, Sequence[str]], rules: Normalisation
) -> int:
    """Count the reference tokens that the graph can write, and warn of the others."""
    written = np.setdiff1d(recognizer.graph.arcs["word"], NONE)
    known = set(rules.apply([recognizer.words[word] for word in written.tolist()]))
    tokens = [token for words in references.values() for token in words]
    unknown = Counter(token for token in tokens if token not in known)
    if unknown:
        log.warning(
            "%d of %d dev words (%.1f%%) cannot be recognised, as %s lacks them: %s",
            *(unknown.total(), len(tokens), 100 * unknown.total() / len(tokens)),
            "the lexicon or the LM" if recognizer.language else "the model",
            " ".join(token for token, _ in unknown.most_common(20)),
        )
    return len(tokens) - unknown.total()


def _candidate(
    recognizer: Recognizer, scores: np.ndarray, reference: Sequence[str], rules: Normalisation
) -> _Candidate:
    path, search = recognizer.best_path(scores), recognizer.search
    words, features = recognizer.words_along(path), path.arcs["feature"]
    pairs = recognizer.model.phone_bigram.ravel()[features[features != NONE]]
    language = path.arcs["weight"].sum() + pairs.sum()
    acoustic = (path.score - language - search.word_bonus * len(words)) / search.acoustic_scale
    return _Candidate(acoustic, language, len(words), count_errors(reference, rules.apply(words)))


def _predicted_errors(pool: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(scales, bonuses): the errors of the candidate that scores best at each point."""
    acoustic, language, words, errors = pool.T
    totals = scales[:, None, None] * acoustic + language + _BONUSES[:, None] * words
    return errors[totals.argmax(axis=2)]


def _steadied(errors: np.ndarray) -> np.ndarray:
    """Prefer a point with good neighbours to a lucky one, and on a plateau, a central one."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, 1, "edge"), (3, 3))
    rows, columns = np.indices(errors.shape)
    distance = np.hypot(rows - _CENTRE[0], columns - _CENTRE[1])
    return errors + windows.mean(axis=(2, 3)) + 0.05 * distance
