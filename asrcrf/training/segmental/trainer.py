"""Train a semi-Markov CRF, with its penalties and its decoder chosen on held-out lattices."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from asrcrf.data.ctm_store import gathered_ctm
from asrcrf.data.lattice import EPSILON
from asrcrf.data.lattice_store import gathered
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.segmental.checks import check_evidence, check_fit
from asrcrf.models.segmental.custom import SegmentFeature, by_name
from asrcrf.models.segmental.durations import estimate_durations
from asrcrf.models.segmental.every_segment import has_edit_costs
from asrcrf.models.segmental.evidence import Evidence
from asrcrf.models.segmental.features import (
    FAMILIES,
    STREAM_FAMILIES,
    TIMED_FAMILIES,
    Family,
    FeatureSet,
)
from asrcrf.models.segmental.model import Rescorer, Words
from asrcrf.models.segmental.segments import segments_of_words
from asrcrf.progress import track
from asrcrf.search.lattice.oracle import References, references_for
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.lattice.scales import UNSCALED
from asrcrf.training.segmental.choosing import choose
from asrcrf.training.segmental.language import LanguageModels, is_made_from
from asrcrf.training.segmental.lexicons import lexicons_of
from asrcrf.training.segmental.loss import Batch, Targets
from asrcrf.training.segmental.settings import DEFAULTS, Settings
from asrcrf.training.segmental.spooled import Parts, SpooledBatch, parts_of, spool_batches
from asrcrf.training.segmental.targets import (
    check_references,
    find_targets,
    first_pass_weights,
    tune_first_pass,
)

log = logging.getLogger(__name__)

JACKKNIFE_FOLDS = 12


@dataclass(frozen=True, eq=False)
class RescorerTrainer:
    """`text` holds the transcripts of any lattices that are given, and no others are read.

    A stream that is not in `stream_lexicons` has its lexicon derived from `lexicon`. `old_lm` is
    the LM inside the lattices' graph costs, which training can then take out.
    """

    text: References
    lexicon: Lexicon
    lm: NgramModel | None = None
    old_lm: NgramModel | None = None
    stream_lexicons: Mapping[str, Lexicon] = field(default_factory=dict)
    functions: Sequence[SegmentFeature] = ()
    settings: Settings = DEFAULTS

    def train(self, train: Evidence, dev: Evidence | None = None) -> Rescorer:
        """Candidates are judged on `dev`, or else by cross-validation within `train`."""
        return self._train(self._checked(train, dev), train, dev)

    def cross_validate(self, evidence: Evidence, folds: int = 10) -> Words:
        """Each speaker's words, from a model whose training and choices saw none of them."""
        features = self._checked(evidence, None)
        words: Words = {}
        for held_out in track(_split(evidence, folds), "cross-validating"):
            rest = evidence.select(sorted(set(evidence.lattices.ids).difference(held_out)))
            words |= self._train(features, rest, None).decode(evidence.select(held_out))
        return {key: words[key] for key in evidence.lattices.ids}

    def _checked(self, train: Evidence, dev: Evidence | None) -> FeatureSet:
        """The part of the features that needs no transcript, once the evidence is known to fit."""
        sets = [train] if dev is None else [train, dev]
        if dev is not None and (both := sorted(set(train.lattices.ids) & set(dev.lattices.ids))):
            raise InputError(
                itemize("these utterances are in train and dev; keep them in one", both)
            )
        for evidence in sets:
            check_evidence(evidence)
        streams = lexicons_of(train.streams, train.lattices.ids, self.lexicon, self.stream_lexicons)
        families = self._families(train)
        uses_lm = not {"lm", "lm-arcs"}.isdisjoint(families)
        given = {"lm": self.lm if uses_lm else None, "old-lm": self.old_lm}
        lms = filter(None, (self.lm, self.old_lm))
        features = FeatureSet(
            families,
            self.lexicon,
            UNSCALED,
            self.settings.order,
            self.settings.arcs_per_second if any(lm.order > 1 for lm in lms) else None,
            streams=streams,
            lms={name: LatticeLm(lm) for name, lm in given.items() if lm is not None},
            functions=by_name(self.functions),
            costs_are_edits=has_edit_costs(train.lattices),
            frame_shift=train.lattices.frame_shift,
        )
        for evidence in sets:
            check_fit(features, evidence)
        check_references(train.lattices, self.text, self.settings.normalisation)
        return features

    def _families(self, train: Evidence) -> tuple[Family, ...]:
        """Weights for word sequences are learned only beside an LM that has some."""
        absent = set[str](self.settings.without)
        if self.lm is None:
            absent.add("lm")
        if self.lm is None or not self.lm.has_word_sequences:
            absent |= {"lm-arcs", "transcript-lm"}
        if not train.is_timed:
            absent |= TIMED_FAMILIES
        if not train.streams:
            absent |= STREAM_FAMILIES
        return tuple(family for family in FAMILIES if family not in absent)

    def _train(self, features: FeatureSet, train: Evidence, dev: Evidence | None) -> Rescorer:
        settings, tuning = self.settings, (dev or train).lattices
        scales = tune_first_pass(tuning, references_for(tuning, self.text), settings.normalisation)
        features = replace(features, first_pass=scales)
        train, dev = _thinned(features, train), dev and _thinned(features, dev)
        references = references_for(train.lattices, self.text)
        targets = find_targets(train.lattices, references, scales, settings.normalisation)
        if "duration" in features.families:
            spoken = segments_of_words(targets, train.lattices.frame_shift, features.spell)
            parts = train.map(features.baseline)
            baseline = gathered_ctm(pair for part in parts for pair in part.items())
            durations = estimate_durations(spoken, baseline, train.speaker_of, self.lexicon)
            features = replace(features, durations=durations)
        language = self._language(features, train)
        folds = [
            self._batches(replace(features, lms=language.without(ids)), train.select(ids), targets)
            for ids in train.folds(JACKKNIFE_FOLDS)
        ]
        features = replace(features, lms=language.final())
        held_out = None
        if dev is not None:
            references |= references_for(dev.lattices, self.text)
            targets = find_targets(dev.lattices, references, scales, settings.normalisation)
            held_out = self._batches(features, dev, targets)
        start = first_pass_weights(scales)
        return Rescorer(features, *choose(folds, held_out, start, references, settings))

    def _language(self, features: FeatureSet, train: Evidence) -> LanguageModels:
        references = references_for(train.lattices, self.text)
        text = {key: [*map(features.spell, words)] for key, words in references.items()}
        orders = {}
        if "transcript-lm" in features.families:
            orders["transcript-lm"] = self.settings.transcript_order
        if self.lm and "lm" in features.lms and is_made_from(self.lm, text.values()):
            log.info("the LM was made from the training text, so jackknifed ones stand in for it")
            orders["lm"] = self.lm.order
        lattices = train.lattices
        words = [lattices.words[n] for n in np.flatnonzero(lattices.word_counts) if n != EPSILON]
        vocabulary = {*self.lexicon.entries, *map(features.spell, words)}
        return LanguageModels(features.lms, orders, text, vocabulary)

    def _batches(
        self, features: FeatureSet, evidence: Evidence, targets: Targets
    ) -> list[SpooledBatch]:
        tempo, normalisation = features.tempo(evidence), self.settings.normalisation

        def batch(shard: Evidence) -> Parts:
            return parts_of(Batch.of(features.design(shard, tempo), targets, normalisation))

        return spool_batches(evidence.map(batch))


def _thinned(features: FeatureSet, evidence: Evidence) -> Evidence:
    if features.arcs_per_second is None:
        return evidence
    shards = evidence.map(lambda shard: features.thinned(shard).lattices)
    return replace(evidence, lattices=gathered(shards))


def _split(evidence: Evidence, most: int) -> list[list[str]]:
    if len(evidence.lattices) < 2:
        raise InputError("cross-validation needs at least two lattices; give more")
    if len(set(evidence.speaker_of.values())) == 1:
        log.warning("all the ids have one speaker, so the folds are of utterances; give utt2spk")
    return evidence.folds(most)
