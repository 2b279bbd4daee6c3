"""From HTK's models and dictionary to an acoustic model and its lexicon."""

import itertools
import logging
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from asrcrf.data.htk.definitions import Hmm, HtkModels, State
from asrcrf.data.htk.strings import split_fields
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.recognition.htk_contexts import Context, parse_names, tie
from asrcrf.search.arcs import NONE
from asrcrf.search.phone_bigram import estimate_bigram
from asrcrf.search.topology import HmmSet

log = logging.getLogger(__name__)

_ACOUSTIC_SCALE = 0.1
_MAX_TEES = 6  # In one pronunciation, since each doubles its variants.


def import_models(
    models: HtkModels,
    dictionary: Lexicon,
    front_end: FrontEnd,
    silence: str | None,
    silence_probability: float,
    cross_word: bool | None = None,
) -> tuple[AcousticModel, Lexicon]:
    """The lexicon is the dictionary as our graphs need it."""
    names = parse_names(models.hmms, {*dictionary.phones})
    contexts, physical = list(names), [models.hmms[name] for name in names.values()]
    phones = tuple(sorted({context.phone for context in contexts}))
    tees = _skip_probabilities(contexts, physical)
    lexicon = _with_tees_optional(_pronounceable(dictionary, {*phones}), tees)
    table, variants = tie(contexts, phones, silence, cross_word)
    hmms, transitions, states = _hmm_set(phones, table, variants, physical)
    model = AcousticModel(
        front_end,
        hmms,
        _gaussians(states),
        transitions,
        estimate_bigram(len(phones), _phone_strings(lexicon, phones, silence)),
        silence,
        silence_probability,
        _ACOUSTIC_SCALE,
    )
    return model, lexicon


def _skip_probabilities(contexts: Sequence[Context], physical: Sequence[Hmm]) -> dict[str, float]:
    tees = {}
    for context, hmm in zip(contexts, physical, strict=True):
        if not _reads_frames(hmm):
            raise InputError(f"no path through the HMM of {context.phone} reads a frame and ends")
        if hmm.skip_probability:
            tees[context.phone] = min(hmm.skip_probability, 1 - 1e-6)
    return tees


def _reads_frames(hmm: Hmm) -> bool:
    reached = set(pending := np.flatnonzero(hmm.transitions[0, :-1]).tolist())
    while pending:
        onward = set(np.flatnonzero(hmm.transitions[pending.pop()]).tolist()) - reached
        reached |= onward
        pending += onward
    return len(hmm.transitions) - 1 in reached


def _pronounceable(dictionary: Lexicon, phones: Collection[str]) -> Lexicon:
    """Words lose HTK's escapes. Null words, such as `!ENTER []`, have nothing to recognise."""
    entries: dict[str, tuple[Pronunciation, ...]] = {}
    problems = []
    for written, variants in dictionary.entries.items():
        word = "_".join(split_fields(written)[0].text.split()) or written
        for variant in variants:
            if not (lacking := [phone for phone in variant.phones if phone not in phones]):
                entries[word] = (*entries.get(word, ()), variant)
            elif variant.phones != ("[]",):
                problems.append(f"{word}: no model for {' '.join(lacking)}")
    if len(problems) > len(entries) or not entries:
        heading = "the dictionary does not fit the models; give theirs, and the list of tied models"
        raise InputError(itemize(heading, problems))
    if problems:
        log.warning("%s", itemize(f"{len(problems)} pronunciations are left out", problems))
    return Lexicon(entries)


def _with_tees_optional(lexicon: Lexicon, tees: Mapping[str, float]) -> Lexicon:
    """Each of our phones takes a frame, so skipping a tee model becomes a variant of the word."""
    entries = {}
    for word, variants in lexicon.entries.items():
        best: dict[tuple[str, ...], float] = {}
        for variant in variants:
            if sum(phone in tees for phone in variant.phones) > _MAX_TEES:
                raise InputError(f"{word} has over {_MAX_TEES} tee models; shorten it")
            choices = [
                [(phone, 1 - tees[phone]), ("", tees[phone])] if phone in tees else [(phone, 1.0)]
                for phone in variant.phones
            ]
            for choice in itertools.product(*choices):
                spoken, shares = zip(*choice, strict=True)
                # A transition is scaled with the acoustics, and a lexicon's probability is not.
                probability = variant.probability * math.prod(shares) ** _ACOUSTIC_SCALE
                if phones := tuple(filter(None, spoken)):
                    best[phones] = max(probability, best.get(phones, 0))
        entries[word] = tuple(map(Pronunciation, best, best.values()))
    return Lexicon(entries)


def _hmm_set(
    phones: tuple[str, ...], table: np.ndarray, variants: np.ndarray, physical: Sequence[Hmm]
) -> tuple[HmmSet, np.ndarray, list[State]]:
    """The structure, the log probability of each transition, and the state of each column."""
    first_place: dict[Hmm, int] = {}
    table = np.array([first_place.setdefault(hmm, n) for n, hmm in enumerate(physical)])[table]
    owned = np.arange(table.shape[1])[:, None] * len(physical) + table  # No two phones share one.
    used, tying = np.unique(owned, return_inverse=True)
    hmms = [physical[number] for number in (used % len(physical)).tolist()]
    first_state = np.cumsum([0, *(len(hmm.states) for hmm in hmms)], dtype=np.int32)
    columns: dict[State, int] = {}
    state_column = [columns.setdefault(state, len(columns)) for h in hmms for state in h.states]
    pairs, weights = [], []
    for hmm, first in zip(hmms, first_state.tolist(), strict=False):
        matrix = hmm.transitions[:-1].copy()
        if hmm.skip_probability:
            matrix[0, -1] = 0
            matrix[0] /= matrix[0].sum()
        ours = np.array([NONE, *range(first, first + len(hmm.states)), NONE], np.int32)
        pairs.append(ours[np.argwhere(matrix)])
        weights.append(np.log(matrix[matrix > 0]))
    structure = HmmSet(
        phones,
        tying.reshape(table.shape).astype(np.int32),
        first_state,
        np.array(state_column, np.int32),
        np.cumsum([0, *map(len, pairs)], dtype=np.int32),
        np.concatenate(pairs),
        variants,
    )
    return structure, np.concatenate(weights), list(columns)


def _gaussians(states: Sequence[State]) -> Gaussians:
    weights = np.concatenate([state.weights for state in states])
    means, variances = np.array([each for s in states for each in s.gaussians]).swapaxes(0, 1)
    first = np.cumsum([0, *(len(state.weights) for state in states)], dtype=np.int64)
    try:
        with np.errstate(all="ignore"):
            centre, spread = means.mean(axis=0), np.sqrt(means.var(axis=0) + variances.mean(axis=0))
            moments = (means - centre) / spread, variances / spread**2
            return Gaussians.from_moments(weights, *moments, first, centre, spread)
    except ValueError:
        raise InputError("a mean or a variance is out of range; is the model damaged?") from None


def _phone_strings(
    lexicon: Lexicon, phones: Sequence[str], silence: str | None
) -> Iterator[np.ndarray]:
    """HTK keeps no phone bigram, so ours starts from the dictionary's words, a few at a time."""
    number = {phone: place for place, phone in enumerate(phones)}
    words = [variant.phones for variants in lexicon.entries.values() for variant in variants]
    random.Random(0).shuffle(words)
    pause = [silence] if silence else []
    for start in range(0, len(words), 4):
        string = itertools.chain(pause, *words[start : start + 4], pause)
        yield np.array([number[phone] for phone in string])
