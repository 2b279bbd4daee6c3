"""Muon: a step along the momentum of a matrix's gradient, with its singular values evened out.

Weak directions then learn as fast as strong ones, which more than repays the extra products.
"""

from collections.abc import Sequence

import torch

from asrcrf.tensors import precision
from asrcrf.training.torch_steps import side_by_side

_MOMENTUM = 0.9
_POLYNOMIAL = 3.4445, -4.775, 2.0315  # Of s, s^3 and s^5: steep at 0, and near 1 around 1.
_ITERATIONS = 5
_ADAM_SIZE = 0.2  # The root mean square of AdamW's step at rate 1, so that one rate serves both.


class Muon:
    """`state` is all that it changes."""

    def __init__(self, matrices: Sequence[torch.Tensor], weight_decay: float) -> None:
        self._matrices, self._weight_decay = matrices, weight_decay
        self._momenta = [torch.zeros_like(matrix) for matrix in matrices]
        self.state = [*matrices, *self._momenta]

    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        def move(number: int) -> None:
            matrix, momentum = self._matrices[number], self._momenta[number]
            gradient = gradients[number].float()
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - rate * self._weight_decay)
            matrix.sub_(direction, alpha=rate * _ADAM_SIZE * max(matrix.shape) ** 0.5)

        side_by_side(move, range(len(self._matrices)))


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with singular values near 1: the Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _POLYNOMIAL
    matrix = (matrix / (matrix.norm() + 1e-20)).to(precision())
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        higher = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, higher, matrix, beta=linear)
    return matrix
