"""The scorers' heavy steps in torch, for a GPU. Import this late.

Each takes and gives numpy arrays, so a model holds no tensor and does not know its device.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn import functional

from asrcrf.models.network import VARIANCE_FLOOR, Network, Operations
from asrcrf.tensors import placed, plain

Tensors = TypeVar("Tensors")

_BLOCK_SCORES = 1 << 25  # Of components, in one product.
_uploaded: WeakKeyDictionary[object, object] = WeakKeyDictionary()


class TorchOperations(Operations):
    def affine(self, layer: str, rows: torch.Tensor) -> torch.Tensor:
        return functional.linear(
            rows, self.weights[f"{layer}.weights"], self.weights[f"{layer}.biases"]
        )

    def with_neighbours(self, rows: torch.Tensor, distance: int) -> torch.Tensor:
        padded = functional.pad(rows, (0, 0, distance, distance))
        return torch.cat([padded[: len(rows)], rows, padded[2 * distance :]], dim=1)

    def standardised(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(rows, rows.shape[1:], eps=VARIANCE_FLOOR)

    def activated(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.silu(rows)

    def pooled(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return functional.relu(first + functional.relu(second - first))

    def picked(self, rows: torch.Tensor, columns: np.ndarray) -> torch.Tensor:
        return rows.gather(1, placed(columns).expand(len(rows), -1))


def network_outputs(network: Network, frames: np.ndarray) -> np.ndarray:
    weights: Mapping[str, torch.Tensor] = _once(
        network, lambda: {name: placed(array) for name, array in network.weights.items()}
    )
    return plain(network.forward(placed(frames), TorchOperations(weights)))


def perceptron_logits(
    owner: object, layers: Sequence[tuple[np.ndarray, np.ndarray]], stacked: np.ndarray
) -> np.ndarray:
    """A layer is weights (inputs, outputs) and biases. SiLUs come between the layers."""
    rows, tensors = placed(stacked), _once(owner, lambda: [[*map(placed, each)] for each in layers])
    for depth, (weights, biases) in enumerate(tensors):
        rows = torch.addmm(biases, functional.silu(rows) if depth else rows, weights)
    return plain(rows)


def mixture_scores(
    owner: object, weights: np.ndarray, first: np.ndarray, expanded: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """(frames, len(columns)) log-sums, where column c has the rows `first[c]:first[c + 1]`.

    Mixtures are padded to one size, so that a block takes one product and one log-sum.
    """

    def padded() -> tuple[torch.Tensor, torch.Tensor]:
        rows = first[:-1, None] + np.arange(np.diff(first).max())
        absent = np.where(rows < first[1:, None], 0, -np.inf).astype(np.float32)
        return placed(weights.take(rows, axis=0, mode="clip")), placed(absent)

    wanted = placed(columns.astype(np.int64))
    table, absent = (each.index_select(0, wanted) for each in _once(owner, padded))
    blocks = [
        functional.linear(block, table.flatten(0, 1), absent.flatten())
        .unflatten(1, absent.shape)
        .logsumexp(2)
        for block in placed(expanded).split(_BLOCK_SCORES // (absent.numel() + 1) + 1)
    ]
    return plain(torch.cat(blocks))


def _once(owner: object, upload: Callable[[], Tensors]) -> Tensors:
    """Weights stay on the device while their `owner`, which never changes, is alive."""
    if owner not in _uploaded:
        _uploaded[owner] = upload()
    return cast(Tensors, _uploaded[owner])
