import json
import logging
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soxr

import asrcrf
from asrcrf.data.audio import Audio
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.typed_text import spoken_words
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.parallel import threads
from asrcrf.recognition.confidence import Calibration
from asrcrf.recognition.pieces import cut
from asrcrf.recognition.recognizer import phone_recognizer
from asrcrf.training.ngram import estimate_ngram
from tests.tone_speech import LEXICON, RATE, SPELLINGS, Speech, hush, speak


def aligned(model, speech, **options):
    return model.align(speech.samples, " ".join(speech.words), sample_rate=RATE, **options)


def assert_true_to(annotation, speech):
    """Right words at right times, and tiers that fit one another exactly."""
    assert annotation.text.split() == speech.words
    np.testing.assert_allclose([word.start for word in annotation.words], speech.starts, atol=0.02)
    assert annotation.duration == len(speech.samples) / RATE
    for tier in annotation.tiers.values():
        assert all(mark.start < mark.end for mark in tier)
        assert all(one.end <= other.start for one, other in pairwise(tier))
    starts, ends = zip(*(phone[1:3] for phone in annotation.phones), strict=True)
    assert (0, *ends) == (*starts, annotation.duration)
    assert {word.start for word in annotation.words} <= {one.start for one in annotation.phones}
    assert {word.end for word in annotation.words} <= {one.end for one in annotation.phones}


def lexicon_of(**spellings):
    return Lexicon({word: (Pronunciation(tuple(way.split())),) for word, way in spellings.items()})


@pytest.mark.parametrize("name", ["model", "slow_model"])
def test_words_are_timed_truly_and_phones_fill_the_recording(name, request):
    model, speech = request.getfixturevalue(name), speak(12, 100)
    for annotation in model.annotate(speech.samples, sample_rate=RATE), aligned(model, speech):
        assert_true_to(annotation, speech)


def test_other_rates_and_channels_give_the_same_times(model, caplog):
    speech = speak(5, 101)
    wide = soxr.resample(speech.samples, RATE, 6 * RATE)
    with caplog.at_level(logging.INFO):
        heard = model.annotate(np.column_stack([0 * wide, wide]), channel=1, sample_rate=6 * RATE)
    assert_true_to(heard, speech)
    assert caplog.text.count("resampled") == 1


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (np.zeros(800), None, "sample_rate"),
        (np.zeros((800, 2)), RATE, "channel"),
        (np.zeros(800, np.int16), RATE, "floats"),
        (np.full(800, np.nan), RATE, "finite"),
        (np.zeros(0), RATE, "too short"),
    ],
)
def test_unusable_samples_are_refused(model, samples, rate, message):
    with pytest.raises(InputError, match=message):
        model.annotate(samples, sample_rate=rate)


def test_a_long_recording_is_heard_in_bounded_pieces_on_any_number_of_threads(model):
    speech = hush(50).then(speak(100, 1)).then(hush(200)).then(speak(60, 2))
    pieces = cut(Audio(speech.samples, RATE), len(speech.samples) / RATE)
    seconds = [piece.audio().duration for piece in pieces]
    assert max(seconds) <= 30
    assert sum(seconds) < 80
    heard = model.annotate(speech.samples, sample_rate=RATE)
    assert_true_to(heard, speech)
    with threads(2):
        assert model.annotate(speech.samples, sample_rate=RATE) == heard
        assert model.transcribe(speech.samples, sample_rate=RATE) == heard.text


def test_alignment_passes_over_what_the_transcript_lacks_and_says_where(model, caplog):
    clean = speak(80, 1).then(hush(100)).then(speak(40, 2))
    assert_true_to(aligned(model, clean), clean)
    assert not caplog.text

    talk = speak(90, 3, {"X": "ebd", "Y": "dbe", "Z": "bdb"}).untranscribed()
    speech = talk.then(speak(["CAB", "ACE"])).then(clean).then(talk).then(speak(["ACE", "CAB"] * 9))
    assert_true_to(aligned(model, speech), speech)
    assert caplog.text.count("sound that the transcript lacks") == 2
    first_gap = re.search(r"([\d.]+) to ([\d.]+) s", caplog.text).groups()
    assert [*map(float, first_gap)] == pytest.approx([0, len(talk.samples) / RATE], abs=1)


def test_a_passage_that_was_not_spoken_is_left_out_and_listed(model, caplog):
    first, second = speak(60, 1), speak(60, 2)
    speech = first.then(Speech(np.zeros(0), ["BE"] * 200, [])).then(second)
    annotation = aligned(model, speech)
    assert 200 <= len(annotation.unaligned) < 210
    assert len(annotation.words) + len(annotation.unaligned) == len(speech.words)
    starts = [word.start for word in annotation.words]
    kept = [*speech.starts[:55], *speech.starts[-55:]]
    np.testing.assert_allclose([*starts[:55], *starts[-55:]], kept, atol=0.02)
    assert "no place was found" in caplog.text


def test_a_wrong_transcript_is_pointed_out_or_refused(model, caplog):
    speech = speak(["BE"] * 8)
    wrong = aligned(model, speech._replace(words=["ACE", "CAB", "DECA"]))
    assert "unlike" in caplog.text
    assert max(word.confidence for word in wrong.words) < 0.7
    with pytest.raises(InputError, match="too few"):
        aligned(model, speech._replace(words=["DECA"] * 50))
    assert aligned(model, hush(1)).words == ()


def test_a_phone_model_aligns_phones_or_words_with_a_lexicon(model):
    phones, speech = phone_recognizer(model.model), speak(["CAB", "DECA"])
    found = aligned(phones, speech._replace(words=list("cabdeca"))).words
    np.testing.assert_allclose([found[0].start, found[3].start], speech.starts, atol=0.02)
    noisy = speech.then(speak(20, 3, {"X": "ebd"}))
    written = aligned(phones, noisy._replace(words=["sil", *"cabdeca", "sil"]))
    assert written.words == written.phones
    assert written.words[-1].end == written.duration
    stressed = lexicon_of(CAB="C A1 B", DECA="D E0 C A2", ZED="Z E1 D")
    assert_true_to(aligned(phones, speech, lexicon=stressed), speech)
    assert phones.with_language(LEXICON, None).transcribe(speech.samples, None, RATE) == "CAB DECA"
    with pytest.raises(InputError, match="ZED has Z"):
        phones.with_language(stressed, None)
    with pytest.raises(InputError, match="needs --lexicon"):
        phones.with_language(None, estimate_ngram([], 1, SPELLINGS))


def test_a_new_lm_decides_between_homophones_and_new_words_need_none(saved, caplog):
    speech = speak(["BAD", "NEW", "BE"], 0, {**SPELLINGS, "NEW": "ebcb"})

    def heard(**language):
        return asrcrf.load(saved, **language).transcribe(speech.samples, sample_rate=RATE)

    assert heard(lexicon=lexicon_of(NEW="e b c b")) == "BAD NEW BE"
    more = lexicon_of(NEW="e b c b", BEE="b e")
    for last in ("BE", "BEE"):
        lm = estimate_ngram([["BAD", "NEW", last]] * 9, 2, ["BE", "BEE"])
        assert heard(lexicon=more, lm=lm) == f"BAD NEW {last}"
    assert set(heard(lm=estimate_ngram([], 1, ["bad", "ace", "nope"])).split()) <= {"BAD", "ACE"}
    assert "nope" in caplog.text


def test_homophones_share_their_confidence_unless_scoring_takes_them_for_one(model):
    samples, doubled = (
        speak(["CAB", "BE"]).samples,
        model.with_language(lexicon_of(BEE="b e"), None),
    )
    sure, shared = doubled.annotate(samples, sample_rate=RATE).words
    assert shared.confidence < sure.confidence - 0.01
    same = Calibration.under(Normalisation(replace=("BEE=BE",)), doubled.words)
    pooled = replace(doubled, calibration=same)
    assert pooled.annotate(samples, sample_rate=RATE).words[1].confidence > 0.99


def test_calibration_finds_the_true_weights_and_survives_a_dev_set_without_errors():
    random, truth = np.random.default_rng(0), np.array([-1.0, 1.2, 0.0, 0.3, -0.5])
    clues = np.column_stack([np.ones(8000), random.normal(size=(8000, 4))])
    heard = random.choice(["a", "b"], 8000)
    is_right = random.random(8000) < 1 / (1 + np.exp(-clues @ truth - 0.8 * (heard == "b")))
    said = np.where(is_right, heard, "c")[:, None].tolist()
    fitted = Calibration().fitted(list(clues[:, None]), heard[:, None].tolist(), said)
    np.testing.assert_allclose(fitted.weights[1:], truth[1:], atol=0.1)
    plain = fitted.confidences(["a", "b"], np.eye(5)[[0, 0]])
    np.testing.assert_allclose(np.log(plain / (1 - plain)), [-1.0, -0.2], atol=0.1)

    easy = np.tile([1, 7, 7, 1, 0.2], (50, 1))
    flawless = Calibration().fitted([easy], [["a"] * 50], [["a"] * 50])
    np.testing.assert_allclose(flawless.weights, Calibration().weights, atol=0.2)
    assert Calibration().fitted([easy[:0]], [[]], [["a"]]) == Calibration()


def test_calibration_is_saved_with_the_model_and_checked(model, saved, tmp_path):
    assert asrcrf.load(saved).calibration == model.calibration != Calibration()
    model.save(tmp_path)
    with pytest.raises(InputError, match="exists already"):
        model.save(tmp_path)
    settings = json.loads((tmp_path / "recognizer.json").read_text())
    settings["calibration"]["weights"].pop()
    (tmp_path / "recognizer.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match="damaged"):
        asrcrf.load(tmp_path)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("“Well,” she said — ‘don’t!’", "WELL SHE SAID DON'T"),
        ("'Tis the dogs', (said) Mr. O’Neil...", "'TIS THE DOGS' SAID MR. O'NEIL"),
        ("well-said, x-ray she/the <s> [noise]. ¿the?", "WELL SAID X-RAY SHE THE [NOISE] THE"),
    ],
)
def test_typed_text_takes_the_lexicons_spelling(typed, words):
    lexicon = lexicon_of(**dict.fromkeys([*words.split(), "DOGS", "TIS", "X", "RAY"], "a"))
    assert spoken_words(typed.split(), lexicon, "it") == tuple(words.split())


@pytest.mark.parametrize("token", ["3.5", "[well]", "&", "5%", "<well>"])
def test_what_may_change_the_words_is_not_guessed(token):
    with pytest.raises(InputError, match="lacks 1 of"):
        spoken_words([token], lexicon_of(**dict.fromkeys(["3", "5", "WELL"], "a")), "it")
