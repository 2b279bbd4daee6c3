"""What the words recipe does to a user's data before it trains."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrcrf.data.audio import resample
from asrcrf.data.corpus import Corpus, Utterance, load_audio
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.speakers import held_out
from asrcrf.pipeline.plan import lineage
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.stages.corpora import prepare_demo
from asrcrf.stages.language import estimate_lm
from asrcrf.stages.two_pass import jackknife


@pytest.mark.parametrize(
    ("sizes", "wanted", "whole_speakers"),
    [
        ([10] * 30, 30, True),
        ([20] * 5, 20, True),
        ([1] * 50, 5, True),
        ([90, 10], 10, True),
        ([100] * 100, 500, True),
        ([50, 50], 10, False),
        ([99, 1], 10, False),
        ([40], 4, False),
        ([2], 1, False),
    ],
)
def test_whole_speakers_are_held_out_where_they_can_be_spared(sizes, wanted, whole_speakers):
    speakers = {f"{n}-{k}": str(n) for n, size in enumerate(sizes) for k in range(size)}
    chosen = held_out(speakers, 0.1, 500)
    taken = Counter(speakers[key] for key in chosen)
    assert len(chosen) == wanted
    assert all(count == sizes[int(name)] for name, count in taken.items()) == whole_speakers
    assert held_out(dict(reversed(speakers.items())), 0.1, 500) == chosen


def test_two_speakers_still_make_three_folds():
    demo = prepare_demo()
    word = next(iter(demo.lexicon.entries))
    corpus = Corpus(tuple(Utterance(f"u{n}", f"s{n % 2}", (word,), Path("a")) for n in range(9)))
    lm = estimate_lm(corpus.transcripts, demo.lexicon, order=0)
    assert [len(jackknife(corpus, demo.lexicon, lm, fold=n).held_out) for n in (1, 2, 3)] == [3] * 3


@pytest.mark.parametrize("given", [(), ("dev",), ("test",), ("dev", "test")])
def test_every_system_reads_only_checked_data_and_scores_the_sets_that_exist(files, given):
    sets = ("train", *given)
    files(dict.fromkeys([*sets, "lexicon"], ""))
    plan = plan_recipe("words", {name: name for name in (*sets, "lexicon")} | {"pretrained": "."})
    for system in plan.systems.values():
        assert list(system.scores) == ["dev", "test"][: 1 + ("test" in given)]
        for step in lineage(system.steps()):
            raw = {link.source for link in step.links} & set(map(Path, sets))
            assert not raw or step.name in ("hold-out", "checked-test")


def test_mixed_rates_stereo_and_another_script_from_a_folder_to_a_transcript(asrcrf, files):
    demo, random = prepare_demo(), np.random.default_rng(0)
    utterances = demo.train.utterances[:80]
    cyrillic = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "абцдефгхийклмнопярстувшжыз")
    for number, (each, audio) in enumerate(zip(utterances, load_audio(utterances), strict=True)):
        stem, rate = f"мои записи/{each.speaker}/дубль {number}", (8000, 44100, 16000)[number % 3]
        speech = resample(audio, rate).samples
        files({f"{stem}.txt": " ".join(each.words).upper().translate(cyrillic).capitalize() + "."})
        soundfile.write(f"{stem}.wav", np.c_[random.normal(0, 0.1, len(speech)), speech], rate)
    lines = (
        f"{word} {' '.join(variants[0].phones)}\n".upper().translate(cyrillic)
        for word, variants in demo.lexicon.entries.items()
    )
    files({"словарь": "".join(lines)})
    assert asrcrf("import-folder", "мои записи", "data").status == 0

    run = ["run", "words", "train=data", "lexicon=словарь", "--system=hmm", "hmm.rounds=4"]
    status, _, err = asrcrf(*run)
    assert status == 1 and "has 2 channels" in err
    assert "name a sample-frequency" in asrcrf(*run, "channel=1").err
    status, _, err = asrcrf(*run, "channel=1", "sample-frequency=8000")
    assert status == 0, err
    (row,) = json.loads(Path("exp/words/results.json").read_text())
    assert (
        row["set"] == "dev" and row["rate"] < 60
    )  # On 90 s of speech; the other channel is noise.
    status, out, _ = asrcrf("transcribe", "exp/words/models/hmm", "--channel=1", f"{stem}.wav")
    assert status == 0 and not out.split()[1].isascii()


def corpus_files(name, text, audio=(1, 8000, 1)):
    keys = [f"{name}{number}" for number in range(len(text))]
    return {
        **{f"{key}.wav": audio for key in keys},
        f"{name}/wav.scp": "".join(f"{key} {key}.wav\n" for key in keys),
        f"{name}/text": "".join(f"{key} {said}\n" for key, said in zip(keys, text, strict=True)),
    }


SETS = {
    **corpus_files("train", ["one", "<s> two </s>"]),
    **corpus_files("dev", ["one"]),
    **corpus_files("test", ["two"]),
    "lexicon": "one W AH N\ntwo T UW\n<UNK> SPN\n",
}


@pytest.mark.parametrize(
    ("changes", "assignments", "message"),
    [
        ({"test/text": None}, [], "test: there are no transcripts"),
        ({"dev/text": None}, [], "dev: there are no transcripts"),
        ({"train/text": None}, [], "needs a `text` file"),
        ({"test0.wav": None}, [], "test: utterance test0: cannot read"),
        ({"dev0.wav": (1, 16000, 1)}, [], "dev: utterance dev0: its rate is 16000 Hz"),
        (corpus_files("train", ["one", "twoo"]), [], "twoo (in train1); did you mean two?"),
        ({}, ["oov=<NOISE>"], "oov names <NOISE>, which the lexicon lacks"),
        ({"lm": "one two"}, ["lm=lm"], "lm"),
    ],
)
def test_problems_are_found_before_training(asrcrf, files, changes, assignments, message):
    files({name: content for name, content in (SETS | changes).items() if content})
    sets = [f"{name}={name}" for name in ("train", "dev", "test", "lexicon")]
    status, _, err = asrcrf("run", "words", *sets, *assignments)
    assert status == 1 and message in err.partition("asrcrf: error:")[2]
    assert not Path("exp/words/logs/hmm.log").exists()


def test_a_stand_in_takes_the_place_of_unknown_words_in_training_only(asrcrf, files):
    files(SETS | corpus_files("train", ["one zebra", "<s> TWO"]) | corpus_files("dev", ["yak"]))
    status, _, err = asrcrf("prepare-words", "--oov=<UNK>", "train", "dev", "lexicon", "out")
    assert status == 0 and "zebra" in err and "yak" in err
    assert list(read_data_dir("out/train").transcripts.values()) == [("one", "<UNK>"), ("TWO",)]
    assert list(read_data_dir("out/dev").transcripts.values()) == [("yak",)]


@pytest.mark.parametrize(
    ("stored", "options", "loaded"),
    [(8000, [], 8000), (44100, [], 16000), (44100, ["--sample-frequency=44100"], 44100)],
)
def test_every_set_is_loaded_at_one_rate(asrcrf, files, stored, options, loaded):
    files({name: (1, stored, 1) if name.endswith(".wav") else one for name, one in SETS.items()})
    assert asrcrf("prepare-words", *options, "train", "dev", "lexicon", "out").status == 0
    assert asrcrf("prepare-test", *options, "test", "out/train", "lexicon", "held").status == 0
    for folder in ("out/train", "out/dev", "held"):
        audio = next(load_audio(read_data_dir(folder).utterances))
        assert (audio.rate, len(audio.samples)) == (loaded, loaded)


def test_resampling_is_told_and_upsampling_warned_of(asrcrf, files):
    files(SETS | {"dev0.wav": (1, 44100, 1)})
    err = asrcrf("prepare-words", "--sample-frequency=16000", "train", "dev", "lexicon", "out").err
    assert "warning: 2 utterances of train and dev are resampled from 8000 to 16000 Hz" in err
    assert "note: 1 utterances of train and dev are resampled from 44100 to 16000 Hz" in err


def test_testing_on_training_audio_is_pointed_out(asrcrf, files):
    files(SETS)
    assert "are in train too" in asrcrf("prepare-test", "train", "train", "lexicon", "out").err
