"""Encode audio of any length, in overlapping windows."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from asrcrf import devices
from asrcrf.errors import InputError
from asrcrf.features.encoders.files import require_extra
from asrcrf.features.encoders.settings import Encoder
from asrcrf.parallel import map_in_order

_CONTEXT_SHARE = 0.1  # Of a window, at each end: heard, but left to the neighbour to encode.
_VARIANCE_FLOOR = 1e-7  # As in the feature extractor that these encoders were trained with.
_loading = threading.Lock()


class Window(NamedTuple):
    """Frames `[start, stop)` are encoded together, and `[first, end)` of them are kept."""

    start: int
    first: int
    end: int
    stop: int


def encode(samples: np.ndarray, encoder: Encoder, name: str) -> np.ndarray:
    """Float32 (frames, dimension), from samples at the encoder's rate."""
    network = network_of(encoder)
    features = np.empty((encoder.frame_count(len(samples)), encoder.dimension), np.float32)

    def fill(window: Window) -> None:
        start, first, end, stop = window
        span = encoder.samples_of(start, stop)
        # The samples after the last whole frame count in the statistics, as in transformers.
        heard = samples[span.start : span.stop if stop < len(features) else None].astype(np.float32)
        if encoder.standardise:
            heard = (heard - heard.mean()) / np.sqrt(heard.var() + _VARIANCE_FLOOR)
        features[first:end] = network(heard)[first - start : end - start]
        if not np.isfinite(features[first:end]).all():
            raise InputError(
                f"{encoder.source} gives NaN or infinity for {name}; check its weights"
            )

    size = math.ceil(encoder.window_seconds * encoder.rate / encoder.shift_samples)
    list(map_in_order(fill, windows(len(features), size)))
    return features


def network_of(encoder: Encoder) -> Callable[[np.ndarray], np.ndarray]:
    """Load the encoder, once for all threads."""
    require_extra()
    with _loading:
        from asrcrf.features.encoders.network import load_network  # Late, since it imports torch.

        return load_network(encoder, devices.current())


def windows(frames: int, size: int) -> Iterator[Window]:
    """As few windows of at most `size` frames as will do, which keep about equal shares."""
    context = int(_CONTEXT_SHARE * size)
    inner = frames - 2 * context
    count = max(1, math.ceil(inner / (size - 2 * context)))
    for place in range(count):
        start, stop = inner * place // count, inner * (place + 1) // count + 2 * context
        first = start + context if place else 0
        yield Window(start, first, stop - context if place + 1 < count else frames, stop)
