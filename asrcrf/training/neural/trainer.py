"""From transcripts, time marks and features to a neural CRF."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from asrcrf.data.attributes import PHONE_CLASS, AttributeTable
from asrcrf.data.ctm import Token
from asrcrf.data.shards import Features
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Moments
from asrcrf.models.detectors import Affine, Detector, Detectors
from asrcrf.models.network import BANDS, Network, band_patches
from asrcrf.models.neural import NeuralScorer
from asrcrf.search.phone_bigram import estimate_bigram
from asrcrf.spool import Lookup, spooled
from asrcrf.training.detectors.fitting import with_klt
from asrcrf.training.examples import Examples
from asrcrf.training.neural.augmentation import Augmenter
from asrcrf.training.neural.batches import PARTS, Runs, Timing
from asrcrf.training.neural.settings import Augmentation, NetworkShape, NeuralSchedule
from asrcrf.training.neural.units import paired_hmms
from asrcrf.training.sequence_loss import SequenceLoss

log = logging.getLogger(__name__)

_HEAD_GAIN = 0.1  # The first outputs are nearly flat.
_LEAST_SPREAD = 0.01  # Of the median, lest variations of a constant feature become huge.
_SAMPLE_UTTERANCES = 100


class NeuralTrainer:
    """`hmms`, `bigram` and `loss` are fixed by the marks. `untrained` and `fit` give scorers."""

    def __init__(
        self,
        phones: Sequence[str],
        marks: Mapping[str, Sequence[Token]],
        feats: Features,
        table: AttributeTable | None,
        shape: NetworkShape,
        augmentation: Augmentation,
        schedule: NeuralSchedule,
    ) -> None:
        timings = spooled(marks, _timings(marks, phones))
        strings = Lookup(timings, lambda key: timings[key].phones).values()
        self.hmms = paired_hmms(phones, strings, shape.pair_count)
        self.bigram = estimate_bigram(len(phones), strings)
        self.loss = SequenceLoss(self.hmms, schedule.beam)
        self._table, self._shape, self._schedule = table, shape, schedule
        self._heads, self._targets = _side_tasks(
            phones, np.array(sorted(set(chain.from_iterable(strings)))), table
        )

        self._front_end = FrontEnd.from_settings(feats.settings)
        moments = reduce(add, map(Moments.of, feats.values()))
        centre, spread = np.array([moments.mean, np.sqrt(moments.variance)], np.float32)
        spread = spread.clip(min=_LEAST_SPREAD * np.median(spread))
        augmenter = Augmenter(self._front_end, centre, augmentation)
        self._runs = Runs(timings, augmenter, centre, spread, max(shape.dilations, default=1))
        self._bins = augmenter.bins if shape.band_channels else 0
        self._random = np.random.default_rng(schedule.seed)
        self._start = self._first_weights(feats.dimension)

    @property
    def untrained(self) -> NeuralScorer:
        return self._scorer(self._start)

    def fit(self, examples: Examples) -> NeuralScorer:
        # Late, since these import torch.
        from asrcrf.training.neural.fitting import fit_network
        from asrcrf.training.neural.objective import Objective

        hours = examples.total_frames * self._front_end.frame_shift / 3600
        size = sum(array.size for array in self._start.values())
        log.info("%.2f hours of speech, %d weights, %d columns", hours, size, self.hmms.columns)
        objective = Objective(
            self._network(self._start),
            self.hmms,
            self.bigram,
            self.loss,
            self._targets,
            self._runs,
            self._schedule,
        )
        epochs = self._schedule.epochs_for(hours)
        scorer = self._scorer(fit_network(objective, self._start, examples, epochs, self._random))
        sample = [each.frames for each in examples[:: len(examples) // _SAMPLE_UTTERANCES + 1]]
        return replace(scorer, detectors=with_klt(scorer.detectors, sample))

    def _first_weights(self, dimension: int) -> dict[str, np.ndarray]:
        shape, weights = self._shape, {}

        def add_layer(name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
            matrix = self._random.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
            weights[f"{name}.weights"] = matrix.astype(np.float32)
            weights[f"{name}.biases"] = np.zeros(outputs, np.float32)

        inputs = 3 * dimension
        if self._bins:
            add_layer("bands", band_patches(self._bins, inputs).shape[1], shape.band_channels)
            inputs = BANDS * shape.band_channels
        add_layer("input", inputs, shape.width)
        for depth in range(len(shape.dilations)):
            add_layer(f"block{depth}", 3 * shape.width, shape.width)
        add_layer("scores", shape.width, self.hmms.columns, _HEAD_GAIN)
        for layer, head in zip(self._targets, self._heads, strict=True):
            add_layer(layer, shape.width, len(head.values) * head.parts, _HEAD_GAIN)
        return weights

    def _network(self, weights: Mapping[str, np.ndarray]) -> Network:
        own = {name: weights[name] for name in weights if not name.startswith(("scores", "head"))}
        return Network(self._bins, self._shape.dilations, own)

    def _scorer(self, weights: Mapping[str, np.ndarray]) -> NeuralScorer:
        def affine(layer: str) -> Affine:
            return Affine.checked(weights[f"{layer}.weights"].T, weights[f"{layer}.biases"])

        members = tuple(
            replace(head, layers=(affine(layer),))
            for layer, head in zip(self._targets, self._heads, strict=True)
        )
        detectors = Detectors(
            self._front_end,
            offsets=(0,),
            centre=self._runs.centre,
            spread=self._runs.spread,
            table=self._table,
            members=members,
            klt=Affine.identity(sum(len(member.values) * member.parts for member in members)),
            network=self._network(weights),
        )
        return NeuralScorer(detectors, affine("scores"))


def _timings(marks: Mapping[str, Sequence[Token]], phones: Sequence[str]) -> Iterator[Timing]:
    numbers = {phone: number for number, phone in enumerate(phones)}
    for tokens in marks.values():
        yield Timing(
            np.array([numbers[token.label] for token in tokens]),
            np.array([*(token.start for token in tokens), tokens[-1].start + tokens[-1].duration]),
        )


def _side_tasks(
    phones: Sequence[str], marked: np.ndarray, table: AttributeTable | None
) -> tuple[list[Detector], dict[str, np.ndarray]]:
    """Detectors without layers yet, and by the name of its layer, each one's target for a label.

    Only the phones that are `marked` are ever a target, so the table need have no others.
    """
    heads, targets = [], []
    if table:
        rows = table.look_up(phones[phone] for phone in marked)
        for column, name in enumerate(table.classes):
            heads.append(Detector(name, values := table.values(name), 1, ()))
            of_phone = np.zeros(len(phones), int)
            of_phone[marked] = [values.index(rows[phones[phone]][column]) for phone in marked]
            targets.append(of_phone.repeat(PARTS))
    heads.append(Detector(PHONE_CLASS, tuple(phones), PARTS, ()))
    targets.append(np.arange(len(phones) * PARTS))
    return heads, {f"head{number}": each for number, each in enumerate(targets)}
