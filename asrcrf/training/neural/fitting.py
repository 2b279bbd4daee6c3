"""The training loop of the neural CRF."""

import logging
import math

import numpy as np

from asrcrf import curves
from asrcrf.tensors import one_thread, placed, plain, precision
from asrcrf.training.examples import Examples, even_parts
from asrcrf.training.neural.batches import shuffled_batches
from asrcrf.training.neural.muon import Muon
from asrcrf.training.neural.objective import Objective
from asrcrf.training.torch_steps import AdamW, resumable_epochs, rise_and_fall, side_by_side

log = logging.getLogger(__name__)

_PART_FRAMES = 600  # Smaller products waste the processor.
_WARM_UP = 0.08
_ADAM_SHARE = 0.6  # Of the learning rate.


def fit_network(
    objective: Objective,
    start: dict[str, np.ndarray],
    examples: Examples,
    epochs: int,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Muon moves the wide inner matrices, and AdamW the rest. The step falls to zero."""
    schedule = objective.schedule
    weights = {name: placed(array.copy()) for name, array in start.items()}
    inner = [
        name for name in weights if name.startswith(("input.", "block")) and start[name].ndim > 1
    ]
    outer = [name for name in weights if name not in inner]
    muon = Muon([weights[name] for name in inner], schedule.weight_decay)
    adam = AdamW([weights[name] for name in outer], schedule.weight_decay)

    def take_step(batch: Examples, done: float) -> np.ndarray:
        parts = even_parts(batch, math.ceil(schedule.batch_frames / _PART_FRAMES))
        seeds = random.integers(1 << 62, size=len(parts))
        copies = {
            name: each.detach().to(precision()).requires_grad_() for name, each in weights.items()
        }
        measured = side_by_side(
            lambda part: objective.measure(copies, *part), zip(parts, seeds, strict=True)
        )
        sums, gradients = zip(*measured, strict=True)
        summed = {
            name: sum(rest, first) for name, first, *rest in zip(weights, *gradients, strict=True)
        }
        rate = schedule.learning_rate * rise_and_fall(done, _WARM_UP)
        muon.step([summed[name] for name in inner], rate)
        adam.step([summed[name] for name in outer], _ADAM_SHARE * rate)
        return np.sum(sums, axis=0)

    totals = np.zeros((epochs, 3))  # The sums that `measure` gives.
    with one_thread():
        for epoch in resumable_epochs(epochs, totals, [*muon.state, *adam.state], random):
            batches = shuffled_batches(examples, schedule.batch_frames, random)
            for number, batch in enumerate(batches):
                done = (epoch + (number + 0.5) / len(batches)) / epochs
                totals[epoch] += take_step(batch, done)
            losses = totals[epoch, 1:] / totals[epoch, 0]
            log.info("epoch %d of %d: loss %.4f a frame, side %.4f", epoch + 1, epochs, *losses)
    for number, (frames, crf, phones) in enumerate(totals, 1):
        curves.record("loss a frame", crf / frames, "epoch", number)
        curves.record("phone detector's loss a frame", phones / frames, "epoch", number)
    return {name: plain(each) for name, each in objective.with_pairs_completed(weights).items()}
