import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from asrcrf.data.archives import read_entries
from asrcrf.data.matrices import read_matrix

FEATS = "a [\n 1 5\n 3 5 ]\nb [\n 8 5 ]\nc [\n 0 2\n 4 4 ]\n"


def table(rspecifier):
    return dict(read_entries(rspecifier, read_matrix))


def assert_close(ours, theirs, tolerance):
    assert list(ours) == list(theirs)
    for key in theirs:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-6, atol=tolerance)


@pytest.fixture(autouse=True)
def files(tmp_path):
    contents = {
        "feats": FEATS,
        "spk2utt": "s a b\nt c\n",
        "utt2spk": "a s\nb s\nc t\n",
        "text": "a x y\nb y\n",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)


def test_statistics_are_summed_applied_and_undone(asrcrf):
    asrcrf("compute-cmvn-stats", "--spk2utt=ark:spk2utt", "ark:feats", "ark,scp:c.ark,c.scp")
    assert table("scp:c.scp")["s"].tolist() == [[12, 15, 3], [74, 75, 0]]
    options = ["--utt2spk=ark:utt2spk", "--norm-vars", "scp:c.scp"]
    asrcrf("apply-cmvn", *options, "ark:feats", "ark:normal")
    assert table("ark:normal")["c"].tolist() == [[-1, -1], [1, 1]]
    assert table("ark:normal")["b"][0] == pytest.approx([4 / (26 / 3) ** 0.5, 0])
    asrcrf("apply-cmvn", "--reverse", *options, "ark:normal", "ark:back")
    assert_close(table("ark:back"), table("ark:feats"), 1e-6)
    asrcrf("apply-cmvn", "--skip-dims=1", *options, "ark:feats", "ark:half")
    assert table("ark:half")["c"].tolist() == [[-1, 2], [1, 4]]


@pytest.mark.parametrize(
    ("summing", "applying", "stats", "result"),
    [
        ([], [], "cmvn-utt", "mfcc-cmn-utt"),
        ([], ["--norm-vars=true"], "cmvn-utt", "mfcc-cmvn-utt"),
        (
            ["spk2utt"],
            ["--norm-vars=true", "--utt2spk=ark:{}/utt2spk"],
            "cmvn-spk",
            "mfcc-cmvn-spk",
        ),
    ],
)
def test_cmvn_equals_kaldis(asrcrf, shared, summing, applying, stats, result):
    folder, feats = shared("kaldi/fixtures/feats"), f"ark:{shared('kaldi/fixtures/io/mfcc.ark')}"
    asrcrf("compute-cmvn-stats", *(f"--{x}=ark:{folder / x}" for x in summing), feats, "ark:stats")
    asrcrf("apply-cmvn", *(x.format(folder) for x in applying), "ark:stats", feats, "ark:out")
    assert_close(table("ark:stats"), table(f"ark:{folder / stats}.txt"), 1e-3)
    assert_close(table("ark:out"), table(f"ark:{folder / result}.txt"), 1e-4)


def test_lengths_and_dimension_are_printed_or_written(asrcrf):
    assert asrcrf("feat-to-dim", "ark:feats").out == "2\n"
    assert asrcrf("feat-to-dim", "ark:feats", "-").out == "2\n"
    asrcrf("feat-to-len", "ark:feats", "--jobs", "1", "ark,t:| gzip > lengths.gz")
    assert gzip.decompress(Path("lengths.gz").read_bytes()) == b"a 2\nb 1\nc 2\n"


def test_any_file_may_come_from_a_command_and_go_to_one(asrcrf):
    asrcrf("estimate-lm", "ark:sort text |", "| gzip > lm.gz")
    piped = asrcrf("perplexity", "gunzip -c lm.gz |", "cat text |").out
    assert piped == asrcrf("perplexity", "lm.gz", "text").out and "3 words" in piped


def test_the_log_and_the_command_are_shown_on_request(asrcrf):
    assert asrcrf("estimate-lm", "--print-args=false", "text", "lm").err == ""
    said = asrcrf("estimate-lm", "--verbose=1", "--print-args", "text", "my lm").err
    assert "text 'my lm'\n" in said and "n-grams of each order" in said


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("score ark:- -", 2, "ref and hyp cannot both be standard input"),
        ("score text text spk2utt", 2, "use ark,t:spk2utt"),
        ("score scp:text text", 2, "write ark:FILE"),
        ("feat-to-len ark:feats ark,scp:a,b", 2, "write ark,t:FILE"),
        ("estimate-lm text ark:lm", 2, "give a plain path"),
        ("perplexity ark:lm text", 2, "give a plain path"),
        ("estimate-lm --print-args=maybe text lm", 2, "--print-args"),
        ("score text false|", 1, "failed with status 1"),
        ("perplexity echo| text", 1, "'echo|'"),
        ("apply-cmvn ark:feats ark:feats ark:out", 1, "holds no CMVN statistics"),
        ("compute-cmvn-stats --spk2utt=ark:text ark:feats ark:out", 1, "remove these"),
    ],
)
def test_mistakes_are_named_and_write_nothing(asrcrf, arguments, status, message):
    assert message in asrcrf(*arguments.split(), status=status).err
    assert len(list(Path().iterdir())) == 4 and Path("spk2utt").read_text() == "s a b\nt c\n"


def test_statistics_by_speaker_need_the_speakers(asrcrf):
    asrcrf("compute-cmvn-stats", "--spk2utt=spk2utt", "ark:feats", "stats")
    assert "give the utt2spk" in asrcrf("apply-cmvn", "stats", "ark:feats", "ark:-", status=1).err


def test_commands_on_tables_start_without_numba(shell):
    said = shell(
        "export PYTHONPROFILEIMPORTTIME=1; asrcrf compute-cmvn-stats ark:feats ark:- |"
        "asrcrf apply-cmvn ark:- ark:feats ark:- | asrcrf copy-feats ark:- ark,t:-"
    )
    assert "-2 -1" in said.out and "numpy" in said.err
    assert "numba" not in said.err and "scipy" not in said.err


@pytest.mark.skipif(not shutil.which("apply-cmvn"), reason="needs Kaldi's programs on PATH")
def test_our_commands_and_kaldis_take_turns_in_one_pipe(shell, tmp_path):
    steps = [
        "{} compute-cmvn-stats --spk2utt=ark:spk2utt ark:feats ark:-",
        "{} apply-cmvn --norm-vars=true --utt2spk=ark:utt2spk ark:- ark:feats ark:-",
        "{} add-deltas ark,s,cs:- ark,t:-",
        "{} splice-feats --left-context=1 --right-context=0 ark:- ark:-",
    ]
    for name, turns in {"kaldi": "    ", "odd": "a a ", "even": " a a"}.items():
        pipe = (
            step.format("asrcrf" * (turn == "a")) for step, turn in zip(steps, turns, strict=True)
        )
        shell(f"{' | '.join(pipe)} > {name}")
        assert_close(table(f"ark:{tmp_path / name}"), table(f"ark:{tmp_path / 'kaldi'}"), 1e-5)
    lengths = "asrcrf feat-to-len ark:feats ark:- | copy-int-vector ark:- ark,t:-"
    assert shell(lengths).out.split() == ["a", "2", "b", "1", "c", "2"]
