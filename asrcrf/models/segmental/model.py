"""A trained semi-Markov CRF."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from asrcrf.data.lattice import Lattices
from asrcrf.data.spelling import Speller
from asrcrf.models.segmental.checks import check_evidence, check_fit
from asrcrf.models.segmental.design import Design
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.features import FeatureSet
from asrcrf.models.segmental.units import bare, is_silence
from asrcrf.search.lattice.best import best_words, path_words
from asrcrf.search.lattice.mbr import consensus
from asrcrf.search.lattice.paths import viterbi
from asrcrf.search.lattice.scales import Scales

Decoder = Literal["best-path", "mbr"]
Weights = Mapping[str, float]
Words = dict[str, tuple[str, ...]]
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Rescorer:
    """score(path) = the sum over its segments, and its ending, of weights times features."""

    features: FeatureSet
    weights: Weights
    decoder: Decoder = "best-path"

    def rescore(self, evidence: Evidence) -> Words:
        """The words of each utterance. An empty lattice has none."""
        self.check(evidence)
        return self.decode(evidence)

    def lattices(self, evidence: Evidence) -> Iterator[Lattices]:
        """Shards whose graph costs are minus the model's scores, with no acoustic costs."""
        self.check(evidence)
        return self.scored(evidence)

    def scored(self, evidence: Evidence) -> Iterator[Lattices]:
        """As `lattices`, for evidence that has been checked."""
        return self._map(lambda design: scored_lattices(design, self.weights), evidence)

    def check(self, evidence: Evidence) -> None:
        check_evidence(evidence)
        check_fit(self.features, evidence)

    def decode(self, evidence: Evidence) -> Words:
        """As `rescore`, for evidence that has been checked."""
        parts = self._map(lambda design: decode(design, self.weights, self.decoder), evidence)
        return {key: words for part in parts for key, words in part.items()}

    def _map(self, function: Callable[[Design], Result], evidence: Evidence) -> Iterator[Result]:
        features, tempo = self.features, self.features.tempo(evidence)
        return evidence.map(lambda shard: function(features.design(features.thinned(shard), tempo)))


def decode(design: Design, weights: Weights, decoder: Decoder) -> Words:
    lattices = design.lattices
    if decoder == "mbr":
        results = consensus(scored_lattices(design, weights))
        words = [tuple(token.label for token in result.tokens) for result in results]
    else:
        words = path_words(
            lattices, viterbi(lattices.graph, *design.scores(design.vector(weights)))
        )
    return dict(zip(lattices.ids, words, strict=True))


def scored_lattices(design: Design, weights: Weights) -> Lattices:
    arcs, endings = design.scores(design.vector(weights))
    return replace(
        design.lattices,
        arc_graph=-arcs,
        arc_acoustic=np.zeros(len(arcs)),
        final_graph=-endings,
        final_acoustic=np.zeros(len(endings)),
    )


def first_pass_words(evidence: Evidence, scales: Scales) -> Words:
    """The baseline's words, without fillers, or else those of the best paths under `scales`."""
    lattices, baseline = evidence.lattices, evidence.baseline
    if baseline is None:
        parts = lattices.map(lambda shard: best_words(shard, scales))
        return {key: words for part in parts for key, words in part.items()}
    find = Speller(frozenset(lattices.words[1:])).find
    labels = {key: [token.label for token in baseline.get(key, ())] for key in lattices.ids}
    return {
        key: tuple(
            known or label
            for label in row
            if (known := find(label) or find(bare(label))) or not is_silence(label)
        )
        for key, row in labels.items()
    }
