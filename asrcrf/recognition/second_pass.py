"""Confidences and new words for the semi-Markov CRF of a two-pass model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.model import Rescorer
from asrcrf.recognition.confidence import Calibration
from asrcrf.recognition.heard import Tier
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.recognition.vocabulary import extended, with_words
from asrcrf.search.lattice.best import best_paths
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.paths import Spans
from asrcrf.training.segmental.lexicons import lexicons_of


def clues_of(
    calibration: Calibration, words: Tier, lattice: Lattices, lexicon: Lexicon
) -> np.ndarray:
    if lacking := set(words.labels).difference(lexicon.entries):
        raise InputError(f"the CRF's lexicon lacks {min(lacking)}; train it with the first pass's")
    phones = [len(lexicon.entries[word][0].phones) for word in words.labels]
    return calibration.clues(words, lattice, np.array(phones))


def calibration_of(
    rescorer: Rescorer, dev: Evidence, text: Mapping[str, Sequence[str]], rules: Normalisation
) -> Calibration:
    """Fit confidences to the best paths of dev's rescored lattices."""
    lexicon = rescorer.features.lexicon
    usual = Calibration.under(rules, list(lexicon.entries))
    clues, hypotheses, references = [], [], []
    for shard in rescorer.scored(dev):
        for place, key in enumerate(shard.ids):
            lattice = shard.select([place])
            arcs = best_paths(lattice).arcs
            arcs = arcs[lattice.arc_word[arcs] != EPSILON]
            starts = lattice.node_time[lattice.arc_source[arcs]]
            spans = Spans(lattice.arc_word[arcs], starts, starts + lattice.arc_frames[arcs])
            words = Tier(spans, lattice.words)
            clues.append(clues_of(usual, words, lattice, lexicon))
            hypotheses.append(words.labels)
            references.append(rules.apply(text[key]))
    return usual.fitted(clues, hypotheses, references)


def reworded_rescorer(
    rescorer: Rescorer, lexicon: Lexicon, lm: NgramModel | None, detectors: Mapping[str, Recognizer]
) -> Rescorer:
    """Spell new words in each stream's units. A new `lm` replaces all that knew the old domain."""
    features = rescorer.features
    lexicon = extended(features.lexicon, lexicon)
    labels = {
        name: {"": [Token(0, 0, unit) for unit in detector.words]}
        for name, detector in detectors.items()
    }
    streams = lexicons_of(labels, [""], lexicon, {})
    # The CRF was trained on the old words' spellings, so those stay.
    same = {word for word, old in features.lexicon.entries.items() if lexicon.entries[word] == old}
    for name, old in features.streams.items():
        kept = {word: units for word, units in old.lexicon.entries.items() if word in same}
        streams[name] = replace(old, lexicon=Lexicon({**streams[name].lexicon.entries, **kept}))
    added = [word for word in lexicon.entries if word not in features.lexicon.entries]
    lms = {
        name: LatticeLm(lm or with_words(old.model, added)) for name, old in features.lms.items()
    }
    weights = {
        name: weight
        for name, weight in rescorer.weights.items()
        if not (lm and name.startswith("lm-arc "))
    }
    features = replace(features, lexicon=lexicon, streams=streams, lms=lms)
    return replace(rescorer, features=features, weights=weights)
