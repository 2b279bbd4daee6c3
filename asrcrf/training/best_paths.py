"""Aligning: each example's best path through the graph of its transcript."""

from collections.abc import Callable, Iterator

import numpy as np

from asrcrf import curves
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import Result
from asrcrf.search.beam import forced_path
from asrcrf.search.graph import Graph
from asrcrf.training.examples import Example, Examples


def align(model: AcousticModel, examples: Examples) -> Iterator[np.ndarray]:
    """The arcs of each example's best path."""
    return read_best_paths(model, examples, lambda _, arcs: arcs)


def read_best_paths(
    model: AcousticModel, examples: Examples, read: Callable[[Graph, np.ndarray], Result]
) -> Iterator[Result]:
    """What `read` makes of each example's graph and the arcs of its best path."""
    transitions, bigram = model.acoustic_scale * model.transitions, model.phone_bigram.ravel()

    def path_of(example: Example) -> tuple[Result, float]:
        graph = example.graph
        scores = model.scorer.scores(example.frames, graph.columns_read)
        path = forced_path(graph, graph.weigh(transitions, bigram), scores, model.acoustic_scale)
        if not path.complete:
            raise InputError(f"utterance {example.id} cannot be aligned; check its features")
        return read(graph, path.arcs), path.score / model.acoustic_scale

    total = 0.0
    for paths in examples.map(lambda piece: list(map(path_of, piece))):
        for result, score in paths:
            total += score
            yield result
    curves.record("best path's score a frame", total / max(examples.total_frames, 1), "alignment")
