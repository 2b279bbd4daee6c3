"""Sets that do not fit in memory: the limits are lowered, so that small ones go to disk."""

import gc
import pickle
import sys
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from asrcrf.data.ctm import Token, read_ctm
from asrcrf.data.ctm_store import open_ctm
from asrcrf.data.lattice import ARRAYS
from asrcrf.data.lattice_assembly import concatenate
from asrcrf.data.lattice_store import gathered, read_lattice_store, write_lattice_store
from asrcrf.data.lattice_timing import misalignment
from asrcrf.data.tables import write_lines
from asrcrf.errors import InputError
from asrcrf.search.lattice.best import best_words
from asrcrf.stages.lattice_sets import LATTICE_SET, LatticeSet
from asrcrf.stages.rescoring import rescore_set, train_on_sets
from asrcrf.stages.two_pass import join_sets
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.settings import Settings
from tests.segmental.toy_lattices import LEXICON, WORDS, lattices_of, toy_set


@pytest.fixture
def limits(monkeypatch):
    def lower(shard_arcs, held_arcs, held_tokens):
        monkeypatch.setattr("asrcrf.spool._KEPT_BYTES", 0)
        wanted = {"SHARD_ARCS": shard_arcs, "HELD_ARCS": held_arcs, "HELD_TOKENS": held_tokens}
        for module in [one for name, one in sys.modules.items() if name.startswith("asrcrf.")]:
            for name in wanted.keys() & vars(module).keys():
                monkeypatch.setattr(module, name, wanted[name])

    return lower


def test_a_large_set_pickles_as_its_files_which_go_with_it(train, limits, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    limits(50, 100, 10)
    mapped = gathered(train.lattices.shards())
    pickled = pickle.dumps(mapped)
    assert len(pickled) < len(pickle.dumps(train.lattices)) / 10
    for name in set(ARRAYS) - {"arc_first_transition"}:
        np.testing.assert_equal(getattr(pickle.loads(pickled), name), getattr(train.lattices, name))
    assert len(list(tmp_path.iterdir())) == 1
    del mapped
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_sets_with_different_tables_keep_their_words(sets, limits):
    parts = [evidence.lattices for evidence, _ in sets.values()]
    backwards = np.append(0, np.arange(len(WORDS) - 1, 0, -1))
    words = tuple(WORDS[number] for number in backwards)
    parts[1] = replace(parts[1], words=words, arc_word=backwards[parts[1].arc_word])
    parts[0] = replace(parts[0], words=WORDS[:-1])
    expected = {key: row for part in parts for key, row in best_words(part).items()}
    limits(50, 100, 10)
    assert best_words(gathered(parts)) == best_words(concatenate(parts)) == expected


@pytest.mark.parametrize(("name", "value"), [("arc_target", 0), ("arc_word", 99)])
def test_damage_at_the_end_of_a_large_set_is_found(train, limits, tmp_path, name, value):
    write_lattice_store(tmp_path, [train.lattices])
    np.memmap(tmp_path / f"{name}.bin", ARRAYS[name], "r+")[-1] = value
    limits(50, 100, 10)
    with pytest.raises(InputError, match=train.lattices.ids[-1]):
        read_lattice_store(tmp_path)


@pytest.mark.parametrize(("spoilt", "is_refused"), [(20, False), (60, True)])
def test_word_alignment_is_judged_on_the_whole_set(train, limits, spoilt, is_refused):
    frames = train.lattices.arc_frames.copy()
    frames[-spoilt:] = 0
    lattices = replace(train.lattices, arc_frames=frames, word_aligned=None)
    whole = misalignment(lattices)
    limits(50, 100, 10)
    assert misalignment(lattices) == whole
    assert bool(whole) == is_refused


def test_a_large_ctm_in_any_order_reads_as_a_small_one_does(limits, tmp_path):
    random = np.random.default_rng(0)
    lines = [f"u{random.integers(5)} 1 {random.integers(9)} 0.5 p{n} 0.25" for n in range(60)]
    write_lines(tmp_path / "ctm", lines)
    limits(50, 100, 10)
    assert list(open_ctm(tmp_path / "ctm").items()) == list(read_ctm(tmp_path / "ctm").items())


def test_training_from_disk_gives_the_same_model(trainer, train, dev, text, limits):
    lm = estimate_ngram([text[key] for key in dev.lattices.ids], 2, WORDS[1:])
    trainer = replace(trainer, lm=lm, settings=replace(trainer.settings, arcs_per_second=10))
    expected = trainer.train(train, dev)
    words = expected.rescore(dev)
    limits(100, 150, 10)
    found = trainer.train(train, dev)
    assert found.rescore(dev) == words
    for name in {*found.weights, *expected.weights}:  # Only the order of the sums differs.
        assert found.weights.get(name, 0) == pytest.approx(expected.weights.get(name, 0), abs=1e-6)


def deep_set(name, size):
    """Each lattice has a few words, but 600 arcs, and its stream 100 tokens."""
    evidence, text = toy_set(name, size, 0, longest=1)
    rivals = [(word, 10, 40, 30.0 + n) for n in range(60) for word in WORDS[1:]]
    arcs = {key: [("<eps>", 0, 10, 1.0), (text[key][0], 10, 40, 20.0), *rivals] for key in text}
    pauses = tuple(Token(n / 1000, 0.001, "sil") for n in range(100))
    phones = {key: (*pauses, *row) for key, row in evidence.streams["phones"].items()}
    return LatticeSet(replace(evidence, lattices=lattices_of(arcs), streams={"p": phones}), text)


def test_memory_does_not_grow_with_the_lattices_or_the_streams(limits, tmp_path):
    limits(1200, 2400, 200)
    dev, settings = deep_set("d", 4), Settings(margin=(1.0,), l2=(3.0,), max_iterations=2)

    def peak(size):
        folders = [tmp_path / f"{size}{name}" for name in "abc"]
        for folder in folders[:2]:
            LATTICE_SET.save(folder, deep_set(folder.name, size // 2))
        gc.collect()
        tracemalloc.start()
        try:
            LATTICE_SET.save(folders[2], join_sets([*map(LATTICE_SET.load, folders[:2])]))
            train = LATTICE_SET.load(folders[2])
            model, _ = train_on_sets(train, dev, LEXICON, settings=settings)
            assert rescore_set(model, train) == train.text
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)  # This loads the kernels.
    small, large = peak(24), peak(72)
    # An utterance has 19 kB of arcs, 16 kB of tokens and 80 kB of features.
    assert (large - small) / 48 < 8000
