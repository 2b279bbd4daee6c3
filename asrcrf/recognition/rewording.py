"""A recogniser with more words or another LM, and the same acoustic model."""

from dataclasses import replace

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.recognition.recognizer import Language, Recognizer, make_recognizer
from asrcrf.recognition.vocabulary import extended, in_phones_of, with_pauses, with_words, within
from asrcrf.training.ngram import estimate_ngram


def reworded(recognizer: Recognizer, lexicon: Lexicon | None, lm: NgramModel | None) -> Recognizer:
    """A given LM decides which words can be heard. Otherwise those of `lexicon` are added."""
    if recognizer.has_imported_graph and not (lexicon and lm):
        raise InputError("the model's graph came without a lexicon and an LM, so give both")
    own = recognizer.language() if recognizer.language else None
    known = extended(own.lexicon if own else None, lexicon) if lexicon else own and own.lexicon
    if not known:
        raise InputError("the model has no lexicon, so an LM of words needs --lexicon too")
    added = [known.find(word) or word for word in lexicon.entries] if lexicon else []
    if lm:
        known = within(lm, known, added)
    else:
        lm = with_words(own.lm, added) if own else estimate_ngram([], 1, added)
    model = recognizer.model if own else with_pauses(recognizer.model)
    language = Language(in_phones_of(model, known), lm)
    if own is None:  # The bonus and the confidences were tuned for phones.
        return make_recognizer(model, language, replace(recognizer.search, word_bonus=0.0))
    rebuilt = make_recognizer(model, language, recognizer.search)
    return replace(rebuilt, calibration=recognizer.calibration)
