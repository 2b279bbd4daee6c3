import numpy as np
import pytest

from asrcrf.data.ngram import NgramModel, Ngrams
from asrcrf.errors import InputError
from asrcrf.search.perplexity import measure_perplexity


def unigram_model(last_word):
    unigrams = Ngrams(np.arange(4)[:, None], np.log([1e-99, 0.25, 0.25, 0.5]), np.zeros(4))
    return NgramModel(("<s>", "</s>", "a", last_word), (unigrams,))


def test_sentence_ends_count_and_case_does_not():
    result = measure_perplexity(unigram_model("b"), [["<s>", "A", "b", "b", "</s>"], []])
    assert result.perplexity == pytest.approx((4 * 2 * 2 * 4 * 4) ** (1 / 5))
    assert (result.words, result.sentences, result.unknown_rate) == (3, 2, 0)


@pytest.mark.parametrize(
    ("last_word", "probability", "stated"),
    [("<unk>", 0.5, None), ("<UNK>", 0.5, None), ("b", 1e-3, -3)],
)
def test_unknown_words_are_charged_and_counted(last_word, probability, stated):
    result = measure_perplexity(unigram_model(last_word), [["a"], ["zebra"]], unknown_log10=-3)
    assert result.log_probability == pytest.approx(np.log(0.25**3 * probability))
    assert result.known_perplexity == pytest.approx(4)
    assert (result.unknown_words, result.unknown_rate) == ({"zebra": 1}, 50)
    assert result.unknown_log10 == stated


def test_an_empty_text_has_no_perplexity():
    with pytest.raises(InputError, match="at least one sentence"):
        measure_perplexity(unigram_model("b"), [])
