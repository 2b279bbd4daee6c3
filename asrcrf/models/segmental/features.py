"""Every feature family, gathered into one design."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Literal, get_args

import numpy as np

from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, EPSILON, Lattices
from asrcrf.data.lattice_timing import trusted
from asrcrf.data.lexicon import Lexicon
from asrcrf.models.segmental.custom import SegmentFeature, custom_tables
from asrcrf.models.segmental.design import Design, Table, measure
from asrcrf.models.segmental.detections import detection_table
from asrcrf.models.segmental.durations import Durations, Tempo, tempo_of
from asrcrf.models.segmental.evidence import Evidence, Stream
from asrcrf.models.segmental.language import lm_arc_tables, lm_score_table
from asrcrf.models.segmental.segments import Segments, segments_of, spans_of
from asrcrf.models.segmental.thinning import thin
from asrcrf.models.segmental.units import SILENCE, StreamLexicon
from asrcrf.search.lattice.best import best_paths, path_tokens
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.lattice.scales import Scales

Family = Literal[
    "lattice",
    "baseline",
    "duration",
    "existence",
    "expectation",
    "levenshtein",
    "lm",
    "lm-arcs",
    "transcript-lm",
]
FAMILIES: tuple[Family, ...] = get_args(Family)
TIMED_FAMILIES = frozenset(["baseline", "duration"])
STREAM_FAMILIES = frozenset(["existence", "expectation", "levenshtein"])
MAXIMUM_ORDER = 5
LM_NAMES = ("old-lm", "transcript-lm", "lm")  # In the order in which they expand a lattice.


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """All that turns evidence into features. `first_pass` finds a baseline where none is given."""

    families: tuple[Family, ...]
    lexicon: Lexicon
    first_pass: Scales
    order: int = 1
    arcs_per_second: int | None = None
    durations: Durations = field(default_factory=Durations)
    streams: Mapping[str, StreamLexicon] = field(default_factory=dict)
    lms: Mapping[str, LatticeLm] = field(default_factory=dict)
    functions: Mapping[str, SegmentFeature] = field(default_factory=dict)
    costs_are_edits: bool = False  # Were the training lattices made from streams alone?
    frame_shift: float = DEFAULT_FRAME_SHIFT  # Of the training lattices.

    def spell(self, word: str) -> str:
        return self.lexicon.find(word) or word

    def thinned(self, evidence: Evidence) -> Evidence:
        if self.arcs_per_second is None:
            return evidence
        lattices = thin(evidence.lattices, self.arcs_per_second, self.first_pass)
        return replace(evidence, lattices=lattices)

    def baseline(self, evidence: Evidence) -> Stream:
        """The first pass's words in a shard, without fillers, as the lexicon spells them."""
        lattices, given = evidence.lattices, evidence.baseline
        if not TIMED_FAMILIES.intersection(self.families):
            return {}
        if given is None:
            best = path_tokens(trusted(lattices), best_paths(lattices, self.first_pass))
            given = dict(zip(lattices.ids, best, strict=True))
        unit = cache(StreamLexicon("words", self.lexicon).unit)
        return {
            key: [
                token._replace(label=word)
                for token in given.get(key, ())
                if (word := unit(token.label)) != SILENCE
            ]
            for key in lattices.ids
        }

    def tempo(self, evidence: Evidence) -> Tempo:
        """What `design` needs to know of a whole set, when it is given a shard."""
        if "duration" not in self.families:
            return {}
        listener = replace(self, streams={}, lms={}, functions={})  # Less to send to a worker.
        parts = evidence.map(
            lambda shard: listener.durations.excesses(listener.baseline(shard), listener.lexicon)
        )
        return tempo_of(chain.from_iterable(parts), evidence.speaker_of)

    def design(self, evidence: Evidence, tempo: Tempo) -> Design:
        """The design's lattices are the evidence's, expanded by the states of any LMs."""
        lattices = evidence.lattices
        segments = segments_of(lattices, self.spell)
        of_item = np.append(segments.of_arc, np.full(len(lattices.node_time), -1))
        tables = [one.through(of_item) for one in self._of_segments(segments, evidence, tempo)]
        tables += self._of_lattices(lattices)
        for name in filter(self.lms.__contains__, LM_NAMES):
            expansion = self.lms[name].expand(lattices)
            endings = len(lattices.arc_word) + expansion.node_origin
            origin = np.concatenate([expansion.arc_origin, endings])
            tables, lattices = [table.through(origin) for table in tables], expansion.lattices
            if name != "lm" or "lm" in self.families:
                tables.append(lm_score_table(name, expansion))
            if name == "lm" and "lm-arcs" in self.families:
                tables += lm_arc_tables(self.lms[name], expansion)
        return Design.of(lattices, tables)

    def _of_lattices(self, lattices: Lattices) -> Iterator[Table]:
        no_endings = np.zeros(len(lattices.node_time))
        yield measure("word", np.append(lattices.arc_word != EPSILON, no_endings))
        if "lattice" in self.families:
            final_graph = np.where(lattices.is_final, lattices.final_graph, 0)
            yield measure("graph", -np.append(lattices.arc_graph, final_graph))
            yield measure("acoustic", -np.append(lattices.arc_acoustic, lattices.final_acoustic))

    def _of_segments(self, segments: Segments, evidence: Evidence, tempo: Tempo) -> Iterator[Table]:
        baseline = self.baseline(evidence)
        if "duration" in self.families:
            yield from self.durations.tables(segments, baseline, tempo, self.lexicon)
        if "baseline" in self.families:
            yield _baseline_table(segments, baseline)
        for name, lexicon in self.streams.items():
            spans = spans_of(segments, evidence.streams[name], lexicon.unit)
            yield detection_table(name, segments.words, spans, lexicon, self.families, self.order)
        yield from custom_tables(segments, evidence.streams, self.functions)


def _baseline_table(segments: Segments, baseline: Stream) -> Table:
    """+1 for a word whose span holds that word of the baseline and no other, else -1.

    Silence has 0 if its span is empty, so that cutting it up gains nothing.
    """
    spans = spans_of(segments, baseline, str)
    heard = [spans.units[span] for span in spans.span.tolist()]
    agreement = [
        -float(bool(units)) if word == EPSILON else 2.0 * (units == (segments.words[word],)) - 1
        for word, units in zip(spans.word.tolist(), heard, strict=True)
    ]
    return measure("baseline", np.array(agreement)[spans.of_segment])
