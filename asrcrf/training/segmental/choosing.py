"""Choose among the candidates by the word errors that they leave in held-out lattices."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from asrcrf.metrics.edits import count_errors
from asrcrf.models.segmental.model import Decoder, Weights, decode
from asrcrf.parallel import map_shards
from asrcrf.search.lattice.oracle import References
from asrcrf.training.segmental.fitting import Problem
from asrcrf.training.segmental.settings import Settings
from asrcrf.training.segmental.spooled import SpooledBatch

log = logging.getLogger(__name__)

ROUNDS = 3  # Of cross-validation, where there is no dev set.


class _Trial(NamedTuple):
    """Held-out batches, and the weights that each candidate reached on other ones."""

    batches: Sequence[SpooledBatch]
    weights: Sequence[Weights]


def choose(
    folds: Sequence[Sequence[SpooledBatch]],
    dev: Sequence[SpooledBatch] | None,
    start: Weights,
    references: References,
    settings: Settings,
) -> tuple[Weights, Decoder]:
    """The weights of the best penalties, fitted to all of `folds`, and then the best decoder."""
    candidates, stopping, rules = settings.candidates, settings.stopping, settings.normalisation
    said = rules.apply_to_all(references)

    def fit(parts: Iterable[Sequence[SpooledBatch]], count: int = len(candidates)) -> list[Weights]:
        return list(Problem([*chain(*parts)]).path(start, candidates[:count], stopping))

    def errors_in(batches: Sequence[SpooledBatch], weights: Weights, decoder: Decoder) -> int:
        parts = map_shards(lambda batch: decode(batch.design, weights, decoder), batches)
        heard = (pair for part in parts for pair in rules.apply_to_all(part).items())
        return sum(count_errors(said[key], words) for key, words in heard)

    def held_out_errors(place: int, decoder: Decoder) -> int:
        errors = sum(errors_in(one.batches, one.weights[place], decoder) for one in trials)
        log.info("%s, %s: %d held-out errors", candidates[place], decoder, errors)
        return errors

    trials = []
    if dev is not None:
        reached = fit(folds)
        if settings.recalibrate:
            problem, pairs = Problem(dev), zip(reached, candidates, strict=True)
            reached = [problem.recalibrated(one, used.margin, stopping) for one, used in pairs]
        trials.append(_Trial(dev, reached))
    elif len(folds) > 1 and len(candidates) * len(settings.decoder) > 1:
        for turn in range(min(ROUNDS, len(folds))):
            rest = (fold for place, fold in enumerate(folds) if place % ROUNDS != turn)
            trials.append(_Trial([*chain(*folds[turn::ROUNDS])], fit(rest)))

    best = min(
        range(len(candidates)), key=lambda place: held_out_errors(place, settings.decoder[0])
    )
    decoder = min(settings.decoder, key=lambda decoder: held_out_errors(best, decoder))
    log.info("chose %s, %s", candidates[best], decoder)
    return (reached[best] if dev is not None else fit(folds, best + 1)[-1]), decoder
