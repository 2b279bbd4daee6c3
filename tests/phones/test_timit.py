import logging
import shutil

import pytest

from asrcrf.data.ctm import Token
from asrcrf.data.timit import FOLDING, fold, read_timit
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.pipeline.plan import lineage
from asrcrf.pipeline.planner import plan_recipe
from tests.phones.mock_corpora import put, small_timit, whole_timit

LABELS = "TRAIN/DR1/FAAA0/SI1.PHN"


@pytest.fixture
def timit(tmp_path):
    return small_timit(tmp_path / "timit")


def contents(sets):
    return {name: (each.corpus.speakers, dict(each.fine_marks)) for name, each in sets.items()}


def scoring_rules(corpus):
    """The rules with which the recipe's every stage tunes and scores."""
    systems = plan_recipe("timit", {"corpus": str(corpus)}).systems.values()
    steps = lineage([score.step for system in systems for score in system.scores.values()])
    (rules,) = {step.values["replace"] for step in steps if "replace" in step.values}
    return Normalisation(replace=rules)


def test_a_whole_disc_gives_the_standard_split(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    sets = read_timit(whole_timit(tmp_path))
    assert [len(each.corpus) for each in sets.values()] == [3696, 400, 192]
    speakers = [set(each.corpus.speakers.values()) for each in sets.values()]
    assert [*map(len, speakers), len(set.union(*speakers))] == [462, 50, 24, 536]
    assert not any("_sa" in key for each in sets.values() for key in each.marks)
    assert [record.levelname for record in caplog.records] == ["NOTE", "NOTE"]
    assert "3,696 train, 400 dev, 192 test" in caplog.text
    assert sets["test"].corpus.transcripts["mdab0_sx1"] == ("sil", "ix", "cl", "k", "sil")


def test_any_other_split_is_flagged_with_its_counts(timit, caplog):
    read_timit(timit)
    assert "12 train, 4 dev, 4 test" in caplog.text
    assert "not TIMIT's standard split" in caplog.text


def test_letter_case_extra_folders_and_riff_change_nothing(timit, tmp_path):
    other = small_timit(tmp_path / "other/data/timit", str.lower)
    riff = small_timit(tmp_path / "riff", str.lower, "WAV")
    shutil.copytree(riff / "train/dr1", other / "train/dr1", dirs_exist_ok=True)
    (other / "test/dr1/fadg0/si1.wav").rename(other / "test/dr1/fadg0/SI1.WAV.wav")
    put(other / "train/dr1/faaa0/._si1.phn", b"\0\5\26\7")
    assert contents(read_timit(tmp_path / "other")) == contents(read_timit(timit))


def test_label_times_are_sample_numbers(timit):
    put(timit / LABELS, "\ufeff0 8000 h#\r\n8000\t12000 IX\r\n\r\n")
    marks = read_timit(timit)["train"].fine_marks["faaa0_si1"]
    assert marks == (Token(0, 0.5, "h#"), Token(0.5, 0.25, "ix"))


def test_a_glottal_stop_joins_the_phone_before_it_or_else_the_next():
    tokens = [Token(start, 1, label) for start, label in enumerate(["q", "ax-h", "ax", "q", "q"])]
    assert fold(tokens) == (Token(0, 2, "ax"), Token(2, 3, "ax"))


def test_scoring_keeps_silence_and_merges_nothing(timit):
    rules = scoring_rules(timit)
    assert len(set(FOLDING)) == 60
    assert len(set(FOLDING.values())) == 48
    assert len(set(rules.apply(FOLDING.values()))) == 39
    said = fold([Token(0, 1, label) for label in ["h#", "q", "ix", "ih", "kcl", "k", "pau", "h#"]])
    assert " ".join(rules.apply([token.label for token in said])) == "sil ih ih sil k sil sil"


def test_folding_agrees_with_the_published_table(timit, shared):
    rules = scoring_rules(timit)
    ours = {(label, phone, *rules.apply([phone])) for label, phone in FOLDING.items()}
    rows = shared("tables/timit-folding.tsv").read_text().splitlines()[1:]
    assert {tuple(row.split()) for row in rows} == ours | {("q", "-", "-")}


def test_the_sample_needs_its_splits(shared):
    sample = shared("corpora/timit-sample")
    with pytest.raises(InputError, match=r"add splits=.*splits\.tsv"):
        read_timit(sample)
    sets = read_timit(sample, sample / "splits.tsv")
    assert [len(each.corpus) for each in sets.values()] == [80, 16, 32]


def test_splits_choose_the_speakers_and_name_those_left_out(timit, tmp_path, caplog):
    splits = put(tmp_path / "splits", "Speaker\tSplit\r\nFADG0\tTrain\r\nfaaa0 dev\r\nMBBB0 test")
    sets = read_timit(timit, splits)
    speakers = [set(each.corpus.speakers.values()) for each in sets.values()]
    assert speakers == [{"fadg0"}, {"faaa0"}, {"mbbb0"}]
    assert "leaves out 2 speakers" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("faaa0 train\nFAAA0 dev", "line 2: FAAA0 is in train too"),
        ("faaa0 valid", "line 1: expected a speaker, then train, dev or test"),
        ("fxyz0 train", "no speaker fxyz0"),
        ("faaa0 train\nmbbb0 test", "no speaker in dev"),
    ],
)
def test_bad_splits_are_refused(timit, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_timit(timit, put(tmp_path / "splits", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.0 0.5 h#", r"SI1\.PHN, line 1: expected a first sample"),
        ("0 90 h#\n500 100 ix", "line 2: expected"),
        ("0 100 sil", "sil is not one of TIMIT's 61 labels"),
        ("", "holds no phones"),
        ("0 900000 h#", r"faaa0_si1: its marks end at 56\.25 s"),
        ("0 8000 h#\n4000 9000 ix", "before h# has ended"),
    ],
)
def test_bad_labels_are_refused(timit, text, message):
    put(timit / LABELS, text)
    with pytest.raises(InputError, match=message):
        read_timit(timit)


@pytest.mark.parametrize("suffix", [".PHN", ".WAV"])
def test_a_missing_file_is_named(timit, suffix):
    (timit / LABELS).with_suffix(suffix).unlink()
    with pytest.raises(InputError, match=rf"FAAA0/SI1\.... has no \{suffix}"):
        read_timit(timit)


def test_two_copies_or_none_are_refused(timit, tmp_path):
    shutil.copytree(timit, tmp_path / "again")
    with pytest.raises(InputError, match="two copies"):
        read_timit(tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="give the folder with TIMIT's TRAIN and TEST"):
        read_timit(tmp_path / "empty")
