"""Stages that turn lattices into lattices."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from asrcrf.data.lattice import Lattices, LatticeStream
from asrcrf.data.lattice_sources import AS_WRITTEN, LatticeSource, Reading
from asrcrf.data.lattice_timing import require_word_aligned
from asrcrf.data.nbest import nbest_lattices
from asrcrf.data.ngram import UNKNOWN_WORD, NgramModel
from asrcrf.data.transcripts import Transcripts
from asrcrf.data.transition_model import read_transition_model, read_word_positions
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.search.lattice.best import best_paths, path_lattices
from asrcrf.search.lattice.nbest import nbest_list
from asrcrf.search.lattice.pruning import prune
from asrcrf.search.lattice.rescoring import LatticeLm, rescore
from asrcrf.search.lattice.scales import MAX_SCALE, UNSCALED, Scales
from asrcrf.search.lattice.word_alignment import align_words, word_boundaries
from asrcrf.search.perplexity import UNKNOWN_LOG10
from asrcrf.stages.lattice_codecs import SlfFolder

log = logging.getLogger(__name__)


def lattice_copy(lattices: LatticeSource, *, reading: Reading = AS_WRITTEN) -> LatticeStream:
    """Convert lattices to a Kaldi table, or to asrcrf's own folder."""
    return lattices.read(reading)


def lattice_to_slf(lattices: LatticeSource, *, reading: Reading = AS_WRITTEN) -> SlfFolder:
    """Write word-aligned lattices as a folder of HTK SLF files."""

    def checked(shard: Lattices) -> Lattices:
        if shard.arc_frames.any():  # Times that are absent cannot mislead.
            require_word_aligned(shard)
        return shard

    return SlfFolder(lattices.read(reading).map(checked))


def nbest_to_lattice(
    hypotheses: Transcripts,
    *,
    graph_costs: Annotated[Path | None, Option("`ID-RANK COST` lines of LM costs")] = None,
    acoustic_costs: Annotated[Path | None, Option("`ID-RANK COST` lines, unscaled")] = None,
) -> Lattices:
    """Make lattices of N-best lists, given as `ID-RANK WORD...` lines."""
    return nbest_lattices(dict(hypotheses), graph_costs, acoustic_costs)


def lattice_scale(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> LatticeStream:
    """Build scales and a word penalty into the lattices' costs."""
    return lattices.read(reading).map(scales.apply)


def lattice_prune(
    lattices: LatticeSource,
    *,
    beam: Annotated[float, Option("How much worse than the best a path may be", 0)] = 10.0,
    scales: Scales = UNSCALED,
    reading: Reading = AS_WRITTEN,
) -> LatticeStream:
    """Keep the paths within a beam of the best one."""
    return lattices.read(reading).map(lambda shard: prune(shard, beam, scales))


def lattice_1best(
    lattices: LatticeSource, *, scales: Scales = UNSCALED, reading: Reading = AS_WRITTEN
) -> LatticeStream:
    """Keep only the best path of each lattice."""
    stream = lattices.read(reading)
    return stream.map(lambda shard: path_lattices(shard, best_paths(shard, scales), shard.ids))


def lattice_to_nbest(
    lattices: LatticeSource,
    *,
    n: Annotated[int, Option("The most word strings for each utterance", 1, 1_000_000)] = 1,
    scales: Scales = UNSCALED,
    reading: Reading = AS_WRITTEN,
) -> LatticeStream:
    """Write the best distinct word strings as lattices named ID-1, ID-2 and so on."""
    return lattices.read(reading).map(lambda shard: nbest_list(shard, n, scales))


def lattice_align_words(
    lattices: LatticeSource,
    *,
    model: Annotated[Path, Option("Kaldi's final.mdl, text or binary")],
    word_boundary: Annotated[Path, Option("Kaldi's phones/word_boundary.int")],
    reorder: Annotated[bool, Option("As when the graph was made")] = True,
    reading: Reading = AS_WRITTEN,
) -> LatticeStream:
    """Cut Kaldi's lattices so that each arc has the frames of its word."""
    positions = read_word_positions(word_boundary)
    boundaries = word_boundaries(read_transition_model(model), positions, reorder)
    return lattices.read(reading).map(lambda shard: align_words(shard, boundaries))


def lattice_lmrescore(
    lattices: LatticeSource,
    lm: NgramModel,
    old_lm: NgramModel | None = None,
    *,
    lm_scale: Annotated[float, Option("Weight of the new LM", -MAX_SCALE, MAX_SCALE)] = 1.0,
    graph_costs: Annotated[
        Literal["keep", "replace"] | None,
        Option("Without old-lm: add to the graph costs, or put the LM in their place"),
    ] = None,
    unknown_log10: Annotated[
        float, Option("Log10 probability of an unknown word, if the model has no <unk>", -99, 0)
    ] = UNKNOWN_LOG10,
    reading: Reading = AS_WRITTEN,
) -> LatticeStream:
    """Take the old LM's costs out of lattices and put a new LM's in, backing off exactly."""
    if old_lm and graph_costs == "replace":
        raise InputError("graph-costs=replace removes the old LM too; leave out old-lm")
    new = LatticeLm(lm, unknown_log10)
    models = [(LatticeLm(old_lm, unknown_log10), -1.0)] if old_lm else []
    stream = lattices.read(reading)

    def rescored(shard: Lattices) -> tuple[Lattices, Counter[str], int]:
        if graph_costs == "replace":
            shard = Scales(lm_scale=0).apply(shard)
        elif not (old_lm or graph_costs) and lm_scale > 0 and _has_graph_costs(shard):
            raise InputError(
                "the lattices' graph costs hold an LM already, which would then count twice; give "
                "it as old-lm, or set graph-costs to replace, or to keep if it has been taken out"
            )
        word_arcs = int((shard.arc_word > 0).sum())
        return rescore(shard, [*models, (new, lm_scale)]), new.unknown_words(shard), word_arcs

    def shards() -> Iterator[Lattices]:
        unknown, total = Counter[str](), 0
        for shard, lacking, word_arcs in map_shards(rescored, stream.shards):
            unknown, total = unknown + lacking, total + word_arcs
            yield shard
        _report_unknown(new, unknown, total)

    return replace(stream, shards=shards())


def _has_graph_costs(lattices: Lattices) -> bool:
    return bool(lattices.arc_graph.any() or lattices.final_graph[lattices.is_final].any())


def _report_unknown(lm: LatticeLm, unknown: Counter[str], word_arcs: int) -> None:
    if unknown:
        has_stand_in = lm.model.unknown_index is not None
        log.warning(
            "the LM lacks the words of %d arcs (%.2f%%), each scored as %s: %s",
            unknown.total(),
            100 * unknown.total() / word_arcs,
            UNKNOWN_WORD if has_stand_in else f"log10 probability {lm.unknown_log10:g}",
            " ".join(word for word, _ in unknown.most_common(20)),
        )
