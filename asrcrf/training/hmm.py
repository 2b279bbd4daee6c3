"""Maximum-likelihood training of a GMM-HMM from a flat start.

Baum-Welch passes first place one Gaussian in each state. Each later round aligns the speech, splits
components, and takes several EM steps on that alignment. Those steps cost little, since a frame
then meets only its own state's components. A small model trains on a sample of the speech.
"""

import logging
import math
from dataclasses import dataclass, replace
from typing import Annotated, cast

import numpy as np

from asrcrf import curves
from asrcrf.data.tables import itemize
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.options import Option
from asrcrf.progress import track
from asrcrf.search.forward_backward import forward_backward
from asrcrf.training.aligned import Columns, grow, realign, refit, tally
from asrcrf.training.examples import Examples, spans
from asrcrf.training.mixtures import FEWEST_FRAMES, reestimate

log = logging.getLogger(__name__)

_FRAMES_PER_GAUSSIAN, _MOST_PER_STATE = 140, 32
_SAMPLE_PER_GAUSSIAN, _SMALLEST_SAMPLE = 250, 80_000
_BAUM_WELCH_BEAM = 150.0
_LEAST_POSTERIOR = 0.01
_FLAT_START_FRAMES, _LONG_FRAMES = 4_000, 12_000


@dataclass(frozen=True)
class HmmSchedule:
    gaussians: Annotated[
        int | None, Option("Gaussians in all; by default one for 140 frames, up to 32 a state", 1)
    ] = None
    flat_passes: Annotated[int, Option("Baum-Welch passes with one Gaussian a state", 1)] = 8
    rounds: Annotated[int, Option("rounds of aligning; all but the last two also split", 3)] = 14
    steps: Annotated[int, Option("EM steps on each alignment", 1)] = 3
    variance_smoothing: Annotated[
        float, Option("frames' worth of its state's variance that each Gaussian gets", 0)
    ] = 20.0
    seed: Annotated[int, Option("for sampling and splitting", 0)] = 0


def train_hmm(model: AcousticModel, examples: Examples, schedule: HmmSchedule) -> AcousticModel:
    """Train `model`, whose scorer has one Gaussian a column."""
    short = _short(examples)
    _report_long_utterances(short)
    random = np.random.default_rng(schedule.seed)
    frames, states = examples.total_frames, model.hmms.columns
    goal = schedule.gaussians or min(frames // _FRAMES_PER_GAUSSIAN, _MOST_PER_STATE * states)

    for _ in track(range(schedule.flat_passes), "flat start", schedule.flat_passes):
        model = _baum_welch(model, _sample(short, states, random))
    for done in track(range(schedule.rounds), "growing mixtures", schedule.rounds):
        components = round(states * (goal / states) ** min(1, (done + 1) / (schedule.rounds - 2)))
        chosen = _sample(examples, components, random) if done < schedule.rounds - 2 else examples
        alignment = realign(model, chosen)
        model = replace(model, transitions=alignment.transition_weights())
        columns = alignment.columns
        gaussians = grow(cast(Gaussians, model.scorer), columns, components, random)
        for _ in range(schedule.steps):
            gaussians = refit(gaussians, chosen, columns, schedule.variance_smoothing)
        model = replace(model, scorer=gaussians)

    _report_starved_phones(model, columns)
    return replace(model, phone_bigram=alignment.phone_bigram())


def _sample(examples: Examples, components: int, random: np.random.Generator) -> Examples:
    wanted = max(_SMALLEST_SAMPLE, _SAMPLE_PER_GAUSSIAN * components)
    count = math.ceil(len(examples) * wanted / examples.total_frames)
    return examples.at(np.sort(random.permutation(len(examples))[:count]))


def _short(examples: Examples) -> Examples:
    """A flat model cannot prune, which makes a long utterance cost the square of its length."""
    limit = max(_FLAT_START_FRAMES, np.median(examples.lengths).item())
    return examples.at(np.flatnonzero(examples.lengths <= limit))


def _baum_welch(model: AcousticModel, examples: Examples) -> AcousticModel:
    gaussians, transitions = cast(Gaussians, model.scorer), model.transitions

    def expect(piece: Examples) -> tuple[float, np.ndarray, np.ndarray]:
        expanded = gaussians.expand(piece.joined(piece.frames))
        scores = gaussians.score_expanded(expanded)
        total, counts, posteriors = 0.0, np.zeros(len(transitions)), np.empty_like(scores)
        for key, span in zip(piece.ids, spans(piece.lengths), strict=True):
            graph = piece.graphs[key]
            paths = forward_backward(
                graph, graph.weigh(transitions), scores[span], _BAUM_WELCH_BEAM
            )
            total += paths.total
            graph.tally(paths.arcs, counts)
            posteriors[span] = paths.columns
        return (
            total,
            counts,
            gaussians.statistics(expanded, Shares.above(_LEAST_POSTERIOR, posteriors)),
        )

    total, counts, statistics = examples.sum(expect)
    frames = examples.total_frames
    log.info("Baum-Welch on %d frames: log-likelihood %.3f a frame", frames, total / frames)
    curves.record("log-likelihood a frame", total / frames, "Baum-Welch pass")
    return replace(
        model,
        scorer=reestimate(gaussians, statistics),
        transitions=model.hmms.normalise(counts + 1),
    )


def _report_long_utterances(examples: Examples) -> None:
    if long := examples.at(np.flatnonzero(examples.lengths > _LONG_FRAMES)).ids:
        heading = (
            "a flat start takes time and memory by the square of an utterance's length; "
            "if it is slow, cut these with a `segments` file"
        )
        log.warning("%s", itemize(heading, long, 5))


def _report_starved_phones(model: AcousticModel, columns: Columns) -> None:
    counts = tally(columns, model.hmms.columns)
    if len(starved := np.unique(model.hmms.column_phone[counts < FEWEST_FRAMES])):
        names = " ".join(model.hmms.phones[phone] for phone in starved)
        log.warning("these phones have too little speech to train all their states: %s", names)
