"""Mini-batch training on threads, with the same result however many there are."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Protocol

import numpy as np

from asrcrf import curves
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.spool import Lookup
from asrcrf.training.checkpoints import resumable
from asrcrf.training.examples import Example, Examples, even_parts
from asrcrf.training.optimisers.adam import Adam

log = logging.getLogger(__name__)

_PARTS = 4  # Of a batch: the most threads that it can keep busy.
_EPOCHS, _EPOCHS_FRAMES = 12, 450_000
_FULL_STEPS = 1500


@dataclass(frozen=True)
class BatchSchedule:
    epochs: Annotated[
        int | None,
        Option("passes over the speech, or iterations of L-BFGS; by default up to 12", 0),
    ] = None
    learning_rate: Annotated[float, Option("Adam's step, if it takes up to 1,500 in all", 0, 1)] = (
        0.02
    )
    batch_frames: Annotated[int, Option("frames in each of Adam's steps", 1)] = 4000
    l2: Annotated[float, Option("penalty on the squared distance from the start", 0)] = 0.0
    seed: Annotated[int, Option("for the order of utterances and other chance", 0)] = 0

    def passes(self, frames: int = 1) -> int:
        """A pass over more speech takes more steps. Four times as much gets half as many passes."""
        if self.epochs is not None:
            return self.epochs
        return math.ceil(_EPOCHS * math.sqrt(min(1, _EPOCHS_FRAMES / frames)))


class BatchObjective(Protocol):
    """A loss that is a sum over examples, as a function of `size` offsets from a start."""

    size: int

    def model(self, offsets: np.ndarray) -> AcousticModel: ...

    def measure(
        self, model: AcousticModel, examples: Sequence[Example], seed: int = 0
    ) -> tuple[Any, ...]:
        """The loss, then whatever `gradient` takes. All of it adds up over examples."""

    @property
    def gradient(self) -> Callable[..., np.ndarray]:
        """`gradient(offsets, *sums)`."""


def minimise_by_batches(
    objective: BatchObjective,
    examples: Examples,
    perturbed: Sequence[Mapping[str, np.ndarray]],
    schedule: BatchSchedule,
) -> np.ndarray:
    """Return Adam's averaged offsets.

    The step for one batch is taken while the next is being measured. Gradients are thus one step
    old, which momentum hides, and no thread waits for the update.
    """
    random = np.random.default_rng(schedule.seed)
    frames = examples.total_frames
    steps = schedule.passes(frames) * frames / schedule.batch_frames
    # Noise carries the weights as far as the step times the square root of the number of steps.
    rate = schedule.learning_rate * math.sqrt(_FULL_STEPS / max(steps, _FULL_STEPS))
    adam = Adam(np.zeros(objective.size), rate)
    penalty = 2 * schedule.l2 * min(1, schedule.batch_frames / frames)

    def update(measured: list[tuple[Any, ...]]) -> AcousticModel:
        if measured:
            _, *sums = (sum(rest, first) for first, *rest in zip(*measured, strict=True))
            gradient = objective.gradient(adam.weights, *sums)
            adam.step(gradient + penalty * adam.weights if penalty else gradient)
        return objective.model(adam.weights)

    to_measure = adam.weights.copy()  # Where the next epoch's first batch is measured.
    for epoch in resumable(schedule.passes(frames), [to_measure, *adam.state], random):
        measured: list[tuple[Any, ...]] = []
        model, total = objective.model(to_measure), 0.0
        shuffled = _shuffled(examples, perturbed, random)
        for batch in shuffled.pieces(schedule.batch_frames):
            jobs: list[Callable[[], Any]] = [
                partial(objective.measure, model, part, int(random.integers(1 << 62)))
                for part in even_parts(list(shuffled[batch]), _PARTS)
            ]
            jobs.append(partial(update, measured))
            *measured, model = map_in_order(lambda job: job(), jobs)
            total += sum(loss for loss, *_ in measured)
        to_measure[:] = adam.weights
        update(measured)
        log.info("epoch %d: loss %.4f a frame", epoch + 1, total / frames)
        curves.record("loss a frame", total / frames, "epoch", epoch + 1)
    return adam.average


def _shuffled(
    examples: Examples,
    perturbed: Sequence[Mapping[str, np.ndarray]],
    random: np.random.Generator,
) -> Examples:
    """In a random order, each with a random version of its frames."""
    versions = [examples.frames, *perturbed]
    drawn = random.integers(len(versions), size=len(examples))
    shuffled = examples.at(random.permutation(len(examples)))
    chosen = dict(zip(shuffled.ids, drawn.tolist(), strict=True))
    return replace(shuffled, frames=Lookup(chosen, lambda key: versions[chosen[key]][key]))
