"""The Gaussian hidden CRF: an HMM's weights, freed and trained by conditional likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, cast

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.options import Option
from asrcrf.training.aligned import realign
from asrcrf.training.examples import Example, Examples
from asrcrf.training.optimisers import Stopping, lbfgs
from asrcrf.training.sequence_loss import SequenceLoss
from asrcrf.training.stochastic import BatchSchedule, minimise_by_batches
from asrcrf.training.whitening import Whitened

# How far a unit step moves each kind of weight, beside the moment weights' 1.
_OCCUPANCY_STEP, _TRANSITION_STEP, _BIGRAM_STEP = 5.0, 3.0, 1.0
_DROPOUT_FRAMES = 20


@dataclass(frozen=True)
class HiddenCrfSchedule(BatchSchedule):
    optimizer: Annotated[
        Literal["adam", "lbfgs"], Option("lbfgs uses neither dropout nor perturbed features")
    ] = "adam"
    scale: Annotated[
        float, Option("factor on the HMM's acoustic weights; 1 keeps its posteriors", 0.001, 1)
    ] = 0.1
    scale_on: Annotated[
        Literal["gaussians", "states"],
        Option("with states, the result keeps an HMM's scale, as an existing decoder expects"),
    ] = "gaussians"
    keep_transitions: Annotated[
        bool, Option("leave the HMM's transition weights, which an existing Kaldi graph holds")
    ] = False
    margin: Annotated[float, Option("head start of a rival for each frame that differs", 0, 10)] = (
        0.3
    )
    dropout: Annotated[float, Option("share of inputs hidden, for 20 frames at a time", 0, 1)] = 0.1
    beam: Annotated[
        float | None, Option("for the sums over paths; by default 10, or 15 for lbfgs", 5)
    ] = None

    @property
    def sum_beam(self) -> float:
        """Pruning makes the loss jump a little, which a line search minds more than Adam does."""
        return self.beam or (10.0 if self.optimizer == "adam" else 15.0)


class HiddenCrfObjective:
    """The loss as a function of one flat vector of offsets. At zero, the model is the HMM."""

    def __init__(
        self,
        hmm: AcousticModel,
        loss: SequenceLoss,
        references: Mapping[str, np.ndarray],
        *,
        scale: float,
        scale_on: str = "gaussians",
        keep_transitions: bool = False,
        margin: float = 0.0,
        dropout: float = 0.0,
        least_share: float = 0.0,
    ) -> None:
        """`references` holds each frame's column, from which the margin is measured."""
        gaussians = cast(Gaussians, hmm.scorer)
        self._hmm, self._loss, self._references = hmm, loss, references
        self._scale, self._margin = scale, margin
        self._dropout, self._least_share = dropout, least_share
        self._transition_step = 0.0 if keep_transitions else _TRANSITION_STEP
        # The scale goes into the weights, or else stays outside each state's sum.
        self._inner, self._outer = (scale, 1.0) if scale_on == "gaussians" else (1.0, scale)
        self._whitened, self._shape = Whitened(gaussians, self._inner), gaussians.weights.shape
        self._cuts = np.cumsum([gaussians.weights.size, len(hmm.transitions)])
        self.size = int(self._cuts[-1]) + hmm.phone_bigram.size

    def model(self, offsets: np.ndarray) -> AcousticModel:
        moments, transitions, bigram = self._parts(offsets)
        return replace(
            self._hmm,
            scorer=self._whitened.gaussians(moments),
            transitions=self._inner * (self._hmm.transitions + self._transition_step * transitions),
            phone_bigram=self._hmm.phone_bigram + self._scale * _BIGRAM_STEP * bigram,
            acoustic_scale=self._outer,
        )

    def measure(
        self, model: AcousticModel, examples: Sequence[Example], seed: int = 0
    ) -> tuple[Any, ...]:
        """The loss of some examples, and its gradient with respect to the model's own weights."""
        gaussians = cast(Gaussians, model.scorer)
        expanded = gaussians.expand(np.concatenate([example.frames for example in examples]))
        if self._dropout:
            _drop_inputs(expanded, self._dropout, np.random.default_rng(seed))
        scores = gaussians.score_expanded(expanded)
        if self._outer != 1:
            scores *= self._outer
            model = replace(model, transitions=self._outer * model.transitions)
        loss = self._loss.of_batch(model, examples, scores, self._references, self._margin)
        moments = gaussians.statistics(expanded, Shares.above(self._least_share, loss.scores))
        return loss.value, self._outer * moments, loss.transitions, loss.bigram

    def gradient(
        self, offsets: np.ndarray, moments: np.ndarray, transitions: np.ndarray, bigram: np.ndarray
    ) -> np.ndarray:
        """Carry the gradient of `measure` back to the offsets."""
        moments = self._whitened.gradient(self._parts(offsets)[0], moments)
        moments[:, 0] *= _OCCUPANCY_STEP
        steps = self._scale * self._transition_step, self._scale * _BIGRAM_STEP
        return np.concatenate([moments.ravel(), steps[0] * transitions, steps[1] * bigram])

    def _parts(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moments, transitions, bigram = np.split(offsets, self._cuts)
        moments = moments.reshape(self._shape).copy()
        moments[:, 0] *= _OCCUPANCY_STEP
        return moments, transitions, bigram.reshape(self._hmm.phone_bigram.shape)


def train_hidden_crf(
    hmm: AcousticModel,
    loss: SequenceLoss,
    examples: Examples,
    perturbed: Sequence[Mapping[str, np.ndarray]],
    schedule: HiddenCrfSchedule,
) -> AcousticModel:
    """`perturbed` holds other versions of the examples' frames, to train on in turn."""
    alignment = realign(hmm, examples)
    if not np.ptp(hmm.phone_bigram):  # An imported model comes without one.
        hmm = replace(hmm, phone_bigram=alignment.phone_bigram())
    loss.narrow_to(examples)
    stochastic = schedule.optimizer == "adam"
    objective = HiddenCrfObjective(
        hmm,
        loss,
        alignment.columns,
        scale=schedule.scale,
        scale_on=schedule.scale_on,
        keep_transitions=schedule.keep_transitions,
        margin=schedule.margin,
        dropout=schedule.dropout if stochastic else 0.0,
        least_share=2e-3 if stochastic else 1e-5,
    )
    if stochastic:
        offsets = minimise_by_batches(objective, examples, perturbed, schedule)
    else:
        penalised = partial(full_batch, objective, examples, schedule.l2)
        offsets = lbfgs(penalised, np.zeros(objective.size), Stopping(schedule.passes())).weights
    return replace(objective.model(offsets), origin=cast(Gaussians, hmm.scorer))


def full_batch(
    objective: HiddenCrfObjective, examples: Examples, l2: float, offsets: np.ndarray
) -> tuple[float, np.ndarray]:
    model = objective.model(offsets)
    value, *gradients = examples.sum(lambda piece: objective.measure(model, list(piece)))
    gradient = objective.gradient(offsets, *gradients)
    return value + l2 * offsets @ offsets, gradient + 2 * l2 * offsets


def _drop_inputs(expanded: np.ndarray, share: float, random: np.random.Generator) -> None:
    """Hide both moments of some inputs, so that no component leans on only a few."""
    stretches, dimension = len(expanded) // _DROPOUT_FRAMES + 1, expanded.shape[1] // 2
    kept = random.random((stretches, dimension)) >= share
    mask = np.hstack([np.ones((stretches, 1)), kept, kept], dtype=np.float32)
    expanded *= np.repeat(mask, _DROPOUT_FRAMES, axis=0)[: len(expanded)]
