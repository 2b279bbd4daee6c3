from dataclasses import replace

import kaldi_native_io
import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.special import softmax

from asrcrf.cli import main
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MfccOptions, PlpOptions
from asrcrf.models.detectors import Detector
from asrcrf.parallel import threads
from asrcrf.recognition.saved import load_detectors, save_detectors
from asrcrf.stages.detectors import score_detectors, train_detectors
from asrcrf.training.detectors import networks
from asrcrf.training.detectors.batches import TrainingFrames

HEIGHTS = {"a": "low", "b": "high", "c": "low", "d": "mid", "SIL": "none"}


def accuracies(detectors, speech):
    lines = score_detectors(detectors, speech.marks, speech.feats).lines
    return {name: float(share[:-1]) for name, share in map(str.split, lines)}


def test_detectors_learn_and_their_accuracy_can_be_recounted(detectors, dev):
    found = accuracies(detectors, dev)
    assert list(found) == ["height", "voice", "phone"]
    assert min(found.values()) > 88
    names = np.array(detectors.column_names("posterior", whole=True))
    outputs = np.vstack([detectors.outputs(x, "posterior", whole=True) for x in dev.feats.values()])
    truth = [f"height={HEIGHTS[label]}" for key in dev.feats for label in dev.labels[key]]
    right = np.mean(names[outputs[:, :4].argmax(axis=1)] == truth)
    assert found["height"] == pytest.approx(100 * right, abs=0.051)


def test_numpy_gives_the_loss_that_torch_trains():
    random = np.random.default_rng(0)
    targets, sizes = np.array([[0, 3], [1, 0], [1, 2]]), [2, 4]
    bank = networks.Bank(6, (5, 7), sizes, targets, random)
    with torch.no_grad():
        for parameter in bank.parameters:
            parameter += torch.tensor(random.normal(size=parameter.shape))
    stacks, labels = np.float32(random.normal(size=(9, 6))), random.integers(3, size=9)
    expected = 0
    for column, layers in zip(targets[labels].T, bank.members(), strict=True):
        outputs = Detector("x", (), 1, layers).outputs(stacks, "log-posterior", whole=False)
        expected -= outputs[np.arange(9), column].sum()
    loss = bank.loss(bank.parameters, torch.tensor(stacks), labels)
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def test_the_forms_agree_with_one_another(detectors, dev):
    frames = dev.feats["u000"]
    linear, posterior = (detectors.outputs(frames, form) for form in ("linear", "posterior"))
    expected = np.hstack([softmax(part, axis=1) for part in np.hsplit(linear, [4, 6])])
    np.testing.assert_allclose(posterior, expected, atol=1e-6)
    np.testing.assert_array_equal(detectors.outputs(frames, "binary"), posterior > 0.5)
    pooled = posterior[:, 6:].reshape(-1, 5, 3).sum(axis=2)
    whole = detectors.outputs(frames, "posterior", whole=True)
    np.testing.assert_allclose(whole[:, 6:], pooled, atol=1e-6)


def test_the_klt_centres_and_decorrelates_the_training_outputs(detectors, train):
    outputs = np.vstack([detectors.outputs(frames, "klt") for frames in train.feats.values()])
    linear = np.vstack([detectors.outputs(frames, "linear") for frames in train.feats.values()])
    variances = np.linalg.eigvalsh(np.cov(linear.T))[::-1]
    np.testing.assert_allclose(outputs.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(outputs.T), np.diag(variances), atol=1e-3)


def test_a_long_recording_has_no_seams(detectors):
    frames = np.float32(np.random.default_rng(0).normal(size=(2100, 3)))
    whole, part = (detectors.outputs(x, "linear") for x in (frames, frames[1000:1050]))
    np.testing.assert_allclose(whole[1002:1048], part[2:-2], atol=1e-4)


def test_a_training_stack_stays_within_its_utterance(small):
    frames = {"u": np.float32([[1], [2]]), "v": np.float32([[3], [4], [5]])}
    labels = {"u": np.array([0, 1]), "v": np.array([2, 3, 4])}
    plain = replace(small, dropout=0, stretch=0)
    source = TrainingFrames([frames], labels, np.zeros(1), np.ones(1), plain)
    stacks, drawn = source.draw(np.array([1, 2]), seed=0)
    assert (stacks.tolist(), drawn.tolist()) == ([[1, 1, 2, 2, 2], [3, 3, 3, 4, 5]], [1, 2])


def test_the_seed_decides_the_result_and_the_threads_do_not(detectors, train, table, small):
    def weights(settings):
        with threads(3):
            again = train_detectors(
                train.marks, train.feats, attribute_table=table, settings=settings
            )
        return safetensors.numpy.save(again.to_parts()[1])

    first = safetensors.numpy.save(detectors.to_parts()[1])
    assert weights(small) == first != weights(replace(small, seed=1))


def test_float32_training_needs_no_table(train, dev, small, monkeypatch):
    monkeypatch.setattr("asrcrf.tensors.CPU_PRECISION", torch.float32)
    found = accuracies(train_detectors(train.marks, train.feats, settings=small), dev)
    assert list(found) == ["phone"]
    assert found["phone"] > 88


def test_a_phone_missing_from_the_table_stops_training(train, small):
    with pytest.raises(InputError, match="english lacks these phones"):
        train_detectors(train.marks, train.feats, attributes="english", settings=small)


def test_other_features_of_the_same_width_are_refused(detectors, dev, tmp_path):
    settings = FrontEnd(PlpOptions(sample_frequency=16000, num_ceps=3)).to_settings()
    other = write_features(tmp_path, FeatureStream(dev.feats.items(), settings))
    on_mfcc = replace(
        detectors, front_end=FrontEnd(MfccOptions(sample_frequency=16000, num_ceps=3))
    )
    with pytest.raises(InputError, match="different front ends"):
        score_detectors(on_mfcc, dev.marks, other)


def test_commands_export_archives_and_numpy_files_with_column_names(
    detectors, dev, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    save_detectors(tmp_path / "model", detectors)
    feats = str(dev.feats.folder)
    assert main(["export-detections", "model", feats, "out.npz"]) == 0
    assert main(["apply-detectors", "model", feats, "ark:out.ark"]) == 0
    assert main(["detector-columns", "model"]) == 0
    with np.load("out.npz") as arrays:
        names = arrays["column names"].tolist()
        assert names == capsys.readouterr().out.split()
        assert names[3:7] == ["height=none", "voice=off", "voice=on", "phone=SIL"]
        with kaldi_native_io.SequentialFloatMatrixReader("ark:out.ark") as reader:
            read = {key: np.array(matrix) for key, matrix in reader}
        assert tuple(read) == dev.feats.ids
        for key, matrix in read.items():
            np.testing.assert_array_equal(matrix, arrays[key])
            np.testing.assert_allclose(matrix.sum(axis=1), 3, atol=1e-5)


@pytest.mark.parametrize("damage", [lambda w: w[1:], lambda w: w * np.nan])
def test_damaged_detectors_are_refused(detectors, tmp_path, damage):
    save_detectors(tmp_path, detectors)
    arrays = safetensors.numpy.load_file(path := tmp_path / "detectors.safetensors")
    safetensors.numpy.save_file(arrays | {"0.1.weights": damage(arrays["0.1.weights"])}, path)
    with pytest.raises(InputError, match="damaged"):
        load_detectors(tmp_path)
