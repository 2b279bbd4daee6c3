import json

import numpy as np
import pytest

from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.stages.artifacts import codec_of
from asrcrf.stages.language import estimate_lm, perplexity
from asrcrf.stages.scoring import score

LEXICON = Lexicon(dict.fromkeys(["a", "b", "unseen"], (Pronunciation(("x",)),)))
TEXT = Transcripts({"u": ("A", "b"), "v": ("b", "b")})


def stored(tmp_path, value):
    codec = codec_of(type(value).__name__)
    codec.save(tmp_path / "artifact", value)
    return codec.load(tmp_path / "artifact")


def test_the_lexicon_gives_the_vocabulary(tmp_path):
    assert stored(tmp_path, estimate_lm(TEXT, LEXICON)).words[2:] == ("a", "b", "unseen")


def test_words_beyond_the_lexicon_become_unknown_with_a_warning(caplog):
    model = estimate_lm(Transcripts({"u": ("a", "zebra")}), LEXICON)
    assert model.words[2:] == ("<unk>", "a", "b", "unseen")
    assert "zebra" in caplog.text


@pytest.mark.parametrize("words", [(), ("zebra",)])
def test_a_text_with_nothing_to_learn_is_refused(words):
    with pytest.raises(InputError, match="words"):
        estimate_lm(Transcripts({"u": words}), LEXICON)


def test_a_flat_model_has_the_perplexity_of_its_size(tmp_path):
    result = stored(tmp_path, perplexity(estimate_lm(TEXT, LEXICON, order=0), TEXT))
    assert result.perplexity == pytest.approx(4)
    assert next(codec_of("Perplexity").show(result)).startswith("perplexity 4.00 on 4 words")


def test_transcripts_come_from_a_data_directory(tmp_path):
    with pytest.raises(InputError, match="no transcripts"):
        codec_of("Transcripts").load(tmp_path)
    codec_of("Transcripts").save(tmp_path / "text", TEXT)
    assert codec_of("Transcripts").load(tmp_path) == TEXT


def test_a_stored_score_holds_exactly_the_tokens_scored(tmp_path):
    rules = Normalisation(ignore_case=True, ignore=("SIL",))
    result = score(TEXT, Transcripts({"u": ("SIL", "a", "c")}), normalisation=rules, unit="phone")
    assert stored(tmp_path, result).summary() == result.summary()
    assert (tmp_path / "artifact/ref.txt").read_text() == "u a b\nv b b\n"
    assert (tmp_path / "artifact/hyp.txt").read_text() == "u a c\nv\n"
    assert (tmp_path / "artifact/alignment.txt").read_text() == "u a a ; b c\nv b *** ; b ***\n"


def test_a_score_prints_as_text_or_json():
    result = score(TEXT, Transcripts({"u": ("A",), "v": ("b", "b")}))
    show = codec_of("Score").show
    assert next(show(result)) == "word error rate 25.00% [ 1 / 4, 0 ins, 1 del, 0 sub ]"
    printed = json.loads("".join(show(result, json=True, details=True)))
    assert (printed["errors"], printed["tokens"], printed["rate"]) == (1, 4, 25)
    assert printed["alignments"]["u"] == [["A", "A"], ["b", None]]
    np.testing.assert_equal(printed["interval"], [0, 50])


def test_likely_slips_are_warned_of(caplog):
    score(TEXT, Transcripts({"u": ("a", "b")}))
    assert "1 of 2 references have no hypothesis" in caplog.text
    assert "have a where the references have A" in caplog.text
