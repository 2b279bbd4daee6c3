"""The frame CRF's trainer reads a few utterances at a time, and must equal `ChainCRF`."""

import gc
import tracemalloc

import numpy as np
import pytest

from asrcrf import spool
from asrcrf.models.chain import sequences, structure
from asrcrf.spool import Spool
from asrcrf.training.chain import likelihood
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.induction import ConjunctionCRF
from asrcrf.training.frame_crf.streamed import StreamedCRF

TEMPLATES = ["U0:%x[0,0]", "U1:%x[-1,1]/%x[0,1]", "B", "T", "T0:%x[0,0]"]


def labellings(count, frames):
    random = np.random.default_rng(0)
    return [np.repeat(random.choice([0, 2, 3, 7], frames // 4), 4) for _ in range(count)]


def observations(y, are_symbols):
    random = np.random.default_rng(1)
    for labels in y:
        noisy = (labels[:, None] == np.arange(8)) + random.normal(0, 0.5, (len(labels), 8))
        yield np.argsort(-noisy)[:, :2] if are_symbols else noisy.astype(np.float32)


@pytest.mark.parametrize(
    "settings",
    [
        {"transition_features": [0], "transitions": "seen"},
        {"optimizer": "sgd"},
        {"selection": "relief", "keep": 3},
        {"tests": [((0, 0),), ((2, -1), (2, 0)), ((7, 1),)], "min_count": 5},
        {"templates": TEMPLATES, "order": 2, "transitions": "seen-triples"},
    ],
)
def test_the_model_is_that_of_a_crf_which_holds_all_frames(settings, monkeypatch):
    monkeypatch.setattr(sequences, "PART_FRAMES", 50)
    y = labellings(30, 20)
    X = list(observations(y, "templates" in settings))
    settings = {"max_iterations": 4, "random_state": 0, **settings}
    expected = (ConjunctionCRF if "tests" in settings else ChainCRF)(**settings).fit(X, y)
    found = StreamedCRF(**settings).fit(Spool(X), Spool(y))
    assert (found.classes_, found.n_weights_) == (expected.classes_, expected.n_weights_)
    for kind in ("state_features_", "transition_features_", "triple_features_"):
        assert getattr(found, kind) == pytest.approx(getattr(expected, kind), abs=1e-9)


@pytest.mark.parametrize("settings", [{}, {"templates": TEMPLATES[:3]}])
def test_memory_does_not_grow_with_the_frames(settings, monkeypatch):
    monkeypatch.setattr(likelihood, "_LARGE_BLOCK", 0)  # It would hide any lower peak.
    monkeypatch.setattr(structure, "BATCH_SCORES", 16_000)
    monkeypatch.setattr(sequences, "PART_FRAMES", 4000)
    monkeypatch.setattr(spool, "_KEPT_BYTES", 0)

    def peak(count):
        y = Spool(labellings(count, 2000))
        X = Spool(observations(y, "templates" in settings))
        gc.collect()
        tracemalloc.start()
        try:
            StreamedCRF(max_iterations=1, **settings).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # This loads the kernels.
    small, large = peak(16), peak(80)
    assert large - small < 64 * 2000  # A byte a frame, where a label alone takes eight.
