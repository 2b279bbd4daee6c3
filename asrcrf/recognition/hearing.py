"""A recogniser's best words with their confidences, and the calibration of those on dev."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.parallel import map_in_order
from asrcrf.recognition.confidence import LATTICE_BEAM, Calibration
from asrcrf.recognition.heard import Heard, Tier, means_over
from asrcrf.recognition.lattices import scaled_lattice
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.search.paths import phone_spans, word_spans

log = logging.getLogger(__name__)

_ENOUGH_WORDS = 2000  # To fit five weights.


def hear(recognizer: Recognizer, frames: np.ndarray) -> Heard:
    if recognizer.has_imported_graph:
        raise InputError(
            "Kaldi's graph writes words apart from their phones, so it gives them no times; "
            "make a graph that does with --lexicon and --lm"
        )
    heard, clues = _with_clues(recognizer, frames)
    confidences = recognizer.calibration.confidences(clues)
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


def _with_clues(recognizer: Recognizer, frames: np.ndarray) -> tuple[Heard, np.ndarray]:
    graph, hmms = recognizer.graph, recognizer.model.hmms
    scores = recognizer.model.scorer.scores(frames)
    path = recognizer.best_path(scores).arcs
    words, phones = word_spans(graph, path), phone_spans(graph, hmms, path)
    heard = Heard(Tier(words, recognizer.words), Tier(phones, hmms.phones), len(frames))
    read = graph.columns_along(path)
    shortfall = scores.max(axis=1)[: len(read)] - scores[np.arange(len(read)), read]
    clues = recognizer.calibration.clues(
        heard.words,
        scaled_lattice(recognizer, scores, LATTICE_BEAM),
        np.searchsorted(phones.start, words.end) - np.searchsorted(phones.start, words.start),
        recognizer.search.acoustic_scale * means_over(words, shortfall),
    )
    return heard, clues
