"""Stages that estimate and test language models, and how words and models are stored."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated

from asrcrf.data.arpa import MAXIMUM_ORDER, read_arpa, write_arpa
from asrcrf.data.lexicon import Lexicon, read_lexicon, write_lexicon
from asrcrf.data.ngram import SENTENCE_MARKS, UNKNOWN_WORD, NgramModel
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.search.perplexity import UNKNOWN_LOG10, Perplexity, measure_perplexity
from asrcrf.stages.artifacts import Codec
from asrcrf.training.ngram import Smoothing, estimate_ngram

log = logging.getLogger(__name__)


def estimate_lm(
    transcripts: Transcripts,
    lexicon: Lexicon | None = None,
    *,
    order: Annotated[
        int, Option("Longest n-gram; 0 makes all words equally likely", 0, MAXIMUM_ORDER)
    ] = 3,
    smoothing: Annotated[Smoothing, Option("How unseen n-grams get probability")] = "kneser-ney",
) -> NgramModel:
    """Estimate an n-gram language model from transcripts.

    With a lexicon, the model has the lexicon's spelling and gives each of its words probability.
    """
    if not any(transcripts.values()):
        raise InputError("the transcripts hold no words; each line is `ID WORD...`")
    sentences = list(transcripts.values())
    vocabulary = set[str]().union(*sentences)
    if lexicon is not None:
        sentences = _respelled(sentences, vocabulary, lexicon)
        vocabulary = set(lexicon.entries)
    model = estimate_ngram(sentences if order else [], max(order, 1), vocabulary, smoothing)
    log.info("n-grams of each order: %s", [len(ngrams.words) for ngrams in model.ngrams])
    return model


def _respelled(
    sentences: list[tuple[str, ...]], words: set[str], lexicon: Lexicon
) -> list[tuple[str, ...]]:
    """Text for a language model may go beyond the lexicon, so unknown words become `<unk>`."""
    spelling = {word: lexicon.find(word) for word in words}
    spelling.update(zip(SENTENCE_MARKS, SENTENCE_MARKS, strict=True))
    unknown = sorted(word for word in words if spelling[word] is None)
    if len(unknown) == len(words.difference(SENTENCE_MARKS)):
        raise InputError("the lexicon has none of the transcripts' words; check both files")
    stand_in = lexicon.find(UNKNOWN_WORD) or UNKNOWN_WORD
    if unknown:
        log.warning(
            "the lexicon lacks %d of the transcripts' words, which count as %s: %s",
            len(unknown),
            stand_in,
            " ".join(unknown[:20]),
        )
    return [tuple(spelling[word] or stand_in for word in sentence) for sentence in sentences]


def perplexity(
    lm: NgramModel,
    transcripts: Transcripts,
    *,
    unknown_log10: Annotated[
        float, Option("Log10 probability of an unknown word, if the model has no <unk>", -99, 0)
    ] = UNKNOWN_LOG10,
) -> Perplexity:
    """Measure a language model's perplexity and unknown-word rate on transcripts."""
    return measure_perplexity(lm, transcripts.values(), unknown_log10)


def _show_perplexity(
    result: Perplexity, *, json: Annotated[bool, Option("Print one JSON object")] = False
) -> Iterator[str]:
    if json:
        yield as_json({**asdict(result), "unknown_rate": result.unknown_rate})
        return
    yield (
        f"perplexity {result.perplexity:.2f} "
        f"on {result.words} words in {result.sentences} sentences"
    )
    yield f"unknown words: {sum(result.unknown_words.values())} ({result.unknown_rate:.2f}%)"
    if result.unknown_words:
        penalty = result.unknown_log10
        charge = UNKNOWN_WORD if penalty is None else f"log10 probability {penalty:g}"
        yield f"each is scored as {charge}; without them, perplexity {result.known_perplexity:.2f}"
        yield f"commonest: {' '.join(islice(result.unknown_words, 10))}"


def as_json(values: dict[str, object]) -> str:
    return json.dumps(values, ensure_ascii=False)


LEXICON = Codec(load=read_lexicon, save=write_lexicon)
LM = Codec(load=read_arpa, save=write_arpa)
PERPLEXITY = Codec(
    load=lambda path: Perplexity(**read_stored(path, "perplexity")[0]),
    save=lambda path, result: write_stored(path, "perplexity", asdict(result), {}),
    show=_show_perplexity,
)
