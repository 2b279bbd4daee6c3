"""Stages that make a recogniser and run it."""

from collections.abc import Callable, Mapping
from typing import Annotated, TypeVar

import numpy as np

from asrcrf.data.lattice import Lattices, LatticeStream
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.progress import track
from asrcrf.recognition import tuning
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.recognizer import (
    BEAM,
    MAX_ACTIVE,
    Language,
    Recognizer,
    Search,
    make_recognizer,
)
from asrcrf.recognition.saved import load_recognizer, save_recognizer
from asrcrf.search.transition_ids import KaldiIds
from asrcrf.spool import spooled
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.fitting import heard_by, require_same_utterances
from asrcrf.stages.scoring import as_recognised

Heard = TypeVar("Heard")

RECOGNIZER = Codec(load=load_recognizer, save=save_recognizer)


def tune(
    model: AcousticModel,
    data: Transcripts,
    feats: Features,
    lexicon: Lexicon | None = None,
    lm: NgramModel | None = None,
    *,
    beam: Annotated[float, Option("how far below the best a path may fall", 1)] = BEAM,
    max_active: Annotated[int, Option("most states to keep at a frame", 1)] = MAX_ACTIVE,
    normalisation: Normalisation = PLAIN,
) -> Recognizer:
    """Make a recogniser, with the acoustic scale and word bonus that suit a dev set.

    Without a lexicon and an LM it recognises phones, by the model's own phone bigram. The
    confidences that `transcribe` gives are calibrated on the same set.
    """
    if (lexicon is None) != (lm is None):
        raise InputError("give both a lexicon and an LM to recognise words, or neither for phones")
    require_same_utterances(data, feats)
    language = None
    if lexicon and lm:
        data = as_recognised(data, lexicon)
        language = Language(_without_pauses(lexicon, model, data), lm)
    search = Search(model.acoustic_scale, 0.0, beam, max_active)
    recognizer = make_recognizer(model, language, search)
    return tuning.tune(recognizer, heard_by(recognizer, feats), data, normalisation)


def _without_pauses(lexicon: Lexicon, model: AcousticModel, data: Transcripts) -> Lexicon:
    """A word for silence, such as Kaldi's `!SIL`, is an insertion unless transcripts write it."""
    written = set[str]().union(*data.values())
    entries = {
        word: variants
        for word, variants in lexicon.entries.items()
        if word in written or any(variant.phones != (model.silence,) for variant in variants)
    }
    return Lexicon(entries) if entries else lexicon


def decode(recognizer: Recognizer, feats: Features) -> Transcripts:
    """Recognise every utterance."""
    return Transcripts(dict(hear_all(recognizer, recognizer.recognize, feats)))


def hear_all(
    recognizer: Recognizer, hear: Callable[[np.ndarray], Heard], feats: Features
) -> Mapping[str, Heard]:
    feats = heard_by(recognizer, feats)
    heard = map_shards(lambda key: hear(feats[key]), feats.ids)
    return spooled(feats, track(heard, "decoding", len(feats)))


def decode_lattices(
    recognizer: Recognizer,
    feats: Features,
    *,
    lattice_beam: Annotated[float, Option("how far below the best a path may score", 0)] = 8.0,
) -> LatticeStream:
    """Recognise every utterance, and keep the alternatives as a word-aligned lattice.

    The arcs carry the transition ids of the final.mdl that export-kaldi writes.
    """
    feats = heard_by(recognizer, feats)
    ids = KaldiIds(recognizer.model.hmms)

    def lattices_of(keys: tuple[str, ...]) -> Lattices:
        frames = {key: feats[key] for key in keys}
        return make_lattices(recognizer, frames, lattice_beam, ids if ids.is_expressible else None)

    shards = map_shards(lattices_of, feats.shards)
    return LatticeStream(track(shards, "decoding", len(feats.shards)))
