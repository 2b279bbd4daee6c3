from pathlib import Path

import numpy as np
import pytest
import soundfile

import asrcrf
from asrcrf.metrics.edits import count_errors
from asrcrf.recognition.two_pass import Ensemble, save_ensemble
from tests import tone_speech
from tests.tone_speech import RATE, speak


@pytest.fixture
def high_voice(monkeypatch, tmp_path):
    """A folder of recordings with transcripts, in tones that the model confuses."""
    pitches = {phone: 1.25 * pitch for phone, pitch in tone_speech.PITCHES.items()}
    monkeypatch.setattr(tone_speech, "PITCHES", pitches)
    (folder := tmp_path / "my voice").mkdir()
    for seed in range(10):
        spoken = speak(4, seed)
        soundfile.write(folder / f"{seed}.wav", spoken.samples, RATE)
        (folder / f"{seed}.txt").write_text(" ".join(spoken.words).capitalize() + ".\r\n")
    return folder


def errors(model):
    spoken = [speak(4, seed) for seed in range(50, 65)]
    heard = [model.transcribe(one.samples, sample_rate=RATE).split() for one in spoken]
    return sum(count_errors(one.words, words) for one, words in zip(spoken, heard, strict=True))


def test_a_few_recordings_make_a_model_that_understands_their_speaker(command, model, high_voice):
    assert command("adapt", high_voice, "mine").status == 0
    assert errors(asrcrf.load("mine")) < 0.3 * errors(model)


def test_too_little_speech_gives_the_unadapted_model_and_a_warning(command, model, record):
    outcome = command("adapt", record("one.wav", "BE", ".txt"), "mine")
    assert outcome.status == 0
    assert "stays unadapted" in outcome.err
    np.testing.assert_array_equal(
        asrcrf.load("mine").model.scorer.weights, model.model.scorer.weights
    )


def test_every_bad_recording_is_named_and_no_model_is_made(command, high_voice, tmp_path):
    (high_voice / "3.wav").write_text("not audio")
    (high_voice / "5.txt").write_text("BAD CABB")
    outcome = command("adapt", high_voice, "mine")
    assert outcome.status == 1
    assert "3.wav" in outcome.err and "CABB" in outcome.err
    assert not (tmp_path / "mine").exists()


def test_an_ensemble_is_refused_with_the_name_of_a_part_that_serves(command, model, high_voice):
    save_ensemble(Path("both"), Ensemble(model, {"other": model}, 8.0))
    outcome = command("adapt", high_voice, "mine", model="both")
    assert outcome.status == 1
    assert command("adapt", high_voice, "mine", model=outcome.err.split()[-1]).status == 0


def test_transcripts_can_be_ignored(command, high_voice):
    (high_voice / "5.txt").write_text("BAD CABB")
    assert command("adapt", high_voice, "mine", "--supervised=false").status == 0
