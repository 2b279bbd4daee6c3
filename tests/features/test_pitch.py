import numpy as np
import pytest

import asrcrf
from asrcrf.data.audio import Audio
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions


def voice(hertz, rate=16000, harmonics=(1, 2, 3, 4, 5, 6), noise=0.005):
    """`hertz` is the pitch at each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    wave = sum(0.2 / number * np.sin(number * phase) for number in harmonics)
    return wave + noise * np.random.default_rng(0).standard_normal(len(wave))


def track(samples, rate=16000, **options):
    voicing, log_pitch = asrcrf.mfcc(samples, rate, pitch=True, **options)[:, -2:].T
    return voicing, np.exp(log_pitch)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("hertz", [55, 83, 127, 211, 333, 470])
def test_a_steady_pitch_is_found_within_a_percent(hertz, rate):
    voicing, pitch = track(voice(np.full(rate, hertz), rate), rate)
    np.testing.assert_allclose(pitch[3:-3], hertz, rtol=0.01)
    assert voicing[3:-3].min() > 0.9


@pytest.mark.parametrize("snip_edges", [True, False])
def test_a_glide_is_followed_at_the_centre_of_each_frame(snip_edges):
    hertz = np.geomspace(110, 260, 8000)
    _, pitch = track(voice(hertz), snip_edges=snip_edges)
    centres = 160 * np.arange(len(pitch)) + (200 if snip_edges else 80)
    # The pitch rises by 1.7% in a frame, so this fails if the track is half a frame late.
    np.testing.assert_allclose(pitch[3:-3], hertz[centres[3:-3]], rtol=0.006)


@pytest.mark.parametrize(
    "change", [{"harmonics": (2, 3, 4, 5)}, {"noise": 0.1}], ids=["no fundamental", "noise"]
)
def test_a_poor_signal_keeps_its_octave(change):
    _, pitch = track(0.3 + voice(np.full(16000, 140), **change))
    np.testing.assert_allclose(pitch[3:-3], 140, rtol=0.03)


def test_pitch_is_carried_through_a_voiceless_stretch():
    hiss = 0.05 * np.random.default_rng(1).standard_normal(4800)
    parts = [voice(np.full(8000, 120)), hiss, voice(np.full(8000, 180))]
    voicing, pitch = track(np.concatenate(parts))
    assert voicing[53:75].mean() < 0.5
    assert np.all(np.diff(pitch[53:75]) > 0)
    assert 118 < pitch[53] < pitch[75] < 182


@pytest.mark.parametrize("samples", [np.zeros(400), np.zeros(8000), np.full(8000, 0.5)])
def test_silence_gives_finite_features(samples):
    voicing, pitch = track(samples)
    assert np.isfinite(pitch).all()
    assert np.median(voicing) < 0.1


def test_a_stored_front_end_adds_pitch_and_leaves_the_cepstra_alone():
    audio = Audio(voice(np.full(8000, 150)).astype(np.float32), 16000)
    plain, pitched = (
        FrontEnd(MfccOptions(sample_frequency=16000, pitch=on)) for on in (False, True)
    )
    features = FrontEnd.from_settings(pitched.to_settings()).apply(audio)
    assert features.shape[1] == 15
    np.testing.assert_array_equal(features[:, :13], plain.apply(audio))
    with pytest.raises(asrcrf.InputError, match="pitch True against False"):
        pitched.require_same(plain)
