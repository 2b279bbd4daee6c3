"""The neural CRF: its torch loss, one epoch of training, and scoring with a saved network.

Speed does not depend on what is said, so the frames and transcripts are random.
"""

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
from scripts.benchmark.jobs import duration, in_real_time
from scripts.benchmark.timing import Bench, Row, call

_FRAMES, _TOKENS, _PHONES = 300, 100, 40
_SECONDS = 9  # Of an utterance, at 30 ms a frame.


def measure(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    numbers = random.zipf(1.3, (bench.size(200), _TOKENS)) % _PHONES
    with one_thread():
        yield from map(_loss_row, (numbers[:1], numbers))
    yield from _network_rows(numbers, bench.folder, random)


def _loss_row(numbers: np.ndarray) -> Row:
    """CTC is the nearest peer, though it has no sum over all phone strings to make."""
    loss, lengths = CrfLoss([*map(str, range(_PHONES))]), [_FRAMES] * len(numbers)
    scores = torch.randn(len(numbers), _FRAMES, loss.columns, requires_grad=True)
    transcripts, targets = numbers.astype(str).tolist(), torch.from_numpy(numbers + 1)
    sizes = torch.tensor(lengths), torch.full((len(numbers),), _TOKENS)

    def ctc() -> None:
        logs = scores[..., : _PHONES + 1].log_softmax(2).transpose(0, 1)
        functional.ctc_loss(logs, targets, *sizes).backward()

    ours = call(lambda: loss(scores, lengths, transcripts).sum().backward())
    job = f"`CrfLoss` and its gradient, {duration(len(numbers) * _SECONDS)}"
    return Row(job, ours, "torch's `ctc_loss`", call(ctc))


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

    speech = len(numbers) * _SECONDS
    yield in_real_time(f"`train-neural`, one epoch of {duration(speech)}", call(train, 2), speech)
    scoring = call(lambda: [*map(models[0].scorer.scores, feats.values())])
    yield in_real_time(f"A saved network's scores, {duration(speech)}", scoring, speech)
