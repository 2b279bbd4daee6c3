import subprocess
import sys
import tracemalloc

import kaldi_native_fbank as peer
import numpy as np
import pytest

import asrcrf
from asrcrf.errors import InputError
from asrcrf.features.extraction import extract
from asrcrf.features.options import MfccOptions

EXTRACTORS = [asrcrf.mfcc, asrcrf.plp, asrcrf.fbank]


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0.01, 0.1, samples).astype(np.float32)


def random_options(random, kind):
    def choose(*choices):
        return choices[random.integers(len(choices))]

    options = {
        "frame_length": choose(20.0, 25.0, 32.0, 47.0),
        "frame_shift": choose(5.0, 10.0, 12.5, 50.0),
        "preemphasis_coefficient": choose(0.0, 0.5, 0.97),
        "window_type": choose("povey", "hamming", "hanning", "sine", "blackman", "rectangular"),
        "blackman_coeff": choose(0.42, 0.4),
        "num_mel_bins": choose(15, 23, 30),
        "low_freq": choose(0.0, 20.0, 130.0),
        "high_freq": choose(0.0, -400.0, 3700.0),
        "energy_floor": choose(0.0, 4e9),
    }
    switches = "snip_edges remove_dc_offset round_to_power_of_two use_energy raw_energy htk_compat"
    if kind == "mfcc":
        options |= {"num_ceps": choose(1, 13, 15), "cepstral_lifter": choose(0.0, 22.0)}
    else:
        switches += " use_log_fbank use_power"
    return options | {name: choose(True, False) for name in switches.split()}


def peer_features(kind, samples, rate, options):
    settings = peer.MfccOptions() if kind == "mfcc" else peer.FbankOptions()
    renamed = {
        "frame_length": "frame_length_ms",
        "frame_shift": "frame_shift_ms",
        "preemphasis_coefficient": "preemph_coeff",
        "num_mel_bins": "num_bins",
    }
    for name, value in {**options, "samp_freq": rate, "dither": 0}.items():
        name = renamed.get(name, name)
        groups = (settings, settings.frame_opts, settings.mel_opts)
        setattr(next(group for group in groups if hasattr(group, name)), name, value)
    online = (peer.OnlineMfcc if kind == "mfcc" else peer.OnlineFbank)(settings)
    online.accept_waveform(rate, samples * 32768)
    online.input_finished()
    return np.array([online.get_frame(frame) for frame in range(online.num_frames_ready)])


@pytest.mark.parametrize("kind", ["mfcc", "fbank"])
@pytest.mark.parametrize("seed", range(25))
def test_random_options_agree_with_kaldi_native_fbank(kind, seed):
    random = np.random.default_rng(seed)
    options, rate = random_options(random, kind), int(random.choice([8000, 16000, 48000]))
    samples = noise(random.integers(3000, 12000), seed)
    ours = getattr(asrcrf, kind)(samples, rate, dither=0, **options)
    # Both sides work in single precision; the relative term serves filter banks without a log.
    np.testing.assert_allclose(ours, peer_features(kind, samples, rate, options), 1e-3, atol=0.01)


@pytest.mark.parametrize(
    ("samples", "snip_edges"), [(300_000, True), (300_000, False), (90, False)]
)
def test_chunks_join_and_ends_mirror(samples, snip_edges):
    expected = peer_features("mfcc", noise(samples), 16000, {"snip_edges": snip_edges})
    ours = asrcrf.mfcc(noise(samples), 16000, dither=0, snip_edges=snip_edges)
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_plp_is_the_cepstrum_of_the_all_pole_model():
    from scipy.linalg import solve_toeplitz

    samples = noise(400)
    (energies,) = asrcrf.fbank(samples, 16000, dither=0, use_log_fbank=False)
    mel = np.linspace(*np.log1p(np.array([20, 8000]) / 700), 25)[1:-1]
    square = (700 * np.expm1(mel)) ** 2
    loudness = (energies * square**2 / (square + 1.6e5) ** 2 * (square + 1.44e6)) / (
        square + 9.61e6
    )
    lags = np.fft.irfft(np.pad(loudness**0.33333, 1, "edge"))[:13]
    predictor = np.r_[1, -solve_toeplitz(lags[:12], lags[1:])]
    expected = np.fft.irfft(-2 * np.log(abs(np.fft.rfft(predictor, 4096))))[:13]
    expected[0] = np.log(lags @ predictor)
    (ours,) = asrcrf.plp(samples, 16000, dither=0, use_energy=False, cepstral_lifter=0)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("samples", "snip_edges", "frames"), [(16000, True, 98), (16000, False, 100), (400, True, 1)]
)
def test_frame_counts(samples, snip_edges, frames):
    features = asrcrf.mfcc(noise(samples), 16000, snip_edges=snip_edges)
    assert (features.shape, features.dtype) == ((frames, 13), np.float32)


def test_an_utterance_without_frames_is_named():
    with pytest.raises(InputError, match=r"tiny is too short.*399 samples"):
        extract(noise(399), MfccOptions(sample_frequency=16000), "tiny")


@pytest.mark.parametrize("extractor", EXTRACTORS)
@pytest.mark.parametrize("level", [0.0, 0.3])
def test_digital_silence_stays_finite(extractor, level):
    assert np.isfinite(extractor(np.full(16000, level), 16000, dither=0)).all()


@pytest.mark.parametrize("num_mel_bins", [3, 23])
def test_a_singular_prediction_problem_stays_finite(num_mel_bins):
    options = {"lpc_order": 48, "num_ceps": 49, "compress_factor": 1, "num_mel_bins": num_mel_bins}
    assert np.isfinite(asrcrf.plp(np.sin(np.arange(8000) * 0.3), 16000, dither=0, **options)).all()


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.r_[noise(1000), np.nan], "NaN"),
        (np.r_[-np.inf, noise(1000)], "infinite"),
        (noise(1000) * 32768, "divide 16-bit values by 32768"),
        (np.ones(1000, np.int16), "int16"),
        (np.zeros((1000, 2)), "choose one channel"),
        (np.zeros(0), "too short"),
    ],
)
def test_bad_samples_are_refused(samples, message):
    with pytest.raises(InputError, match=message):
        asrcrf.mfcc(samples, 16000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_cep": 3}, "try num_ceps"),
        ({"num_ceps": 24}, "exceeds num-mel-bins"),
        ({"num_ceps": 2.5}, "whole number"),
        ({"num_mel_bins": 500}, "cover no FFT bin"),
        ({"frame_shift": 0.01}, "milliseconds"),
        ({"frame_length": 1e300}, "milliseconds"),
        ({"frame_length": 25.0625, "round_to_power_of_two": False}, "odd"),
        ({"high_freq": 9000}, "half the sample rate"),
        ({"dither": float("nan")}, "finite"),
        ({"window_type": "hann"}, "hanning"),
        ({"vtln_warp": 0.9, "vtln_low": 10}, "vtln-low"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        asrcrf.mfcc(noise(1000), 16000, **options)


def test_precision_and_layout_of_the_samples_do_not_matter():
    samples = noise(8000)
    strided = np.repeat(samples.astype(np.float64), 2)[::2]
    np.testing.assert_array_equal(asrcrf.mfcc(strided, 16000), asrcrf.mfcc(samples, 16000))


def test_dither_depends_on_seed_and_id_alone():
    def dithered(key, seed=0):
        return extract(np.zeros(4000), MfccOptions(sample_frequency=16000, seed=seed), key)

    alone = dithered("b")
    assert not np.array_equal(dithered("a"), alone)
    assert not np.array_equal(dithered("b", seed=1), alone)
    np.testing.assert_array_equal(dithered("b"), alone)


def test_dither_is_white_with_the_stated_deviation():
    options = {"use_log_fbank": False, "preemphasis_coefficient": 0}
    ours = asrcrf.fbank(np.zeros(960_000), 16000, dither=3, **options)
    gaussian = np.random.default_rng(0).normal(0, 3 / 32768, 960_000)
    expected = asrcrf.fbank(gaussian, 16000, dither=0, **options)
    np.testing.assert_allclose(ours.mean(axis=0), expected.mean(axis=0), rtol=0.05)


def test_memory_does_not_grow_with_the_recording():
    samples = np.zeros(16000 * 600, np.float32)
    asrcrf.mfcc(samples[:400], 16000)
    tracemalloc.start()
    features = asrcrf.mfcc(samples, 16000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < features.nbytes + 2**21


def test_importing_the_package_leaves_numpy_alone():
    script = "import asrcrf, sys; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
