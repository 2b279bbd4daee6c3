from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.data.htk.config import read_config
from asrcrf.data.htk.parameters import read_parameters
from asrcrf.data.shards import Features
from asrcrf.errors import InputError

SAMPLES = np.random.default_rng(0).integers(-3000, 3000, 3000) * (np.arange(3000) > 900)


def features(asrcrf, config, audio, *options):
    Path("wav.scp").write_text(f"u {audio}\n")
    asrcrf("htk-feats", *options, config, "scp:wav.scp", "feats")
    return Features(Path("feats"))["u"]


def from_noise(asrcrf, settings, rate=8000, *options):
    soundfile.write("a.wav", SAMPLES.astype(np.int16), rate)
    Path("config").write_text("\n".join(["TARGETRATE=100000.0", *settings.split()]))
    return features(asrcrf, "config", "a.wav", *options)


def regression(frames, window):
    """The HTK Book's delta formula, with the end frames repeated."""
    at = lambda t: frames[min(max(t, 0), len(frames) - 1)]  # noqa: E731
    steps = range(1, window + 1)
    slopes = [sum(k * (at(t + k) - at(t - k)) for k in steps) for t in range(len(frames))]
    return np.array(slopes) / (2 * sum(k * k for k in steps))


@pytest.mark.parametrize(
    ("config", "audio", "stored"),
    [
        ("kaldi/hcopy1.conf", "kaldi/test.wav", "kaldi/test.wav.fea_htk.1"),
        ("kaldi/hcopy2.conf", "kaldi/test.wav", "kaldi/test.wav.fea_htk.2"),
        ("kaldi/fbank1.conf", "kaldi/test.wav", "kaldi/test.wav.fbank_htk.1"),
        ("kaldi/plp1.conf", "kaldi/test.wav", "kaldi/test.wav.plp_htk.1"),
        ("compressed/wav_config.conf", "compressed/test1.wav", "compressed/test1.mfc"),
        ("compressed/wav_config.conf", "compressed/test10.wav", "compressed/test10.mfc"),
    ],
)
def test_every_frame_equals_that_of_hcopy(asrcrf, shared, config, audio, stored):
    folder = shared("formats/htk-features")
    ours = features(asrcrf, folder / config, folder / audio)
    # Both sides work in single precision, and compression rounds to about 0.0005.
    np.testing.assert_allclose(ours, read_parameters(folder / stored).frames, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("rate", "low", "high"), [(8000, 305, 3410), (11025, 0, 5000)])
def test_the_filter_bank_follows_the_book(asrcrf, rate, low, high):
    ours = from_noise(asrcrf, f"TARGETKIND=FBANK NUMCHANS=8 LOFREQ={low} HIFREQ={high}", rate)
    length = int(rate * 0.0256)
    size, mel = 1 << length.bit_length(), lambda hertz: 1127 * np.log(1 + hertz / 700)
    frames = np.lib.stride_tricks.sliding_window_view(SAMPLES, length)[:: rate // 100]
    emphasised = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    spectrum = abs(np.fft.rfft(emphasised * np.hamming(length), size))
    spacing = 1e7 / int(1e7 / rate) / size
    bins = np.arange(int(low / spacing + 1.5), int(high / spacing + 0.5))
    edges = np.linspace(mel(low), mel(high), 10)
    filters = [np.interp(mel(bins * spacing), edges[n : n + 3], [0, 1, 0]) for n in range(8)]
    expected = np.log(np.maximum(spectrum[:, bins] @ np.transpose(filters), 1))
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)


def test_qualifiers_follow_the_book(asrcrf):
    plain = from_noise(asrcrf, "TARGETKIND=MFCC_E ENORMALISE=F").copy()
    assert plain.shape[1] == 13 and np.ptp(plain[:, 12]) > 20
    np.testing.assert_array_equal(from_noise(asrcrf, "TARGETKIND=MFCC"), plain[:, :12])
    energy = np.maximum(plain[:, 12], plain[:, 12].max() - np.log(10**4))
    cepstra = 2 * (plain[:, :12] - plain[:, :12].mean(axis=0))
    statics = np.column_stack([cepstra, 1 - 0.1 * (energy.max() - energy)])
    deltas = regression(statics, 3)
    expected = [cepstra, deltas, regression(deltas, 1), regression(regression(deltas, 1), 2)]
    settings = "TARGETKIND=MFCC_E_N_D_A_T_Z SILFLOOR=40 CEPSCALE=2 DELTAWINDOW=3 ACCWINDOW=1"
    np.testing.assert_allclose(from_noise(asrcrf, settings), np.hstack(expected), atol=1e-4)
    simple = from_noise(asrcrf, "TARGETKIND=MFCC_E_D ENORMALISE=F SIMPLEDIFFS=T")
    np.testing.assert_allclose(simple[2:-2, 13:], (plain[4:] - plain[:-4]) / 4, atol=1e-4)


@pytest.mark.parametrize("target", ["MFCC_0_D_A_Z", "MFCC_D"])
def test_qualifiers_are_added_to_stored_features_as_they_are_read(asrcrf, target):
    from_noise(asrcrf, "TARGETKIND=MFCC_0")
    asrcrf("copy-feats-to-htk", "--kind=MFCC_0_K", "feats", "htk")
    expected = from_noise(asrcrf, f"TARGETKIND={target} DELTAWINDOW=3")
    asrcrf("copy-feats-from-htk", "--htk-config=config", "htk", "read")
    np.testing.assert_allclose(Features(Path("read"))["u"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("TARGETKIND=LPCEPSTRA", "cannot reproduce the kind LPCEPSTRA"),
        ("TARGETKIND=MFCC WARPFREQ=0.9 CMEANDIR=cmn", "cannot reproduce WARPFREQ, CMEANDIR"),
        ("TARGETKIND=MFCC_E_0", "_0 together with _E"),
        ("TARGETKIND=MFCC", "no TARGETRATE"),
        ("TARGETKIND=MFCC_D SOURCEKIND=MFCC", "has the SOURCEKIND MFCC"),
        ("NUMCHANS=20", "no TARGETKIND"),
        ("TARGETKIND=MFCC TARGETRATE=1e5 NUMCHANS=many", "NUMCHANS must be a number"),
        ("TARGETKIND=MFCC TARGETRATE=1e5 NUMCHANS=1e9", "at most 1024"),
        ("TARGETKIND=MFCC TARGETRATE=1e5 USEPOWER=yes", "USEPOWER must be T or F"),
        ("--use-energy=false", "line 1: expected `NAME = VALUE`"),
    ],
)
def test_settings_that_cannot_be_followed_are_named(asrcrf, settings, message):
    Path("config").write_text("\n".join(settings.split()))
    Path("wav.scp").write_text("u a.wav\n")
    assert message in asrcrf("htk-feats", "config", "scp:wav.scp", "feats", status=1).err


def test_a_config_has_modules_comments_and_includes(tmp_path):
    (tmp_path / "base").write_text("NUMCHANS = 20\nNUMCEPS = 10\n")
    lines = ["HPARM: NumChans = 26 # why", '#include "base"', "HNET: NUMCEPS = 3", "A = 'b c'"]
    (tmp_path / "config").write_text("\r\n".join(["\ufeff# Coding", *lines]))
    assert read_config(tmp_path / "config").values == {
        "NUMCHANS": "26",
        "NUMCEPS": "10",
        "A": "b c",
    }
    (tmp_path / "base").write_text('#include "config"\n')
    with pytest.raises(InputError, match="include itself"):
        read_config(tmp_path / "config")
