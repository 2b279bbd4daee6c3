import re

import numpy as np
import pytest

from asrcrf.data.transcripts import read_transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.bootstrap import bootstrap_interval
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.metrics.score import score


def test_errors_are_pooled_not_averaged():
    assert score({"u": "a", "v": "abcdefghi"}, {"u": "x", "v": "abcdefghi"}).rate == 10


def test_a_missing_hypothesis_is_deleted_and_listed():
    result = score({"u": "ab", "v": "cd"}, {"u": "ab"})
    assert (result.rate, result.deletions, result.missing) == (50, 2, ("v",))


def test_a_hypothesis_without_a_reference_is_an_error():
    with pytest.raises(InputError, match=r"(?s)no reference.*stray"):
        score({"u": "a"}, {"u": "a", "stray": "b"})


def test_an_empty_reference_adds_its_insertions():
    result = score({"u": "", "v": "ab"}, {"u": "xyz", "v": "ab"})
    assert (result.insertions, result.rate) == (3, 150)
    assert np.isfinite(result.interval).all()


@pytest.mark.parametrize("hypotheses", [{}, {"u": "a", "v": "b"}])
def test_without_reference_words_there_are_counts_and_no_rate(hypotheses):
    result = score(dict.fromkeys(hypotheses, ""), hypotheses)
    assert (result.errors, result.rate, result.interval) == (len(hypotheses), None, None)


def test_details_and_summary_break_ties_alike():
    result = score({"u": "ab"}, {"u": "bc"})
    assert (result.substitutions, result.deletions, result.insertions) == (0, 1, 1)
    assert dict(result.alignments()) == {"u": [("a", None), ("b", "b"), (None, "c")]}


@pytest.mark.parametrize(
    ("options", "said", "heard", "errors", "tokens"),
    [
        ({}, "café A", "cafe\u0301 a", 1, 2),
        ({"unicode_form": "none"}, "café", "cafe\u0301", 1, 1),
        ({"unicode_form": "NFKC"}, "ﬁn", "fin", 0, 1),
        ({"ignore_case": True, "replace": ("OH=O",)}, "oh O", "o Oh", 0, 2),
        ({"replace": ("q=", "h#=sil", "kcl=sil")}, "h# q ix kcl", "sil ix q h#", 0, 3),
        ({"replace": ("a=b", "b=c")}, "a", "b", 1, 1),
        ({"replace": ("sp=SIL",), "ignore": ("SIL",)}, "SIL a", "a sp SIL", 0, 1),
    ],
)
def test_normalisation_applies_to_both_sides(options, said, heard, errors, tokens):
    normalisation = Normalisation(**options)
    result = score({"u": said.split()}, {"u": heard.split()}, normalisation)
    assert (result.errors, result.tokens) == (errors, tokens)
    assert result.hypotheses["u"] == normalisation.apply(heard.split())
    assert options.items() <= result.summary()["normalisation"].items()


@pytest.mark.parametrize("rules", [("OH",), ("=O",), ("a=b", "a=c"), ("a=b c",)])
def test_bad_rules_are_refused(rules):
    with pytest.raises(InputError):
        Normalisation(replace=rules)


def test_the_interval_is_that_of_resampling_utterances():
    random = np.random.default_rng(0)
    tokens = random.integers(1, 20, 300)
    errors = random.binomial(tokens, random.random(300) / 2)
    picks = random.integers(300, size=(5000, 300))
    expected = np.percentile(100 * errors[picks].sum(1) / tokens[picks].sum(1), [2.5, 97.5])
    # The half-width is 2.3 points, and either estimate of an end varies by about 0.07.
    assert bootstrap_interval(errors, tokens) == pytest.approx(expected, abs=0.25)
    assert bootstrap_interval(errors, tokens) == bootstrap_interval(errors, tokens)
    assert bootstrap_interval(errors, tokens) != bootstrap_interval(errors, tokens, seed=1)
    assert bootstrap_interval(errors[:1], tokens[:1]) is None


@pytest.fixture
def published(shared):
    folder = shared("kaldi/fixtures/score")

    def score_and_report(name, suffix, convention, report):
        sides = [read_transcripts(folder / f"{name}-{side}.{suffix}") for side in ("ref", "hyp")]
        return score(*sides, convention=convention), (folder / f"{name}-{report}.txt").read_text()

    return score_and_report


@pytest.mark.parametrize("name", ["ties", "an4"])
@pytest.mark.parametrize("suffix", ["txt", "trn"])
def test_totals_are_kaldis(published, name, suffix):
    result, report = published(name, suffix, "kaldi", "compute-wer")
    assert report.startswith(
        f"%WER {result.rate:.2f} [ {result.errors} / {result.tokens}, "
        f"{result.insertions} ins, {result.deletions} del, {result.substitutions} sub ]"
    )


@pytest.mark.parametrize("name", ["ties", "an4"])
def test_each_utterance_has_sclites_counts(published, name):
    result, report = published(name, "trn", "sclite", "sclite")
    found = re.findall(r"id: \((.*)\)\nScores: \(.*\) (.*)", report)
    expected = {key: list(map(int, counts.split())) for key, counts in found}
    ours = dict(zip(result.references, result.counts.tolist(), strict=True))
    assert expected
    assert expected.items() <= ours.items()


def test_confusions_count_the_wrong_pairs_of_the_alignments():
    result = score(
        {"u": ["a", "b", "c"], "v": [], "w": ["b", "d"], "x": ["e"]},
        {"u": ["a", "x", "c"], "v": ["y"], "w": ["x", "d"], "x": []},
    )
    assert result.confusions == {("b", "x"): 2, (None, "y"): 1, ("e", None): 1}
    assert list(result.alignments([2])) == [("w", [("b", "x"), ("d", "d")])]
