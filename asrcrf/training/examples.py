"""Utterances made ready for training: frames, with the graph of their transcript."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asrcrf import curves
from asrcrf.compiled import kernel
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import map_in_order
from asrcrf.search.beam import forced_path
from asrcrf.search.graph import Graph

log = logging.getLogger(__name__)

MOST_LEFT_OUT = 0.1  # The share of utterances that training may go on without.
_PIECE_FRAMES = 6000


class Example(NamedTuple):
    id: str
    frames: np.ndarray
    graph: Graph


def make_examples(
    frames: Mapping[str, np.ndarray],
    transcripts: Mapping[str, Sequence[str]],
    graph_of: Callable[[Sequence[str]], Graph],
) -> list[Example]:
    """Leave out, and list, utterances that no path of their transcript fits."""
    graphs = {words: graph_of(words) for words in set(map(tuple, transcripts.values()))}
    examples, problems = [], []
    for key, words in transcripts.items():
        graph, length = graphs[tuple(words)], len(frames[key])
        needed = fewest_frames(graph)
        if not len(graph.columns_read):
            problems.append(f"{key}: its transcript is empty, and the model has no silence")
        elif length < needed:
            problems.append(f"{key}: {length} frames are too few; its transcript needs {needed}")
        else:
            examples.append(Example(key, frames[key], graph))
    report_left_out(problems, len(transcripts), "cannot be aligned")
    return examples


def report_left_out(problems: Sequence[str], utterances: int, fault: str) -> None:
    """List the utterances that training leaves out, or refuse if they are too many."""
    heading = f"{len(problems)} of {utterances} utterances {fault}"
    if len(problems) > MOST_LEFT_OUT * utterances:
        advice = f"training leaves out at most {MOST_LEFT_OUT:.0%}, so correct or remove them"
        raise InputError(itemize(f"{heading}; {advice}", problems))
    if problems:
        log.warning("%s", itemize(f"{heading} and are left out", problems, len(problems)))


def pieces(examples: Iterable[Example], frames: float = _PIECE_FRAMES) -> Iterator[list[Example]]:
    """Cut into runs of about `frames` frames."""
    piece, filled = [], 0
    for example in examples:
        piece.append(example)
        filled += len(example.frames)
        if filled >= frames:
            yield piece
            piece, filled = [], 0
    if piece:
        yield piece


def even_parts(batch: Sequence[Example], most: int) -> list[list[Example]]:
    """Deal a batch into at most `most` parts, with about as many frames in each."""
    parts: list[list[Example]] = [[] for _ in range(min(most, len(batch)))]
    frames = [0] * len(parts)
    for example in sorted(batch, key=lambda example: -len(example.frames)):
        emptiest = frames.index(min(frames))
        parts[emptiest].append(example)
        frames[emptiest] += len(example.frames)
    return parts


def spans(examples: Sequence[Example]) -> list[slice]:
    """Where each example lies when their frames are laid end to end."""
    ends = np.cumsum([len(example.frames) for example in examples]).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def align(model: AcousticModel, examples: Iterable[Example]) -> Iterator[np.ndarray]:
    """The arcs of each example's best path."""
    transitions, bigram = model.acoustic_scale * model.transitions, model.phone_bigram.ravel()

    def path_of(example: Example) -> tuple[np.ndarray, float, int]:
        graph = example.graph
        scores = model.scorer.scores(example.frames, graph.columns_read)
        path = forced_path(graph, graph.weigh(transitions, bigram), scores, model.acoustic_scale)
        if not path.complete:
            raise InputError(f"utterance {example.id} cannot be aligned; check its features")
        return path.arcs, path.score / model.acoustic_scale, len(scores)

    total, frames = 0.0, 0
    for paths in map_in_order(lambda piece: list(map(path_of, piece)), pieces(examples)):
        for arcs, score, length in paths:
            total, frames = total + score, frames + length
            yield arcs
    curves.record("best path's score a frame", total / max(frames, 1), "alignment")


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
