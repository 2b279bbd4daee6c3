"""How near Gaussian scoring and the chain's gradient come to the machine's matrix-product peak.

The peak is the fastest product that any library here can do. Only the multiplications and additions
of a job's matrix products count as its work: exponentials, logs and copying count as nothing. So
the ratio in the last column is the share of the peak.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from asrcrf.models.chain.encoding import learn_encoder
from asrcrf.models.gaussians import Gaussians
from asrcrf.products import product
from asrcrf.training.chain.design import design
from asrcrf.training.chain.graphs import Labelled, checked_labels
from asrcrf.training.chain.likelihood import Likelihood
from asrcrf.training.chain.settings import Settings
from scripts.benchmark.chain import dense_data
from scripts.benchmark.timing import Bench, Cost, Row, call

_DIMENSION, _FRAMES = 39, 300
_LABELS, _INPUTS = 48, 105


def measure(bench: Bench) -> Iterator[Row]:
    torch.set_num_threads(1)
    single, double = _peak(np.float32), _peak(np.float64)
    peak = f"peak, {single / 1e9:.0f} GFLOPS"
    random = np.random.default_rng(0)
    utterances = random.standard_normal((bench.size(200), _FRAMES, _DIMENSION), np.float32)
    for states, mixtures in ((144, 8), (144, 32), (1500, 6)):
        gaussians = _gaussians(states, mixtures, random)
        cost = call(partial(_score, gaussians, utterances), 5)
        flops = 2 * len(utterances) * _FRAMES * gaussians.weights.size
        yield Row(
            f"Gaussian scores, {states:,} states x {mixtures}", cost, peak, Cost(flops / single)
        )

    X, y = dense_data(bench.size(200), _LABELS, _INPUTS)
    settings = Settings()
    data = Labelled(*checked_labels(X, y), *learn_encoder(X, None))
    likelihood = Likelihood(design(settings, data), data.sequences, data.truth, 1.0)
    cost = call(partial(likelihood, random.normal(size=len(likelihood.structure))), 9)
    # Scores and their gradient are float32. Forward, backward and the pairs' counts are float64.
    frames = len(data.truth)
    singles, doubles = 4 * frames * _INPUTS * _LABELS, 6 * frames * _LABELS**2
    job = f"Chain gradient, {_LABELS} labels, {_INPUTS} inputs"
    yield Row(job, cost, peak, Cost((singles + doubles) / single))
    mixed = Cost(singles / single + doubles / double)
    yield Row("The same", cost, f"its float64 part at {double / 1e9:.0f} GFLOPS", mixed)


def _peak(dtype: type) -> float:
    """Operations a second of the best of numpy's BLAS, torch's, oneDNN and asrcrf's own tiles."""
    square: np.ndarray = np.random.default_rng(0).random((1024, 1024)).astype(dtype)
    tensor, left, right = (
        torch.from_numpy(square),
        square[:240, :128].copy(),
        square[:128, :64].copy(),
    )
    ways = [partial(np.matmul, square, square), partial(torch.mm, tensor, tensor)]
    if dtype is np.float32 and torch.backends.mkldnn.is_available():
        ways.append(partial(torch.nn.functional.linear, *[tensor.to_mkldnn()] * 2))
    tiles = call(lambda: sum(len(product(left, right, dtype)) for _ in range(500)), 9)
    library = min(call(way, 9) for way in ways)
    return max(2 * 1024**3 / library.cpu, 500 * 2 * left.size * right.shape[1] / tiles.cpu)


def _gaussians(states: int, mixtures: int, random: np.random.Generator) -> Gaussians:
    means = random.normal(size=(states * mixtures, _DIMENSION))
    shares, first = np.full(len(means), 1 / mixtures), np.arange(0, len(means) + 1, mixtures)
    unit = np.zeros(_DIMENSION), np.ones(_DIMENSION)
    return Gaussians.from_moments(shares, means, np.ones_like(means), first, *unit)


def _score(gaussians: Gaussians, utterances: np.ndarray) -> None:
    for frames in utterances:
        gaussians.scores(frames)
