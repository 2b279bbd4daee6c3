"""Stages that read words, times and figures off lattices."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Annotated, TypeVar

import numpy as np

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.ctm_store import gathered_ctm
from asrcrf.data.lattice import Lattices, LatticeStream
from asrcrf.data.lattice_sources import AS_WRITTEN, LatticeSource, Reading
from asrcrf.data.lattice_timing import require_word_aligned
from asrcrf.data.tables import itemize
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.search.lattice.best import best_paths, path_tokens, path_words
from asrcrf.search.lattice.drawing import dot_lines
from asrcrf.search.lattice.mbr import Consensus, consensus
from asrcrf.search.lattice.oracle import grid_errors, oracle_paths, spoken_words
from asrcrf.search.lattice.paths import forward_backward
from asrcrf.search.lattice.pruning import depths
from asrcrf.search.lattice.scales import MAX_SCALE, UNSCALED, Scales
from asrcrf.stages.text_codecs import Listing

log = logging.getLogger(__name__)

Value = TypeVar("Value")


def lattice_best_path(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> Transcripts:
    """Print each lattice's id and the words of its best path."""
    stream = lattices.read(reading)
    return Transcripts(_by_id(stream, lambda shard: path_words(shard, best_paths(shard, scales))))


def lattice_tune(
    lattices: LatticeSource,
    ref: Transcripts,
    *,
    inv_acoustic_scales: Annotated[
        tuple[float, ...], Option("LM weights to try", 1 / MAX_SCALE, MAX_SCALE)
    ] = (0.5, 0.7, 1.0, 1.5, *map(float, range(2, 21))),
    word_ins_penalties: Annotated[
        tuple[float, ...], Option("Word penalties to try", -MAX_SCALE, MAX_SCALE)
    ] = (0.0, 0.5, 1.0),
    normalisation: Normalisation = PLAIN,
    reading: Reading = AS_WRITTEN,
) -> Listing:
    """Print the best paths' error rate for each LM weight and word penalty, lowest first."""
    grid = [
        Scales(inv_acoustic_scale=weight, word_ins_penalty=penalty)
        for weight in inv_acoustic_scales
        for penalty in word_ins_penalties
    ]
    lengths = {
        key: len(spoken_words(words)) for key, words in normalisation.apply_to_all(ref).items()
    }
    if not grid or not (tokens := sum(lengths.values())):
        raise InputError("tuning needs a weight, a penalty and a reference with words in it")
    counted = _by_id(
        lattices.read(reading), lambda shard: grid_errors(shard, ref, grid, normalisation).T
    )
    if missing := [key for key in ref if key not in counted]:
        heading = f"{len(missing)} of {len(ref)} references have no lattice, and count as deleted"
        log.warning("%s", itemize(heading, missing))
    errors = np.sum(list(counted.values()), axis=0) + sum(lengths[key] for key in missing)
    return Listing(
        f"{100 * errors[place] / tokens:.2f}% [ {errors[place]} / {tokens} ] "
        f"--inv-acoustic-scale={grid[place].inv_acoustic_scale:g} "
        f"--word-ins-penalty={grid[place].word_ins_penalty:g}"
        for place in np.argsort(errors, kind="stable")
    )


def lattice_oracle(
    lattices: LatticeSource,
    ref: Transcripts,
    *,
    scales: Scales = UNSCALED,
    normalisation: Normalisation = PLAIN,
    reading: Reading = AS_WRITTEN,
) -> Transcripts:
    """Print the words of the path with the fewest errors, for `asrcrf score` to count."""

    def words(shard: Lattices) -> list[tuple[str, ...]]:
        return path_words(shard, oracle_paths(shard, ref, scales, normalisation)[0])

    return Transcripts(_by_id(lattices.read(reading), words))


def lattice_mbr_decode(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> Transcripts:
    """Print the words with the fewest expected errors."""

    def words(shard: Lattices) -> Iterator[tuple[str, ...]]:
        return (tuple(token.label for token in one.tokens) for one in consensus(shard, scales))

    return Transcripts(_by_id(lattices.read(reading), words))


def lattice_to_sausages(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> Listing:
    """Print each confusion network: the id, the risk and `[ WORD POSTERIOR ... ]` for each slot."""

    def lines(shard: Lattices) -> Iterator[str]:
        for key, one in zip(shard.ids, consensus(shard, scales), strict=True):
            yield " ".join([key, f"{one.risk:.7g}", *_slots(one, shard.words)])

    return _listing(lattices.read(reading), lines)


def _slots(network: Consensus, words: tuple[str, ...]) -> Iterator[str]:
    for posteriors in network.slot_posteriors:
        order = np.argsort(-posteriors, kind="stable")[: np.count_nonzero(posteriors)]
        entries = (f"{words[network.slot_words[n]]} {posteriors[n]:.7g}" for n in order)
        yield f"[ {' '.join(entries)} ]"


def lattice_to_ctm_conf(
    lattices: LatticeSource,
    *,
    decode_mbr: Annotated[bool, Option("Minimise the risk, or else take the best path")] = True,
    confidence_digits: Annotated[int, Option("Decimals of each confidence", 1, 6)] = 2,
    scales: Scales = UNSCALED,
    reading: Reading = AS_WRITTEN,
) -> Ctm:
    """Write a CTM with each word's expected times and its confidence."""

    def tokens(shard: Lattices) -> Iterator[tuple[Token, ...]]:
        require_word_aligned(shard)
        for one in consensus(shard, scales, decode_mbr):
            yield tuple(
                token._replace(confidence=round(token.confidence or 0, confidence_digits))
                for token in one.tokens
            )

    return gathered_ctm(_with_ids(lattices.read(reading), tokens))


def nbest_to_ctm(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> Ctm:
    """Write a CTM of each lattice's best, or only, path."""
    stream = lattices.read(reading)
    return gathered_ctm(_with_ids(stream, lambda one: path_tokens(one, best_paths(one, scales))))


def lattice_arc_post(
    lattices: LatticeSource,
    *,
    min_post: Annotated[float, Option("Leave out arcs less likely than this", 0, 1)] = 0.0001,
    scales: Scales = UNSCALED,
    reading: Reading = AS_WRITTEN,
) -> Listing:
    """Print each arc's utterance, first frame, frames, posterior and word."""

    def lines(shard: Lattices) -> Iterator[str]:
        require_word_aligned(shard)
        posteriors = forward_backward(shard.graph, *scales.scores(shard)).arc
        starts, kept = shard.node_time[shard.arc_source], posteriors >= min_post
        columns = shard.arc_lattice, starts, shard.arc_frames, posteriors, shard.arc_word
        for place, start, frames, posterior, word in zip(
            *(column[kept].tolist() for column in columns), strict=True
        ):
            yield f"{shard.ids[place]}\t{start}\t{frames}\t{posterior:.7g}\t{shard.words[word]}"

    return _listing(lattices.read(reading), lines)


def lattice_depth(lattices: LatticeSource, *, reading: Reading = AS_WRITTEN) -> Listing:
    """Print each lattice's mean number of arcs over a frame."""
    return Listing(
        [f"{key} {depth:.7g}" for key, depth in _by_id(lattices.read(reading), depths).items()]
    )


def lattice_draw(
    lattices: LatticeSource,
    *,
    utterance: Annotated[str, Option("Which lattice to draw; by default the first")] = "",
    scales: Scales = UNSCALED,
    reading: Reading = AS_WRITTEN,
) -> Listing:
    """Print one lattice for Graphviz, as in `asrcrf lattice-draw ... | dot -Tsvg`."""
    for shard in lattices.read(reading).shards:
        if not utterance or utterance in shard.index:
            return Listing(dot_lines(shard, shard.index.get(utterance, 0), scales))
    raise InputError(f"{lattices.location} has no lattice {utterance}; lattice-depth lists the ids")


def _by_id(
    stream: LatticeStream, function: Callable[[Lattices], Iterable[Value]]
) -> dict[str, Value]:
    return dict(_with_ids(stream, function))


def _with_ids(
    stream: LatticeStream, function: Callable[[Lattices], Iterable[Value]]
) -> Iterator[tuple[str, Value]]:
    """`function` gives a value for each lattice of a shard."""
    pairs = map_shards(lambda one: list(zip(one.ids, function(one), strict=True)), stream.shards)
    return chain.from_iterable(pairs)


def _listing(stream: LatticeStream, lines: Callable[[Lattices], Iterable[str]]) -> Listing:
    return Listing(chain.from_iterable(map_shards(lambda one: list(lines(one)), stream.shards)))
