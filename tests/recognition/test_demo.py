"""The demo recipe from end to end, with short training, and the models that it saves."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import safetensors.numpy
import soundfile
import soxr

import asrcrf
from asrcrf.data.attributes import read_attributes
from asrcrf.data.corpus import load_audio
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.tables import read_table
from asrcrf.metrics.edits import count_errors
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.saved import load_recognizer
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.scales import Scales
from asrcrf.stages.corpora import prepare_demo
from asrcrf.training.ngram import estimate_ngram

SYSTEMS = ("hmm", "hcrf", "crf", "scrf")


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    short = ["*.hmm.rounds=6", "*.hcrf.epochs=3", "*.detectors.epochs=2", "*.crf.epochs=1"]
    for system in (["--system", "hmm"], []):
        done = python("-m", "asrcrf", "run", "demo", *system, *short, cwd=folder)
        assert done.returncode == 0, done.stderr
    return folder / "exp" / "demo"


@pytest.fixture(scope="module")
def spoken():
    utterances = prepare_demo().dev.utterances[::5]
    return [
        (each.words, audio) for each, audio in zip(utterances, load_audio(utterances), strict=True)
    ]


def test_each_crf_beats_what_it_starts_from_and_every_figure_can_be_recounted(run):
    rows = {
        (row["system"], row["set"]): row for row in json.loads((run / "results.json").read_text())
    }
    assert set(rows) == {(system, name) for system in SYSTEMS for name in ("dev", "test")}
    for row in rows.values():
        ref, hyp = read_table(run / row["ref"]), read_table(run / row["hyp"])
        assert row["errors"] == sum(count_errors(ref[key], hyp[key]) for key in ref)
    assert (
        rows["scrf", "dev"]["rate"] < rows["hcrf", "dev"]["rate"] < rows["hmm", "dev"]["rate"] < 20
    )


@pytest.mark.parametrize(("system", "rate"), [("hcrf", 22050), *((name, 8000) for name in SYSTEMS)])
def test_a_moved_model_transcribes_lone_files_at_any_rate(run, spoken, tmp_path, system, rate):
    model = asrcrf.load(shutil.copytree(run / "models" / system, tmp_path / "moved"))
    errors = 0
    for words, audio in spoken:
        soundfile.write(tmp_path / "a.wav", soxr.resample(audio.samples, audio.rate, rate), rate)
        errors += count_errors(words, model.transcribe(tmp_path / "a.wav").split())
    assert errors < 0.3 * sum(len(words) for words, _ in spoken)


def test_the_command_finishes_a_batch_with_a_bad_file_and_never_imports_torch(
    run, spoken, tmp_path
):
    soundfile.write(tmp_path / "good.flac", spoken[0][1].samples, 8000)
    soundfile.write(tmp_path / "tiny.wav", np.zeros(10), 8000)
    model = run / "models" / "hcrf"
    arguments = "-m", "asrcrf", "transcribe", model, "tiny.wav", "good.flac"
    done = python("-X", "importtime", *arguments, cwd=tmp_path)
    assert done.stdout == f"good {asrcrf.load(model).transcribe(tmp_path / 'good.flac')}\n"
    assert done.returncode == 1
    assert "tiny" in done.stderr
    assert not {"torch", "Traceback"} & set(done.stderr.split())


@pytest.mark.parametrize("system", SYSTEMS)
def test_confidences_tell_right_words_from_wrong_ones(run, spoken, system):
    model, noise = asrcrf.load(run / "models" / system), np.random.default_rng(0)
    confidences = {True: [], False: []}
    for words, audio in spoken:
        samples = audio.samples + noise.normal(0, 0.02, len(audio.samples))
        heard = model.annotate(samples, sample_rate=audio.rate)
        assert heard.text == model.transcribe(samples, sample_rate=audio.rate)
        for word in heard.words:
            confidences[word.label in words].append(word.confidence)
    assert np.mean(confidences[True]) > np.mean(confidences[False]) + 0.1


@pytest.mark.parametrize("system", ["crf", "scrf"])
def test_attribute_tiers_agree_with_the_aligned_phones(run, spoken, system):
    model, table, agreed = asrcrf.load(run / "models" / system), read_attributes("english"), []
    for words, audio in spoken:
        aligned = model.align(audio.samples, " ".join(words), sample_rate=audio.rate)
        rows = table.look_up({phone.label for phone in aligned.phones})
        for label, start, end, _ in aligned.phones:
            manner = next(
                one for one in aligned.attributes["manner"] if one.end > (start + end) / 2
            )
            agreed.append(manner.label == rows[label][table.classes.index("manner")])
    assert np.mean(agreed) > 0.7


def test_the_two_pass_model_learns_a_word_that_it_never_saw(run, spoken, tmp_path):
    model = asrcrf.load(run / "models" / "scrf")
    ((old, count),) = Counter(word for words, _ in spoken for word in words).most_common(1)
    more = Lexicon({"NOVEL": model.lexicon.entries[old]})
    text = [["NOVEL" if word == old else word for word in words] for words, _ in spoken]
    model.with_language(more, estimate_ngram(text, 2)).save(tmp_path)
    model = asrcrf.load(tmp_path)
    heard = [model.transcribe(audio.samples, sample_rate=audio.rate).split() for _, audio in spoken]
    assert sum(map(count_errors, text, heard)) < count / 2


def test_the_best_path_of_a_lattice_is_the_decoders(run, spoken):
    recognizer = load_recognizer(run / "models" / "hmm")
    frames = {
        str(k): recognizer.model.front_end.apply(audio) for k, (_, audio) in enumerate(spoken)
    }
    lattices = make_lattices(recognizer, frames, 8.0)
    assert lattices.lengths.tolist() == [len(each) for each in frames.values()]
    search = recognizer.search
    scales = Scales(acoustic_scale=search.acoustic_scale, word_ins_penalty=-search.word_bonus)
    assert best_words(lattices, scales) == {
        key: recognizer.recognize(frames[key]) for key in frames
    }
    assert len(lattices.arc_word) > 3 * sum(len(words) for words, _ in spoken)


@pytest.mark.parametrize(
    ("file", "array", "value"),
    [
        ("recognizer", "arcs.target", 1 << 30),
        ("recognizer", "arcs.label", 1 << 30),
        ("recognizer", "arcs.word", 1 << 30),
        ("recognizer", "column", 1 << 30),
        ("model", "scorer.first_component", 1 << 30),
        ("model", "scorer.weights", np.nan),
    ],
)
def test_a_damaged_model_is_refused(run, tmp_path, file, array, value):
    path = shutil.copytree(run / "models" / "hmm", tmp_path / "model") / f"{file}.safetensors"
    arrays = safetensors.numpy.load_file(path)
    arrays[array][3] = value
    safetensors.numpy.save_file(arrays, path)
    with pytest.raises(asrcrf.InputError, match="damaged"):
        asrcrf.load(path.parent)


def test_a_model_of_a_later_format_is_refused(run, tmp_path):
    path = shutil.copytree(run / "models" / "hmm", tmp_path / "model") / "model.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 2}))
    with pytest.raises(asrcrf.InputError, match="upgrade asrcrf"):
        asrcrf.load(path.parent)
