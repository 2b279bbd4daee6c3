"""The phone graph of a lexicon and a back-off LM, optimised by OpenFst for decoding."""

import io
import logging
from collections import Counter
from typing import Any

import numpy as np

from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import NgramModel
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns, end_node
from asrcrf.search.backoff import backoff_automaton
from asrcrf.search.pronouncing import Pronouncer

log = logging.getLogger(__name__)

_MARKS = (WORD_BEGIN | WORD_END) + 1
_WEIGHT_PRECISION = 1e-4
LM_MARKERS = {"<s>", "</s>", "<unk>"}


def word_graph(pronouncer: Pronouncer, lm: NgramModel) -> np.ndarray:
    """Compose, determinise and minimise. The LM backs off through epsilon arcs.

    OpenFst sees a phone together with its marks, so no word's symbols are a prefix of another's.
    Homophones are told apart on their last phone. Each word is therefore written on one of its own
    arcs, however the graph is merged.
    """
    import kaldifst

    phones = int(max(pronouncer.phones.max(), pronouncer.silence or 0)) + 1
    back_off_word = len(pronouncer.words)
    grammar = _grammar(lm, _lexicon_words(pronouncer, lm), back_off_word)
    pronunciations, back_off_symbol = _pronunciations(pronouncer, phones, back_off_word)

    left = _to_fst(pronunciations)
    kaldifst.arcsort(left, sort_type="olabel")
    right = _to_fst(grammar)
    kaldifst.arcsort(right, sort_type="ilabel")
    fst = kaldifst.StdVectorFst(kaldifst.compose(left, right))
    kaldifst.determinize_star(fst, delta=_WEIGHT_PRECISION, use_log=True)
    kaldifst.minimize_encoded(fst, delta=_WEIGHT_PRECISION)

    arcs = _from_fst(fst)
    symbol = arcs["label"].copy()
    spoken = (symbol != NONE) & (symbol != back_off_symbol)
    arcs["label"] = np.where(spoken, symbol // _MARKS % phones, NONE)
    arcs["marks"] = np.where(spoken, symbol % _MARKS, 0)
    return arcs


def require_shared_words(lexicon: Lexicon, lm: NgramModel) -> None:
    if not any(lexicon.find(word) for word in lm.words if word.lower() not in LM_MARKERS):
        raise InputError(
            f"the LM and the lexicon share no word: the LM has {' '.join(lm.words[:8])} ..., "
            f"the lexicon {' '.join(list(lexicon.entries)[:8])} ..."
        )


def _lexicon_words(pronouncer: Pronouncer, lm: NgramModel) -> np.ndarray:
    """The lexicon's number for each of the LM's words, or NONE.

    An LM may hold "the" and "The" where the lexicon has "THE". Only one may stand for it, or
    determinising would never end: the lexicon's own spelling, or else the likeliest.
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


def _grammar(lm: NgramModel, lexicon_word: np.ndarray, back_off_word: int) -> np.ndarray:
    automaton = backoff_automaton(lm)
    states = np.arange(len(automaton.final_weight))
    words = lexicon_word[automaton.arc_word]
    ngrams = arc_columns(
        np.repeat(states, np.diff(automaton.first_arc)) + 1,
        target=automaton.arc_target + 1,
        label=words,
        word=words,
        weight=automaton.arc_weight,
    )
    back_offs = arc_columns(
        states + 1,
        target=automaton.backoff_target + 1,
        label=back_off_word,
        weight=automaton.backoff_weight,
    )
    arcs = np.concatenate(
        [
            arc_columns(np.zeros(1), target=automaton.start + 1),
            ngrams[words != NONE],
            back_offs[automaton.backoff_target >= 0],
            arc_columns(states + 1, target=len(states) + 1, weight=automaton.final_weight),
        ]
    )
    return arcs[arcs["weight"] > -np.inf]


def _pronunciations(
    pronouncer: Pronouncer, phones: int, back_off_word: int
) -> tuple[np.ndarray, int]:
    """A loop over all words, labelled with OpenFst's symbols, and the symbol for backing off."""
    words = np.arange(len(pronouncer.words))
    arcs = pronouncer.pronounce(
        np.concatenate(
            [
                arc_columns(np.ones_like(words), target=1, label=words),
                arc_columns(np.arange(2), target=np.arange(2) + 1),
            ]
        )
    )
    heard: Counter[tuple[str, ...]] = Counter()
    homophone = np.zeros(len(arcs), int)
    variants = (variant for entry in pronouncer.lexicon.entries.values() for variant in entry)
    for arc, variant in zip(np.flatnonzero(arcs["marks"] & WORD_END), variants, strict=True):
        homophone[arc] = heard[variant.phones]
        heard[variant.phones] += 1
    symbols = (homophone * phones + arcs["label"]) * _MARKS + arcs["marks"]
    arcs["label"] = np.where(arcs["label"] == NONE, NONE, symbols)

    back_off_symbol = int(symbols.max()) + 1
    word_start = arcs["source"][arcs["word"] != NONE][:1]
    back_off = arc_columns(word_start, target=word_start, label=back_off_symbol, word=back_off_word)
    return np.concatenate([arcs, back_off]), back_off_symbol


def _to_fst(arcs: np.ndarray) -> Any:
    import kaldifst

    fst = kaldifst.StdVectorFst()
    for _ in range(end_node(arcs) + 1):
        fst.add_state()
    fst.start = 0
    fst.set_final(end_node(arcs), 0.0)
    fields = ["source", "target", "label", "word", "weight"]
    for source, target, label, word, weight in arcs[fields].tolist():
        fst.add_arc(source, kaldifst.StdArc(label + 1, word + 1, -weight, target))
    return fst


def _from_fst(fst: Any) -> np.ndarray:
    """Add a start node and an end node around OpenFst's states."""
    arc_lines, final_lines = io.StringIO(), io.StringIO()
    for line in io.StringIO(fst.to_str(show_weight_one=True, fst_field_separator=" ")):
        (arc_lines if line.count(" ") > 1 else final_lines).write(line)
    source, target, label, word, cost = (
        np.fromstring(arc_lines.getvalue(), sep=" ").reshape(-1, 5).T
    )
    final, final_cost = np.fromstring(final_lines.getvalue(), sep=" ").reshape(-1, 2).T
    return np.concatenate(
        [
            arc_columns(np.zeros(1), target=fst.start + 1),
            arc_columns(
                source + 1, target=target + 1, label=label - 1, word=word - 1, weight=-cost
            ),
            arc_columns(final + 1, target=fst.num_states + 1, weight=-final_cost),
        ]
    )
