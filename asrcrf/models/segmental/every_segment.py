"""Decoding with no first pass: a lattice of every word on every stretch up to a cap.

An arc's acoustic cost is its edit distance from the detections inside it, summed over the streams.
That makes a rough first pass, by which the lattice can be pruned.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, EPSILON, EPSILON_NAME, Lattices
from asrcrf.data.lattice_assembly import LatticeArrays, lattices_from
from asrcrf.data.ragged import ranges
from asrcrf.errors import InputError
from asrcrf.models.segmental.detections import compare
from asrcrf.models.segmental.evidence import Stream
from asrcrf.models.segmental.segments import segments_of, spans_of
from asrcrf.models.segmental.units import StreamLexicon, is_silence
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.search.lattice.pruning import prune

MAXIMUM_ARCS = 1 << 23
_MAXIMUM_SECONDS = 3600


@dataclass(frozen=True)
class Segmentation:
    max_seconds: Annotated[float, Option("The cap on a word's length", 0.01, 60)] = 1.5
    step: Annotated[
        float | None, Option("Seconds between boundaries; by default, those of detections", 0.01)
    ] = None
    beam: Annotated[
        float, Option("Keep paths within this many edits of the best; a large one keeps all", 0)
    ] = 2.0


def every_segment(
    streams: Mapping[str, Stream],
    lexicons: Mapping[str, StreamLexicon],
    vocabulary: Iterable[str],
    segmentation: Segmentation,
) -> Iterator[Lattices]:
    """A lattice for each utterance of the streams. It ends with the last detection."""
    if set(streams) != set(lexicons) or not any(streams.values()):
        raise InputError(f"give detections for the streams [{', '.join(lexicons)}], as NAME=FILE")
    spelled = (
        word for word in vocabulary if all(x.pronunciations(word) for x in lexicons.values())
    )
    words = (EPSILON_NAME, *(word for word in spelled if not is_silence(word)))

    def build(key: str) -> Lattices:
        lattices = _all_arcs(key, _boundaries(key, streams, segmentation), words, segmentation)
        segments, edits = segments_of(lattices), np.zeros(len(lattices.arc_word))
        for name, lexicon in lexicons.items():
            spans = spans_of(segments, streams[name], lexicon.unit)
            distances = compare(segments.words, spans, lexicon).distances
            edits += distances[spans.of_segment[segments.of_arc]]
        return prune(replace(lattices, arc_acoustic=edits), segmentation.beam)

    return map_in_order(build, sorted(set[str]().union(*streams.values())))


def has_edit_costs(lattices: Lattices) -> bool:
    """Could these have come from `every_segment`? No recogniser's costs are all whole numbers."""
    return not any(one.arc_graph.any() or (one.arc_acoustic % 1).any() for one in lattices.parts())


def _boundaries(key: str, streams: Mapping[str, Stream], segmentation: Segmentation) -> np.ndarray:
    tokens = [token for stream in streams.values() for token in stream.get(key, ())]
    times = np.array([0.0, *(t for one in tokens for t in (one.start, one.start + one.duration))])
    if times.max() > _MAXIMUM_SECONDS:
        raise InputError(f"{key} has a detection at {times.max():g} s; give times in seconds")
    if segmentation.step is not None:
        times = np.append(np.arange(0, times.max(), segmentation.step), times.max())
    return np.unique(np.rint(times / DEFAULT_FRAME_SHIFT).astype(np.int64))


def _all_arcs(
    key: str, boundaries: np.ndarray, words: tuple[str, ...], segmentation: Segmentation
) -> Lattices:
    """Silence joins each boundary to the next, however far that is, so there is always a path."""
    nodes = np.arange(len(boundaries))
    cap = round(segmentation.max_seconds / DEFAULT_FRAME_SHIFT)
    reach = np.searchsorted(boundaries, boundaries + cap, "right") - nodes - 1
    if reach.sum() * len(words) > MAXIMUM_ARCS:
        raise InputError(
            f"{key} has over {MAXIMUM_ARCS:,} segments; lower max-seconds, raise step, or use "
            "fewer words"
        )
    spoken = np.arange(1, len(words))
    source = np.append(nodes[:-1], np.repeat(nodes, reach * len(spoken)))
    target = np.append(nodes[1:], np.repeat(ranges(nodes + 1, reach), len(spoken)))
    word = np.append(np.full(len(nodes) - 1, EPSILON), np.tile(spoken, reach.sum()))
    free, ending = np.zeros(len(word)), np.where(nodes == nodes[-1], 0, np.inf)
    frames = boundaries[target] - boundaries[source]
    arrays = LatticeArrays(source, target, word, free, free, frames, ending, ending)
    return lattices_from({key: arrays}, words, frame_shift=DEFAULT_FRAME_SHIFT, word_aligned=True)
