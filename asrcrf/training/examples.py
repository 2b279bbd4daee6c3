"""Utterances made ready for training: frames, with the graph of their transcript."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from asrcrf.compiled import kernel
from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.parallel import Result, map_shards, runs_filling, runs_of, sum_shards
from asrcrf.search.graph import Graph
from asrcrf.spool import Lookup, Spool, spooled

log = logging.getLogger(__name__)

MOST_LEFT_OUT = 0.1  # The share of utterances that training may go on without.
_PIECE_FRAMES = 6000
_PIECE_TRANSCRIPTS = 16


class Example(NamedTuple):
    id: str
    frames: np.ndarray
    graph: Graph


@dataclass(frozen=True, eq=False)
class Examples(Sequence[Example]):
    """Holds only ids and lengths. Frames and graphs are read when an example is."""

    ids: Sequence[str]
    lengths: np.ndarray
    frames: Mapping[str, np.ndarray]
    graphs: Mapping[str, Graph]

    @classmethod
    def of(cls, frames: Mapping[str, np.ndarray], graphs: Mapping[str, Graph]) -> Self:
        """One example for each of `graphs`."""
        lengths = [_length(frames, key) for key in graphs]
        return cls(tuple(graphs), np.array(lengths, int), frames, graphs)

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, place: int) -> Example: ...
    @overload
    def __getitem__(self, place: slice) -> Self: ...
    def __getitem__(self, place: int | slice) -> Example | Self:
        if isinstance(place, slice):
            return replace(self, ids=self.ids[place], lengths=self.lengths[place])
        key = self.ids[place]
        return Example(key, self.frames[key], self.graphs[key])

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def at(self, places: np.ndarray) -> Self:
        ids = tuple(self.ids[place] for place in places)
        return replace(self, ids=ids, lengths=self.lengths[places])

    def converted(self, convert: Callable[[str, np.ndarray], np.ndarray]) -> Self:
        """With each id and its frames passed through `convert`, which keeps their length."""
        frames = self.frames
        return replace(self, frames=Lookup(frames, lambda key: convert(key, frames[key])))

    def transformed(self, matrix: np.ndarray) -> Self:
        """With the frames put through an affine map once, and then read from a spool."""
        frames = (affine(matrix, self.frames[key]) for key in self.ids)
        return replace(self, frames=spooled(self.ids, frames))

    @property
    def total_frames(self) -> int:
        return int(self.lengths.sum())

    def joined(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The examples' entries in `arrays`, such as their `frames`, end to end."""
        return np.concatenate([arrays[key] for key in self.ids])

    def pieces(self, frames: float = _PIECE_FRAMES) -> list[slice]:
        """Runs of about `frames` frames."""
        return runs_filling(frames, self.lengths.tolist())

    def map(
        self, function: Callable[[Self], Result], frames: float = _PIECE_FRAMES
    ) -> Iterator[Result]:
        """The result for each piece, from threads or the cluster."""
        return map_shards(lambda piece: function(self[piece]), self.pieces(frames))

    def sum(
        self, function: Callable[[Self], Sequence[Any]], frames: float = _PIECE_FRAMES
    ) -> tuple[Any, ...]:
        return sum_shards(lambda piece: function(self[piece]), self.pieces(frames))


def make_examples(
    frames: Mapping[str, np.ndarray],
    transcripts: Mapping[str, Sequence[str]],
    graph_of: Callable[[Sequence[str]], Graph],
) -> Examples:
    """Leave out, and list, utterances that no path of their transcript fits."""
    graphs = spooled_graphs(transcripts, graph_of)
    examples, problems, fit = Examples.of(frames, graphs), [], []
    for place, (key, length) in enumerate(zip(examples.ids, examples.lengths, strict=True)):
        needed = fewest_frames(graph := graphs[key])
        if not len(graph.columns_read):
            problems.append(f"{key}: its transcript is empty, and the model has no silence")
        elif length < needed:
            problems.append(f"{key}: {length} frames are too few; its transcript needs {needed}")
        else:
            fit.append(place)
    report_left_out(problems, len(transcripts), "cannot be aligned")
    return examples.at(np.array(fit, int))


def spooled_graphs(
    transcripts: Mapping[str, Sequence[str]], graph_of: Callable[[Sequence[str]], Graph]
) -> Mapping[str, Graph]:
    """Utterances with the same transcript share its graph."""
    numbers: dict[tuple[str, ...], int] = {}
    places = {key: numbers.setdefault(tuple(row), len(numbers)) for key, row in transcripts.items()}
    runs = map_shards(
        lambda run: list(map(graph_of, run)), runs_of(_PIECE_TRANSCRIPTS, list(numbers))
    )
    graphs = Spool(graph for run in runs for graph in run)
    return Lookup(places, lambda key: graphs[places[key]])


def _length(frames: Mapping[str, np.ndarray], key: str) -> int:
    return frames.lengths[key] if isinstance(frames, Features) else len(frames[key])


def report_left_out(problems: Sequence[str], utterances: int, fault: str) -> None:
    """List the utterances that training leaves out, or refuse if they are too many."""
    heading = f"{len(problems)} of {utterances} utterances {fault}"
    if len(problems) > MOST_LEFT_OUT * utterances:
        advice = f"training leaves out at most {MOST_LEFT_OUT:.0%}, so correct or remove them"
        raise InputError(itemize(f"{heading}; {advice}", problems))
    if problems:
        log.warning("%s", itemize(f"{heading} and are left out", problems, len(problems)))


def even_parts(batch: Sequence[Example], most: int) -> list[list[Example]]:
    """Deal a batch into at most `most` parts, with about as many frames in each."""
    parts: list[list[Example]] = [[] for _ in range(min(most, len(batch)))]
    frames = [0] * len(parts)
    for example in sorted(batch, key=lambda example: -len(example.frames)):
        emptiest = frames.index(min(frames))
        parts[emptiest].append(example)
        frames[emptiest] += len(example.frames)
    return parts


def spans(lengths: ArrayLike) -> list[slice]:
    """Where each example lies when their frames are laid end to end."""
    ends = np.cumsum(lengths).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def fewest_frames(transcript: Graph) -> int:
    return _fewest_frames(transcript.first_arc, transcript.targets)


@kernel
def _fewest_frames(first_arc: np.ndarray, targets: np.ndarray) -> int:
    """The length of the shortest path that reads a frame, as an empty transcript's silence must.

    One sweep is enough, since a transcript's nodes are in the order of time.
    """
    fewest = np.full(len(first_arc) // 2, 1 << 40)
    is_free = np.zeros(len(fewest), np.bool_)  # Reached without reading any frame.
    is_free[0] = True
    for node in range(len(fewest)):
        for target in targets[first_arc[2 * node] : first_arc[2 * node + 1]]:
            fewest[target] = min(fewest[target], 1 if is_free[node] else fewest[node] + 1)
        for target in targets[first_arc[2 * node + 1] : first_arc[2 * node + 2]]:
            fewest[target] = min(fewest[target], fewest[node])
            is_free[target] |= is_free[node]
    return fewest[-1]
