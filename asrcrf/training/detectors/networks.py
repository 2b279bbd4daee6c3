"""Train MLPs with torch."""

import logging
import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from asrcrf import curves
from asrcrf.errors import InputError
from asrcrf.models.detectors import Affine
from asrcrf.tensors import one_thread, placed, plain, precision
from asrcrf.training.detectors.batches import TrainingFrames, shuffled_parts
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.torch_steps import AdamW, resumable_epochs, rise_and_fall, side_by_side

log = logging.getLogger(__name__)

_LEAST_STEPS = 200  # However little speech there is, fewer steps leave the weights random.
_WARM_UP = 0.05
_REPORTS, _CURVE_POINTS = 10, 2000


class Bank:
    """MLPs with the same input and hidden sizes, trained as one batch of products.

    `targets[label, member]` is the output that a member should give on a frame with that label,
    out of its `sizes[member]`.
    """

    def __init__(
        self,
        width: int,
        hidden: Sequence[int],
        sizes: Sequence[int],
        targets: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self._sizes, self._targets = sizes, targets
        self.parameters: list[torch.Tensor] = []
        for inputs, outputs in pairwise([width, *hidden, max(sizes)]):
            weights = random.uniform(-1, 1, (len(sizes), outputs, inputs)) / math.sqrt(inputs)
            biases = np.zeros((len(sizes), outputs, 1))
            self.parameters += [placed(each, torch.float32) for each in (weights, biases)]
        for parameter in self.parameters:
            parameter.requires_grad_()
        absent = np.arange(max(sizes))[:, None] >= np.array(sizes)[:, None, None]
        self._padding = placed(np.where(absent, -np.inf, 0), torch.float32)

    def loss(
        self, parameters: Sequence[torch.Tensor], stacks: torch.Tensor, labels: np.ndarray
    ) -> torch.Tensor:
        """The summed cross-entropy, at a copy of `self.parameters` in the precision of `stacks`."""
        (weights, biases), *layers = zip(parameters[::2], parameters[1::2], strict=True)
        # The members share their input, so their first layers are one wide product.
        first = torch.addmm(biases.flatten(0, 1), weights.flatten(0, 1), stacks.T)
        activity = first.view(len(weights), -1, len(stacks))
        for weights, biases in layers:
            activity = torch.baddbmm(biases, weights, functional.silu(activity))
        targets = placed(self._targets[labels].T)
        return functional.cross_entropy(activity.float() + self._padding, targets, reduction="sum")

    def members(self) -> Iterator[tuple[Affine, ...]]:
        arrays = [plain(parameter) for parameter in self.parameters]
        for member, size in enumerate(self._sizes):
            *hidden, (weights, biases) = (
                (weights[member].T, biases[member, :, 0])
                for weights, biases in zip(arrays[::2], arrays[1::2], strict=True)
            )
            layers = [*hidden, (weights[:, :size], biases[:size])]
            yield tuple(Affine.checked(*layer) for layer in layers)


def train_banks(
    banks: Sequence[Bank],
    frames: TrainingFrames,
    settings: DetectorSettings,
    random: np.random.Generator,
) -> None:
    """AdamW, with a step that rises briefly and then falls in a straight line to zero."""
    steps = max(_LEAST_STEPS, round(settings.epochs * len(frames) / settings.batch_frames))
    adam = AdamW([each for bank in banks for each in bank.parameters], settings.weight_decay)
    # A resumed training draws the earlier batches again, which spares checkpoints the order.
    batches = enumerate(shuffled_parts(len(frames), settings.batch_frames, deepcopy(random)))
    losses = np.zeros(steps)

    def take_step(step: int) -> None:
        parts = next(batch for number, batch in batches if number == step)
        copies = [
            [each.detach().to(precision()).requires_grad_() for each in bank.parameters]
            for bank in banks
        ]
        measure = partial(_measure, banks, copies, frames)
        values, *gradients = zip(*side_by_side(measure, parts), strict=True)
        losses[step] = sum(values) / settings.batch_frames
        if not math.isfinite(losses[step]):
            raise InputError("the detectors' training diverged; lower learning-rate")
        rate = settings.learning_rate * rise_and_fall((step + 0.5) / steps, _WARM_UP)
        adam.step((sum(rest, first) for first, *rest in gradients), rate)

    epochs = np.array_split(np.arange(steps), math.ceil(settings.epochs))
    with one_thread():
        for epoch in resumable_epochs(
            len(epochs), losses, adam.state, random, "training detectors"
        ):
            for step in epochs[epoch].tolist():
                take_step(step)
    for run in np.array_split(np.arange(steps), min(steps, _CURVE_POINTS)):
        curves.record("loss a frame", losses[run].mean(), "batch", run[-1] + 1)
    for number, stretch in enumerate(np.array_split(losses, _REPORTS), 1):
        log.info("%d%% of %d steps: loss %.4f", 100 * number // _REPORTS, steps, stretch.mean())


def _measure(
    banks: Sequence[Bank],
    copies: Sequence[Sequence[torch.Tensor]],
    frames: TrainingFrames,
    part: tuple[np.ndarray, int],
) -> tuple:
    """The loss of part of a batch, and then its gradient for each parameter."""
    stacks, labels = frames.draw(*part)
    inputs = placed(stacks, precision())
    losses = [bank.loss(copy, inputs, labels) for bank, copy in zip(banks, copies, strict=True)]
    gradients = torch.autograd.grad(losses, [each for copy in copies for each in copy])
    return sum(loss.item() for loss in losses), *gradients
