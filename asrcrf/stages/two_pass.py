"""Stages that make our own lattices and streams for a semi-Markov CRF, and join the two passes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from asrcrf.data.attributes import Shipped, read_attributes
from asrcrf.data.corpus import Corpus
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.ngram import NgramModel
from asrcrf.data.shards import Features
from asrcrf.data.speakers import deal_folds
from asrcrf.data.syllables import syllabify
from asrcrf.data.tables import itemize
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.segmental.model import Rescorer
from asrcrf.options import Option
from asrcrf.recognition.recognizer import (
    Language,
    Recognizer,
    Search,
    make_recognizer,
    phone_recognizer,
)
from asrcrf.recognition.second_pass import calibration_of
from asrcrf.recognition.two_pass import (
    Ensemble,
    TwoPass,
    joined,
    load_ensemble,
    load_two_pass,
    save_ensemble,
    save_two_pass,
)
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.fitting import brought_to, heard_by, require_same_utterances
from asrcrf.stages.language import estimate_lm
from asrcrf.stages.lattice_sets import LatticeSet
from asrcrf.stages.scoring import as_recognised
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.language import is_made_from

log = logging.getLogger(__name__)

ENSEMBLE = Codec(load=load_ensemble, save=save_ensemble, also_loads=("TwoPass",))
TWO_PASS = Codec(load=load_two_pass, save=save_two_pass)


class Fold(NamedTuple):
    rest: Corpus
    held_out: Corpus
    lm: NgramModel


def jackknife(
    data: Corpus,
    lexicon: Lexicon,
    lm: NgramModel,
    *,
    fold: Annotated[int, Option("which fold to hold out, from 1", 1)],
    folds: Annotated[int, Option("how many folds there are", 2)] = 3,
) -> Fold:
    """Hold out a fold of speakers, so that models trained on the rest can decode unseen speech.

    An LM that was estimated from these transcripts is estimated again from the rest.
    """
    speakers = data.speakers
    if len(set(speakers.values())) < folds:
        log.info("there are fewer speakers than folds, so utterances are dealt instead")
        speakers = {key: key for key in speakers}
    dealt = deal_folds(speakers, folds)
    if fold > len(dealt):
        raise InputError(f"there is no fold {fold}, as the corpus makes only {len(dealt)}")
    rest, held = data.split(set(dealt[fold - 1]))
    if is_made_from(lm, list(data.transcripts.values())):
        log.info("the LM has seen the held-out sentences, so it is estimated again without them")
        lm = estimate_lm(Transcripts(rest.transcripts), lexicon, order=lm.order)
    return Fold(rest, held, lm)


def phone_detector(model: AcousticModel) -> Recognizer:
    """Make a recogniser of phones under the model's own bigram, to write a stream."""
    return phone_recognizer(model)


def syllable_detector(
    model: AcousticModel,
    data: Transcripts,
    lexicon: Lexicon,
    *,
    attributes: Annotated[
        Shipped, Option("the table whose phones with a height are vowels")
    ] = "english",
    vowels: Annotated[tuple[str, ...], Option("the vowels, in place of a table")] = (),
) -> Recognizer:
    """Make a recogniser of the lexicon's syllables, under their frequencies in `data`."""
    vowels = vowels or read_attributes(attributes).vowels(lexicon.phones)
    spoken = (variant.phones for entry in lexicon.entries.values() for variant in entry)
    syllables = syllabify(spoken, vowels)
    entries = {"_".join(one): (Pronunciation(one),) for cut in syllables.values() for one in cut}
    sentences = [
        ["_".join(one) for word in words for one in syllables[lexicon.entries[word][0].phones]]
        for words in lexicon.respell(data).values()
    ]
    language = Language(Lexicon(entries), estimate_ngram(sentences, 1, entries))
    return make_recognizer(model, language, Search(model.acoustic_scale))


def ensemble(
    first_pass: Recognizer,
    detectors: Mapping[str, Recognizer] | None = None,
    *,
    lattice_beam: Annotated[float, Option("how far below the best a path may score", 0)] = 8.0,
) -> Ensemble:
    """Put a recogniser that writes lattices together with others that write streams."""
    return Ensemble(first_pass, detectors or {}, lattice_beam)


def listen(
    ensemble: Ensemble, data: Corpus, feats: Features, other_feats: Sequence[Features] = ()
) -> LatticeSet:
    """Write an ensemble's lattices and streams for a corpus.

    A recogniser that `feats` do not fit takes the first of `other-feats` that does.
    """
    versions = [feats, *other_feats]
    for version in versions:
        require_same_utterances(data.transcripts, version)
    frames = [heard_by(member, _fitting(member.model, versions)) for member in ensemble.members]
    text, language = Transcripts(data.transcripts), ensemble.first_pass.language
    text = as_recognised(text, language().lexicon) if language else text
    return LatticeSet(ensemble.listen(frames, feats.shards, data.speakers), text)


def _fitting(model: AcousticModel, versions: Sequence[Features]) -> Features:
    misfits = []
    for version in versions:
        try:
            return brought_to(model, version)
        except InputError as error:
            misfits.append(str(error))
    raise InputError(itemize("a recogniser of the ensemble fits none of the features", misfits))


def join_sets(sets: Sequence[LatticeSet]) -> LatticeSet:
    """Join the lattices and streams of different utterances, such as a jackknife's folds."""
    parts = [one.evidence for one in sets if one.evidence is not None]
    if not parts:
        raise InputError("none of the sets has lattices")
    speakers = {key: speaker for part in parts for key, speaker in part.speaker_of.items()}
    text = {key: words for one in sets for key, words in one.text.items()}
    return LatticeSet(joined(parts, speakers), text, sets[0].stream_lexicons)


def two_pass(
    ensemble: Ensemble,
    rescorer: Rescorer,
    dev: LatticeSet | None = None,
    *,
    normalisation: Normalisation = PLAIN,
) -> TwoPass:
    """Join an ensemble and the CRF that rescores it into one model that transcribes audio.

    Its confidences are calibrated on `dev`, which is what the ensemble heard in a dev set.
    """
    model = TwoPass(ensemble, rescorer)
    if dev is None or dev.evidence is None:
        return model
    rescorer.check(dev.evidence)
    calibration = calibration_of(rescorer, dev.evidence, dev.text, normalisation)
    return replace(model, calibration=calibration)
