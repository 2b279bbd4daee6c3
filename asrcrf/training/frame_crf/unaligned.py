"""The frame CRF from transcripts alone, summing over the alignments that spell them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.detectors import Affine
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.options import Option
from asrcrf.training.aligned import realign, tally
from asrcrf.training.examples import Example, Examples
from asrcrf.training.frame_crf.hybrid import with_priors
from asrcrf.training.sequence_loss import SequenceLoss
from asrcrf.training.stochastic import BatchSchedule, minimise_by_batches

_SAMPLE_UTTERANCES = 64
_LEAST_VARIANCE = 0.01  # Of the mean variance: a direction below this is not fully whitened.


@dataclass(frozen=True)
class UnalignedSchedule(BatchSchedule):
    epochs: Annotated[int, Option("passes over the speech", 1)] = 2
    learning_rate: Annotated[float, Option("Adam's step", 0, 1)] = 0.001
    margin: Annotated[float, Option("head start of a rival for each frame that differs", 0, 10)] = (
        0.8
    )
    beam: Annotated[float, Option("for the sums over paths", 5)] = 25.0


class UnalignedObjective:
    """The loss as a function of one flat vector of offsets from the weights of `start`.

    Offsets act on whitened inputs, since the detectors' outputs are strongly correlated.
    """

    def __init__(
        self,
        start: AcousticModel,
        loss: SequenceLoss,
        sample: Sequence[np.ndarray],
        references: Mapping[str, np.ndarray],
        margin: float,
    ) -> None:
        """`sample` has the frames of some utterances, and `references` each frame's column."""
        self._start, self._loss = start, loss
        self._references, self._margin = references, margin
        self._scorer = scorer = cast(DetectorScorer, start.scorer)
        self._basis = _whitening(np.concatenate([*map(scorer.inputs, sample)]))
        self._cuts = np.cumsum([len(self._basis) * scorer.columns, len(start.transitions)])
        self.size = int(self._cuts[-1]) + start.phone_bigram.size

    def model(self, offsets: np.ndarray) -> AcousticModel:
        linear, transitions, bigram = np.split(offsets, self._cuts)
        moved = np.vstack(self._scorer.linear) + self._basis @ linear.reshape(len(self._basis), -1)
        return replace(
            self._start,
            scorer=replace(self._scorer, linear=Affine.checked(moved[:-1], moved[-1])),
            transitions=self._start.transitions + transitions,
            phone_bigram=self._start.phone_bigram + bigram.reshape(self._start.phone_bigram.shape),
        )

    def measure(
        self, model: AcousticModel, examples: Sequence[Example], seed: int = 0
    ) -> tuple[Any, ...]:
        """The loss of some examples, and its gradient with respect to the model's own weights."""
        scorer = cast(DetectorScorer, model.scorer)
        inputs = np.concatenate([scorer.inputs(example.frames) for example in examples])
        scores = scorer.linear(inputs)
        loss = self._loss.of_batch(model, examples, scores, self._references, self._margin)
        residuals = loss.scores
        residuals[np.abs(residuals) < 1e-20] = 0  # Subnormal numbers would slow the product.
        linear = np.vstack([inputs.T @ residuals, residuals.sum(axis=0)])
        return loss.value, linear, loss.transitions, loss.bigram

    def gradient(
        self, offsets: np.ndarray, linear: np.ndarray, transitions: np.ndarray, bigram: np.ndarray
    ) -> np.ndarray:
        """Carry the gradient of `measure` back to the offsets."""
        return np.concatenate([(self._basis.T @ linear).ravel(), transitions, bigram])


def train_unaligned(
    start: AcousticModel,
    loss: SequenceLoss,
    examples: Examples,
    perturbed: Sequence[Mapping[str, np.ndarray]],
    schedule: UnalignedSchedule,
    is_hybrid: bool,
) -> AcousticModel:
    """A first alignment gives the frames that margins are measured from, and a hybrid's priors."""
    alignment = realign(start, examples)
    references = alignment.columns
    if is_hybrid:
        counts = tally(references, start.scorer.columns)
        start = with_priors(start, counts, alignment.phone_bigram())
    sample = [each.frames for each in examples[:: len(examples) // _SAMPLE_UTTERANCES + 1]]
    objective = UnalignedObjective(start, loss, sample, references, schedule.margin)
    return objective.model(minimise_by_batches(objective, examples, perturbed, schedule))


def _whitening(inputs: np.ndarray) -> np.ndarray:
    """The matrix that takes rows of [inputs, 1] to rows of [white inputs, 1]."""
    variances, vectors = np.linalg.eigh(
        np.cov(inputs, rowvar=False, bias=True).reshape(inputs.shape[1], -1)
    )
    white = vectors / np.sqrt(variances + _LEAST_VARIANCE * variances.mean() + 1e-6)
    basis = np.eye(len(white) + 1)
    basis[:-1, :-1], basis[-1, :-1] = white, -inputs.mean(axis=0) @ white
    return basis
