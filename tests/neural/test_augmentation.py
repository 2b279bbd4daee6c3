from dataclasses import fields, replace

import numpy as np
import pytest

from asrcrf.features.filters import centre_frequencies
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions, MfccOptions
from asrcrf.features.steps import Normalisation, Stack
from asrcrf.training.neural.augmentation import Augmenter
from asrcrf.training.neural.batches import Timing
from asrcrf.training.neural.settings import Augmentation

NONE = Augmentation(**{field.name: 0 for field in fields(Augmentation)})
BANKS = FbankOptions(sample_frequency=8000, num_mel_bins=40)


def versions(fine, extraction=BANKS, steps=(), fewest=1, **settings):
    """Fifty variations of unstacked frames, with their times."""
    stack, random = Stack(frames=3), np.random.default_rng(0)
    frames, front_end = stack.apply(fine), FrontEnd(extraction, (*steps, stack))
    augmenter = Augmenter(front_end, np.zeros(frames.shape[1], "f"), replace(NONE, **settings))
    for _ in range(50):
        varied, times = augmenter.vary(frames, fewest, random)
        yield varied.reshape(-1, fine.shape[1]), times


def noise(frames=90, columns=40):
    return np.random.default_rng(1).normal(size=(frames, columns)).astype("f")


def test_with_everything_off_nothing_changes():
    varied, times = next(versions(noise()))
    np.testing.assert_allclose(varied, noise(), atol=1e-6)
    np.testing.assert_allclose(times, 0.015 + 0.03 * np.arange(30))


def test_times_follow_a_change_of_tempo_that_leaves_the_transcript_room():
    clock = np.tile((np.arange(90)[:, None] + 0.5) / 100, 40)
    lengths = set()
    for varied, times in versions(clock, fewest=27, stretch=0.3):
        np.testing.assert_allclose(varied[1::3, 0][1:-1], times[1:-1], atol=1e-5)
        lengths.add(len(times))
    assert min(lengths) == 27 and 36 < max(lengths) <= 41


def test_a_warp_moves_a_tone_by_about_its_factor_and_leaves_pitch_alone():
    hertz, fine = centre_frequencies(BANKS), np.zeros((3, 42))
    fine[:, 20], fine[:, 40:] = 1, 7
    found = [varied[0] for varied, _ in versions(fine, replace(BANKS, pitch=True), warp=0.1)]
    factors = [np.log(frame[:40] @ hertz / frame[:40].sum() / hertz[20]) for frame in found]
    assert np.std(factors) == pytest.approx(0.1 / 3**0.5, rel=0.3)
    assert all(frame[40:].tolist() == [7, 7] for frame in found)


def test_cepstra_are_neither_warped_nor_coloured():
    cepstra = MfccOptions(sample_frequency=8000)
    varied, _ = next(versions(noise(columns=13), cepstra, warp=0.2, colouring=1))
    np.testing.assert_allclose(varied, noise(columns=13), atol=1e-6)


@pytest.mark.parametrize("setting", ["time_masks", "feature_masks"])
def test_masks_hide_the_share_that_is_asked(setting):
    hidden = [np.mean(varied == 0) for varied, _ in versions(noise(900), **{setting: 0.1})]
    assert np.mean(hidden) == pytest.approx(0.1, abs=0.02)


def test_a_lone_utterance_is_normalised_as_a_lone_file_is():
    prior = {"prior_mean": (0.0,) * 40, "prior_variance": (1.0,) * 40}
    step, fine = Normalisation(by="speaker", prior_frames=100, **prior), noise() + 2
    varied, _ = next(versions(fine, steps=[step], lone_share=1))
    np.testing.assert_allclose(varied, step.apply(fine), atol=1e-5)


def test_labels_are_the_thirds_of_each_phone():
    timing = Timing(np.array([2, 0]), np.array([0.0, 0.3, 0.9]))
    times = np.array([-0.1, 0.05, 0.15, 0.25, 0.4, 0.6, 0.8, 1.5])
    assert timing.labels(times).tolist() == [6, 6, 7, 8, 0, 1, 2, 2]
