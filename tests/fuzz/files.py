"""For each format: read a file, and then use what was read as a command would.

Each function is given the damaged file's path, relative to the folder of samples. It pauses at
`yield`, once the reading is done, since only a refusal up to there need name the file.
"""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import asrcrf
from asrcrf.data import matrices
from asrcrf.data.archives import read_entries
from asrcrf.data.arpa import read_arpa, write_arpa
from asrcrf.data.audio import Audio, read_audio
from asrcrf.data.corpus import check_corpus, load_audio
from asrcrf.data.ctm import ctm_lines, read_ctm
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.htk.config import read_config
from asrcrf.data.htk.labels import as_ctm, at_level, mlf_lines, read_labels, timed_label
from asrcrf.data.kaldi_folder import KaldiFolder
from asrcrf.data.kaldi_lattice import write_kaldi_lattices
from asrcrf.data.lattice_sources import read_lattices
from asrcrf.data.lattice_words import with_symbols
from asrcrf.data.lexicon import read_lexicon
from asrcrf.data.lhotse import read_lhotse
from asrcrf.data.shards import Features
from asrcrf.data.slf import slf_lines
from asrcrf.data.stm import read_ctm_choices, read_stm
from asrcrf.data.textgrid import format_textgrid, read_textgrid
from asrcrf.data.transition_model import read_transition_model
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.htk_config import extraction_of, qualifiers_of, unreproducible
from asrcrf.features.steps import Deltas, Normalisation
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.recognition.recognizer import Language, Search, make_recognizer, phone_recognizer
from asrcrf.search.lattice.best import best_paths, best_words, path_tokens
from asrcrf.search.lattice.mbr import consensus
from asrcrf.search.lattice.nbest import nbest_list
from asrcrf.search.lattice.oracle import oracle_paths
from asrcrf.search.lattice.pruning import prune
from asrcrf.search.lattice.rescoring import LatticeLm, rescore
from asrcrf.search.lattice.word_alignment import align_words, word_boundaries
from asrcrf.search.perplexity import measure_perplexity
from asrcrf.stages.htk import HTK_SCRIPT, copy_feats_from_htk, import_htk
from asrcrf.stages.kaldi_models import import_kaldi, import_kaldi_graph
from asrcrf.stages.timed_scoring import score_ctm
from tests.fuzz import samples
from tests.fuzz.samples import FRAMES, RATE, SOUND, STORED
from tests.kaldi import tiny_kaldi
from tests.toy_speech import LEXICON

_POSITIONS = dict(enumerate(["nonword", *["begin", "end", "internal", "singleton"] * 2], 1))


def archive(path):
    read = getattr(matrices, f"read_{path.name.split('.')[0].rstrip('15')}")
    kind = "scp" if path.suffix == ".scp" else "ark"
    entries = list(read_entries(f"{kind}:{path}", read, matrices.take_range))
    yield
    for _, array in entries:
        matrices.encode_array(array, text=True)
        matrices.encode_array(array, text=False, compression_method=1)


def lattice(path):
    lattices = read_lattices(path)
    yield
    lattices = with_symbols(lattices, ("<eps>", "BA", "DA", "CD"), Path("words.txt"))
    _search(lattices)
    _search(align_words(lattices, _boundaries()))


def slf(path):
    lattices = read_lattices(path)
    yield
    _search(lattices)


def arpa(path):
    lm = read_arpa(path)
    yield
    measure_perplexity(lm, [["BA", "DA", "CD"], []])
    write_arpa(Path("/dev/null"), lm)
    model, lattices = _released()
    make_recognizer(model, Language(LEXICON, lm), Search(1.0)).recognize(FRAMES)
    best_words(rescore(lattices, [(LatticeLm(lm), 1.0)]))


def htk_parameters(path):
    kind = "MFCC_D_A" if path.stem in ("MFCC_E", "files") else ""
    list(copy_feats_from_htk(HTK_SCRIPT.load(path), kind=kind).entries)
    yield


def htk_labels(path):
    labels = read_labels(path)
    yield
    list(mlf_lines(labels, ".lab"))
    list(ctm_lines(as_ctm(labels)))
    as_ctm(at_level(labels, 2))


def htk_config(path):
    config = read_config(Path("FBANK.config") if path.stem == "more" else path)
    if not unreproducible(config, kind := config.target_kind):
        front_end = FrontEnd(extraction_of(config, kind, None), (qualifiers_of(config, kind),))
        yield
        assert np.isfinite(front_end.apply(Audio(np.float32(SOUND), RATE))).all()


def htk_model(path):
    mmf = path if path.suffix == ".mmf" else Path("text.mmf")
    options = {"mmf": (mmf,), "hmm_list": Path("tiedlist"), "silence_probability": 0}
    model, _ = import_htk(read_lexicon(Path("dict.txt")), **options)
    yield
    phone_recognizer(model).timed_phones(np.ones((9, model.scorer.dimension), np.float32))


def kaldi_model(path):
    folder = KaldiFolder(Path(path.parts[0]))
    model = import_kaldi(folder)
    recognizers = import_kaldi_graph(model, folder), phone_recognizer(model)
    yield
    frames = np.resize(FRAMES, (12, model.scorer.dimension))
    for recognizer in recognizers:
        recognizer.timed_words(frames)
        recognizer.timed_phones(frames)
    if model.adapter:
        recognizers[0].speaker_transforms({"u": frames}, {})
    else:
        recognizers[0].transcribe(SOUND, sample_rate=RATE)


def recipe(path):
    plan_recipe("./recipe.yaml", {})
    yield


def marks(path):
    if ".TextGrid" in path.suffixes:
        read_textgrid(path)
    elif path.stem == "plain":
        ctm = read_ctm(path)
        yield
        list(ctm_lines(ctm))
        list(mlf_lines({key: [*map(timed_label, row)] for key, row in ctm.items()}, ".lab"))
        format_textgrid(ctm, 1.0)
    else:
        (read_stm if path.suffix == ".stm" else read_ctm_choices)(path)
        yield
        score_ctm(ref=path, hyp=Path("choices.ctm"))


def audio(path):
    sound = read_audio(path, channel=0)
    yield
    asrcrf.mfcc(sound.samples, sound.rate)


def corpus(path):
    found = read_lhotse(path, None) if path.name.startswith("cuts") else read_data_dir("data")
    yield
    check_corpus(found)
    list(load_audio(found.utterances))


def recognizer(path):
    model = asrcrf.load(path.parent)
    yield
    model.annotate(SOUND, sample_rate=RATE)
    model.align(SOUND, "BA", sample_rate=RATE)
    model.with_language(None, read_arpa(STORED / "scrf/lm.arpa")).transcribe(SOUND, None, RATE)


def store(path):
    if path.parts[0] == "lattices":
        lattices = read_lattices(path.parent)
        yield
        _search(lattices)
        return
    features = Features(path.parent)
    yield
    front_end = FrontEnd.from_settings(features.settings)
    for frames in features.values():
        front_end.then(Normalisation(by="utterance"), Deltas()).apply_steps(frames)


def estimator(path):
    kind, _, x, y = samples.estimators()[path.parts[0]]
    crf = kind.load(path.parent)
    yield
    crf.score([samples.as_example(kind, x)], [y])
    crf.predict_marginals([samples.as_example(kind, x)])


def _search(lattices):
    best_words(rescore(prune(lattices, 5.0), [(_lm(), 1.0)]))
    nbest_list(lattices, 3)
    oracle_paths(lattices, dict.fromkeys(lattices.ids, ("BA", "CAB")))
    list(consensus(lattices))
    write_kaldi_lattices("ark:/dev/null", [lattices])
    write_kaldi_lattices("ark:/dev/null", [lattices], compact=False)
    list(slf_lines(lattices, 0))
    if lattices.word_aligned:
        path_tokens(lattices, best_paths(lattices))


@cache
def _released():
    return asrcrf.load(STORED / "scrf/first-pass").model, read_lattices(STORED / "lattices")


@cache
def _lm():
    with tempfile.TemporaryDirectory() as folder:
        samples.arpa(Path(folder))
        return LatticeLm(read_arpa(Path(folder, "lm.arpa")))


@cache
def _boundaries():
    with tempfile.TemporaryDirectory() as folder:
        model = tiny_kaldi.write_folder(Path(folder, "exp")) / "final.mdl"
        return word_boundaries(read_transition_model(model), _POSITIONS)


FORMATS = {
    "ark": (samples.archives, archive),
    "lattice": (samples.kaldi_lattices, lattice),
    "slf": (samples.slf, slf),
    "arpa": (samples.arpa, arpa),
    "htk-parameters": (samples.htk_parameters, htk_parameters),
    "htk-labels": (samples.htk_labels, htk_labels),
    "htk-config": (samples.htk_configs, htk_config),
    "htk-model": (samples.htk_models, htk_model),
    "kaldi-model": (samples.kaldi_models, kaldi_model),
    "recipe": (samples.recipes, recipe),
    "marks": (samples.marks, marks),
    "audio": (samples.audio, audio),
    "corpus": (samples.corpora, corpus),
    "store": (samples.stores, store),
    "recognizer": (samples.recognizers, recognizer),
    "estimator": (samples.saved_estimators, estimator),
}
