import json
from pathlib import Path

import pytest

from asrcrf.data.htk.labels import Label, as_ctm, as_transcripts, at_level, read_labels

MLF = r"""#!MLF!#
"*/one.rec"
0 100000 sil -5.5
100000 300000 n -1.25e2 NO -200.0
300000 450000 ow -75.0
.
"/data/spk/two.lab"
0 100000 \'em -1.0 caf\303\251
100000 200000 "7"
///
0 200000 rival
.
"*/none.lab"
.
"""


def test_public_label_files_give_their_stated_contents(shared):
    def read(name):
        return read_labels(shared(f"formats/htk-labels/{name}"))

    apple, pears = Label(("apple",), 0, 500000), Label(("pears",), 500000, 2050000)
    assert read("simple.lab") == {"simple": [apple, pears]}
    assert len(read("simple-2-level.lab")["simple-2-level"]) == 10
    assert at_level(read("simple-2-level.lab"), 2)["simple-2-level"][0] == apple
    assert as_transcripts(at_level(read("example-3-level.lab"), 3))["example-3-level"][0] == "0"
    assert as_ctm(read("recout.mlf"))["test1"][0][:3] == (0.09, 0.69, "NO")
    assert as_transcripts(read("testwords.mlf"))["test1"] == ("NO", "THATS", "ALL")
    names = ["recout", "testwords", "wintri", "numeric-labels", "numeric-labels-timed"]
    assert [len(read(f"{name}.mlf")) for name in names] == [30, 30, 200, 53, 53]
    for name in names[-2:]:
        assert as_transcripts(read(f"{name}.mlf"))["01"][:3] == ("BS", "507", "612")


@pytest.mark.parametrize(
    "saved", [MLF, "\ufeff" + MLF.replace("\n", "\r\n\r\n").replace(" ", "\t")]
)
def test_an_mlf_gives_transcripts_and_time_marks_at_each_level(asrcrf, saved):
    Path("a.mlf").write_bytes(saved.encode())
    outcome = asrcrf("htk-to-text", "a.mlf", "ark,t:-")
    assert outcome.out == "one sil n ow\ntwo 'em 7\nnone\n" and "alternatives" in outcome.err
    words = asrcrf("htk-to-ctm", "--level=2", "--id-parts=2", "a.mlf", "-").out
    assert words == "one 1 0.010 0.035 NO\nspk-two 1 0.000 0.020 café\n"


def test_labels_are_written_as_htk_reads_them(asrcrf):
    Path("text").write_text("a 'EM 7 . café a\\b\nb\n")
    written = '#!MLF!#\n"*/a.lab"\n\\\'EM\n"7"\n"."\ncafé\na\\\\b\n.\n"*/b.lab"\n.\n'
    assert asrcrf("text-to-htk", "text", "-").out == written
    for options in ([], ["--mlf=false"]):
        asrcrf("text-to-htk", *options, "text", f"labels{len(options)}")
        assert asrcrf("htk-to-text", f"labels{len(options)}", "-").out == Path("text").read_text()


def test_neighbouring_time_marks_share_their_edge(asrcrf):
    Path("ctm").write_text("u 1 0.1 0.2 a\nu 1 0.3 0.57 b\n")
    asrcrf("ctm-to-htk", "--mlf=false", "--output-ext=rec", "ctm", "labels")
    assert Path("labels/u.rec").read_text() == "1000000 3000000 a\n3000000 8700000 b\n"


def test_an_mlf_serves_wherever_transcripts_do(asrcrf):
    Path("ref").write_text("one sil n o\ntwo 'em 7\nnone\n")
    Path("hyp.mlf").write_text(MLF)
    score = json.loads(asrcrf("score", "--json", "ref", "hyp.mlf").out)
    assert (score["errors"], score["tokens"]) == (1, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"*/a.lab"\nx\n.', "starts with the line #!MLF!#"),
        ('#!MLF!#\n"*/a.lab"\nx', "line 2: the labels of */a.lab do not end"),
        ('#!MLF!#\n"*/a.lab"\nx\n"*/b.lab"\ny\n.', "line 2: the labels of */a.lab do not end"),
        ("#!MLF!#\nx\n.", "line 2: expected a file name in quotes"),
        ('#!MLF!#\n"*" -> "labels"', "give that folder"),
        ('#!MLF!#\n"*/a*.lab"\n.', "names no one utterance"),
        ('#!MLF!#\n"*/a.lab"\n.\n"*/a.rec"\n.', "both get the id a"),
        ('#!MLF!#\n"a.lab"\n20 10 x\n.', "line 3: expected `[START END] LABEL`"),
        ('#!MLF!#\n"a.lab"\n10 20\n.', "line 3: two times lack their label"),
        ('#!MLF!#\n"a.lab"\n0.0 0.25 x\n.', "line 3: times are whole numbers of 100 ns"),
        ('#!MLF!#\n"a.lab"\n0 1 caf\\351\n.', "line 3: the bytes of"),
        ('#!MLF!#\n"a.lab"\nx\n.', "x in a lacks its times"),
    ],
)
def test_a_damaged_mlf_is_refused_by_line(asrcrf, text, message):
    Path("a.mlf").write_text(text)
    assert message in asrcrf("htk-to-ctm", "a.mlf", "out", status=1).err
