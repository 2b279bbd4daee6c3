import json
import logging

import numpy as np
import pytest

from asrcrf.data.audio import Audio
from asrcrf.errors import InputError
from asrcrf.features.extraction import extract
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions, PlpOptions
from asrcrf.features.steps import Deltas, Moments, Normalisation, Splice

MFCC = MfccOptions(sample_frequency=16000)


def frames(count, dimension=13, seed=0):
    return np.random.default_rng(seed).normal(5, 3, (count, dimension)).astype(np.float32)


def tones(rate):
    times = np.arange(rate)[:, None] / rate
    return Audio(np.sin(2 * np.pi * times * np.arange(90, 3500, 170)).mean(axis=1), rate)


def test_deltas_of_a_parabola_are_its_derivatives():
    time = np.arange(20, dtype=np.float32)
    result = Deltas().apply(time[:, None] ** 2)
    expected = np.stack([time**2, 2 * time, np.full(20, 2)], axis=1)
    np.testing.assert_allclose(result[4:-4], expected[4:-4], atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 9])
def test_deltas_repeat_the_end_frames(count):
    features = frames(count)
    padded = np.pad(features, ((1, 1), (0, 0)), "edge")
    expected = np.hstack([features, (padded[2:] - padded[:-2]) / 2])
    np.testing.assert_allclose(Deltas(order=1, window=1).apply(features), expected, atol=1e-5)


def test_splicing_lists_neighbours_earliest_first():
    spliced = Splice(left=2, right=1).apply(np.array([[1], [2], [3]], np.float32))
    assert spliced.tolist() == [[1, 1, 1, 2], [1, 1, 2, 3], [1, 2, 3, 3]]


def test_a_constant_column_and_a_large_mean_normalise_cleanly():
    features = np.hstack(
        [np.full((100_000, 1), 0.1), frames(100_000, 1) + 10_000], dtype=np.float32
    )
    result = Normalisation(by="utterance", norm_vars=True).apply(features)
    assert not result[:, 0].any()
    assert result[:, 1].std() == pytest.approx(1, abs=1e-3)


def test_the_prior_counts_as_that_many_training_frames():
    training, lone = frames(50, seed=1) + 4, frames(20)
    step = Normalisation(by="speaker", norm_vars=True, prior_frames=50)
    both = np.vstack([training, lone])
    np.testing.assert_allclose(
        step.with_prior(Moments.of(training)).apply(lone),
        (lone - both.mean(axis=0)) / both.std(axis=0),
        atol=1e-5,
    )


def test_a_front_end_survives_json():
    step = Normalisation(by="speaker", prior_frames=7).with_prior(Moments.of(frames(9)))
    front_end = FrontEnd(MFCC, (step, Deltas(), Splice()))
    assert FrontEnd.from_settings(json.loads(json.dumps(front_end.to_settings()))) == front_end
    assert front_end.apply(tones(16000), "a").shape == (98, 13 * 3 * 9)
    assert (front_end.sample_rate, front_end.frame_shift) == (16000, 0.01)


@pytest.mark.parametrize(
    "step",
    [
        {"kind": "pitch"},
        {"kind": "deltas", "order": -1},
        {"kind": "normalisation", "by": "speaker", "prior_mean": [0], "prior_variance": [1]},
    ],
)
def test_damaged_settings_are_refused(step):
    with pytest.raises(InputError, match="damaged"):
        FrontEnd.from_settings({**FrontEnd(MFCC).to_settings(), "steps": [step]})


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (FrontEnd(PlpOptions(sample_frequency=16000)), "mfcc against plp"),
        (
            FrontEnd(MfccOptions(sample_frequency=16000, frame_shift=5)),
            "frame-shift 10.0 against 5",
        ),
        (FrontEnd(MFCC, (Deltas(),)), r"mfcc \+ deltas"),
        (FrontEnd(None), "imported"),
    ],
)
def test_differences_between_front_ends_are_named(other, message):
    FrontEnd(MFCC).require_same(FrontEnd(MfccOptions(sample_frequency=16000, seed=3)))
    with pytest.raises(InputError, match=message):
        FrontEnd(MFCC).require_same(other)


def test_audio_is_resampled_to_the_models_rate(caplog):
    caplog.set_level(logging.INFO)
    narrow = MfccOptions(sample_frequency=8000, dither=0, high_freq=3500)
    resampled = FrontEnd(narrow).apply(tones(44100), "call")
    expected = extract(tones(8000).samples, narrow)
    np.testing.assert_allclose(resampled[5:-5], expected[5:-5], atol=0.05)
    assert [record.levelname for record in caplog.records] == ["NOTE"]


def test_missing_bandwidth_is_a_warning(caplog):
    FrontEnd(MFCC).apply(tones(8000), "call")
    assert "call: at 8000 Hz it holds no sound above 4000 Hz" in caplog.text
