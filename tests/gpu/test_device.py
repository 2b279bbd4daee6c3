"""The GPU's path gives what the CPU's gives."""

import gc
import pickle
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from asrcrf import devices
from asrcrf.errors import InputError
from asrcrf.features.encoders.files import KINDS, pin
from asrcrf.features.encoders.settings import Encoding
from asrcrf.features.extraction import extract
from asrcrf.models import in_torch
from asrcrf.models.detectors import Detectors
from asrcrf.models.gaussians import Gaussians
from asrcrf.parallel import threads
from asrcrf.stages.acoustic import train_hcrf, train_hmm
from asrcrf.stages.decoding import decode, tune
from asrcrf.stages.detectors import train_detectors
from asrcrf.stages.neural import train_neural
from asrcrf.tensors import placed, plain
from asrcrf.training import checkpoints, sequence_loss, torch_steps
from asrcrf.training.detectors import networks
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.hidden_crf import HiddenCrfSchedule
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.neural.settings import NeuralSchedule
from tests.neural.conftest import SMALL
from tests.neural.test_neural_crf import random_network
from tests.toy_speech import LEXICON

# Float32 sums in another order differ in their last bits, and training spreads that a little.
CLOSE = {"rtol": 1e-3, "atol": 1e-3}
TINY = DetectorSettings(offsets=(-1, 0, 1), phone_layers=(16,), attribute_layers=(8,), epochs=0.01)


def assert_same_model(found, expected):
    (settings, arrays), (their_settings, their_arrays) = found.to_parts(), expected.to_parts()
    assert settings == their_settings and arrays.keys() == their_arrays.keys()
    for name, array in arrays.items():
        assert type(array) is np.ndarray and array.dtype == their_arrays[name].dtype
        if not name.startswith("klt"):  # An eigenvector has no one sign.
            np.testing.assert_allclose(array, their_arrays[name], **CLOSE, err_msg=name)


def uneven_mixtures(random):
    first = np.cumsum([0, 1, 7, 2, 30, 1])
    weights = random.normal(0, 30, (first[-1], 7)).astype(np.float32)
    return Gaussians(weights, first, np.ones(3), np.full(3, 2.0))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.zeros(()).add_(there.sum()),
        lambda there: there.gather(0, torch.tensor([0])),
        lambda there: there.numpy(),
        np.asarray,
    ],
)
def test_the_device_refuses_what_a_gpu_refuses(mistake, gpu):
    with gpu():
        there = torch.addmm(*(placed(np.ones((3, 3))) for _ in range(3)))[0]
        assert plain(there * torch.tensor(2)).tolist() == [8, 8, 8]
        with pytest.raises((RuntimeError, TypeError), match=r"device|numpy"):
            mistake(there)


@pytest.mark.parametrize("columns", [None, [3, 0], []])
def test_gaussian_scores(columns, gpu, monkeypatch):
    monkeypatch.setattr(in_torch, "_BLOCK_SCORES", 1000)
    random = np.random.default_rng(0)
    gaussians, frames = uneven_mixtures(random), random.normal(size=(50, 3))
    columns = None if columns is None else np.array(columns, np.int32)
    with gpu():
        found = gaussians.scores(frames, columns)
    assert found.dtype == np.float32 and found.flags.c_contiguous
    np.testing.assert_allclose(found, gaussians.scores(frames, columns), rtol=1e-5, atol=1e-4)


def test_weights_are_sent_once_and_leave_with_their_model(stand_in):
    gaussians, frames = uneven_mixtures(np.random.default_rng(0)), np.zeros((5, 3))
    before = pickle.dumps(gaussians)
    with stand_in(), devices.using("cuda"):
        gaussians.scores(frames)
        sent = weakref.ref(in_torch._uploaded[gaussians][0])
        gaussians.scores(frames)
    assert sent() is in_torch._uploaded[gaussians][0] and pickle.dumps(gaussians) == before
    del gaussians
    gc.collect()
    assert sent() is None


def test_gaussian_systems_train_and_decode(train, dev, gpu):
    speech = train.words, train.feats, LEXICON

    def systems():
        with threads(2):
            hmm = train_hmm(*speech, states=1, schedule=HmmSchedule(gaussians=9, rounds=3))
            hcrf = train_hcrf(hmm, *speech, schedule=HiddenCrfSchedule(epochs=1))
            heard = decode(tune(hcrf, dev.phones, dev.feats), dev.feats)
        return hmm.scorer, hcrf.scorer, dict(heard)

    with gpu():
        *found, heard = systems()
    *expected, wanted = systems()
    assert heard == wanted
    for pair in zip(found, expected, strict=True):
        assert_same_model(*pair)


def test_detectors_train_and_detect(train, table, gpu, monkeypatch):
    monkeypatch.setattr(networks, "_LEAST_STEPS", 10)
    frames = train.feats["u000"]
    expected = train_detectors(train.marks, train.feats, attribute_table=table, settings=TINY)
    with gpu(), threads(2):
        found = train_detectors(train.marks, train.feats, attribute_table=table, settings=TINY)
    with gpu():
        outputs = expected.outputs(frames, "linear")
    assert_same_model(found, expected)
    np.testing.assert_allclose(outputs, expected.outputs(frames, "linear"), atol=1e-5)

    settings, arrays = found.to_parts()
    arrays["0.0.weights"] = arrays["0.0.weights"][1:]
    with gpu(), pytest.raises(ValueError, match="mismatch"):  # Which loading calls damage.
        found.outputs(frames, "linear")
        Detectors.from_parts(settings, arrays)


def test_a_network_with_bands(gpu):
    random = np.random.default_rng(0)
    network, frames = random_network(random), random.normal(size=(30, 20))
    with gpu():
        found = network(frames)
    np.testing.assert_allclose(found, network(frames), atol=1e-9)


@pytest.mark.parametrize("stopped_after", [1, 2])
def test_a_neural_crf_begun_on_one_device_ends_on_the_other(
    stopped_after, dev, table, gpu, tmp_path, monkeypatch
):
    options = SMALL | {"schedule": NeuralSchedule(epochs=2, batch_frames=700)}
    options["shape"] = replace(SMALL["shape"], pair_count=5)

    def fit(folder):
        with checkpoints.kept_in(tmp_path / folder, lambda: "key"):
            inputs = dev.words, dev.feats, dev.marks, LEXICON
            return train_neural(*inputs, attribute_table=table, **options).scorer

    def stopping(*arguments):
        for epoch in checkpoints.resumable(*arguments):
            if epoch == stopped_after:
                break
            yield epoch
        raise KeyboardInterrupt

    def begin(folder):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(torch_steps, "resumable", stopping)
            fit(folder)
        assert any((tmp_path / folder).iterdir())

    expected = fit("undisturbed")
    begin("on-cpu")
    with gpu():
        begin("on-gpu")
        assert_same_model(fit("on-cpu"), expected)
    assert_same_model(fit("on-gpu"), expected)


def test_a_graph_pass_goes_on_while_the_device_is_busy(dev, stand_in, monkeypatch):
    summed, first, overlapped = threading.Event(), threading.Lock(), []
    sum_paths = sequence_loss.forward_backward

    def slow_product(operation, *_):
        if operation is torch.ops.aten.addmm.default and first.acquire(blocking=False):
            overlapped.append(summed.wait(60))

    monkeypatch.setattr("tests.gpu.stand_in._check", slow_product)
    monkeypatch.setattr(
        sequence_loss, "forward_backward", lambda *given: summed.set() or sum_paths(*given)
    )
    options = SMALL | {"schedule": NeuralSchedule(epochs=1)}
    with stand_in(), devices.using("cuda"), threads(2):
        train_neural(dev.phones, dev.feats, dev.marks, **options)
    assert overlapped == [True]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        (
            "wav2vec2",
            {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True},
        ),
    ],
)
def test_encoders(kind, settings, gpu, tmp_path):
    from tests.pretrained.tiny import noise, save_encoder

    save_encoder(tmp_path, kind, **settings)
    encoder, samples = pin(tmp_path, Encoding()), noise(1.5)
    expected = extract(samples, encoder)
    with gpu():
        found = extract(samples, encoder)
    np.testing.assert_allclose(found, expected, atol=5e-3)  # A GPU's convolutions keep 10 bits.


def test_a_full_gpu_is_a_plain_error(stand_in):
    with stand_in(), pytest.raises(InputError, match="lower --jobs"), devices.using("cuda"):
        raise torch.OutOfMemoryError("CUDA out of memory")
    assert devices.current() == "cpu"
