"""What the HMM and hidden CRF trainers need to learn from segments with given boundaries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from asrcrf.models.acoustic import AcousticModel
from asrcrf.search.forward_backward import Posteriors
from asrcrf.search.graph import Graph
from asrcrf.search.segmented import (
    SegmentedTranscript,
    SegmentLoop,
    segmented_transcript,
    states_of,
    stretch,
)
from asrcrf.search.topology import HmmSet
from asrcrf.spool import spooled
from asrcrf.training.examples import Examples
from asrcrf.training.segments import Segments
from asrcrf.training.sequence_loss import SequenceLoss


class ClassificationLoss(SequenceLoss):
    """The sum over segments of -log p(phone | segment)."""

    def __init__(self, hmms: HmmSet, beam: float) -> None:
        super().__init__(hmms, beam)
        self._loop = SegmentLoop(hmms)
        self.all_strings = self._loop.graph

    def sum_rivals(
        self, transcript: Graph, weights: np.ndarray, scores: np.ndarray, beam: float
    ) -> Posteriors:
        assert isinstance(transcript, SegmentedTranscript)
        return self._loop.sum_paths(weights, scores, transcript.lengths, beam)


@dataclass(frozen=True, eq=False)
class StretchedFrames(Mapping[str, np.ndarray]):
    """Each utterance's frames, with every segment long enough for an HMM of `states` states."""

    frames: Mapping[str, np.ndarray]
    segments: Mapping[str, Segments]
    states: int

    def __getitem__(self, key: str) -> np.ndarray:
        frames, (rows, _) = self.frames[key], stretch(self.segments[key].edges, self.states)
        return frames if len(rows) == len(frames) else frames[rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.segments)

    def __len__(self) -> int:
        return len(self.segments)

    def lengths(self, key: str) -> np.ndarray:
        return stretch(self.segments[key].edges, self.states)[1]


def segment_examples(
    hmms: HmmSet,
    frames: Mapping[str, np.ndarray],
    segments: Mapping[str, Segments],
    *,
    priors: bool,
) -> Examples:
    stretched = StretchedFrames(frames, segments, states_of(hmms))
    numbers = {phone: number for number, phone in enumerate(hmms.phones)}

    def graph_of(key: str) -> Graph:
        phones = np.array([numbers[phone] for phone in segments[key].phones])
        return segmented_transcript(hmms, phones, stretched.lengths(key), priors=priors)

    return Examples.of(stretched, spooled(segments, map(graph_of, segments)))


def with_prior(model: AcousticModel, prior: np.ndarray) -> AcousticModel:
    """A classifier's phone bigram is its log `prior`, whatever phone came before."""
    return replace(model, phone_bigram=np.tile(np.append(prior, 0.0), (len(prior) + 1, 1)))
