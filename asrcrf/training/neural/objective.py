"""The network in torch, and its loss: the CRF's on transcripts, plus detectors' on frames."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from asrcrf.errors import InputError
from asrcrf.models.in_torch import TorchOperations
from asrcrf.models.network import Network
from asrcrf.search.topology import HmmSet
from asrcrf.tensors import placed, precision
from asrcrf.training.examples import Example
from asrcrf.training.neural.batches import GAP, PARTS, Runs
from asrcrf.training.neural.settings import NeuralSchedule
from asrcrf.training.neural.torch_loss import TranscriptLoss
from asrcrf.training.sequence_loss import SequenceLoss

Weights = Mapping[str, torch.Tensor]

_PAIR_STEP = 0.5  # How far a step moves a pair's own weights, beside its phone's 1.


class TrainingOperations(TorchOperations):
    """For several utterances at once. `present` is (frames, 1): 0 in the gaps, and 1 elsewhere."""

    def __init__(
        self, weights: Weights, present: torch.Tensor, dropout: float, random: np.random.Generator
    ) -> None:
        super().__init__(weights)
        self._present, self._dropout, self._random = present, dropout, random

    def standardised(self, rows: torch.Tensor) -> torch.Tensor:
        return super().standardised(rows) * self._present

    def activated(self, rows: torch.Tensor) -> torch.Tensor:
        """Torch's own dropout is slow, and all threads would share its generator."""
        if not self._dropout:
            return super().activated(rows)
        chance = np.frombuffer(self._random.bytes(rows.numel()), np.uint8).reshape(rows.shape)
        kept = placed(chance >= round(256 * self._dropout), rows.dtype)
        return super().activated(rows) * kept.div_(1 - self._dropout)


@dataclass(frozen=True, eq=False)
class Objective:
    """Beside the network's layers, the weights hold `scores` and a layer for each detector.

    `targets[name][label]` is the output that a detector should give on a frame with that label.
    The last detector is the one for phones.
    """

    network: Network
    hmms: HmmSet
    bigram: np.ndarray
    loss: SequenceLoss
    targets: Mapping[str, np.ndarray]
    runs: Runs
    schedule: NeuralSchedule

    def measure(
        self, weights: Weights, examples: Sequence[Example], seed: int
    ) -> tuple[np.ndarray, tuple[torch.Tensor, ...]]:
        """[frames, the CRF's loss, the phone detector's], and the gradient of the whole loss."""
        schedule, random = self.schedule, np.random.default_rng(seed)
        run = self.runs.draw(examples, random)
        present = run.labels != GAP
        do = TrainingOperations(
            self.with_pairs_completed(weights),
            placed(present[:, None], precision()),
            schedule.dropout,
            random,
        )
        hidden = self.network.forward(placed(run.frames, precision()), do)
        # The sums over paths need the CPU. Meanwhile, other threads have any GPU.
        scores = do.affine("scores", hidden).float().cpu()
        if not math.isfinite(scores.detach().sum()):
            raise InputError("the network's training diverged; lower learning-rate")

        fixed = torch.zeros(len(self.hmms.transitions)), torch.from_numpy(self.bigram)
        rivals = self.hmms.column_phone != run.labels[:, None] // PARTS
        margins = np.float32(schedule.margin) * rivals
        losses = [
            TranscriptLoss.apply(scores[span], *fixed, self.loss, example.graph, margins[span])
            for example, span in zip(examples, run.spans, strict=True)
        ]
        crf = torch.stack(losses).sum().to(hidden.device)
        *attributes, phones = (
            functional.cross_entropy(
                do.affine(name, hidden).float(),
                placed(np.where(run.labels == GAP, GAP, targets[run.labels])),
                ignore_index=GAP,
                reduction="sum",
            )
            for name, targets in self.targets.items()
        )
        whole = crf + schedule.phone_weight * phones + schedule.attribute_weight * sum(attributes)
        gradients = torch.autograd.grad(whole / schedule.batch_frames, list(weights.values()))
        return np.array([present.sum(), crf.item(), phones.item()]), gradients

    def with_pairs_completed(self, weights: Weights) -> Weights:
        """A pair's column is learnt as an offset from its phone's, so a rare pair stays close."""
        plain = 2 * len(self.hmms.phones)
        onsets = placed(2 * self.hmms.column_phone[plain:])
        completed = dict(weights)
        for name in ("scores.weights", "scores.biases"):
            phones, pairs = weights[name][:plain], weights[name][plain:]
            completed[name] = torch.cat(
                [phones, phones.index_select(0, onsets) + _PAIR_STEP * pairs]
            )
        return completed
