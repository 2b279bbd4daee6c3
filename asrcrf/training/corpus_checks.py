"""Everything that would stop training on a corpus, or spoil it, found in one pass."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from asrcrf.data.corpus import Extent, odd_rates, survey_audio
from asrcrf.data.data_dir import Survey
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import SENTENCE_MARKS, NgramModel
from asrcrf.data.spelling import Speller
from asrcrf.errors import InputError
from asrcrf.features.options import MfccOptions
from asrcrf.search.word_graph import LM_MARKERS, require_shared_words

_FRAMES_PER_PHONE = 3
_MOST_HINTS = 100  # A search for near matches can take a tenth of a second.


class Problem(NamedTuple):
    text: str
    stops_training: bool = True


class Checked(NamedTuple):
    """The extents of each set's utterances, and the problems of all sets."""

    extents: dict[str, dict[str, Extent]]
    problems: list[Problem]


def check_sets(
    sets: Mapping[str, Survey],
    lexicon: Lexicon | None,
    *,
    channel: int | None = None,
    rate: int | None = None,
    decode: bool = False,
) -> Checked:
    """Check tables, audio and lengths. The sets must share a sample rate unless `rate` is named."""
    checked, rates = Checked({}, []), {}
    for name, (corpus, transcripts, table_faults) in sets.items():
        extents, audio_faults = survey_audio(corpus, channel, decode=decode)
        checked.extents[name] = extents
        found = [
            *map(Problem, (*table_faults, *audio_faults)),
            *_text_problems(transcripts),
            *_length_problems(extents, transcripts or {}, lexicon),
        ]
        checked.problems.extend(one._replace(text=_placed(name, one.text)) for one in found)
        for each in corpus.utterances:
            if each.id in extents:
                rates[f"{name}: utterance {each.id}"] = rate or each.rate or extents[each.id].rate
    checked.problems.extend(map(Problem, odd_rates(rates)))
    return checked


def unknown_words(
    name: str,
    transcripts: Mapping[str, tuple[str, ...]],
    vocabulary: Collection[str],
    of_what: str,
    hints: int = _MOST_HINTS,
) -> list[str]:
    """A line for each word of the set `name` that a lexicon or an LM lacks, commonest first."""
    spoken = {
        key: [word for word in words if word not in SENTENCE_MARKS]
        for key, words in transcripts.items()
    }
    lines = Speller(vocabulary).describe_unknown(spoken, hints)
    return [f"{name}: the {of_what} lacks {line}" for line in lines]


def language_problems(lexicon: Lexicon, lm: NgramModel) -> list[Problem]:
    try:
        require_shared_words(lexicon, lm)
    except InputError as error:
        return [Problem(str(error))]
    return []


def unshared_words(lexicon: Lexicon, lm: NgramModel) -> Iterator[str]:
    """A recogniser knows the words that both have. It is usual for either to have more."""
    entries = {word: lexicon.find(word) for word in lm.words if word.lower() not in LM_MARKERS}
    for owner, other, words in (
        ("LM", "lexicon", [word for word, entry in entries.items() if entry is None]),
        ("lexicon", "LM", sorted(lexicon.entries.keys() - entries.values())),
    ):
        if words:
            count = f"{len(words):,} words of the {owner}"
            yield f"{count} cannot be recognised, as the {other} lacks them: {' '.join(words[:10])}"


def _placed(name: str, text: str) -> str:
    return text if text.startswith(f"{name}/") else f"{name}: {text}"


def _text_problems(transcripts: Mapping[str, tuple[str, ...]] | None) -> Iterator[Problem]:
    if transcripts is None:
        yield Problem("there are no transcripts; it needs a file `text` of `ID WORD...` lines")
    elif transcripts and not any(transcripts.values()):
        yield Problem("every transcript is empty; each line of `text` is `ID WORD...`")
    else:
        for key in (key for key, words in transcripts.items() if not words):
            yield Problem(f"utterance {key}: its transcript is empty, so it must be silence", False)


def _length_problems(
    extents: Mapping[str, Extent],
    transcripts: Mapping[str, tuple[str, ...]],
    lexicon: Lexicon | None,
) -> Iterator[Problem]:
    """Frames are counted, and phones last, as under the default options."""

    @cache
    def fewest_phones(word: str) -> int:
        if lexicon and (entry := lexicon.find(word)):
            return min(len(variant.phones) for variant in lexicon.entries[entry])
        return word not in SENTENCE_MARKS

    framing = cache(lambda rate: MfccOptions(sample_frequency=rate))
    for key, extent in extents.items():
        frames = framing(extent.rate).frame_count(extent.length)
        needed = _FRAMES_PER_PHONE * sum(map(fewest_phones, transcripts.get(key, ())))
        if extent.clipped:
            yield Problem(f"utterance {key}: its segment is clipped to the recording's end", False)
        if extent.is_blank and needed:
            yield Problem(f"utterance {key}: all its samples are 0; check the channel", False)
        if not frames:
            yield Problem(f"utterance {key}: {extent.duration:g} s is less than a frame; remove it")
        elif frames < needed:
            yield Problem(
                f"utterance {key}: its transcript is too long for {extent.duration:.2f} s, needing "
                f"{needed} frames of the {frames} there; correct it or its segment",
                False,
            )
