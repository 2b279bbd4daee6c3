"""From a Kaldi folder and audio to models, by command."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.cli import main
from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.audio import read_audio
from asrcrf.data.lexicon import write_lexicon
from asrcrf.data.matrices import encode_array, read_matrix
from asrcrf.data.tables import write_table
from asrcrf.recognition.recognizer import phone_recognizer
from asrcrf.recognition.saved import load_model, save_recognizer


@pytest.fixture(autouse=True)
def files(exp, lexicon, tmp_path, monkeypatch):
    """Two sets of noise, in which every utterance is a speaker."""
    monkeypatch.chdir(tmp_path)
    (exp / "mfcc.conf").write_text("--num-ceps=2\n--sample-frequency=8000\n--dither=0\n")
    write_lexicon(Path("lexicon.txt"), lexicon)
    random = np.random.default_rng(0)
    for name in ("train", "dev"):
        Path(name).mkdir()
        words = {f"{name}-{word}": [word, "ba"] for word in lexicon.entries}
        for key in words:
            soundfile.write(f"{key}.wav", random.normal(size=4000) / 10, 8000, "PCM_16")
        write_table(f"{name}/text", words)
        write_table(f"{name}/utt2spk", {key: key for key in words})
        write_table(f"{name}/wav.scp", {key: f"{key}.wav" for key in words})


def test_the_recipe_scores_both_systems_and_its_crf_goes_back_to_kaldi():
    variables = "exp=exp/tri train=train dev=dev lexicon=lexicon.txt epochs=1 scale-on=states"
    assert main(f"run kaldi {variables} --out run".split()) == 0
    rows = json.loads(Path("run/results.json").read_text())
    assert [(row["system"], row["tokens"]) for row in rows] == [("hmm", 8), ("hcrf", 8)]
    assert main(["export-kaldi", "run/models/hcrf", "exported"]) == 0
    assert "--num-ceps=2" in Path("exported/mfcc.conf").read_text()


def test_a_models_features_are_those_of_its_front_end():
    assert main(["import-kaldi", "exp/tri", "model"]) == 0
    assert main(["model-feats", "model", "dev", "ark:feats.ark"]) == 0
    front_end, made = (
        load_model(Path("model")).front_end,
        read_entries("ark:feats.ark", read_matrix),
    )
    key, frames = next(made)
    np.testing.assert_allclose(frames, front_end.apply(read_audio(f"{key}.wav")), atol=1e-4)


def test_tables_of_another_model_are_refused(tiny, capsys):
    save_recognizer(Path("model"), phone_recognizer(tiny))
    write_entries("ark:likes", [("u", np.zeros((4, 6), np.float32))], encode_array)
    assert main(["decode-likes", "model", "ark:likes", "out"]) == 1
    assert "7 pdfs" in " ".join(capsys.readouterr().err.split())
    Path("ali").write_text("u 3 1 999\n")
    assert main(["ali-to-marks", "model", "ali", "out"]) == 1
    assert "alignment u" in capsys.readouterr().err
    assert not Path("out").exists()
