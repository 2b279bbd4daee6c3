"""Stages that make examples of phones whose boundaries, and those of their words, are given."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from asrcrf.data.attributes import Shipped, read_attributes
from asrcrf.data.corpus import Corpus
from asrcrf.data.ctm import Ctm
from asrcrf.data.examples import Examples
from asrcrf.data.ragged import offsets
from asrcrf.data.shards import Features
from asrcrf.data.syllables import syllabify
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.stages.fitting import require_same_utterances
from asrcrf.training.segments import segments_of

_OTHER = "<other>"
_PARTS = 3


class _Word(NamedTuple):
    """Phone `k` covers the frames `edges[k]:edges[k + 1]` of the utterance."""

    utterance: str
    label: str
    phones: tuple[str, ...]
    edges: np.ndarray


def tree_examples(
    marks: Ctm,
    words: Ctm,
    feats: Features,
    vocabulary: Corpus,
    *,
    commonest: Annotated[int, Option("how many words of `vocabulary` are labels", 1)] = 50,
    attributes: Annotated[
        Shipped, Option("the table whose phones with a height are vowels")
    ] = "english",
) -> Examples:
    """Make a tree of each word, its syllables and their phones. A syllable's label is its vowel."""
    counts = Counter(word for said in vocabulary.transcripts.values() for word in said)
    common = dict(counts.most_common(commonest))
    spoken = list(_words(marks, words, feats))
    vowels = read_attributes(attributes).vowels({one for word in spoken for one in word.phones})
    syllables = syllabify((word.phones for word in spoken), vowels)
    nodes = defaultdict[str, list[tuple[np.ndarray, int, str]]](list)

    def add(word: _Word, first: int, end: int, parent: int, label: str) -> int:
        own, frames = nodes[word.utterance], feats[word.utterance]
        own.append((_summary(frames[word.edges[first] : word.edges[end]]), parent, label))
        return len(own) - 1

    for word in spoken:
        root = add(word, 0, len(word.phones), -1, word.label if word.label in common else _OTHER)
        for first, end in pairwise(offsets([*map(len, syllables[word.phones])])):
            vowel = next((phone for phone in word.phones[first:end] if phone in vowels), _OTHER)
            syllable = add(word, first, end, root, vowel)
            for place in range(first, end):
                add(word, place, place + 1, syllable, word.phones[place])
    return Examples.of_rows(nodes, {"levels": ("word", "syllable", "phone")})


def token_examples(marks: Ctm, words: Ctm, feats: Features, data: Corpus) -> Examples:
    """Make a table of each speaker's phones, with the utterance, word and place in it of each."""
    require_same_utterances(data.transcripts, feats)
    rows, speakers = defaultdict(list), data.speakers
    for key, word, phones, edges in _words(marks, words, feats):
        for place, phone in enumerate(phones):
            summary = _summary(feats[key][edges[place] : edges[place + 1]])
            rows[speakers[key]].append((summary, (key, word, str(place)), phone))
    fields, joins = ("utterance", "word", "place"), (("utterance",), ("word", "place"))
    return Examples.of_rows(rows, {"fields": fields, "joins": joins})


def _words(marks: Ctm, words: Ctm, feats: Features) -> Iterator[_Word]:
    """A phone belongs to the word that spans its middle. Pauses belong to none."""
    for key, segments in segments_of(marks, feats, least_frames=1).items():
        if key not in words:
            raise InputError(f"utterance {key} has no marks of words; add them")
        middles = [phone.middle for phone in marks[key]]
        for word in words[key]:
            first, end = np.searchsorted(middles, [word.start, word.start + word.duration])
            if first < end:
                edges = segments.edges[first : end + 1]
                yield _Word(key, word.label, segments.phones[first:end], edges)


def _summary(frames: np.ndarray) -> np.ndarray:
    """The mean of each third of a segment, and the log of its length in tens of frames."""
    thirds = np.repeat(frames, _PARTS, axis=0).reshape(_PARTS, len(frames), -1).mean(axis=1)
    return np.append(thirds, np.float32(np.log(len(frames) / 10)))
