"""The phone graph of a lexicon and a back-off LM, for decoding.

The words that follow one history share their first phones in a tree, whose branches take the LM's
weight as early as it is known. Once a word is alone it is written, and its remaining phones are
shared by all words that end alike and lead to the same history.

The LM backs off through an epsilon arc *before* the last phone of a word. That phone then meets
only the few words that its history lists, and not all words, which keeps triphone graphs small.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.data.ragged import distinct, owned_ranges
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns
from asrcrf.search.backoff import ROOT, BackoffAutomaton, backoff_automaton
from asrcrf.search.context import number_rows
from asrcrf.search.pronouncing import Pronouncer

log = logging.getLogger(__name__)

LM_MARKERS = {"<s>", "</s>", "<unk>"}

# While the graph is built, a node is a history and an *ending*: what is still to be said before
# that history's words can follow. Three endings have no phones.
_AFTER_PAUSE, _BEFORE_PAUSE, _OPENING = range(3)
_ENDING_BITS = 31
_START, _FIRST_FORK, _END = -1, 1 << 62, 2**63 - 1


class _Endings(NamedTuple):
    at: np.ndarray  # (the pronouncer's phones,): the ending that starts with each
    phone: np.ndarray  # (endings,): its first phone
    marks: np.ndarray  # (endings,): the marks of that phone
    rest: np.ndarray  # (endings,): the ending that is left after it


class _Links(NamedTuple):
    """Arcs between nodes that are not numbered yet."""

    source: np.ndarray
    target: np.ndarray
    arcs: np.ndarray


def word_graph(pronouncer: Pronouncer, lm: NgramModel) -> np.ndarray:
    """Each word is written on one of its own phones, or just before the last of them."""
    automaton, endings = backoff_automaton(lm), _endings(pronouncer)
    ngrams = _ngrams(automaton, _lexicon_words(pronouncer, lm))
    reached = _reached(automaton, ngrams)
    ngrams, finals = ngrams[reached[ngrams["source"]]], np.flatnonzero(reached & _ends(automaton))
    going_on = distinct(np.append(ngrams["source"], finals))

    links = [_links(np.array([_START]), _node(np.array([automaton.start]), _OPENING))]
    links += _trees(ngrams, pronouncer, endings)
    entered = np.concatenate([part.target for part in links])
    links += _tails(entered[entered < _FIRST_FORK], automaton, endings, going_on)
    before, after = _node(going_on, _BEFORE_PAUSE), _node(going_on, _AFTER_PAUSE)
    for label, probability in pronouncer.pause_choices():
        links.append(_links(before, after, label=label, weight=np.log(probability)))
    end, weight = np.full(len(finals), _END), automaton.final_weight[finals]
    links.append(_links(_node(finals, _AFTER_PAUSE), end, weight=weight))

    source, target, arcs = map(np.concatenate, zip(*links, strict=True))
    numbers = np.unique(np.concatenate([source, target]), return_inverse=True)[1]
    arcs["source"], arcs["target"] = numbers.reshape(2, -1)
    return arcs


def require_shared_words(lexicon: Lexicon, lm: NgramModel) -> None:
    if not any(lexicon.find(word) for word in lm.words if word.lower() not in LM_MARKERS):
        raise InputError(
            f"the LM and the lexicon share no word: the LM has {' '.join(lm.words[:8])} ..., "
            f"the lexicon {' '.join(list(lexicon.entries)[:8])} ..."
        )


def _lexicon_words(pronouncer: Pronouncer, lm: NgramModel) -> np.ndarray:
    """The lexicon's number for each of the LM's words, or NONE.

    An LM may hold "the" and "The" where the lexicon has "THE". Only one may stand for it, which
    is the lexicon's own spelling, or else the likeliest.
    """
    require_shared_words(pronouncer.lexicon, lm)
    spellings: dict[str | None, list[str]] = {}
    for index in np.argsort(-lm.ngrams[0].log_probability, kind="stable").tolist():
        spellings.setdefault(pronouncer.lexicon.find(lm.words[index]), []).append(lm.words[index])
    numbers, passed_over = np.full(len(lm.words), NONE), []
    for entry, words in spellings.items():
        if entry is not None:
            chosen = entry if entry in words else words[0]
            numbers[lm.word_index[chosen]] = pronouncer.word_ids[entry]
            passed_over += [word for word in words if word != chosen]

    unspelt = [word for word in spellings.get(None, []) if word.lower() not in LM_MARKERS]
    unscored = [word for word in pronouncer.words if word not in spellings]
    for level, words, fault in (
        (logging.INFO, unspelt, "cannot be recognised, as the lexicon lacks them"),
        (logging.INFO, unscored, "cannot be recognised, as the LM lacks them"),
        (logging.WARNING, passed_over, "of the LM go unused, as it also has them in another case"),
    ):
        if words:
            log.log(level, "%d words %s: %s", len(words), fault, " ".join(words[:50]))
    return numbers


def _node(history: np.ndarray, ending: np.ndarray | int) -> np.ndarray:
    return history.astype(np.int64) << _ENDING_BITS | ending


def _links(source: np.ndarray, target: np.ndarray, **fields: np.ndarray | float) -> _Links:
    return _Links(source, target, arc_columns(np.zeros(len(source), np.int32), target=0, **fields))


def _endings(pronouncer: Pronouncer) -> _Endings:
    marks = np.zeros(len(pronouncer.phones), int)
    marks[pronouncer.first_phone[:-1]] |= WORD_BEGIN
    marks[pronouncer.first_phone[1:] - 1] |= WORD_END
    numbers = {(NONE, 0, rest): own for own, rest in enumerate([NONE, _AFTER_PAUSE, _BEFORE_PAUSE])}
    at: list[int] = []
    for phone, mark in zip(pronouncer.phones[::-1].tolist(), marks[::-1].tolist(), strict=True):
        rest = _BEFORE_PAUSE if mark & WORD_END else at[-1]
        at.append(numbers.setdefault((phone, mark, rest), len(numbers)))
    return _Endings(np.array(at[::-1]), *np.array(list(numbers)).T)


def _ngrams(automaton: BackoffAutomaton, lexicon_word: np.ndarray) -> np.ndarray:
    """Arcs between histories, for the n-grams that can be said."""
    ngrams = arc_columns(
        np.repeat(np.arange(len(automaton.final_weight)), np.diff(automaton.first_arc)),
        target=automaton.arc_target,
        word=lexicon_word[automaton.arc_word],
        weight=automaton.arc_weight,
    )
    return ngrams[(ngrams["word"] != NONE) & (ngrams["weight"] > -np.inf)]


def _reached(automaton: BackoffAutomaton, ngrams: np.ndarray) -> np.ndarray:
    reached, count = np.arange(len(automaton.final_weight)) == automaton.start, 0
    while count < (count := int(reached.sum())):
        reached[ngrams["target"][reached[ngrams["source"]]]] = True
        reached[automaton.backoff_target[reached & _backs_off(automaton)]] = True
    return reached


def _backs_off(automaton: BackoffAutomaton) -> np.ndarray:
    return (automaton.backoff_target >= ROOT) & (automaton.backoff_weight > -np.inf)


def _ends(automaton: BackoffAutomaton) -> np.ndarray:
    """Whether each history ends a sentence better than it would by backing off."""
    backed_off = automaton.backoff_weight + automaton.final_weight[automaton.backoff_target]
    return automaton.final_weight > np.where(_backs_off(automaton), backed_off + 1e-9, -np.inf)


def _trees(ngrams: np.ndarray, pronouncer: Pronouncer, endings: _Endings) -> Iterator[_Links]:
    """Follow all pronunciations of all n-grams, a phone at a time, until each is alone."""
    first = pronouncer.first_variant
    ngram, variant = owned_ranges(first[ngrams["word"]], np.diff(first)[ngrams["word"]])
    said = ngrams[ngram]
    said["weight"] += pronouncer.variant_weight[variant]
    node, ending = _node(said["source"], _AFTER_PAUSE), endings.at[pronouncer.first_phone[variant]]
    next_fork = _FIRST_FORK
    while len(said):
        phone, marks = endings.phone[ending], endings.marks[ending]
        is_last = marks & WORD_END != 0
        branch = number_rows(np.where(is_last, NONE, phone), node)
        alone = is_last | (np.bincount(branch)[branch] == 1)
        yield _links(
            node[alone],
            _node(said["target"], np.where(is_last, ending, endings.rest[ending]))[alone],
            label=np.where(is_last, NONE, phone)[alone],
            marks=np.where(is_last, 0, marks)[alone],
            word=said["word"][alone],
            weight=said["weight"][alone],
        )

        _, leader, fork = np.unique(branch[~alone], return_index=True, return_inverse=True)
        leader, said = np.flatnonzero(~alone)[leader], said[~alone]
        total = np.full(len(leader), -np.inf)
        np.logaddexp.at(total, fork, said["weight"])
        said["weight"] -= total[fork]
        forks = next_fork + np.arange(len(leader))
        yield _links(node[leader], forks, label=phone[leader], marks=marks[leader], weight=total)
        node, ending, next_fork = forks[fork], endings.rest[ending[~alone]], next_fork + len(forks)


def _tails(
    entered: np.ndarray, automaton: BackoffAutomaton, endings: _Endings, going_on: np.ndarray
) -> Iterator[_Links]:
    """The arcs from the nodes `entered` to the ends of their words."""
    backs_off, done = _backs_off(automaton), entered[:0]
    while len(nodes := np.setdiff1d(distinct(entered), done, assume_unique=True)):
        history, ending = np.divmod(nodes, 1 << _ENDING_BITS)
        is_last = endings.rest[ending] == _BEFORE_PAUSE
        speaks, backs = ~is_last | np.isin(history, going_on), is_last & backs_off[history]
        onward = _node(history, endings.rest[ending])
        phone, marks = endings.phone[ending[speaks]], endings.marks[ending[speaks]]
        yield _links(nodes[speaks], onward[speaks], label=phone, marks=marks)
        shorter = _node(automaton.backoff_target[history[backs]], ending[backs])
        yield _links(nodes[backs], shorter, weight=automaton.backoff_weight[history[backs]])
        entered, done = np.concatenate([onward[~is_last], shorter]), np.concatenate([done, nodes])
