"""The commands on lattices small enough to check by eye."""

from pathlib import Path

import pytest

from asrcrf.data.lattice_sources import read_lattices

ARPA = "\\data\\\nngram 1=3\n\\1-grams:\n-99 <s>\n-0.3 </s>\n-0.3 yes\n\\end\\\n"

# Phones 1 to 3 are a silence and a word's first and last phone. Each has one state, with a
# self-loop (ids 1, 3, 5) and a way out (2, 4, 6).
MODEL = """<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 2 3 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology> <Tuples> 3 1 0 0 1 2 0 2 3 3 0 4 5 </Tuples>
<LogProbs> [ 0 -1 -1 -1 -1 -1 -1 ] </LogProbs> </TransitionModel>"""
ALIGN = "lattice-align-words", "--model=final.mdl", "--word-boundary=word_boundary.int"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("<eps> 0\nyes 1\nno 2\n")
    Path("lm.arpa").write_text(ARPA)
    Path("final.mdl").write_text(MODEL)
    Path("word_boundary.int").write_text("1 nonword\n2 begin\n3 end\n")
    Path("two").write_text("u\n0 1 1 1,10,4_6\n0 1 2 4,1,4_6\n1\n\n")


def test_the_acoustic_scale_and_final_costs_choose_the_winner(command):
    assert command("lattice-best-path", "--words", "words.txt", "ark:two") == ["u no"]
    assert command("lattice-best-path", "--acoustic-scale=0.1", "ark:two") == ["u 1"]
    assert command("lattice-best-path", "--acoustic-scale=0.1", "--lm-scale=0", "two") == ["u 2"]
    Path("ends").write_text("u\n0 1 1 1,0,\n0 2 2 2,0,\n1 0,5,7\n2\n\n")
    assert command("lattice-best-path", "ends") == ["u 2"]
    command("lattice-scale", "--inv-acoustic-scale=10", "two", "ark:scaled")
    assert command("lattice-best-path", "scaled") == ["u 1"]


@pytest.mark.parametrize("ref", ["u yes\nlost no\n", "u <s> YES </s>\nlost <s> NO </s>\n"])
def test_tuning_lists_the_best_setting_first(command, ref):
    Path("ref").write_text(ref)
    grid = "--inv-acoustic-scales=1,10", "--word-ins-penalties=0"
    assert command("lattice-tune", *grid, "--words=words.txt", "two", "ref") == [
        "50.00% [ 1 / 2 ] --inv-acoustic-scale=10 --word-ins-penalty=0",
        "100.00% [ 2 / 2 ] --inv-acoustic-scale=1 --word-ins-penalty=0",
    ]
    assert "--words" in command("lattice-tune", "two", "ref", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["lattice-copy"],
        ["lattice-copy", "--write-compact=false"],
        ["lattice-prune"],
        ["lattice-1best"],
        ["lattice-lmrescore"],
        ALIGN,
    ],
)
def test_empty_lattices_are_reported_and_give_empty_output(command, arguments):
    Path("empty").write_text("none\n\nno-end\n0 1 1 0,0,4_6\n\n")
    lm = ["lm.arpa"] if "lattice-lmrescore" in arguments else []
    command(*arguments, "empty", *lm, "ark:out")
    for decoding in ("lattice-best-path", "lattice-mbr-decode"):
        assert command(decoding, "out") == ["none", "no-end"]
        assert "2 of 2 lattices have no path" in command.messages


def test_an_lm_is_never_counted_twice_and_unknown_words_survive(command):
    rescoring = "lattice-lmrescore", "--words=words.txt", "two", "lm.arpa", "out"
    assert "count twice" in command(*rescoring, status=1)
    assert not Path("out").exists()
    command(*rescoring, "--old-lm=lm.arpa")
    assert read_lattices("out").arc_graph.tolist() == [1, 4]
    command(*rescoring, "--graph-costs=replace", "--unknown-log10=-2")
    assert "1 arcs (50.00%)" in command.messages
    assert read_lattices("out").arc_graph == pytest.approx([0.6908, 4.6052], abs=1e-4)
    assert command("lattice-best-path", "out") == ["u no"]


def test_a_wrong_table_or_frame_shift_is_named(command):
    Path("short.txt").write_text("<eps> 0\nyes 1\n")
    assert "word 2, which short.txt" in command(
        "lattice-depth", "--words=short.txt", "two", status=1
    )
    Path("slow").write_text(f"u\n0 1 1 0,0,{'_'.join('4' * 100)}\n1\n\n")
    Path("utt2dur").write_text("u 3.02\n")
    timing = "nbest-to-ctm", "--utt2dur=utt2dur", "slow", "-"
    assert "seems to be 0.03" in command(*timing, status=1)
    assert command(*timing, "--frame-shift=0.03") == ["u 1 0.000 3.000 1"]


@pytest.mark.parametrize(
    ("reorder", "pieces"),
    [("true", ("2_1", "1_4_3_6_5_4", "6_2")), ("false", ("1_1", "2_3_4_5_6_4", "6_2"))],
)
def test_times_need_alignment_which_needs_the_right_model(command, reorder, pieces):
    lattice = "u\n0 1 1 1,2,{}\n1 2 2 3,4,{}\n2 5,6,{}\n\n".format(*pieces)
    Path("raw").write_text(lattice)
    if reorder == "true":
        assert "lattice-align-words" in command("nbest-to-ctm", "raw", "-", status=1)
    command(*ALIGN, f"--reorder={reorder}", "raw", "aligned")
    assert command("nbest-to-ctm", "aligned", "-") == ["u 1 0.030 0.040 1", "u 1 0.070 0.020 2"]
    assert read_lattices("aligned").arc_acoustic.sum() == 12
    wrong_order = f"--reorder={'false' if reorder == 'true' else 'true'}"
    assert "do not form words" in command(*ALIGN, wrong_order, "raw", "out", status=1)
    Path("other").write_text("u\n0 1 1 0,0,77\n1\n\n")
    assert "transition id 77" in command(*ALIGN, "other", "out", status=1)


def test_a_lattice_that_stops_inside_a_word_or_has_no_arcs_is_aligned(command):
    Path("raw").write_text("cut\n0 1 1 1,2,4_6_4_3\n1 2 2 0,0,\n2\n\nnone\n0 1,1,\n\n")
    command(*ALIGN, "raw", "aligned")
    assert "stop inside a word" in command.messages
    assert command("lattice-best-path", "aligned") == ["cut 1 2", "none"]
    assert read_lattices("aligned").arc_frames.tolist() == [2, 2]


def test_placeholder_ids_or_the_users_word_pass_for_aligned(command):
    wanted = ["u 1 0.000 0.020 1", "u 1 0.020 0.010 2"]
    Path("filled").write_text("u\n0 1 1 0,0,1_1\n1 2 2 0,0,1\n2\n\n")
    assert command("nbest-to-ctm", "filled", "-") == wanted
    Path("suspect").write_text("u\n0 1 1 0,0,2_1\n1 2 2 0,0,1\n2\n\n")
    assert "middle of an HMM state" in command("nbest-to-ctm", "suspect", "-", status=1)
    assert command("nbest-to-ctm", "--word-aligned", "suspect", "-") == wanted


@pytest.mark.parametrize("hypotheses", ["u-1 2 1\nu-2 1\nu-3\n", "u-1 no yes\nu-2 yes\nu-3\n"])
def test_an_nbest_list_is_a_lattice(command, hypotheses):
    Path("nbest").write_text(hypotheses)
    Path("costs").write_text("u-1 3\nu-2 2\nu-3 4\n")
    command("nbest-to-lattice", "--acoustic-costs=costs", "nbest", "out")
    decoding = "lattice-best-path", "--words=words.txt", "out"
    assert command(*decoding) == ["u yes"]
    assert command(*decoding, "--word-ins-penalty=-2") == ["u no yes"]
    assert command(*decoding, "--word-ins-penalty=3") == ["u"]


def test_a_lattice_that_stops_inside_a_word_keeps_its_words(command):
    Path("partial").write_text("u\n0 1 1 0,0,4_6_4\n1 2 2 0,0,3\n2\n\n")
    command(*ALIGN, "partial", "out")
    assert "stop inside a word" in command.messages
    assert command("lattice-best-path", "out") == ["u 1 2"]


@pytest.mark.parametrize(
    "model", [MODEL[:200], MODEL.replace("<Tuples> 3", "<Tuples> 2000000000"), ARPA]
)
def test_a_damaged_model_is_named(command, model):
    Path("final.mdl").write_text(model)
    assert "final.mdl, at byte" in command(*ALIGN, "two", "out", status=1)


def test_a_decode_folder_must_have_all_its_jobs(command):
    Path("decode").mkdir()
    command("lattice-copy", "two", "ark:decode/lat.1.gz")
    Path("decode/num_jobs").write_text("2\n")
    assert "num_jobs is 2" in command("lattice-best-path", "decode", status=1)


def test_words_stay_text_in_a_drawing_and_ids_stay_in_the_folder(command):
    Path("odd.txt").write_text('say"\\N 1\n&lt;b 2\n')
    drawing = "\n".join(command("lattice-draw", "--words=odd.txt", "two"))
    assert 'label="say\\"\\\\N 0.00"' in drawing and 'label="&amp;lt;b 1.00"' in drawing
    Path("climbing").write_text("../u\n0\n\n")
    assert "cannot name a file" in command("lattice-to-slf", "climbing", "slf", status=1)
