from collections import Counter
from functools import cache

import numpy as np
import pytest

from asrcrf.search.backoff import backoff_automaton, score_sentence, step
from asrcrf.training.ngram import estimate_ngram


def zipf_text(sentences, words):
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, words + 1)
    return [
        [str(word) for word in random.choice(words, random.integers(9), p=weights / weights.sum())]
        for _ in range(sentences)
    ]


TEXTS = {
    "nothing": [],
    "an empty sentence": [[]],
    "one word": [["a"]],
    "repeats": [["a", "a", "b"]] * 50,
    "phones": zipf_text(300, 4),
    "words": zipf_text(100, 60),
}


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell"])
@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_each_history_shares_one_among_all_words(text, order, smoothing):
    model = estimate_ngram(text, order, ["unseen"], smoothing)
    automaton = backoff_automaton(model)
    assert "unseen" in model.words
    for state, final in enumerate(automaton.final_weight):
        weights = [final, *(step(automaton, state, word)[1] for word in range(2, len(model.words)))]
        assert np.exp(weights).sum() == pytest.approx(1, abs=1e-12)
        assert min(weights) > -30


def test_witten_bell_by_hand():
    model = estimate_ngram([["a", "a"], ["a"]], 2, ["b"], "witten-bell")
    # Five tokens of two kinds, over three words.
    a, b, end = (3 + 2 / 3) / 7, (2 / 3) / 7, (2 + 2 / 3) / 7
    expected = (2 + a) / 3 * (2 * b / 5) * end
    assert np.exp(score_sentence(backoff_automaton(model), [2, 3])) == pytest.approx(expected)


def test_kneser_ney_follows_chen_and_goodman():
    text = zipf_text(600, 400)
    marked = [("<s>", *sentence, "</s>") for sentence in text]
    counts = {3: Counter(s[i : i + 3] for s in marked for i in range(len(s) - 2))}
    counts[2] = Counter([ngram[1:] for ngram in counts[3]] + [s[:2] for s in marked])
    counts[1] = Counter(ngram[1:] for ngram in counts[2])

    @cache
    def discount(order, count):
        n = Counter(counts[order].values())
        k = min(count, 3)
        return k and k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]

    def probability(ngram):
        if not ngram:
            return 1 / len(counts[1])
        order, lower = len(ngram), probability(ngram[1:])
        seen = [count for other, count in counts[order].items() if other[:-1] == ngram[:-1]]
        own = counts[order][ngram] - discount(order, counts[order][ngram])
        return (own + sum(discount(order, c) for c in seen) * lower) / sum(seen) if seen else lower

    model = estimate_ngram(text, 3)
    for sentence in [*text[:5], *(sentence[::-1] for sentence in text[:5])]:
        full = ("<s>", *sentence, "</s>")
        expected = [probability(full[max(0, end - 3) : end]) for end in range(2, len(full) + 1)]
        found = score_sentence(backoff_automaton(model), [model.word_index[w] for w in sentence])
        assert found == pytest.approx(np.log(expected).sum())


def test_sentence_marks_in_the_text_change_nothing():
    plain = estimate_ngram([["a", "b"], []], 3)
    marked = estimate_ngram([["<s>", "a", "b", "</s>"], ["<s>", "</s>"]], 3, ["<s>"])
    np.testing.assert_equal((marked.words, marked.ngrams), (plain.words, plain.ngrams))
