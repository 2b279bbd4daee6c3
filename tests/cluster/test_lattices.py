"""Lattices and frame CRFs give on workers just what they give on threads."""

from dataclasses import replace

import numpy as np
import pytest

from asrcrf import RescorerTrainer
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.lattice_sources import LatticeSource
from asrcrf.data.lattice_store import read_lattice_store, write_lattice_store
from asrcrf.search.lattice.best import best_words
from asrcrf.spool import Spool
from asrcrf.stages.acoustic import train_hmm
from asrcrf.stages.decoding import tune
from asrcrf.stages.lattice_results import lattice_best_path
from asrcrf.stages.lattices import lattice_lmrescore
from asrcrf.stages.two_pass import ensemble, phone_detector
from asrcrf.training.frame_crf.streamed import StreamedCRF
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.settings import Settings
from tests import toy_speech
from tests.segmental.toy_lattices import LEXICON, WORDS, toy_set


@pytest.fixture
def both(on_workers, two_workers, monkeypatch):
    """What a function gives on the workers, which must have had work, and what it gives here."""
    monkeypatch.setattr("asrcrf.data.lattice.SHARD_ARCS", 300)

    def call(function):
        before = two_workers.cpu_seconds
        found = on_workers(function)
        assert two_workers.cpu_seconds > before
        return found, function()

    return call


def test_lm_rescoring_and_best_paths(both, tmp_path):
    evidence, text = toy_set("t", 40, 0)
    write_lattice_store(tmp_path, [evidence.lattices])
    source, lm = LatticeSource(str(tmp_path)), estimate_ngram(text.values(), 3, WORDS[1:])
    found, expected = both(lambda: dict(lattice_best_path(source)))
    assert found == expected == best_words(evidence.lattices)
    found, expected = both(
        lambda: concatenate(lattice_lmrescore(source, lm, graph_costs="replace").shards)
    )
    np.testing.assert_array_equal(found.arc_graph, expected.arc_graph)


def test_a_semi_markov_crf_trains_and_rescores(both, tmp_path):
    (train, text), (dev, dev_text) = toy_set("t", 40, 0), toy_set("d", 20, 1)
    write_lattice_store(tmp_path, [train.lattices])
    train = replace(train, lattices=read_lattice_store(tmp_path))
    lm, settings = estimate_ngram(text.values(), 2), Settings(l2=(3.0,), max_iterations=3)
    trainer = RescorerTrainer(text | dev_text, LEXICON, lm, settings=settings)
    found, expected = both(lambda: trainer.train(train, dev))
    assert found.weights == expected.weights
    found, expected = both(lambda: expected.rescore(dev))
    assert found == expected


def test_an_ensemble_listens(both, tmp_path):
    data, feats, _ = toy_speech.toy_set(tmp_path, 20, 0)
    hmm = train_hmm(data, feats, toy_speech.LEXICON, schedule=HmmSchedule(gaussians=15, rounds=1))
    first_pass = tune(hmm, data, feats, toy_speech.LEXICON, estimate_ngram(data.values(), 2))
    listeners = ensemble(first_pass, {"phones": phone_detector(hmm)})
    found, expected = both(
        lambda: listeners.listen([feats] * 2, [feats.ids[:9], feats.ids[9:]], {})
    )
    assert found.lattices.ids == feats.ids
    np.testing.assert_array_equal(found.lattices.arc_acoustic, expected.lattices.arc_acoustic)
    assert dict(found.streams["phones"]) == dict(expected.streams["phones"])


def test_the_frame_crf_sums_its_gradient(both, monkeypatch):
    monkeypatch.setattr("asrcrf.models.chain.structure.BATCH_SCORES", 6000)
    random = np.random.default_rng(0)
    y = Spool(random.integers(3, size=1000) for _ in range(12))
    X = Spool(random.normal(labels[:, None], 1, (1000, 8)).astype(np.float32) for labels in y)
    found, expected = both(lambda: StreamedCRF(max_iterations=3).fit(X, y).model_.weights)
    np.testing.assert_array_equal(found, expected)
