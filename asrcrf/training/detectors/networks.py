"""Train MLPs with torch, with the same result on any number of threads.

Torch itself keeps to one thread. A batch is cut into fixed parts, whose gradients are found side
by side and summed in order.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch.nn import functional

from asrcrf import curves
from asrcrf.errors import InputError
from asrcrf.models.detectors import Affine
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.training.detectors.batches import TrainingFrames
from asrcrf.training.detectors.settings import DetectorSettings

log = logging.getLogger(__name__)

_PART_FRAMES = 512  # Smaller products waste the processor.
_LEAST_STEPS = 200  # However little speech there is, fewer steps leave the weights random.
_WARM_UP = 0.05
_REPORTS = 10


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
            self.parameters += [torch.tensor(weights).float(), torch.zeros(len(sizes), outputs, 1)]
        for parameter in self.parameters:
            parameter.requires_grad_()
        absent = np.arange(max(sizes))[:, None] >= np.array(sizes)[:, None, None]
        self._padding = torch.tensor(np.where(absent, -np.inf, 0)).float()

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
        targets = torch.from_numpy(self._targets[labels].T)
        return functional.cross_entropy(activity.float() + self._padding, targets, reduction="sum")

    def members(self) -> Iterator[tuple[Affine, ...]]:
        arrays = [parameter.detach().numpy() for parameter in self.parameters]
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
    parameters = [parameter for bank in banks for parameter in bank.parameters]
    optimizer = torch.optim.AdamW(
        parameters, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
    )
    # Without instructions of its own, bfloat16 is emulated and slower than float32.
    precision = torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32
    batches = _shuffled(len(frames), settings.batch_frames, random)
    losses = []
    with _one_thread():
        for step in track(range(steps), "training detectors", steps):
            parts = np.array_split(next(batches), math.ceil(settings.batch_frames / _PART_FRAMES))
            seeds = random.integers(1 << 62, size=len(parts))
            copies = [
                [each.detach().to(precision).requires_grad_() for each in bank.parameters]
                for bank in banks
            ]
            measure = partial(_measure, banks, copies, frames)
            values, *gradients = zip(
                *map_in_order(measure, zip(parts, seeds, strict=True)), strict=True
            )
            losses.append(sum(values) / settings.batch_frames)
            if not math.isfinite(losses[-1]):
                raise InputError("the detectors' training diverged; lower learning-rate")
            curves.record("loss a frame", losses[-1], "batch", step + 1)
            for parameter, (first, *rest) in zip(parameters, gradients, strict=True):
                parameter.grad = sum(rest, first).float()
            done = (step + 0.5) / steps
            share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            optimizer.param_groups[0]["lr"] = settings.learning_rate * share
            optimizer.step()
    for number, stretch in enumerate(np.array_split(losses, _REPORTS), 1):
        log.info("%d%% of %d steps: loss %.4f", 100 * number // _REPORTS, steps, stretch.mean())


def _measure(
    banks: Sequence[Bank],
    copies: Sequence[Sequence[torch.Tensor]],
    frames: TrainingFrames,
    part: tuple[np.ndarray, int],
) -> tuple:
    """The loss of part of a batch, and then its gradient for each parameter."""
    torch.get_num_threads()  # On a new thread, this is what applies the limit to OpenMP.
    stacks, labels = frames.draw(*part)
    inputs = torch.from_numpy(stacks).to(copies[0][0].dtype)
    losses = [bank.loss(copy, inputs, labels) for bank, copy in zip(banks, copies, strict=True)]
    gradients = torch.autograd.grad(losses, [each for copy in copies for each in copy])
    return sum(loss.item() for loss in losses), *gradients


def _shuffled(frames: int, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of `size` frame numbers, each frame once in an epoch."""
    waiting = np.empty(0, np.int64)
    while True:
        while len(waiting) < size:
            waiting = np.append(waiting, random.permutation(frames))
        yield waiting[:size]
        waiting = waiting[size:]


@contextmanager
def _one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
