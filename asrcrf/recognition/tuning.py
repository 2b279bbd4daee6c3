"""Choose the acoustic scale and the word bonus that make the fewest errors on a dev set.

Decoding at every point of a fine grid would be slow. But a path's score is linear in both numbers,
so the paths that a few decodes have found predict the errors everywhere. The most promising point
is decoded next, until it is one that has been decoded already. The first paths only point the way,
so a narrow search finds them.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from asrcrf.data.shards import Features
from asrcrf.metrics.edits import count_errors
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.models.acoustic import Scorer
from asrcrf.parallel import map_shards, runs_of
from asrcrf.progress import track
from asrcrf.recognition.hearing import calibrated
from asrcrf.recognition.recognizer import Recognizer, Search
from asrcrf.search.arcs import NONE
from asrcrf.spool import spooled

log = logging.getLogger(__name__)

_SCALE_FACTORS = 2.0 ** (np.arange(-12, 13) / 4)
_BONUSES = np.arange(-16, 17) / 2
_CENTRE = len(_SCALE_FACTORS) // 2, len(_BONUSES) // 2
_FIRST_POINTS = [
    (_CENTRE[0] + up, _CENTRE[1] + on) for up, on in ((-3, 0), (0, 5), (3, 0), (0, -3))
]
_MOST_ROUNDS = 10
_FIRST_SHARE = 1 / 8  # Of the active states.
_KEPT_SCORES = 1 << 26  # So many are computed only once, into 256 MB of spool.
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
    scores_of = _remembered_scores(recognizer.model.scorer, features)

    def at(point: tuple[int, int], share: float = 1.0) -> Recognizer:
        scale, bonus = float(scales[point[0]]), float(_BONUSES[point[1]])
        beam, states = recognizer.search.beam, math.ceil(share * recognizer.search.max_active)
        return replace(recognizer, search=Search(scale, bonus, beam, states))

    def decode(trials: list[Recognizer], keys: Sequence[str]) -> dict[str, list[_Candidate]]:
        found = {}
        for key in keys:
            scores = scores_of(key)
            found[key] = [
                _candidate(each, scores, references[key], normalisation) for each in trials
            ]
        return found

    pools: dict[str, list[_Candidate]] = {key: [] for key in features}
    decoded: list[tuple[int, int]] = []
    trials = [at(point, _FIRST_SHARE) for point in _FIRST_POINTS]
    pieces = runs_of(_PIECE_UTTERANCES, features.ids)
    for _ in track(range(_MOST_ROUNDS), "tuning"):
        for found in map_shards(partial(decode, trials), pieces):
            for key, candidates in found.items():
                pools[key] += candidates
        counts = np.sum([[each.errors for each in pool] for pool in pools.values()], axis=0)
        measured = dict(zip(decoded, counts[len(_FIRST_POINTS) :], strict=False))
        errors = reduce(add, (_predicted_errors(np.array(pool), scales) for pool in pools.values()))
        for point, count in measured.items():
            errors[point] = count
        merit = _steadied(errors)
        best = divmod(int(merit.argmin()), len(_BONUSES))
        if best in decoded:
            break
        decoded, trials = [*decoded, best], [at(best)]

    for point, count in measured.items():
        log.info("scale %.4f, bonus %.1f: %d errors", scales[point[0]], _BONUSES[point[1]], count)
    tuned = at(min(measured, key=lambda point: merit[point]))
    log.info("chose %s", tuned.search)
    return calibrated(tuned, features, references, normalisation)


def _remembered_scores(scorer: Scorer, features: Features) -> Callable[[str], np.ndarray]:
    totals = accumulate(frames * scorer.columns for frames in features.lengths.values())
    ids = [
        key for key, total in zip(features.lengths, totals, strict=True) if total <= _KEPT_SCORES
    ]

    def scores_of(key: str) -> np.ndarray:
        return scorer.scores(features[key])

    kept = spooled(ids, map_shards(scores_of, ids))
    return lambda key: kept[key] if key in kept else scores_of(key)


def _count_recognisable(
    recognizer: Recognizer, references: Mapping[str, Sequence[str]], rules: Normalisation
) -> int:
    """Count the reference tokens that the graph can write, and warn of the others."""
    labels = recognizer.graph.arcs["word"]
    written = np.unique(labels[labels != NONE])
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
