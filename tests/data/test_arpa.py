import gzip
import math

import numpy as np
import pytest

from asrcrf.data.arpa import read_arpa, write_arpa
from asrcrf.errors import InputError
from asrcrf.search.backoff import backoff_automaton, score_sentence, step
from asrcrf.training.ngram import estimate_ngram

CLEAN = r"""\data\
ngram 1=3
ngram 2=2

\1-grams:
-99 <s> -0.5
-0.25 </s>
-1 é 0.125

\2-grams:
-0.5 <s> é
-2 é </s>

\end\
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "lm.arpa").write_bytes(text.encode())
        return read_arpa(tmp_path / "lm.arpa")

    return read_text


def listed(model):
    return {
        " ".join(model.words[word] for word in row): (
            round(probability / math.log(10), 9),
            round(backoff / math.log(10), 9),
        )
        for ngrams in model.ngrams
        for row, probability, backoff in zip(*ngrams, strict=True)
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", " \n\n "),
        (" ", "\t"),
        ("=", " =   "),
        ("\n\n", "\n"),
        ("\\end\\\n", "\\end\\"),
        ("\\data\\", "\ufeff\\data\\"),
        ("\\data\\", "The mark is \\data\\\nngram 1=nr\n\\data\\"),
        ("-0.25 </s>", "-2.5E-1 </s> -0"),
        ("0.125", "+.125000000000000000000000000"),
        ("-99", "-inf"),
        ("-0.5 <s> é\n-2 é </s>", "-2 é </s> -1\n-0.5 <s> é"),
    ],
)
def test_spacing_and_notation_do_not_matter(read, old, new):
    assert listed(read(CLEAN.replace(old, new))) == {
        "<s>": (-99, -0.5),
        "</s>": (-0.25, 0),
        "é": (-1, 0.125),
        "<s> é": (-0.5, 0),
        "é </s>": (-2, 0),
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA model"),
        ("ngram 1=3", "", "line 3.*ngram 1=COUNT"),
        ("2=2", "2=3", "holds 2 2-grams, but its header declares 3"),
        ("2=2", "2=1", "line 12.*declares only 1 2-grams"),
        ("1=3", "1=0", "line 6.*declares only 0"),
        ("2=2", "2=99999999999999", "too short"),
        ("2=2\n", "2=2\n" + "".join(f"ngram {n}=0\n" for n in range(3, 99)), "limit of 20"),
        ("\\end\\", "", "cut off"),
        ("\\2-grams", "\\3-grams", "line 10.*expected `.2-grams:`"),
        ("-2 é </s>", "-2 é", "line 12.*WORD WORD"),
        ("-2 é </s>", "-2 é </s> é", "line 12.*WORD WORD"),
        ("-2 é </s>", "-2 e </s>", "line 12.*unigram"),
        ("-2 é </s>", "-2 <s> é", "`<s> é` is listed twice"),
        ("-0.25 </s>", "-0.25 é", "`é` is listed twice"),
        ("-0.25", "nan", "line 7"),
        ("-0.25", "-0,25", "line 7"),
        ("-0.25", "-1e", "line 7"),
        ("-0.25", "0.25", "`</s>` has a log probability above 0"),
        ("0.125", "inf", "`é` has a back-off weight"),
        ("</s>", "end", "no unigram </s>"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


def test_a_file_cut_anywhere_is_refused(read):
    for length in range(len(CLEAN) - 1):
        with pytest.raises(InputError, match=r"lm\.arpa"):
            read(CLEAN[:length])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("lm.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot read"),
        ("lm", CLEAN.encode("latin-1"), "line 8.*not UTF-8"),
    ],
)
def test_bad_bytes_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_arpa(tmp_path / name)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz"])
def test_a_written_model_is_read_back(tmp_path, name):
    # 2,000 words to the seventh power do not fit in one 64-bit sorting key.
    text = np.random.default_rng(0).integers(2000, size=(500, 20)).astype(str).tolist()
    model = estimate_ngram(text, 7)
    write_arpa(tmp_path / name, model)
    copy = read_arpa(tmp_path / name)
    assert copy.words == model.words
    for ours, theirs in zip(model.ngrams, copy.ngrams, strict=True):
        for column, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(other, column, rtol=0, atol=1.2e-7)  # Seven decimals.


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("formats/arpa/cmuclmtk-100.lm.gz", [400, 1082, 1307]),
        ("formats/arpa/kaldi-missing_backoffs.arpa", [4, 1, 2]),
        ("formats/arpa/kaldi-unused_backoffs.arpa", [4, 2, 2, 2]),
        ("formats/arpa/quicklm-turtle.lm", [91, 212, 177]),
        ("formats/arpa/srilm-104.lm.gz", [9, 10, 0]),
        ("corpora/an4/etc/an4.lm", [107, 1]),
        ("kaldi/lattices/an4-train-bigram.arpa", [101, 1204]),
    ],
)
def test_published_models_score_any_sentence(shared, name, counts):
    model = read_arpa(shared(name))
    assert [len(ngrams.words) for ngrams in model.ngrams] == counts
    automaton = backoff_automaton(model)
    for sentence in np.random.default_rng(0).choice(automaton.arc_word, (50, 5)):
        assert -math.inf < score_sentence(automaton, sentence) < 0


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("kaldi-input.arpa", "a b", -4.36082),
        ("kaldi-input.arpa", "b b b a", -59.2649),
        ("kenlm-bugs_bunny.arpa", "bugs bunny", 0),
        ("kenlm-bugs_bunny.arpa", "bugs", -10 * math.log(10)),
        ("kenlm-bugs_bunny.arpa", "bunny", -10 * math.log(10)),
    ],
)
def test_published_sentence_scores(shared, name, sentence, expected):
    model = read_arpa(shared(f"formats/arpa/{name}"))
    words = [model.word_index[word] for word in sentence.split()]
    assert score_sentence(backoff_automaton(model), words) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "ngram", "log10"),
    [
        ("cmuclmtk-100.lm.gz", "david huggins", -0.0361),
        ("cmuclmtk-100.lm.gz", "david huggins daines", -0.4105),
        ("unigram-turtle.lm", "BACKWARD", -2.302),
    ],
)
def test_published_word_scores(shared, name, ngram, log10):
    model = read_arpa(shared(f"formats/arpa/{name}"))
    automaton, state = backoff_automaton(model), 0
    for word in ngram.split():
        state, weight = step(automaton, state, model.word_index[word])
    assert weight == pytest.approx(log10 * math.log(10))


def test_a_model_without_a_sentence_start_is_refused(shared):
    with pytest.raises(InputError, match="no unigram <s>"):
        read_arpa(shared("formats/arpa/kaldi-missing_bos.arpa"))


def test_more_bad_lines_than_the_header_declares_end_the_reading(read):
    lines = "".join(f"-1 word{number} x\n" for number in range(50))
    with pytest.raises(InputError, match=r"(?s)line 6.*line 7.*line 8.*declares only 3"):
        read(CLEAN.replace("-99 <s>", f"{lines}-99 <s>"))
