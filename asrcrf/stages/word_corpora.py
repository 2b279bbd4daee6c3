"""Stages that make a user's own data directories ready for training."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, NamedTuple

from asrcrf.data.audio import MAX_RATE, MIN_RATE
from asrcrf.data.corpus import Corpus, Extent, Segment, Utterance, check_corpus
from asrcrf.data.data_dir import Survey
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import SENTENCE_MARKS, NgramModel
from asrcrf.data.speakers import held_out
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.progress import NOTE
from asrcrf.training.corpus_checks import Problem, check_sets, language_problems, unknown_words

log = logging.getLogger(__name__)

# Speech has little above 8 kHz, and filters spent there are lost to the band that matters.
_HIGHEST_USEFUL_RATE = 16_000
_MOST_ERRORS, _MOST_WARNINGS = 40, 5

Channel = Annotated[int | None, Option("channel to use, from 0, where `segments` names none", 0)]
Rate = Annotated[int | None, Option("rate in Hz to resample all audio to", MIN_RATE, MAX_RATE)]


class TrainAndDev(NamedTuple):
    train: Corpus
    dev: Corpus


def hold_out(
    data: Corpus,
    dev: Corpus | None = None,
    *,
    share: Annotated[float, Option("of the utterances to hold out", 0.001, 0.4)] = 0.1,
    most: Annotated[int, Option("utterances after which no speaker is added", 1)] = 500,
) -> TrainAndDev:
    """Set training speakers aside as a dev set, unless there is one.

    If speakers are too few to spare one, utterances of them all are set aside.
    """
    if not any(data.transcripts.values()):
        raise InputError(
            "the training transcripts hold no words; each line of `text` is `ID WORD...`"
        )
    if dev is not None:
        return TrainAndDev(data, dev)
    if len(data) < 2:
        raise InputError("one utterance cannot serve both to train and to tune; add more")
    train, dev = data.split(held_out(data.speakers, share, most))
    speakers = set(dev.speakers.values())
    whose = f"from {len(speakers)} of {len(set(data.speakers.values()))} speakers"
    if not speakers.isdisjoint(train.speakers.values()):
        whose = "from speakers who are in training too, so expect more errors on new voices"
    log.log(NOTE, "dev is %d of the %d training utterances, %s", len(dev), len(data), whose)
    return TrainAndDev(train, dev)


def prepare_words(
    train: Corpus,
    dev: Corpus,
    lexicon: Lexicon,
    lm: NgramModel | None = None,
    *,
    sample_frequency: Rate = None,
    channel: Channel = None,
    oov: Annotated[str, Option("a word of the lexicon to train on in place of unknown ones")] = "",
) -> TrainAndDev:
    """Check the data before training, and settle its sample rate and its channel.

    Audio above 16,000 Hz is resampled to that, unless a rate is named.
    """
    if oov and lexicon.find(oov) is None:
        raise InputError(
            f"oov names {oov}, which the lexicon lacks; add a line such as `{oov} SPN`"
        )
    surveys = {"train": _survey(train), "dev": _survey(dev)}
    extents, problems = check_sets(surveys, lexicon, channel=channel, rate=sample_frequency)
    problems += language_problems(lexicon, lm) if lm else []
    _report([*problems, *_word_problems(surveys, lexicon, oov), *_leaks("dev", dev, train)])

    rate = sample_frequency or train.utterances[0].rate
    if rate is None and _stored_rate(train) > _HIGHEST_USEFUL_RATE:
        rate = _HIGHEST_USEFUL_RATE
    _tell_of_resampling(extents, rate)
    return TrainAndDev(
        _settled(_pronounceable(train, lexicon, oov), rate, channel), _settled(dev, rate, channel)
    )


def prepare_test(
    data: Corpus,
    like: Corpus,
    lexicon: Lexicon,
    *,
    sample_frequency: Rate = None,
    channel: Channel = None,
) -> Corpus:
    """Check a test set, and settle it like the training set that prepare-words gave.

    It is a stage apart so that no model depends on the test set.
    """
    surveys = {"test": _survey(data)}
    extents, problems = check_sets(surveys, lexicon, channel=channel, rate=sample_frequency)
    rate = sample_frequency or like.utterances[0].rate
    settled = _settled(data, rate, channel)
    _report([*problems, *_word_problems(surveys, lexicon, ""), *_leaks("test", settled, like)])
    own, trained = data.utterances[0].rate or _stored_rate(data), _stored_rate(like)
    if sample_frequency is None and own not in (rate, trained):
        raise InputError(
            f"test is at {own} Hz, but train is at {trained} Hz; "
            "convert the audio, or name a sample-frequency to resample to"
        )
    _tell_of_resampling(extents, rate)
    return settled


def _survey(corpus: Corpus) -> Survey:
    return Survey(corpus, None if corpus.utterances[0].words is None else corpus.transcripts)


def _stored_rate(corpus: Corpus) -> int:
    """That of the first utterance's file, which in a checked corpus stands for all."""
    (extent,) = check_corpus(Corpus(corpus.utterances[:1]), channel=0).values()
    return extent.rate


def _tell_of_resampling(extents: Mapping[str, Mapping[str, Extent]], rate: int | None) -> None:
    stored = Counter(extent.rate for each in extents.values() for extent in each.values())
    for own, count in sorted(stored.items()):
        told = (
            f"{count} utterances of {' and '.join(extents)} are resampled from {own} to {rate} Hz"
        )
        if rate and own < rate:
            log.warning(
                "%s, so they lack the top of the band; consider sample-frequency=%d", told, own
            )
        elif rate and own > rate:
            log.log(NOTE, "%s", told)


def _word_problems(surveys: Mapping[str, Survey], lexicon: Lexicon, oov: str) -> Iterator[Problem]:
    """Only training needs every word. Elsewhere an unknown word is an error of recognition."""
    for name, (_, transcripts, _) in surveys.items():
        stops = name == "train" and not oov
        hints = _MOST_ERRORS if stops else _MOST_WARNINGS
        lines = unknown_words(name, transcripts or {}, lexicon.entries, "lexicon", hints)
        if not lines:
            continue
        heading = f"the lexicon lacks {len(lines)} words of {name}"
        if stops:
            cure = "add them, correct the transcripts, or name a word to stand for them with oov"
            yield from map(Problem, [f"{heading}; {cure}", *lines])
        else:
            fate = f"are trained as {oov}" if name == "train" else "cannot be recognised"
            log.warning("%s", itemize(f"{heading}, which {fate}", lines, _MOST_WARNINGS))


def _leaks(name: str, corpus: Corpus, train: Corpus) -> Iterator[Problem]:
    heard = {(each.source, each.segment) for each in train.utterances}
    if again := [each.id for each in corpus.utterances if (each.source, each.segment) in heard]:
        count = f"{len(again)} utterances, such as {again[0]},"
        yield Problem(f"{name}: {count} are in train too, which flatters the results", False)


def _report(problems: list[Problem]) -> None:
    if lesser := [problem.text for problem in problems if not problem.stops_training]:
        log.warning("%s", itemize("training goes on despite these", lesser, _MOST_WARNINGS))
    if errors := [problem.text for problem in problems if problem.stops_training]:
        heading = "correct these before training (`asrcrf validate` lists every one)"
        raise InputError(itemize(heading, errors, _MOST_ERRORS))


def _pronounceable(corpus: Corpus, lexicon: Lexicon, oov: str) -> Corpus:
    """Unknown words become `oov`, and sentence marks that the lexicon lacks are dropped."""

    def known(words: tuple[str, ...]) -> tuple[str, ...]:
        spoken = (word for word in words if word not in SENTENCE_MARKS or lexicon.find(word))
        return tuple(word if lexicon.find(word) else oov for word in spoken)

    utterances = (replace(each, words=known(each.words or ())) for each in corpus.utterances)
    return replace(corpus, utterances=tuple(utterances))


def _settled(corpus: Corpus, rate: int | None, channel: int | None) -> Corpus:
    """The corpus itself carries both choices, so every stage that loads its audio obeys them."""

    def settle(utterance: Utterance) -> Utterance:
        segment = utterance.segment
        if channel is not None and (segment is None or segment.channel is None):
            segment = replace(segment or Segment(utterance.id), channel=channel)
        return replace(utterance, segment=segment, rate=rate or utterance.rate)

    return replace(corpus, utterances=tuple(map(settle, corpus.utterances)))
