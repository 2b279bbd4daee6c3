"""A recogniser's best words with their confidences, and the calibration of those on dev."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from asrcrf.metrics.normalisation import Normalisation
from asrcrf.parallel import map_in_order
from asrcrf.recognition.confidence import LATTICE_BEAM, Calibration
from asrcrf.recognition.heard import Heard, Tier, means_over
from asrcrf.recognition.lattices import path_and_lattice
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.paths import Spans, phone_spans, word_spans

log = logging.getLogger(__name__)

_ENOUGH_WORDS = 2000


def hear(recognizer: Recognizer, frames: np.ndarray) -> Heard:
    if recognizer.has_imported_graph:  # It gives no lattices, and so no confidences.
        recognizer.require_word_times()
        path = recognizer.best_path(recognizer.model.scorer.scores(frames)).arcs
        return _heard_along(recognizer, path, len(frames))
    heard, clues = _with_clues(recognizer, frames)
    confidences = recognizer.calibration.confidences(heard.words.labels, clues)
    return heard._replace(words=heard.words._replace(confidences=confidences))


def calibrated(
    recognizer: Recognizer,
    features: Mapping[str, np.ndarray],
    references: Mapping[str, Sequence[str]],
    rules: Normalisation,
) -> Recognizer:
    """Fit the confidences to a sample of dev, whose `references` have been through `rules`."""
    ids = sorted(features)
    shuffled = [ids[place] for place in np.random.default_rng(0).permutation(len(ids))]
    before = accumulate((len(references[key]) for key in shuffled), initial=0)
    keys = [key for key, words in zip(shuffled, before, strict=False) if words < _ENOUGH_WORDS]
    usual = replace(recognizer, calibration=Calibration.under(rules, recognizer.words))
    found = list(map_in_order(lambda key: _with_clues(usual, features[key]), keys))
    calibration = usual.calibration.fitted(
        [clues for _, clues in found],
        [heard.words.labels for heard, _ in found],
        [references[key] for key in keys],
    )
    log.info("confidences have the weights %s", calibration.weights)
    return replace(recognizer, calibration=calibration)


def _heard_along(recognizer: Recognizer, path: np.ndarray, frames: int) -> Heard:
    graph, hmms = recognizer.graph, recognizer.model.hmms
    words, phones = word_spans(graph, path), phone_spans(graph, hmms, path)
    return Heard(Tier(words, recognizer.words), Tier(phones, hmms.phones), frames)


def _with_clues(recognizer: Recognizer, frames: np.ndarray) -> tuple[Heard, np.ndarray]:
    scores = recognizer.model.scorer.scores(frames)
    (_, path, _), lattice = path_and_lattice(recognizer, scores, LATTICE_BEAM)
    heard = _heard_along(recognizer, path, len(frames))
    words, phones = heard.words.spans, heard.phones.spans
    read = recognizer.graph.columns_along(path)
    shortfall = scores.max(axis=1)[: len(read)] - scores[np.arange(len(read)), read]
    # Each word's phones, as spans of phone numbers.
    own = Spans(words.unit, *np.searchsorted(phones.start, [words.start, words.end]))
    misfit = recognizer.search.acoustic_scale * means_over(own, means_over(phones, shortfall))
    clues = recognizer.calibration.clues(heard.words, lattice, own.end - own.start, misfit)
    return heard, clues
