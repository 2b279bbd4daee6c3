"""The neural CRF: its torch loss, one epoch of training, and scoring with a saved network.

Speed does not depend on what is said, so the frames and transcripts are random.
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions
from asrcrf.features.steps import Stack
from asrcrf.stages.neural import train_neural
from asrcrf.tensors import one_thread
from asrcrf.training.neural.settings import Augmentation, NetworkShape, NeuralSchedule
from asrcrf.training.neural.torch_loss import CrfLoss
from scripts.benchmark.timing import Row, least_cpu

_UTTERANCES, _FRAMES, _TOKENS, _PHONES = 200, 300, 100, 40  # Half an hour, at 30 ms a frame.


def measure(shared: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    numbers = random.zipf(1.3, (_UTTERANCES, _TOKENS)) % _PHONES
    with one_thread():
        yield _loss_row(numbers)
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as folder:
        yield from _network_rows(numbers, Path(folder), random)


def _loss_row(numbers: np.ndarray) -> Row:
    """CTC is the nearest peer, though it has no sum over all phone strings to make."""
    loss, lengths = CrfLoss([*map(str, range(_PHONES))]), [_FRAMES] * _UTTERANCES
    scores = torch.randn(_UTTERANCES, _FRAMES, loss.columns, requires_grad=True)
    transcripts, targets = numbers.astype(str).tolist(), torch.from_numpy(numbers + 1)
    sizes = torch.tensor(lengths), torch.full((_UTTERANCES,), _TOKENS)

    def ctc() -> None:
        logs = scores[..., : _PHONES + 1].log_softmax(2).transpose(0, 1)
        functional.ctc_loss(logs, targets, *sizes).backward()

    ours = least_cpu(lambda: loss(scores, lengths, transcripts).sum().backward())
    return "`CrfLoss` and its gradient, 30 min", ours, "torch's `ctc_loss`", least_cpu(ctc)


def _network_rows(numbers: np.ndarray, folder: Path, random: np.random.Generator) -> Iterator[Row]:
    front_end = FrontEnd(FbankOptions(sample_frequency=16000, num_mel_bins=40), (Stack(frames=3),))
    data = Transcripts({f"u{place}": tuple(map(str, row)) for place, row in enumerate(numbers)})
    frames = ((key, random.normal(size=(_FRAMES, 120))) for key in data)
    feats = write_features(folder, FeatureStream(frames, front_end.to_settings()))
    seconds = front_end.frame_shift * _FRAMES / _TOKENS
    marks = Ctm(
        {
            key: tuple(Token(place * seconds, seconds, phone) for place, phone in enumerate(phones))
            for key, phones in data.items()
        }
    )
    models = []

    def train() -> None:
        shape, varied, once = NetworkShape(), Augmentation(), NeuralSchedule(epochs=1)
        models.append(
            train_neural(data, feats, marks, shape=shape, augmentation=varied, schedule=once)
        )

    yield "`train-neural`, setting up and one epoch, 30 min", least_cpu(train, 2), "", math.nan
    scoring = least_cpu(lambda: [*map(models[0].scorer.scores, feats.values())])
    yield "A saved network's scores, 30 min", scoring, "", math.nan
