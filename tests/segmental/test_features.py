import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from asrcrf import Evidence, InputError
from asrcrf.data.arpa import read_arpa
from asrcrf.data.ctm import Token
from asrcrf.models.segmental.durations import CONDITIONS, estimate_durations
from asrcrf.models.segmental.features import FAMILIES, FeatureSet
from asrcrf.models.segmental.segments import segments_of_words
from asrcrf.models.segmental.thinning import thin
from asrcrf.models.segmental.units import StreamLexicon
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.lattice.scales import UNSCALED
from asrcrf.training.segmental.lexicons import lexicons_of
from tests.segmental.toy_lattices import LEXICON, lattices_of, lexicon_of, tokens_at

ARPA = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99 <s> -0.5
-1 </s>
-1 the -0.25
-1 cat
-1.5 cats

\\2-grams:
-0.5 <s> the
-2 the cat

\\end\\
"""
PHONES = StreamLexicon("units", LEXICON)
FEATURES = FeatureSet(FAMILIES, LEXICON, UNSCALED, order=2, streams={"p": PHONES})


def features_of(word, features=FEATURES, phones=None, baseline=None):
    """The non-zero features of `word` on frames 10 to 39, after "the"."""
    lattices = lattices_of({"u": [("the", 0, 10, 1.0), (word, 10, 40, 7.0)]})
    phones = tokens_at(k=12, eh=22, t=31, s=37) if phones is None else phones
    baseline = tokens_at(the=5, cat=25) if baseline is None else baseline
    evidence = Evidence(lattices, {"p": {"u": phones}}, {"u": baseline})
    design = features.design(evidence, features.tempo(evidence))
    row = (design.uses @ design.values).toarray()[1]
    return {name: value for name, value in zip(design.names, row.tolist(), strict=True) if value}


def of_kind(found, kind):
    prefix = f"p:{kind} "
    return {name.removeprefix(prefix): n for name, n in found.items() if name.startswith(prefix)}


def ones(*names):
    return dict.fromkeys(names, 1)


@pytest.fixture
def with_lm(tmp_path):
    (tmp_path / "lm.arpa").write_text(ARPA)
    return replace(FEATURES, lms={"lm": LatticeLm(read_arpa(tmp_path / "lm.arpa"))})


def test_cat_heard_as_k_eh_t_s(with_lm):
    found = features_of("cat", with_lm)
    assert of_kind(found, "existence cat") == ones("k", "eh", "t", "s", "k eh", "eh t", "t s")
    assert of_kind(found, "hit") == ones("k", "t")
    assert of_kind(found, "false-alarm") == ones("eh", "s", "k eh", "eh t", "t s")
    assert of_kind(found, "false-reject") == ones("ae", "k ae", "ae t")
    assert of_kind(found, "match") == ones("k", "t")
    assert of_kind(found, "substitution") == ones("ae")
    assert of_kind(found, "insertion") == ones("s")
    assert of_kind(found, "deletion") == {}
    assert (found["p:hit/1"], found["p:false-alarm/2"], found["p:match"]) == (2, 3, 2)
    assert found["lm"] == pytest.approx(-4.605, abs=5e-4)
    assert found["lm-arc the cat"] == found["baseline"] == found["word"] == 1
    assert (found["acoustic"], found["graph"]) == (-7, -0.5)
    assert found["duration cat 0.226s"] == 1
    assert found["duration"] == pytest.approx(-0.5 * math.log(0.3) ** 2)


def test_cats_on_the_same_frames_gains_the_s_and_loses_the_baseline(with_lm):
    found = features_of("cats", with_lm)
    assert of_kind(found, "hit") == ones("k", "t", "s", "t s")
    assert of_kind(found, "match") == ones("k", "t", "s")
    assert of_kind(found, "insertion") == {}
    assert found["baseline"] == -1
    assert found["lm"] == pytest.approx(-1.75 * math.log(10))
    assert found["lm-arc cats"] == 1  # The arc that is reached by backing off.


def test_a_midpoint_on_a_boundary_belongs_to_the_later_segment():
    found = features_of("cat", phones=tokens_at(m=9, k=10, t=39, s=40))
    assert of_kind(found, "existence cat") == ones("k", "t", "k t")
    assert of_kind(found, "deletion") == ones("ae")


def test_the_closest_pronunciation_is_used_and_the_first_on_ties():
    assert of_kind(features_of("the", phones=tokens_at(dh=15, iy=30)), "hit")["iy"] == 1
    assert of_kind(features_of("the", phones=tokens_at(dh=15)), "deletion") == ones("ah")


def test_edits_are_counted_but_ngrams_only_noted():
    found = features_of("key", phones=(*tokens_at(k=12, iy=15, s=20), *tokens_at(s=30)))
    assert (found["p:insertion s"], found["p:false-alarm s"]) == (2, 1)


@pytest.mark.parametrize("heard", [{}, {"cat": 15, "sat": 30}, {"mat": 25}])
def test_the_baseline_must_have_that_word_alone(heard):
    assert features_of("cat", baseline=tokens_at(**heard))["baseline"] == -1


def test_fillers_variants_and_letter_case_in_streams_are_seen_through():
    baseline = tokens_at(**{"CAT(2)": 25, "<sil>": 38})
    phones = tokens_at(K_B=12, EH_I=22, T_I=31, S_E=37)
    assert features_of("cat", phones=phones, baseline=baseline) == features_of("cat")


def test_silence_matches_silence():
    found = features_of("<eps>", phones=tokens_at(SIL=20), baseline=())
    assert of_kind(found, "match") == ones("<sil>")
    assert not {"word", "baseline"} & set(found)


def test_a_word_with_no_pronunciation_has_only_existence_features():
    features = replace(FEATURES, streams={"p": StreamLexicon("units", lexicon_of(the="k eh t s"))})
    kinds = {name.split()[0] for name in features_of("cat", features) if name.startswith("p:")}
    assert kinds == {"p:existence"}


def test_a_users_function_sees_the_segment():
    def facts(segment):
        return {"units": len(segment.detections["p"]), f"is {segment.word}": segment.start}

    features = replace(FEATURES, functions={"facts": facts, "end": lambda segment: segment.end})
    found = {name: n for name, n in features_of("cat", features).items() if "user:" in name}
    assert found == {"user:facts units": 4, "user:facts is cat": 0.1, "user:end": 0.4}


@pytest.mark.parametrize("value", [math.nan, None, "1", {"a": math.inf}])
def test_a_users_function_must_give_numbers(value):
    with pytest.raises(InputError, match=r"the feature odd gave .* in u"):
        features_of("cat", replace(FEATURES, functions={"odd": lambda segment: value}))


SEVEN = lexicon_of(SEVEN="S EH1 V AH0 N", SIX="S IH1 K S")
PLACES = lexicon_of(S="front", EH="open", V="front", AH="open", N="nose", IH="open", K="front")


@pytest.mark.parametrize(
    ("labels", "given", "six"),
    [
        ("S EH1 K SIL", None, ["S IH1 K S"]),
        ("s eh ih k", None, ["S IH K S"]),
        ("seven SIX <sil>", None, ["SIX"]),
        ("S_EH V_AH_N S_IH_K_S", None, ["S_IH_K_S"]),
        ("sehv ahn sih", None, ["sih K S"]),
        ("fricative stop nasal none", None, ["fricative none stop fricative"]),
        ("open front nose", PLACES, ["front open front", "front open front front"]),
        ("x y", lexicon_of(SIX="x y", SEVEN="y"), ["x y"]),
    ],
)
def test_a_streams_lexicon_is_derived_where_it_can_be(labels, given, six):
    stream = {"u": [Token(0, 1, label) for label in labels.split()]}
    lexicon = lexicons_of({"s": stream}, ["u"], SEVEN, {"s": given} if given else {})["s"]
    assert [" ".join(units) for units in lexicon.pronunciations("six")] == six
    assert not lexicon.strays(Counter(labels.split()))


def test_units_that_nothing_spells_are_refused():
    with pytest.raises(InputError, match="stream tones has units such as T1 T2"):
        lexicons_of({"tones": {"u": tokens_at(T1=3, T2=9)}}, ["u"], SEVEN, {})


def test_durations_find_the_speakers_rate_and_the_lengthening_before_a_pause():
    rng, said = np.random.default_rng(0), {}
    rates = rng.normal(0, 0.3, 20)
    for number in range(400):
        start, said[f"{number % 20}-{number}"] = 0.0, []
        for word in rng.choice(["key", "cats"], 5).tolist():
            pause = rng.random() < 0.3
            log_seconds = rates[number % 20] + 0.25 * pause + rng.normal(0, 0.1)
            seconds = round({"key": 0.2, "cats": 0.4}[word] * math.exp(log_seconds), 2)
            said[f"{number % 20}-{number}"].append(Token(start, seconds, word))
            start += seconds + 0.2 * pause
    speakers = {key: key.split("-")[0] for key in said}
    durations = estimate_durations(segments_of_words(said, 0.01, str), said, speakers, LEXICON)
    effects = dict(zip(CONDITIONS, durations.effects, strict=True))
    assert effects["pause after"] == pytest.approx(0.25, abs=0.03)
    assert effects["speaker"] == pytest.approx(1, abs=0.15)
    (key, cats, unseen), _ = durations.adjusted.moments(["key", "cats", "mat"], LEXICON)
    assert cats - key == pytest.approx(math.log(2), abs=0.03)
    assert key < unseen < cats


def test_thinning_keeps_the_best_path_and_about_the_stated_arcs(train):
    thinned = thin(train.lattices, 5, UNSCALED)
    assert best_words(thinned) == best_words(train.lattices)
    assert np.diff(thinned.first_arc).max() <= 14 < np.diff(train.lattices.first_arc).max()
    assert thin(train.lattices, 50, UNSCALED) is train.lattices


def test_among_equal_alignments_the_last_units_are_paired_first():
    found = features_of("cat", phones=tokens_at(k=12, eh=18, s=24, t=37))
    assert of_kind(found, "substitution") == ones("ae")
    assert of_kind(found, "insertion") == ones("eh")
