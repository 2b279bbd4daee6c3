"""What a released version stored must open in every later one. Never make these files again.

They come from the toy language of tests/toy_speech.py.
"""

from pathlib import Path

import asrcrf
from asrcrf.data.lattice_store import read_lattice_store
from asrcrf.data.shards import Features
from asrcrf.data.tables import read_table
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.scales import Scales

STORED = Path(__file__).with_name("version-1")
TEXT = read_table(STORED / "text")


def test_stored_models_recognise_stored_features():
    model, features = asrcrf.load(STORED / "scrf"), Features(STORED / "features")
    for recognizer in (model.ensemble.first_pass, model.ensemble.detectors["crf"]):
        assert {key: recognizer.recognize(features[key]) for key in features} == TEXT
    frames = [features] * len(model.members)
    assert model.rescorer.rescore(model.ensemble.listen(frames, features.shards, {})) == TEXT


def test_stored_lattices_keep_their_best_paths():
    search = asrcrf.load(STORED / "scrf").ensemble.first_pass.search
    scales = Scales(acoustic_scale=search.acoustic_scale, word_ins_penalty=-search.word_bonus)
    assert best_words(read_lattice_store(STORED / "lattices"), scales) == TEXT


def test_a_stored_chain_crf_tags():
    crf = asrcrf.ChainCRF.load(STORED / "chain")
    assert crf.predict([[{"word": "the"}, {"word": "cat"}]]) == [["DET", "NOUN"]]
