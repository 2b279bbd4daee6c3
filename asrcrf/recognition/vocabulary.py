"""Give a trained model other words, or another language model."""

import logging
import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from asrcrf.data.lexicon import Lexicon, Pronunciation, read_lexicon
from asrcrf.data.ngram import SENTENCE_MARKS, UNKNOWN_WORD, NgramModel, Ngrams
from asrcrf.data.spelling import Speller
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.progress import NOTE

log = logging.getLogger(__name__)

_PAUSE_PROBABILITY = 0.5
_USUAL_SILENCE = "sil"
_MOST_LISTED = 20


def as_lexicon(source: Lexicon | Path | str) -> Lexicon:
    return source if isinstance(source, Lexicon) else read_lexicon(Path(source))


def extended(own: Lexicon | None, more: Lexicon) -> Lexicon:
    """A word that is in both keeps its spelling, and takes the pronunciations of `more`."""
    if own is None:
        return more
    entries = {
        word if (known := own.find(word)) is None or known in more.entries else known: variants
        for word, variants in more.entries.items()
    }
    return Lexicon({**own.entries, **entries})


def with_pauses(model: AcousticModel) -> AcousticModel:
    """Allow silence between words, also if the model's transcripts held their own silences."""
    if model.silence and model.silence_probability > 0:
        return model
    silence = model.silence or Speller(model.hmms.phones).find(_USUAL_SILENCE)
    return replace(model, silence=silence, silence_probability=_PAUSE_PROBABILITY * bool(silence))


def in_phones_of(model: AcousticModel, lexicon: Lexicon) -> Lexicon:
    """Ignore the letter case of phones, and marks of stress, where the model's phones demand it."""
    find = Speller(frozenset(model.hmms.phones)).find
    own = {phone: find(phone) or find(phone.rstrip("012")) or "" for phone in lexicon.phones}
    entries: dict[str, tuple[Pronunciation, ...]] = {}
    problems = []
    for word, variants in lexicon.entries.items():
        if lacking := sorted({phone for one in variants for phone in one.phones if not own[phone]}):
            problems.append(f"{word} has {' '.join(lacking)}")
        probabilities: dict[tuple[str, ...], float] = {}
        for variant in variants:
            phones = tuple(own[phone] for phone in variant.phones)
            probabilities[phones] = max(variant.probability, probabilities.get(phones, 0))
        entries[word] = tuple(map(Pronunciation, probabilities, probabilities.values()))
    if problems:
        heading = (
            "the lexicon has phones that the model lacks; spell these words with "
            f"{' '.join(model.hmms.phones)}"
        )
        raise InputError(itemize(heading, problems))
    return Lexicon(entries)


def with_words(lm: NgramModel, words: Iterable[str]) -> NgramModel:
    """Add those that `lm` lacks, each as likely as its average word, whatever came before."""
    known = Speller(lm.word_index)
    added = [word for word in dict.fromkeys(words) if not known.find(word)]
    if not added:
        return lm
    unigrams, size = lm.ngrams[0], len(lm.words) + len(added)
    longer = Ngrams(
        np.arange(size, dtype=np.int32)[:, None],
        np.append(
            unigrams.log_probability + math.log(len(lm.words) / size),
            np.full(len(added), -math.log(size)),
        ),
        np.append(unigrams.backoff, np.zeros(len(added))),
    )
    return NgramModel((*lm.words, *added), (longer, *lm.ngrams[1:]))


def within(lm: NgramModel, lexicon: Lexicon, added: Collection[str]) -> Lexicon:
    """The entries for a new LM's words. Say which words, of it or of `added`, that loses."""
    found = {word: lexicon.find(word) for word in lm.words}
    markers = {*SENTENCE_MARKS, UNKNOWN_WORD}
    kept = {entry for word, entry in found.items() if word.lower() not in markers}
    entries = {word: variants for word, variants in lexicon.entries.items() if word in kept}
    if not entries:
        raise InputError("none of the LM's words has a pronunciation; give them with --lexicon")
    unspelt = [word for word, entry in found.items() if not entry and word.lower() not in markers]
    unscored = [word for word in added if lexicon.find(word) not in kept]
    for level, words, fault in (
        (logging.WARNING, unspelt, "of the LM cannot be recognised until a lexicon has them"),
        (NOTE, unscored, "of the lexicon are left out, as the given LM lacks them"),
    ):
        if words:
            log.log(level, "%d words %s: %s", len(words), fault, " ".join(words[:_MOST_LISTED]))
    return Lexicon(entries)
