from itertools import product

import numpy as np
import pytest

from asrcrf.data.ngram import NgramModel, Ngrams
from asrcrf.search.backoff import ROOT, backoff_automaton, score_sentence, step

WORDS = ("a", "</s>", "b", "<s>", "c")
START, END, ORDINARY = 3, 1, (0, 2, 4)


def random_model(seed, order):
    """Any n-gram may be listed without its history or its suffix, or span two sentences."""
    random = np.random.default_rng(seed)
    levels = []
    for length in range(1, order + 1):
        rows = np.array(list(product(range(len(WORDS)), repeat=length)), np.int32)
        if length > 1:
            rows = rows[random.random(len(rows)) < random.choice([0, 0.1, 0.5])]
        has_backoff = (random.random(len(rows)) < 0.5) & (length < order)
        backoff = random.normal(size=len(rows)) * has_backoff
        levels.append(Ngrams(rows, -5 * random.random(len(rows)), backoff))
    return NgramModel(WORDS, tuple(levels))


def by_definition(table, ngram):
    if ngram in table:
        return table[ngram][0]
    return table.get(ngram[:-1], (0, 0))[1] + by_definition(table, ngram[1:])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("seed", range(6))
def test_every_short_sentence_scores_as_the_model_defines(seed, order):
    model = random_model(seed, order)
    table = {
        tuple(row): weights for level in model.ngrams for row, *weights in zip(*level, strict=True)
    }
    automaton = backoff_automaton(model)
    for length in range(6):
        for words in product(ORDINARY, repeat=length):
            marked = (START, *words, END)
            expected = sum(by_definition(table, marked[:end]) for end in range(2, length + 3))
            assert score_sentence(automaton, words) == pytest.approx(expected)


def test_arcs_are_sorted_and_back_off_leads_towards_the_root():
    automaton = backoff_automaton(random_model(0, 4))
    words = np.split(automaton.arc_word, automaton.first_arc[1:-1])
    assert tuple(words[ROOT]) == ORDINARY
    assert all(np.all(np.diff(row) > 0) and set(row) <= set(ORDINARY) for row in words)
    assert automaton.backoff_target[ROOT] == -1
    assert np.all(automaton.backoff_target < np.arange(len(words)))


@pytest.mark.parametrize("word", [-1, START, END, 99])
def test_a_word_with_no_arc_is_impossible(word):
    automaton = backoff_automaton(random_model(0, 3))
    assert step(automaton, automaton.start, word) == (ROOT, -np.inf)
