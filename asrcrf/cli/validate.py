"""`asrcrf validate`."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from asrcrf.cli.common import Parser, running
from asrcrf.cli.terminal import emit, progress_shown, say
from asrcrf.data.arpa import ArpaFaults, read_arpa
from asrcrf.data.audio import MAX_RATE, MIN_RATE
from asrcrf.data.corpus import Extent
from asrcrf.data.data_dir import Survey, survey_data_dir
from asrcrf.data.lexicon import Lexicon, read_lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.training.corpus_checks import (
    Problem,
    check_sets,
    language_problems,
    unknown_words,
    unshared_words,
)

Read = TypeVar("Read")


def validate(arguments: list[str]) -> int:
    """List every problem of data directories, their lexicon and their LM.

    All the audio is decoded, and nothing is changed. A line that starts with `error` would stop
    training on that directory, and makes the exit status 1. One that starts with `warning` does
    neither.
    """
    options = _parse(arguments)
    faults: list[str] = []

    def attempt(read: Callable[[Path], Read], path: Path | None) -> Read | None:
        try:
            return read(path) if path else None
        except ArpaFaults as error:
            faults.extend(error.faults)
        except InputError as error:
            faults.append(str(error))
        return None

    with running(options), progress_shown():
        lexicon = attempt(lambda path: read_lexicon(path, faults), options.lexicon)
        lm = attempt(read_arpa, options.lm)
        sets = {
            str(folder): survey
            for folder in options.data
            if (survey := attempt(survey_data_dir, folder))
        }
        extents, problems = check_sets(
            sets, lexicon, channel=options.channel, rate=options.sample_frequency, decode=True
        )
    problems = [*map(Problem, faults), *problems, *_word_problems(sets, lexicon, lm)]
    for text, stops_training in problems:
        emit(f"{'error' if stops_training else 'warning'}: {text}")
    for name, survey in sets.items():
        say(f"{name}: {_summary(survey, extents[name])}")
    for note in unshared_words(lexicon, lm) if lexicon and lm else ():
        say(note)
    if not options.lexicon:
        say("Words were not checked; give --lexicon")
    errors = sum(problem.stops_training for problem in problems)
    say(f"Errors: {errors}, warnings: {len(problems) - errors}" if problems else "No problems")
    return 1 if errors else 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser("validate", validate)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="a Kaldi data directory")
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="words and their phones")
    parser.add_argument("--lm", type=Path, metavar="FILE", help="an ARPA language model")
    parser.add_argument("--channel", type=int, metavar="N", help="the channel to use, from 0")
    parser.add_argument(
        "--sample-frequency",
        type=int,
        metavar="HZ",
        help="the rate that audio will be resampled to",
    )
    parser.add_common_options()
    options = parser.parse_intermixed_args(arguments)
    if (
        options.sample_frequency is not None
        and not MIN_RATE <= options.sample_frequency <= MAX_RATE
    ):
        parser.error(f"--sample-frequency is in Hz, from {MIN_RATE} to {MAX_RATE}")
    return options


def _word_problems(
    sets: Mapping[str, Survey], lexicon: Lexicon | None, lm: NgramModel | None
) -> Iterator[Problem]:
    mismatches = language_problems(lexicon, lm) if lexicon and lm else []
    yield from mismatches
    for name, (_, transcripts, _) in sets.items():
        if transcripts and lexicon:
            yield from map(Problem, unknown_words(name, transcripts, lexicon.entries, "lexicon"))
        if transcripts and lm and not mismatches:
            lines = unknown_words(name, transcripts, lm.word_index, "LM", hints=0)
            yield from (Problem(line, stops_training=False) for line in lines)


def _summary(survey: Survey, extents: Mapping[str, Extent]) -> str:
    speakers = set(survey.corpus.speakers.values())
    minutes = sum(extent.duration for extent in extents.values()) / 60
    rates = ", ".join(map(str, sorted({extent.rate for extent in extents.values()})))
    audio = f"{minutes:,.1f} minutes at {rates} Hz" if extents else "no readable audio"
    return f"{len(survey.corpus):,} utterances, {len(speakers):,} speakers, {audio}"
