"""What all training with torch shares, so that it gives one result on any number of threads.

Torch itself keeps to one thread. A batch is cut into fixed parts, whose gradients are found side
by side and summed in order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from asrcrf.parallel import map_in_order
from asrcrf.tensors import plain
from asrcrf.training.checkpoints import resumable

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def side_by_side(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """`map_in_order` for work in torch, within `asrcrf.tensors.one_thread`."""

    def limited(piece: Piece) -> Result:
        torch.get_num_threads()  # On a new thread, this is what applies the limit to OpenMP.
        return function(piece)

    return list(map_in_order(limited, pieces))


def resumable_epochs(
    epochs: int,
    losses: np.ndarray,
    state: Sequence[torch.Tensor],
    random: np.random.Generator,
    description: str = "training",
) -> Iterator[int]:
    """`resumable` for tensors on any device. A checkpoint does not depend on which."""
    arrays = [plain(tensor) for tensor in state]

    def restore() -> None:
        for tensor, array in zip(state, arrays, strict=True):
            tensor.detach().copy_(torch.from_numpy(array))

    for epoch in resumable(epochs, [losses, *arrays], random, description):
        restore()
        yield epoch
        for tensor, array in zip(state, arrays, strict=True):
            array[...] = plain(tensor)
    restore()  # A checkpoint may have left no epoch to do.


def rise_and_fall(done: float, warm_up: float) -> float:
    """The share of the largest step to take: it peaks when `warm_up` of the training is `done`."""
    return min(done / warm_up, (1 - done) / (1 - warm_up))


class AdamW:
    """Torch's AdamW. `state` is all that it changes."""

    def __init__(self, parameters: Sequence[torch.Tensor], weight_decay: float) -> None:
        self._parameters = parameters
        self._optimizer = torch.optim.AdamW(
            parameters, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True
        )
        self.state: list[torch.Tensor] = []
        for parameter in parameters:
            self._optimizer.state[parameter] = moments = {
                "step": parameter.new_zeros(()),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            self.state += [parameter, *moments.values()]

    def step(self, gradients: Iterable[torch.Tensor], rate: float) -> None:
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient.float().contiguous()  # As the fused step needs.
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
