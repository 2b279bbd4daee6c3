"""Triphone GMM-HMMs on spliced frames, with LDA, MLLT and speaker-adaptive training.

A first tree gives LDA its classes. Then, twice over: grow a tree on the frames as they now are, and
grow mixtures on it, between steps that rotate the frames (MLLT) and move each speaker's (fMLLR).
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, cast

import numpy as np

from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Splice, Transform, affine
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.fmllr import by_speaker, improve_transform, speech_of, stiffness_of
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.progress import track
from asrcrf.search.graph import Graph
from asrcrf.search.topology import HmmSet
from asrcrf.training.aligned import Columns, grow, realign, refit
from asrcrf.training.examples import Examples
from asrcrf.training.mixtures import flat_gaussians_for, flat_transitions
from asrcrf.training.projections import estimate_lda, estimate_mllt, with_means_moved
from asrcrf.training.tying import Contexts, aligned_contexts, tie_states

log = logging.getLogger(__name__)

_FRAMES_PER_GAUSSIAN, _MOST_PER_LEAF = 100, 32
_TREES, _EM_STEPS, _FIRST_PASS_STEPS = 2, 2, 3
# A transform's entries are held to the identity's, firmly while there is little to learn from.
_TRAINING_STIFFNESS, _STIFFEST = 30.0, 3000.0
_FRAMES_AS_ONE = 5.0  # Neighbouring frames are far from independent, so a prior counts for more.
# Fewer speakers do not show how speakers differ, so the prior is then worth a number of frames.
_FEWEST_SPEAKERS, _PLAIN_PRIOR_FRAMES = 4, 300.0
_FRAMES_PER_COLUMN = 20  # Of a transform. With fewer, it learns the words more than the voice.
_WIDEST_SPLICED = 4096  # LDA's time grows with the cube of this.


@dataclass(frozen=True)
class TriphoneSchedule:
    leaves: Annotated[
        int | None, Option("tied states; by default the square root of the frames", 1, 30_000)
    ] = None
    gaussians: Annotated[
        int | None, Option("Gaussians in all; by default one for 100 frames, up to 32 a leaf", 1)
    ] = None
    splice: Annotated[int, Option("frames on each side that LDA sees", 0, 15)] = 4
    dimension: Annotated[int, Option("directions that LDA keeps", 1, 200)] = 40
    adapt: Annotated[bool, Option("train with fMLLR, and adapt to each speaker in decoding")] = True
    rounds: Annotated[int, Option("rounds of growing mixtures on each of the two trees", 3)] = 6
    variance_smoothing: Annotated[
        float, Option("frames' worth of its state's variance that each Gaussian gets", 0)
    ] = 20.0
    seed: Annotated[int, Option("for splitting", 0)] = 0


def train_triphones(
    init: AcousticModel,
    contexts: Contexts,
    examples: Examples,
    front_end: FrontEnd,
    graphs_for: Callable[[HmmSet], Mapping[str, Graph]],
    speakers: Mapping[str, str],
    schedule: TriphoneSchedule,
) -> AcousticModel:
    """`contexts` is `init`'s alignment of `examples`, whose frames `front_end` made."""
    front_end, statics = front_end.without_deltas(examples[0].frames.shape[1])
    splice = Splice(left=schedule.splice, right=schedule.splice)
    if (width := splice.output_dimension(statics)) > _WIDEST_SPLICED:
        raise InputError(
            f"spliced frames have {width} dimensions, but LDA takes at most {_WIDEST_SPLICED}; "
            "lower `splice`"
        )
    frames = examples.total_frames
    leaves = schedule.leaves or round(math.sqrt(frames))
    _, classes = tie_states(init, examples, contexts, leaves)
    spliced = examples.converted(lambda _, frames: splice.apply(frames[:, :statics]))
    lda = estimate_lda(spliced, classes, schedule.dimension)
    if schedule.adapt and not _speakers_say_enough(examples, speakers, len(lda)):
        schedule = replace(schedule, adapt=False)
    start = replace(init, adapter=None, origin=None)
    training = _Training(start, spliced.transformed(lda), speakers, schedule)
    for tree in track(range(_TREES), "growing trees", _TREES):
        training.plant(contexts, leaves, graphs_for)
        most = _MOST_PER_LEAF * training.model.hmms.columns
        contexts = training.grow(
            schedule.gaussians or min(frames // _FRAMES_PER_GAUSSIAN, most), tree
        )
    return training.finish(front_end.then(splice, Transform.of(training.rotation @ lda)))


def _speakers_say_enough(examples: Examples, speakers: Mapping[str, str], dimension: int) -> bool:
    """Whether most of the speech is by speakers with enough of it for a transform. If not, warn."""
    lengths = dict(zip(examples.ids, examples.lengths, strict=True))
    groups = by_speaker(examples.ids, speakers).values()
    sizes = np.array([sum(lengths[key] for key in keys) for keys in groups])
    needed = _FRAMES_PER_COLUMN * (dimension + 1)
    if 2 * sizes[sizes >= needed].sum() >= sizes.sum():
        return True
    log.warning(
        "most speakers have under %d frames, which is too little to adapt to, so the triphones "
        "will not adapt; if speakers have several utterances, name them in utt2spk",
        needed,
    )
    return False


class _Training:
    """The model, the frames and the alignment, as each round leaves them.

    `plain` frames are projected and rotated. Those of `examples` are then moved for their speaker.
    """

    def __init__(
        self,
        model: AcousticModel,
        examples: Examples,
        speakers: Mapping[str, str],
        schedule: TriphoneSchedule,
    ) -> None:
        self.model, self.examples, self.schedule = model, examples, schedule
        self.plain = examples.frames
        self.columns: Columns = {}
        self.rotation = np.eye(self.examples[0].frames.shape[1])
        self.groups = by_speaker(examples.ids, speakers)
        self.identity = np.eye(len(self.rotation), len(self.rotation) + 1)
        self.transforms = dict.fromkeys(self.groups, self.identity)
        self.random = np.random.default_rng(schedule.seed)

    @property
    def gaussians(self) -> Gaussians:
        return cast(Gaussians, self.model.scorer)

    def plant(
        self, contexts: Contexts, leaves: int, graphs_for: Callable[[HmmSet], Mapping[str, Graph]]
    ) -> None:
        """Start again on a new tree, with one Gaussian a leaf."""
        hmms, self.columns = tie_states(self.model, self.examples, contexts, leaves)
        log.info("the tree has %d leaves, which make %d HMMs", hmms.columns, len(hmms.hmm_phone))
        self.examples = replace(self.examples, graphs=graphs_for(hmms))
        flat = flat_gaussians_for(hmms.columns, self.examples.frames.values())
        self.model = replace(self.model, hmms=hmms, scorer=flat, transitions=flat_transitions(hmms))
        self._refit()

    def grow(self, components: int, tree: int) -> Contexts:
        hmms, rounds = self.model.hmms, self.schedule.rounds
        for done in range(rounds):
            if done % 2:
                alignment = realign(self.model, self.examples)
                self.columns = alignment.columns
                self.model = replace(self.model, transitions=alignment.transition_weights())
            share = min(1, (done + 1) / (rounds - 1))
            size = round(hmms.columns * (components / hmms.columns) ** share)
            self._set(grow(self.gaussians, self.columns, size, self.random))
            for _ in range(_EM_STEPS):
                self._refit()
            if done < rounds - 2:
                self._rotate()
                # The first mixtures are too rough to judge speakers by.
                self._move_speakers(self.schedule.adapt and (tree > 0 or done > 1))
                self._refit()
        return aligned_contexts(alignment)

    def finish(self, front_end: FrontEnd) -> AcousticModel:
        model = replace(self.model, front_end=front_end)
        if not self.schedule.adapt:
            return model
        self.examples = replace(self.examples, frames=self.plain)
        for _ in range(_FIRST_PASS_STEPS):
            self._refit()
        first_pass, target = replace(model, scorer=self.gaussians), cast(Gaussians, model.scorer)
        return replace(model, adapter=SpeakerAdapter(first_pass, target, self._stiffness(target)))

    def _stiffness(self, target: Gaussians) -> np.ndarray:
        """New speakers are expected to differ from the model as the training speakers did."""
        if len(self.transforms) < _FEWEST_SPEAKERS:
            return stiffness_of(target, _PLAIN_PRIOR_FRAMES)
        variances = np.mean([(w - self.identity) ** 2 for w in self.transforms.values()], axis=0)
        return _FRAMES_AS_ONE / np.maximum(variances, 1 / _STIFFEST)

    def _rotate(self) -> None:
        """Take a step of MLLT. Speakers' transforms follow, so as to have the same effect."""
        step = estimate_mllt(self.gaussians, self.examples, self.columns, self.model.speech_columns)
        self._set(with_means_moved(self.gaussians, step))
        self.plain = replace(self.examples, frames=self.plain).transformed(step).frames
        square = step[:, :-1]
        self.rotation = square @ self.rotation
        undo = np.linalg.inv(np.vstack([step, np.eye(len(step) + 1)[-1]]))
        self.transforms = {name: square @ w @ undo for name, w in self.transforms.items()}

    def _move_speakers(self, improves: bool) -> None:
        if improves:
            stiffness = np.full_like(self.identity, _TRAINING_STIFFNESS)
            adapter = SpeakerAdapter(self.model, self.gaussians, stiffness)
            speech = partial(speech_of, self.model, self.plain, self.columns)
            improved = map_shards(
                lambda speaker: improve_transform(adapter, *speech(speaker[0]), speaker[1]),
                [(keys, self.transforms[name]) for name, keys in self.groups.items()],
            )
            self.transforms = dict(zip(self.groups, improved, strict=True))
        own = {key: self.transforms[name] for name, keys in self.groups.items() for key in keys}
        plain = replace(self.examples, frames=self.plain)
        self.examples = plain.converted(lambda key, frames: affine(own[key], frames))

    def _refit(self) -> None:
        smoothing = self.schedule.variance_smoothing
        self._set(refit(self.gaussians, self.examples, self.columns, smoothing))

    def _set(self, gaussians: Gaussians) -> None:
        self.model = replace(self.model, scorer=gaussians)
