"""The recipes, whole, on synthetic corpora that any working system recognises."""

import json
from itertools import groupby

import numpy as np
import pytest

import asrcrf
from asrcrf.cli import main
from asrcrf.data.audio import read_audio
from asrcrf.data.ctm import read_ctm
from asrcrf.data.tables import read_table
from asrcrf.recognition.saved import load_detectors
from tests.phones.mock_corpora import aishell, librispeech, put, small_timit

SYSTEMS = ["hmm", "hcrf", "hmm-classify", "hcrf-classify"]


def command(*arguments):
    return main([str(argument) for argument in arguments])


def run(recipe, out, *arguments):
    assert command("run", recipe, *arguments, "--out", out, "--jobs", 1) == 0
    rows = json.loads((out / "results.json").read_text())
    return {row["system"]: row for row in rows if row["set"] == "dev"}


def spoken(transcript):
    return tuple(phone for phone in transcript.split() if phone.lower() != "sil")


def features(folder, audio, *options):
    """Of one file, as the recipes make them."""
    scp = put(folder / "wav.scp", f"{audio.stem} {audio}")
    assert command("mfcc", "--use-energy=false", *options, f"scp:{scp}", folder / "raw") == 0
    data = put(folder / "utt2spk", f"{audio.stem} speaker").parent
    assert command("normalise", "--data", data, folder / "raw", folder / "feats") == 0
    return folder / "feats"


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phones")
    corpus = librispeech(folder / "corpus")
    for system in SYSTEMS:
        rows = run("phones", folder / "out", f"corpus={corpus}", "--system", system)
    return corpus, folder / "out", rows


@pytest.mark.parametrize("system", SYSTEMS)
def test_phones_scores_all_but_silence_and_saves_a_working_model(phones, system):
    corpus, out, rows = phones
    assert [rows[system][key] for key in ("unit", "tokens", "errors")] == ["phone", 15, 0]
    reference = read_table(out / rows["hmm"]["ref"])["84-7-0000"]
    heard = asrcrf.load(out / "models" / system).transcribe(corpus / "dev/84/7/84-7-0000.flac")
    assert spoken(heard) == reference


def test_classify_reads_only_the_times_of_its_marks(phones, tmp_path, capsys):
    corpus, out, _ = phones
    truth = read_ctm(corpus / "phones.ctm")["84-7-0000"]
    feats = features(tmp_path, corpus / "dev/84/7/84-7-0000.flac")
    marks = put(tmp_path / "in.ctm", "".join(f"84-7-0000 1 {t[0]} {t[1]} ?\n" for t in truth))
    assert command("classify", out / "models/hcrf-classify", marks, feats, tmp_path / "ctm") == 0
    found = read_ctm(tmp_path / "ctm")["84-7-0000"]
    assert [token[:3] for token in found] == [token[:3] for token in truth]
    assert all(0.5 < token.confidence <= 1 for token in found)

    assert command("classify", out / "models/hmm", marks, feats, tmp_path / "other") == 1
    assert "give a classifier" in capsys.readouterr().err


@pytest.mark.parametrize("system", ["hmm", "hcrf-classify"])
def test_timit_scores_39_phones_with_silence_and_drops_no_short_segment(tmp_path, capsys, system):
    corpus = small_timit(tmp_path / "corpus")
    row = run("timit", tmp_path / "out", f"corpus={corpus}", "--system", system)[system]
    scored = read_table(tmp_path / "out" / row["ref"]).values()
    assert set().union(*scored) == {"sil", "ih", "s", "k", "aa", "m", "t"}
    assert row["tokens"] == 4 * 17
    assert row["rate"] < 15
    assert "note: Kaldi's convention: q is deleted" in capsys.readouterr().err


def test_timit_detectors_know_its_61_labels_and_export_posteriors_from_audio(tmp_path):
    corpus, model = small_timit(tmp_path / "corpus"), tmp_path / "out/models/crf"
    small = "detectors.batch-frames=64", "detectors.phone-layers=64", "crf.epochs=1"
    run("timit", tmp_path / "out", f"corpus={corpus}", "--system", "crf", *small)
    audio = corpus / "TEST/DR1/FADG0/SI1.WAV"
    scp = put(tmp_path / "wav.scp", f"one {audio}")
    assert command("detector-feats", model, f"scp:{scp}", tmp_path / "feats") == 0
    assert command("export-detections", model, tmp_path / "feats", tmp_path / "out.npz") == 0
    with np.load(tmp_path / "out.npz") as arrays:
        posteriors, names = arrays["one"], arrays["column names"].tolist()

    detectors = load_detectors(model)
    frames = detectors.front_end.apply(read_audio(audio), "one")
    expected = detectors.outputs(frames, "posterior", whole=True)
    np.testing.assert_allclose(posteriors, expected, atol=1e-5)  # BLAS rounds by its thread count.
    # Folding to 48 phones deletes the glottal stop, which alone has this place here.
    assert "phone=q" not in names
    for start, end, label in map(str.split, audio.with_suffix(".PHN").read_text().splitlines()):
        glottal = posteriors[(int(start) + int(end)) // 320 - 1, names.index("place=glottal")]
        assert (glottal > 0.5) == (label == "q")


@pytest.fixture(scope="module")
def mandarin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mandarin")
    return folder / "corpus", folder / "out", aishell(folder / "corpus")


@pytest.mark.parametrize(
    "choices",
    [
        ["mlps.batch-frames=64", "mlps.phone-layers=64"],
        ["detectors=hmm"],
        ["detectors=hmm", "template-crf.order=1"],
    ],
)
def test_mandarin_recognises_initials_and_finals(mandarin, choices):
    corpus, out, units = mandarin
    rows = run("mandarin", out, f"corpus={corpus}", *choices)
    dev = {key: words for key, words in units.items() if "S0724" in key}
    for system in ("hmm", "crf"):
        assert read_table(out / rows[system]["ref"]) == dev
        assert rows[system]["rate"] < 10
        audio = corpus / "wav/dev/S0724/BAC009S0724W0000.wav"
        assert spoken(asrcrf.load(out / "models" / system).transcribe(audio)) == dev[audio.stem]


def test_templates_of_ones_own_are_checked_against_the_detectors(mandarin, tmp_path, capsys):
    corpus, out, _ = mandarin
    templates = put(tmp_path / "templates", "U0:%x[0,0]\nU1:%x[0,9]\n")
    choices = [f"corpus={corpus}", "detectors=hmm", f"templates={templates}"]
    assert command("run", "mandarin", *choices, "--out", out) == 1
    assert "templates, line 2" in capsys.readouterr().err


def test_an_hmm_detector_is_an_ordinary_recogniser(phones, tmp_path, capsys):
    corpus, _, _ = phones
    audio = corpus / "dev/84/7/84-7-0000.flac"
    arguments = corpus / "phones.ctm", features(tmp_path, audio), tmp_path / "detector"
    assert command("train-hmm-detector", "--attribute=voicing", *arguments) == 0
    voicing = {"AA": "voiced", "IY": "voiced", "M": "voiced", "S": "unvoiced", "K": "unvoiced"}
    said = [voicing.get(token.label, "SIL") for token in read_ctm(arguments[0])[audio.stem]]
    assert command("detect-phones", arguments[2], arguments[1], tmp_path / "ctm") == 0
    heard = [token.label for token in read_ctm(tmp_path / "ctm")[audio.stem]]
    assert [label for label, _ in groupby(heard)] == [label for label, _ in groupby(said)]

    assert command("train-hmm-detector", "--attribute=voice", *arguments) == 1
    assert "voicing" in capsys.readouterr().err
