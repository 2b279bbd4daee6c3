import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from asrcrf.data.ctm import Ctm
from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.steps import Stack
from asrcrf.metrics.score import score
from asrcrf.models import network
from asrcrf.parallel import threads
from asrcrf.recognition.saved import load_detectors, load_model, save_model
from asrcrf.stages.decoding import decode, tune
from asrcrf.stages.detectors import score_detectors
from asrcrf.stages.neural import train_neural
from asrcrf.stages.timing import align_phones
from asrcrf.training.neural import muon, objective
from asrcrf.training.neural.settings import NeuralSchedule
from asrcrf.training.neural.units import paired_hmms
from asrcrf.training.ngram import estimate_ngram
from tests.detectors.conftest import TABLE, speech
from tests.neural.conftest import SMALL
from tests.toy_speech import LEXICON, SPELLINGS

LM = estimate_ngram([[word] for word in SPELLINGS], 1)


def briefly(**changes):
    return SMALL | {"schedule": replace(SMALL["schedule"], **{"epochs": 2, **changes})}


def test_stacking_lowers_the_frame_rate_and_repeats_the_last_frame():
    front_end = FrontEnd(None, (Stack(frames=3),))
    stacked = front_end.apply_steps(np.arange(8.0).reshape(4, 2))
    assert stacked.tolist() == [[0, 1, 2, 3, 4, 5], [6, 7, 6, 7, 6, 7]]
    assert FrontEnd.from_settings(front_end.to_settings()).frame_shift == pytest.approx(0.03)


def test_it_recognises_new_speech(model, dev):
    recognizer = tune(model, dev.words, dev.feats, LEXICON, LM)
    assert score(dev.words, decode(recognizer, dev.feats)).rate < 5


def test_its_phone_times_are_in_seconds_and_near_the_truth(model, dev):
    aligned = align_phones(model, dev.phones, dev.feats)
    distances = [
        min(abs(token.start - true.start) for token in aligned[key] if token.label == true.label)
        for key, tokens in dev.marks.items()
        for true in tokens
    ]
    assert np.median(distances) <= 0.03


def test_a_saved_model_scores_alike_and_serves_as_detectors(model, dev, tmp_path):
    save_model(tmp_path, model)
    frames = dev.feats["u000"]
    assert np.array_equal(load_model(tmp_path).scorer.scores(frames), model.scorer.scores(frames))
    lines = score_detectors(load_detectors(tmp_path), dev.marks, dev.feats).lines
    accuracies = {name: float(share[:-1]) for name, share in map(str.split, lines)}
    assert list(accuracies) == ["height", "voice", "phone"]
    assert min(accuracies.values()) > 80


def test_a_saved_model_runs_without_torch(model, tmp_path):
    save_model(tmp_path, model)
    program = (
        "import sys, pathlib, numpy; from asrcrf.recognition.saved import load_model;"
        "load_model(pathlib.Path(sys.argv[1])).scorer.scores(numpy.ones((1, 9)));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 0


@pytest.mark.parametrize("damage", [lambda array: array[:-1], lambda array: array * np.nan])
def test_a_damaged_network_is_refused(model, tmp_path, monkeypatch, damage):
    weights = model.scorer.detectors.network.weights
    monkeypatch.setitem(weights, "block1.weights", damage(weights["block1.weights"]))
    save_model(tmp_path, model)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)


def random_network(random):
    """For frames of two spectra with ten bins each."""
    shapes = {"bands": (3, 12), "input": (8, 24), "block0": (8, 24), "block1": (8, 24)}
    weights = {f"{name}.weights": random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.biases": random.normal(size=shape[0]) for name, shape in shapes.items()}
    return network.Network(10, (1, 3), weights)


def test_torch_on_joined_utterances_agrees_with_numpy_on_each():
    random = np.random.default_rng(0)
    net, spans = random_network(random), [slice(0, 7), slice(10, 11), slice(14, 16)]
    present = np.zeros((20, 1))
    for span in spans:
        present[span] = 1
    frames = random.normal(size=(20, 20)) * present
    weights = {name: torch.tensor(array) for name, array in net.weights.items()}
    do = objective.TrainingOperations(weights, torch.tensor(present), 0.0, random)
    joined = net.forward(torch.tensor(frames), do).numpy()
    for span in spans:
        np.testing.assert_allclose(joined[span], net(frames[span]), atol=1e-9)


def test_blocks_of_a_long_recording_leave_no_seams(monkeypatch):
    random = np.random.default_rng(0)
    net, frames = random_network(random), random.normal(size=(50, 20))
    whole = net(frames)
    monkeypatch.setattr(network, "_BLOCK_FRAMES", 4)
    np.testing.assert_allclose(net(frames), whole, atol=1e-9)


def test_only_frequent_pairs_get_their_own_first_column():
    hmms = paired_hmms("ab", [np.array([0, 1, 0, 1, 0, 1, 1])], fewest=3)

    def columns(left, phone):
        hmm = hmms.tying[left, phone, 0]
        return hmms.state_column[hmms.first_state[hmm] : hmms.first_state[hmm + 1]].tolist()

    assert [columns(left, 1) for left in range(3)] == [[4, 3], [2, 3], [2, 3]]
    assert [columns(left, 0) for left in range(3)] == [[0, 1]] * 3


@pytest.mark.parametrize("shape", [(6, 15), (15, 6)])
def test_muon_keeps_singular_vectors_and_evens_out_their_values(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = left * np.geomspace(1, 0.05, 6) @ right
    values = left.T @ muon.orthogonalised(torch.tensor(matrix)).double().numpy() @ right.T
    np.testing.assert_allclose(values, np.eye(6), atol=0.35)  # The iteration settles in 0.68..1.2.


def test_the_result_does_not_depend_on_the_threads(train):
    found = []
    for jobs in (1, 3):
        with threads(jobs):
            model = train_neural(train.phones, train.feats, train.marks, **briefly(dropout=0.2))
        found.append(model.scorer.scores(train.feats["u000"]))
    assert np.array_equal(*found)


def test_phones_from_unstacked_features_in_float32(tmp_path, monkeypatch):
    monkeypatch.setattr("asrcrf.tensors.CPU_PRECISION", torch.float32)
    train, dev = speech(tmp_path / "train", 80, seed=0), speech(tmp_path / "dev", 10, seed=1)
    model = train_neural(train.phones, train.feats, train.marks, **briefly(epochs=12))
    assert [member.name for member in model.scorer.detectors.members] == ["phone"]
    assert score(dev.phones, decode(tune(model, dev.phones, dev.feats), dev.feats)).rate < 15


def test_utterances_without_marks_or_with_too_few_frames_are_listed(train, caplog):
    marks = Ctm({key: tokens for key, tokens in train.marks.items() if key != "u003"})
    words = Transcripts({**train.words, "u005": ("CAB",) * 30})
    with caplog.at_level(logging.WARNING):
        train_neural(words, train.feats, marks, LEXICON, **briefly(epochs=1))
    assert "u003: it has no time marks" in caplog.text
    assert "u005: " in caplog.text and "needs 90" in caplog.text


def test_the_table_need_not_have_phones_that_are_never_said(train, tmp_path):
    (table := tmp_path / "toy.tsv").write_text(TABLE)
    lexicon = Lexicon({**LEXICON.entries, "<NOISE>": (Pronunciation(("NSN",)),)})
    inputs = train.words, train.feats, train.marks, lexicon
    assert "NSN" in train_neural(*inputs, attribute_table=table, **briefly(epochs=1)).hmms.phones


def test_more_speech_gets_fewer_epochs():
    epochs = [NeuralSchedule().epochs_for(hours) for hours in (0.001, 1, 4, 1000)]
    assert epochs[0] == 100 and epochs[1] == 2 * epochs[2] and epochs[3] == 3
    assert NeuralSchedule(epochs=7).epochs_for(1) == 7
