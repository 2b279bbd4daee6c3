import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import soxr

import asrcrf
from asrcrf.data.audio import Audio, read_audio
from asrcrf.errors import InputError
from asrcrf.features.encoders.files import KINDS, pin, verified_folder
from asrcrf.features.encoders.settings import Encoding
from asrcrf.features.encoders.windows import windows
from asrcrf.features.extraction import extract
from asrcrf.features.front_end import FrontEnd
from asrcrf.parallel import threads
from tests.pretrained.tiny import RATE, layer_output, noise, save_encoder, torch, transformers

EXACT = Encoding(precision="float32")
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    save_encoder(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        ("wav2vec2", LARGE | {"add_adapter": True}),
        ("wav2vec2", {"conv_bias": True, "shard": "20KB"}),
        ("wavlm", LARGE | {"standardise": False}),
    ],
)
def test_frames_are_those_of_the_layer_in_transformers(tmp_path, kind, settings):
    model, samples = save_encoder(tmp_path, kind, **settings), noise(1.5)
    expected = layer_output(model, tmp_path, samples, layer=3)
    exact = extract(samples, pin(tmp_path, EXACT))
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    # Bfloat16 has 8 bits, or 0.4%, and each of some twenty products rounds.
    assert distance(extract(samples, pin(tmp_path, Encoding())), expected) < 0.03


def test_a_checkpoint_with_a_head_and_half_precision_weights_loads(tmp_path):
    model = transformers.Wav2Vec2ForCTC(save_encoder(tmp_path).config).eval().bfloat16()
    model.save_pretrained(tmp_path)
    expected = layer_output(model.float().wav2vec2, tmp_path, noise(1), layer=4)
    found = extract(noise(1), pin(tmp_path, replace(EXACT, layer=4)))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_published_wav2vec2_matches_transformers():
    name = "facebook/wav2vec2-base-960h"
    try:
        encoder = pin(name, Encoding())
    except InputError as error:
        pytest.skip(f"needs {name} from the Hugging Face hub: {error}")
    assert (encoder.layer, encoder.dimension, FrontEnd(encoder).frame_shift) == (9, 768, 0.02)
    assert (encoder.source, len(encoder.revision)) == (name, 40)
    assert pin(f"{name}@{encoder.revision}", Encoding()) == encoder
    speech = read_audio(Path(asrcrf.__file__).parent / "demo/dev/dev01.ogg")
    samples = soxr.resample(speech.samples[: 2 * speech.rate], speech.rate, RATE)
    folder = verified_folder(encoder)
    expected = layer_output(transformers.AutoModel.from_pretrained(folder), folder, samples, 9)
    assert distance(extract(samples, encoder), expected) < 0.03


@pytest.mark.parametrize("size", [1, 7, 50])
def test_windows_keep_each_frame_once_and_away_from_their_inner_edges(size):
    for frames in range(1, 200):
        cut = list(windows(frames, size))
        assert [frame for each in cut for frame in range(each.first, each.end)] == [*range(frames)]
        assert (len(cut) == 1) == (frames <= size)
        for start, first, end, stop in cut:
            assert 0 <= start <= first < end <= stop <= min(frames, start + size)
            assert first == 0 or first - start == size // 10
            assert end == frames or stop - end == size // 10


def test_long_audio_is_heard_in_windows_on_any_number_of_threads(tmp_path):
    model, samples = save_encoder(tmp_path), noise(5)[: 320 * 240 + 220]
    encoder = pin(tmp_path, replace(EXACT, window_seconds=2))
    found = extract(samples, encoder)
    assert len(found) == len(layer_output(model, tmp_path, samples, 3))
    for start, first, end, stop in windows(len(found), 100):
        alone = layer_output(model, tmp_path, samples[320 * start : 320 * stop + 220], 3)
        np.testing.assert_allclose(found[first:end], alone[first - start : end - start], atol=1e-4)
    with threads(3):
        np.testing.assert_array_equal(extract(samples, encoder), found)


def test_other_rates_are_resampled(folder, caplog):
    front_end = FrontEnd(pin(folder, EXACT))

    def tone(rate):
        return Audio(np.sin(2 * np.pi * 440 * np.arange(rate) / rate, dtype=np.float32) / 2, rate)

    for rate in (44_100, 8000):
        assert distance(front_end.apply(tone(rate)), front_end.apply(tone(RATE))) < 0.05
    assert "no sound above 4000 Hz" in caplog.text


def test_silence_and_a_single_frame_give_finite_numbers_and_less_is_refused(folder):
    encoder = pin(folder, Encoding())
    for samples in (np.zeros(RATE, np.float32), noise(1)[:540]):
        assert np.isfinite(extract(samples, encoder)).all()
    with pytest.raises(InputError, match="too short for one frame"):
        extract(noise(1)[:539], encoder)


def test_front_ends_are_the_same_if_their_encoders_and_layers_are(tmp_path):
    for name, seed in [("one", 0), ("same", 0), ("other", 1)]:
        save_encoder(tmp_path / name, seed=seed)
    front_end = FrontEnd(pin(tmp_path / "one", Encoding()))
    assert FrontEnd.from_settings(json.loads(json.dumps(front_end.to_settings()))) == front_end
    front_end.require_same(FrontEnd(pin(tmp_path / "same", EXACT)))
    with pytest.raises(InputError, match="pretrained digest"):
        front_end.require_same(FrontEnd(pin(tmp_path / "other", EXACT)))
    with pytest.raises(InputError, match="layer 3 against 2"):
        front_end.require_same(FrontEnd(pin(tmp_path / "one", Encoding(layer=2))))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "whisper"}, "of the kind 'whisper'.*give one of the kinds wav2vec2"),
        ({"num_hidden_layers": 8}, "weights are missing or misshapen, such as encoder.layers.4"),
        ({"intermediate_size": 33}, "misshapen"),
        ({"num_hidden_layers": 10**9}, "out of range"),
        ({"hidden_size": 10**9}, "dimension must be at most"),
        ({"conv_stride": "wide"}, "damaged"),
        ({"hidden_act": "unheard-of"}, "damaged"),
    ],
)
def test_settings_that_do_not_fit_are_refused(folder, changes, message):
    edit_config(folder, **changes)
    with pytest.raises(InputError, match=message):
        extract(noise(1), pin(folder, EXACT))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("preprocessor_config.json", None, "has no preprocessor_config.json"),
        ("config.json", "[1]", "not a JSON object"),
        ("config.json", "[" * 100_000, "not a JSON object"),
        ("model.safetensors", "version https://git-lfs", "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_missing_and_damaged_files_are_named(folder, name, content, message):
    (folder / name).write_text(content) if content else (folder / name).unlink()
    with pytest.raises(InputError, match=message):
        extract(noise(1), pin(folder, EXACT))


def test_weights_that_give_nan_are_refused(folder):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights["encoder.layer_norm.bias"] = weights["encoder.layer_norm.bias"] * np.nan
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="NaN or infinity for u1"):
        extract(noise(1), pin(folder, EXACT), "u1")


def test_a_layer_past_the_top_is_refused(folder):
    with pytest.raises(InputError, match="has 4 layers"):
        pin(folder, Encoding(layer=5))


def test_pickled_weights_are_refused(tmp_path):
    torch.save(save_encoder(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="opens no pickles"):
        pin(tmp_path, EXACT)


def test_settings_that_name_code_or_other_files_are_ignored(folder):
    expected = extract(noise(1), pin(folder, EXACT))
    (folder / "custom.py").write_text("raise SystemExit('the code ran')")
    edit_config(
        folder,
        auto_map={"AutoModel": "custom.Model", "AutoConfig": "custom.Config"},
        attn_implementation="unknown",
        _attn_implementation="unknown",
        transformers_weights="adapter_model.bin",
        quantization_config={"quant_method": "gptq", "bits": 4},
    )
    np.testing.assert_array_equal(extract(noise(1), pin(folder, EXACT)), expected)


def test_a_failed_download_says_how_to_use_a_folder(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="hf download nobody/nothing --local-dir FOLDER"):
        pin("nobody/nothing", EXACT)


def test_a_missing_extra_gives_the_install_command(folder, monkeypatch):
    encoder = pin(folder, EXACT)
    monkeypatch.setitem(sys.modules, "transformers", None)
    for attempt in (lambda: pin(folder, EXACT), lambda: extract(noise(1), encoder)):
        with pytest.raises(InputError, match=r"pip install 'asrcrf\[pretrained\]'"):
            attempt()


def test_nothing_heavy_is_imported_until_audio_is_encoded():
    code = (
        "import sys, asrcrf.stages.pretrained, asrcrf.recognition.saved;"
        "print(*{'torch', 'transformers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
