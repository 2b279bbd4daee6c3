"""What training aims at, and the first pass's own best setting."""

import logging
from dataclasses import replace
from itertools import chain

import numpy as np

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.ctm_store import gathered_ctm
from asrcrf.data.lattice import Lattices
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.search.lattice.best import path_tokens
from asrcrf.search.lattice.oracle import References, grid_errors, oracle_paths, references_for
from asrcrf.search.lattice.scales import Scales

log = logging.getLogger(__name__)

_LM_WEIGHTS = (12, 10, 14, 8, 17, 20, 6, 25, 4, 32, 2, 1, 0.5)  # Ties go to the more usual.
_PENALTIES = (0, 0.5, -0.5, 1, -1, 2, -2, 4)
_MOST_TUNING_ARCS = 1 << 18
_HOPELESS_ERROR_RATE = 0.75


def tune_first_pass(
    lattices: Lattices, references: References, normalisation: Normalisation
) -> Scales:
    """The LM weight and word penalty whose best paths have the fewest errors."""
    stride = 1 + len(lattices.arc_word) // _MOST_TUNING_ARCS
    grid = [
        Scales(acoustic_scale=1 / weight, word_ins_penalty=penalty)
        for penalty in _PENALTIES
        for weight in _LM_WEIGHTS
    ]
    sample = lattices.select(range(0, len(lattices), stride))
    return grid[int(grid_errors(sample, references, grid, normalisation).sum(axis=1).argmin())]


def check_references(lattices: Lattices, text: References, normalisation: Normalisation) -> None:
    """Count the lattices that lack their references, and refuse a set that is nothing like them."""
    references = references_for(lattices, text)
    parts = lattices.map(lambda one: oracle_paths(one, references, normalisation=normalisation)[1])
    errors = np.concatenate(list(parts))
    words = sum(map(len, references.values()))
    if not words or not lattices.arc_word.any():
        raise InputError("there is nothing to train on: the lattices or transcripts hold no words")
    if errors.sum() > _HOPELESS_ERROR_RATE * words:
        raise InputError(
            f"even the lattices' best-matching paths make {errors.sum()} errors in {words} words; "
            "check that the transcripts and words.txt belong to these lattices"
        )
    if errors.any():
        log.warning(
            "%d of %d training lattices lack their reference, so the path with the fewest errors "
            "stands in for it",
            np.count_nonzero(errors),
            len(lattices),
        )
        log.info("they are: %s", " ".join(lattices.ids[place] for place in np.flatnonzero(errors)))


def find_targets(
    lattices: Lattices, references: References, scales: Scales, normalisation: Normalisation
) -> Ctm:
    """The timed words of the best-scoring path among those with the fewest errors."""

    def in_shard(shard: Lattices) -> list[tuple[str, tuple[Token, ...]]]:
        paths = oracle_paths(shard, references, scales, normalisation)[0]
        tokens = path_tokens(replace(shard, word_aligned=True), paths)  # N-best has no times.
        return list(zip(shard.ids, tokens, strict=True))

    return gathered_ctm(chain.from_iterable(lattices.map(in_shard)))


def first_pass_weights(scales: Scales) -> dict[str, float]:
    """The weights under which a semi-Markov CRF ranks paths as `scales` do."""
    return {"acoustic": scales.acoustic_scale, "graph": 1.0, "word": -scales.word_ins_penalty}
