import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.data.archives import read_entries
from asrcrf.data.audio import read_audio
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.matrices import read_matrix
from asrcrf.data.recordings import read_recordings, recordings_of
from asrcrf.data.shards import write_features
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.parallel import threads
from asrcrf.stages.declaration import stage_of
from asrcrf.stages.feature_codecs import FEATURE_STREAM
from asrcrf.stages.features import add_deltas, normalise

VARIANTS = {
    "": {},
    "8k": {},
    "nosnip": {"snip-edges": False},
    "noenergy": {"use-energy": False},
    "hamming": {"window-type": "hamming"},
    "htk": {"htk-compat": True},
    "htk-energy": {"htk-compat": True, "use-energy": True},
    "vtln0.9": {"vtln-warp": 0.9},
    "vtln1.1": {"vtln-warp": 1.1},
}
KALDI_FILES = (
    "mfcc mfcc-8k mfcc-nosnip mfcc-noenergy mfcc-hamming mfcc-htk mfcc-vtln0.9 fbank fbank-8k "
    "fbank-nosnip fbank-hamming fbank-htk-energy fbank-vtln1.1 plp plp-8k plp-noenergy plp-htk "
    "plp-vtln0.9"
)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(key, samples=8000, rate=16000, channels=1):
    """Write a WAV file of noise, and list it in wav.scp and utt2spk."""
    random = np.random.default_rng(list(key.encode()))
    noise = random.normal(0, random.uniform(0.01, 0.2), (samples, channels))
    soundfile.write(f"{key}.wav", noise, rate)
    for name, value in (("wav.scp", f"{key}.wav"), ("utt2spk", key[0])):
        with Path(name).open("a") as table:
            print(key, value, file=table)


def run(op="mfcc", source="scp:wav.scp", options=None):
    recordings = read_recordings(source) if isinstance(source, str) else recordings_of(source)
    stage = stage_of(op)
    return stage.function(recordings, **stage.options.arguments(options or {}))


def extracted(*arguments, **keywords):
    return dict(run(*arguments, **keywords).entries)


def assert_matches_file(found, path):
    expected = dict(read_entries(f"ark:{path}", read_matrix))
    assert list(found) == list(expected)
    for key, matrix in expected.items():
        # Kaldi's single-precision rounding, magnified by the lifter, stays well below this.
        np.testing.assert_allclose(found[key], matrix, rtol=0, atol=0.01)


@pytest.mark.parametrize("name", KALDI_FILES.split())
def test_features_are_kaldis(shared, monkeypatch, name):
    monkeypatch.chdir(shared("kaldi/fixtures"))
    op, _, variant = name.partition("-")
    source = f"scp:wav/{'8k' if variant == '8k' else '16k'}.scp"
    found = extracted(op, source, {"dither": 0, **VARIANTS[variant]})
    assert_matches_file(found, f"feats/{name}.txt")


def test_features_of_segments_are_kaldis(shared, monkeypatch):
    monkeypatch.chdir(shared("kaldi/fixtures"))
    found = extracted("mfcc", read_data_dir("data/segments"), {"dither": 0})
    assert_matches_file(found, "data/segments/mfcc.txt")


def test_normalisation_and_deltas_are_kaldis(shared):
    folder = shared("kaldi/fixtures/feats")
    raw = write_features(Path("raw"), FEATURE_STREAM.read_specifier(f"ark:{folder}/mfcc.txt"))
    Path("wav.scp").write_text("".join(f"{key} unused.wav\n" for key in raw))
    Path("utt2spk").write_bytes((folder / "utt2spk").read_bytes())
    streams = {
        "deltas": add_deltas(raw.stream()),
        "cmn-utt": normalise(raw, by="utterance", delta_order=0),
        "cmvn-utt": normalise(raw, by="utterance", norm_vars=True, delta_order=0),
        "cmvn-spk": normalise(raw, read_data_dir("."), norm_vars=True, delta_order=0),
    }
    for name, stream in streams.items():
        assert_matches_file(dict(stream.entries), folder / f"mfcc-{name}.txt")


def test_the_coding_of_the_audio_does_not_matter():
    record("pcm")
    samples = read_audio("pcm.wav").samples
    for name, subtype in (("a.wav", "PCM_24"), ("b.wav", "FLOAT"), ("c.flac", "PCM_16")):
        soundfile.write(name, samples, 16000, subtype)
        Path("other.scp").write_text(f"pcm {name}\n")
        np.testing.assert_array_equal(extracted(source="scp:other.scp")["pcm"], extracted()["pcm"])


def test_order_subset_container_and_threads_change_nothing():
    keys = [f"u{number}" for number in range(20, 0, -1)]
    for key in keys:
        record(key)
    listed = extracted()
    Path("wav.ark").write_bytes(
        b"".join(f"{key} ".encode() + Path(f"{key}.wav").read_bytes() for key in keys)
    )
    Path("one.scp").write_text("u20 wav.ark:4\n")
    with threads(2):
        results = [extracted(source=s) for s in (read_data_dir("."), "ark:wav.ark", "scp:one.scp")]
    assert [list(result) for result in (listed, *results)] == [keys, sorted(keys), keys, ["u20"]]
    for result in results:
        for key, matrix in result.items():
            np.testing.assert_array_equal(matrix, listed[key])


def test_mixed_rates_need_a_named_rate(caplog):
    record("wide")
    record("narrow", 4000, 8000)
    with pytest.raises(InputError, match=r"narrow is at 8000 Hz, but wide is at 16000 Hz"):
        extracted()
    with pytest.raises(InputError, match=r"narrow is at 8000 Hz.*allow-upsample"):
        extracted(options={"sample-frequency": 16000, "allow-upsample": False})
    assert len(extracted(options={"sample-frequency": 16000})["narrow"]) == 48
    assert "from 8000 to 16000 Hz" in caplog.text


def test_stereo_needs_a_channel():
    record("stereo", channels=2)
    with pytest.raises(InputError, match="2 channels"):
        extracted()
    left, right = (extracted(options={"channel": channel})["stereo"] for channel in (0, 1))
    assert not np.allclose(left, right)


def test_short_utterances_are_all_named_and_nothing_is_written(caplog):
    for key, samples in (("a", 399), ("b", 8000), ("c", 0)):
        record(key, samples)
    with pytest.raises(InputError, match=r"(?s)a is too short.*c is too short"):
        FEATURE_STREAM.write_specifier("ark:out.ark", run())
    assert not Path("out.ark").exists()
    assert list(extracted(options={"min-duration": 0.1})) == ["b"]
    assert "2 left out, as min-duration asks:\n  a\n  c" in caplog.text


def test_warps_by_speaker_and_side_tables():
    record("a1")
    Path("warps").write_text("a 0.9\n")
    mapped = run(options={"vtln-map": Path("ark:warps"), "utt2spk": Path("utt2spk")})
    FEATURE_STREAM.write_specifier(
        "ark:out.ark", mapped, write_num_frames="ark,t:frames", write_utt2dur="ark,t:seconds"
    )
    ((_, matrix),) = read_entries("ark:out.ark", read_matrix)
    np.testing.assert_array_equal(matrix, extracted(options={"vtln-warp": 0.9})["a1"])
    assert (Path("frames").read_text(), Path("seconds").read_text()) == ("a1 48\n", "a1 0.5\n")


def test_commands_join_in_a_pipeline():
    record("b")
    record("a")
    Path("mfcc.conf").write_text("--use-energy=false  # as in Kaldi's recipes\n")
    asrcrf = [sys.executable, "-m", "asrcrf"]
    made = subprocess.check_output([*asrcrf, "mfcc", "--config=mfcc.conf", "scp:wav.scp", "ark:-"])
    copy = [*asrcrf, "copy-feats", "ark:-", "ark,t:out.txt"]
    subprocess.run(copy, input=made, check=True)
    assert_matches_file(extracted(options={"use-energy": False}), "out.txt")


def test_a_clipped_segment_is_reported(caplog):
    record("a")
    Path("segments").write_text("a a 0.1 0.7\n")
    assert len(extracted(source=read_data_dir("."))["a"]) == 38
    assert "segment a is clipped" in caplog.text


def test_nan_in_an_archive_goes_no_further():
    Path("a.txt").write_text("a [ 1 nan ]\n")
    with pytest.raises(InputError, match="utterance a has a NaN"):
        list(FEATURE_STREAM.read_specifier("ark:a.txt").entries)


def test_normalising_by_speaker_and_like_the_training_set():
    for key in ("a1", "a2", "b1"):
        record(key)
    corpus = read_data_dir(".")
    raw = write_features(Path("raw"), run())
    train = write_features(Path("train"), normalise(raw, corpus, norm_vars=True, prior_frames=0))
    speaker = np.vstack([train["a1"], train["a2"]])[:, :13]
    np.testing.assert_allclose([speaker.mean(0), speaker.std(0) - 1], 0, atol=1e-4)
    assert abs(train["a1"][:, 0].mean()) > 0.1

    front_end = FrontEnd.from_settings(train.settings)
    everything = np.vstack(list(raw.values()))
    np.testing.assert_allclose(front_end.steps[0].prior_mean, everything.mean(0), atol=1e-4)
    np.testing.assert_array_equal(front_end.apply(read_audio("b1.wav"), "b1"), train["b1"])

    Path("dev.scp").write_text("b1 b1.wav\n")
    raw_dev = write_features(Path("raw-dev"), run(source="scp:dev.scp"))
    dev = write_features(Path("dev"), normalise(raw_dev, corpus, like=train))
    assert dev.settings == train.settings
    np.testing.assert_array_equal(dev["b1"], train["b1"])
    with pytest.raises(InputError, match="plp against mfcc"):
        normalise(write_features(Path("plp"), run("plp")), corpus, like=train)
