"""The convolutions at the foot of an encoder, as matrix products over short stretches.

Done over a whole recording, they pass 6.5 MB a second of audio through memory. A stretch stays in
the processor's cache, and gives the same frames.
"""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from asrcrf.features.encoders.settings import Encoder

_STRETCH_FRAMES = 32
_GPU_STRETCH_FRAMES = 2048  # There, each call costs more than its memory.


class Convolutions(nn.Module):
    """Stands in for a model's `feature_extractor`: (1, samples) -> (1, channels, frames)."""

    def __init__(self, layers: nn.ModuleList, encoder: Encoder, precision: torch.dtype) -> None:
        super().__init__()
        self._layers: list[Any] = list(layers)
        self._encoder, self._precision = encoder, precision
        # (outputs, taps * inputs). The first layer is cheap, and samples need all their bits.
        first, *rest = (layer.conv.weight.transpose(1, 2).flatten(1) for layer in self._layers)
        self._weights = [first, *(weights.to(precision) for weights in rest)]

    @torch.autocast("cpu", enabled=False)
    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        samples = batch.reshape(-1, 1)
        maps = [(w, layer.conv.bias) for w, layer in zip(self._weights, self._layers, strict=True)]
        if isinstance(norm := getattr(self._layers[0], "layer_norm", None), nn.GroupNorm):
            maps[0] = _normalised(maps[0][0], _patches(samples, self._layers[0].conv), norm)
        stretches, size = [], _STRETCH_FRAMES if batch.is_cpu else _GPU_STRETCH_FRAMES
        for first in range(0, self._encoder.frame_count(len(samples)), size):
            values = samples[self._encoder.samples_of(first, first + size)]
            for layer, (weights, biases) in zip(self._layers, maps, strict=True):
                biases = None if biases is None else biases.to(weights.dtype)
                values = functional.linear(_patches(values, layer.conv), weights, biases)
                if isinstance(norm := getattr(layer, "layer_norm", None), nn.LayerNorm):
                    values = norm(values)
                values = layer.activation(values.to(self._precision))
            stretches.append(values)
        return torch.cat(stretches).float().T[None]


def _patches(values: torch.Tensor, convolution: nn.Conv1d) -> torch.Tensor:
    """(times, channels) -> (steps, taps * channels): all that each step of a convolution sees."""
    channels, (taps,), (stride,) = values.shape[1], convolution.kernel_size, convolution.stride
    return values.flatten().unfold(0, taps * channels, stride * channels).contiguous()


def _normalised(
    weights: torch.Tensor, patches: torch.Tensor, norm: nn.GroupNorm
) -> tuple[torch.Tensor, torch.Tensor]:
    """Weights and biases that include `norm`, which standardises each channel over all time.

    A channel is linear in the patch, so its mean is w . mean and its variance is w' covariance w.
    """
    rows, mean = weights.double(), patches.double().mean(0)
    centred = patches - mean
    variances = ((rows @ (centred.T @ centred / len(centred))) * rows).sum(1)
    rows = rows * (norm.weight * torch.rsqrt(variances + norm.eps))[:, None]
    return rows.float(), (norm.bias - rows @ mean).float()
