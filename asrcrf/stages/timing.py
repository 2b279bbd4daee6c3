"""Stages that say when each phone or word was spoken."""

from asrcrf.data.ctm import Ctm
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.shards import Features
from asrcrf.data.transcripts import Transcripts
from asrcrf.models.acoustic import AcousticModel
from asrcrf.progress import track
from asrcrf.recognition.recognizer import Recognizer
from asrcrf.spool import spooled
from asrcrf.stages.acoustic import word_examples
from asrcrf.stages.decoding import hear_all
from asrcrf.training.best_paths import read_best_paths


def align_phones(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None = None
) -> Ctm:
    """Find the times of the phones of known transcripts, silence included."""
    examples = word_examples(model, data, feats, lexicon)
    phones = track(read_best_paths(model, examples, model.timed_phones), "aligning", len(examples))
    return Ctm(spooled(examples.ids, phones))


def detect_phones(recognizer: Recognizer, feats: Features) -> Ctm:
    """Recognise speech, and give the phones with their times."""
    return Ctm(hear_all(recognizer, recognizer.timed_phones, feats))


def detect_words(recognizer: Recognizer, feats: Features) -> Ctm:
    """Recognise speech, and give the words with their times."""
    return Ctm(hear_all(recognizer, recognizer.timed_words, feats))
