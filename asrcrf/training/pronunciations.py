"""How often speakers choose each pronunciation of a word."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END
from asrcrf.search.topology import HmmSet


def weigh_variants(lexicon: Lexicon, hmms: HmmSet, paths: Iterable[np.ndarray]) -> Lexicon:
    """Count variants along aligned `paths`, with the lexicon's own probability as a first count.

    A word's commonest variant gets 1, so that words with many variants are at no disadvantage.
    """
    words = tuple(lexicon.entries)
    counts: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for path in paths:
        phones = hmms.phones_entered(path["label"]).tolist()
        begins, ends = (np.flatnonzero(path["marks"] & mark) for mark in (WORD_BEGIN, WORD_END))
        for word, begin, end in zip(path["word"][begins], begins, ends, strict=True):
            spoken = tuple(hmms.phones[phone] for phone in phones[begin:end] if phone != NONE)
            counts[words[word], spoken] += 1

    entries = {}
    for word, variants in lexicon.entries.items():
        weights = [counts[word, variant.phones] + variant.probability for variant in variants]
        entries[word] = tuple(
            replace(variant, probability=weight / max(weights))
            for variant, weight in zip(variants, weights, strict=True)
        )
    return Lexicon(entries)
