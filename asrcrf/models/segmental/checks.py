"""Refuse evidence that does not fit itself or the model, and say why."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.data.lattice_timing import require_word_aligned, trusted
from asrcrf.data.lattice_words import is_numbered
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.segmental.evidence import Evidence, Stream
from asrcrf.models.segmental.features import TIMED_FAMILIES, FeatureSet
from asrcrf.models.segmental.units import is_silence
from asrcrf.search.lattice.best import best_paths, path_tokens

log = logging.getLogger(__name__)

_TOLERATED_SHARE = 0.1  # Of utterances. A detector may hear nothing, and a decoder may stop early.
_SLACK_SECONDS, _SLACK_SHARE = 0.15, 0.1


def check_evidence(evidence: Evidence) -> None:
    """The lattices' words must have names and true times, and the streams must fit them."""
    lattices = evidence.lattices
    if lattices.arc_word.any() and is_numbered(lattices):
        raise InputError("the lattices' words are numbers; give their words.txt with --words")
    if not evidence.is_timed and not evidence.streams:
        return
    require_word_aligned(lattices)
    for name in evidence.streams:
        if not re.fullmatch(r"[\w.-]+", name):
            raise InputError(f"a stream cannot be called {name!r}; use letters and digits")
    streams = {f"the stream {name}": stream for name, stream in evidence.streams.items()}
    if evidence.baseline is not None:
        streams["the baseline"] = evidence.baseline
    speech_ends = dict(chain.from_iterable(lattices.map(_speech_ends)))
    for name, stream in streams.items():
        _check_ids(name, stream, list(speech_ends))
        _check_times(name, stream, lattices, speech_ends)


def check_fit(features: FeatureSet, evidence: Evidence) -> None:
    """The evidence must have the streams, and mostly the words and units, that the model knows."""
    if set(evidence.streams) != set(features.streams):
        raise InputError(
            f"the model takes the streams [{', '.join(features.streams)}], but was given "
            f"[{', '.join(evidence.streams)}]; give each of the first, as in --streams NAME=FILE"
        )
    if not evidence.is_timed and TIMED_FAMILIES.intersection(features.families):
        raise InputError("the model needs words' times, which these lattices lack")
    lattices = evidence.lattices
    if "duration" in features.families and not np.isclose(
        lattices.frame_shift, features.frame_shift
    ):
        raise InputError(
            f"the model's training lattices have a frame shift of {features.frame_shift:g} s, but "
            f"these were read at {lattices.frame_shift:g} s; set frame-shift"
        )
    counts = enumerate(lattices.word_counts.tolist())
    arcs = Counter({lattices.words[word]: n for word, n in counts if n and word != EPSILON})
    _check_words("the lexicon", [word for word in arcs if not features.lexicon.find(word)], arcs)
    if lm := features.lms.get("lm"):
        _check_words("the LM", list(lm.unknown_words(lattices)), arcs)
    for name, lexicon in features.streams.items():
        lexicon.require_fit(name, label_counts(evidence.streams[name], lattices.ids))
        unsaid = [word for word in arcs if not lexicon.pronunciations(word)]
        if any(map(features.lexicon.find, unsaid)):
            _check_words(f"the lexicon of the stream {name}", unsaid, arcs)


def label_counts(stream: Stream, ids: Iterable[str]) -> Counter[str]:
    return Counter(token.label for key in ids for token in stream.get(key, ()))


def _check_words(source: str, unknown: list[str], arcs: Counter[str]) -> None:
    heading = f"{source} lacks {len(unknown)} of the lattices' words"
    if 2 * len(unknown) > max(len(arcs), 10):
        raise InputError(itemize(f"{heading}; give one that suits the lattices", unknown))
    if unknown:
        log.warning("%s: %s", heading, " ".join(unknown[:20]))


def _speech_ends(shard: Lattices) -> list[tuple[str, float]]:
    heard = zip(shard.ids, path_tokens(trusted(shard), best_paths(shard)), strict=True)
    return [(key, _speech_end(tokens)) for key, tokens in heard if tokens]


def _speech_end(tokens: Sequence[Token]) -> float:
    return max((token.middle for token in tokens if not is_silence(token.label)), default=0.0)


def _check_ids(name: str, stream: Stream, ids: Sequence[str]) -> None:
    missing = [key for key in ids if key not in stream]
    heading = f"{name} has nothing for {len(missing)} of {len(ids)} utterances"
    if missing and (len(missing) == len(ids) or len(missing) > max(1, _TOLERATED_SHARE * len(ids))):
        example = f"its ids look like {next(iter(stream))}" if stream else "it is empty"
        cure = "key it by the lattices' ids, with a SIL token where nothing was detected"
        raise InputError(itemize(f"{heading} ({example}); {cure}", missing))
    if missing:
        log.warning("%s", itemize(f"{heading}, which count as having no detections", missing))


def _check_times(
    name: str, stream: Stream, lattices: Lattices, speech_ends: Mapping[str, float]
) -> None:
    ids = [key for key in speech_ends if key in stream]
    seconds = lattices.lengths[[lattices.index[key] for key in ids]] * lattices.frame_shift
    ends = np.array([_speech_end(stream[key]) for key in ids])
    is_late = ends > seconds * (1 + _SLACK_SHARE) + _SLACK_SECONDS
    is_far = ends > 2 * seconds + 1
    is_early = (ends > 0) & (2 * ends < np.array([speech_ends[key] for key in ids]))

    def describe(is_wrong: np.ndarray) -> list[str]:
        return [
            f"{ids[place]}: last unit at {ends[place]:.2f} s, lattice of {seconds[place]:.2f} s"
            for place in np.flatnonzero(is_wrong)
        ]

    for is_wrong, most in ((is_late, max(1, _TOLERATED_SHARE * len(ids))), (is_far, 0)):
        if is_wrong.sum() > most:
            raise InputError(itemize(_misfit(name, "run past", lattices), describe(is_wrong)))
    if is_early.sum() > max(2, len(ids) / 2):
        raise InputError(itemize(_misfit(name, "stop far short of", lattices), describe(is_early)))
    if is_late.any():
        heading = f"{name} has units after the end of a lattice, which are not used"
        log.warning("%s", itemize(heading, describe(is_late)))


def _misfit(name: str, how: str, lattices: Lattices) -> str:
    return (
        f"the times of {name} {how} the lattices' ends; give seconds from the start of each "
        f"utterance, and check the lattices' frame shift ({lattices.frame_shift:g} s)"
    )
