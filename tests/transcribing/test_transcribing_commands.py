import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import soundfile

import asrcrf
from asrcrf.data.ctm import Token
from asrcrf.data.textgrid import read_textgrid, write_textgrid
from tests.tone_speech import RATE, SPELLINGS, speak


def labels(path, tier=0):
    return [one.label for one in read_textgrid(Path(path)).tiers[tier].intervals if one.label]


def test_a_bad_file_in_a_batch_is_named_and_the_rest_are_transcribed(command, record):
    Path("bad.wav").write_text("not audio")
    Path("empty").mkdir()
    files = record("x y/a b.wav", "BAD BE"), "bad.wav", "empty", record("запись.flac", "")
    status, out, err = command("transcribe", *files, "--jobs=2")
    assert (status, out) == (1, "a_b BAD BE\nзапись\n")
    assert [line.split()[2] for line in err.splitlines()] == ["empty", "bad.wav"]


def test_every_format_tells_the_same(command, record, model):
    audio = record("one.wav", "CAB ACE BE")
    heard = model.annotate(audio)
    written = json.loads(command("transcribe", audio, "--format=json").out)
    assert [tuple(word.values()) for word in written["words"]] == list(heard.words)
    assert (written["id"], written["text"]) == ("one", "CAB ACE BE")

    ctm = command("transcribe", audio, "--format=ctm", "--tier=phones").out
    rows = [line.split() for line in ctm.splitlines()]
    assert [row[4] for row in rows] == [phone.label for phone in heard.phones]
    for row, following in pairwise(rows):
        assert round(float(row[2]) + float(row[3]), 6) == float(following[2])

    Path("grid").write_text(command("transcribe", audio, "--format=textgrid").out)
    grid = read_textgrid(Path("grid"))
    assert [tier.name for tier in grid.tiers] == ["words", "phones", "confidence"]
    assert [(one.label, one.start) for one in grid.tiers[1].intervals] == [
        phone[:2] for phone in heard.phones
    ]
    assert command("transcribe", audio, "--tier=manner").status == 2
    assert command("transcribe", audio, audio, "--format=textgrid").status == 2


def test_files_with_one_stem_keep_apart(command, record):
    files = {"in/a/x.wav": "BAD", "in/b/x.wav": "CAB", "in/b/x.flac": "ACE", "in/y.z.wav": "BE"}
    for name, text in files.items():
        record(name, text)
    assert command("transcribe", *files).out == "a_x BAD\nb_x CAB\nb_x-2 ACE\ny.z BE\n"
    for out, inputs in (("flat", files), ("tree", ["in"])):
        assert command("transcribe", *inputs, "--out", out).status == 0
        written = [path.read_text().strip() for path in Path(out).rglob("*.txt")]
        assert sorted(written) == sorted(files.values())
    assert Path("tree/a/x.txt").is_file()


def test_a_folder_is_paired_with_each_kind_of_transcript(command, record, model):
    record("in/a.wav", "BAD BE").with_suffix(".txt").write_text("\ufeffBad,\r\n\r\n\tbe!\r\n")
    record("in/deep/b.wav", "CAB", ".LAB")
    grid = record("in/c.wav", "ACE ED'D").with_suffix(".TextGrid")
    write_textgrid(grid, {"notes": [], "Ann": [Token(0, 1, "Ace, ed’d.")]}, 1)
    record("in/d.wav", "BE").with_suffix(".txt").write_text("cabb be")
    record("in/e.wav", "BE")
    status, out, err = command("align", "in", "--format=text")
    assert (status, out) == (1, "a BAD BE\nc ACE ED'D\nb CAB\n")
    assert "cabb (in in/d.txt); did you mean CAB?" in err
    assert "in/e.wav has no transcript" in err
    assert asrcrf.align_all(model, "in")["b"].text == asrcrf.annotate_all(model, "in")["b"].text

    command("transcribe", "in", "--out=texts")
    assert command("align", "in", "texts", "--format=text") == command("transcribe", "in")


def test_one_of_several_tiers_must_be_named(command, record):
    audio = record("a.wav", "BAD")
    write_textgrid("a.TextGrid", {"A": [Token(0, 1, "cab")], "B": [Token(0, 1, "bad")]}, 1)
    assert "--text-tier" in command("align", audio).err
    assert command("align", audio, "--text-tier=B").out.split()[4] == "BAD"


def test_only_our_own_unchanged_output_is_replaced(command, record):
    mine = record("in/a.wav", "BAD").with_suffix(".TextGrid")
    write_textgrid(mine, {"words": [Token(0, 1, "bad")]}, 1)
    record("in/b.wav", "CAB", ".txt")
    before, arguments = mine.read_bytes(), ("align", "in", "--format=textgrid", "--out")
    for _ in range(2):
        status, _, err = command(*arguments, "in")
        assert (status, mine.read_bytes(), labels("in/b.TextGrid")) == (1, before, ["CAB"])
        assert (err.count("error"), str(mine) in err) == (1, True)

    assert command(*arguments, "out").status == command(*arguments, "out").status == 0
    edited = Path("out/a.TextGrid").read_text().replace("BAD", "corrected")
    Path("out/a.TextGrid").write_text(edited)
    Path("out/b.TextGrid").unlink()
    Path("out/b.TextGrid").symlink_to("../elsewhere")
    assert command(*arguments, "out").err.count("error") == 2
    assert (Path("out/a.TextGrid").read_text(), Path("elsewhere").exists()) == (edited, False)


def test_a_data_directory_is_joined_by_id_and_odd_text_stays_text(command, record, tmp_path):
    word, key = '<script>"../x', "../../<script>'"
    audio = record("data/long.wav", "BAD")
    Path("data/wav.scp").write_text(f"long {audio}\n")
    Path("data/segments").write_text(f"{key} long 0 -1\nfar long 0 99\nover long 0 0.9\n")
    Path("data/text").write_text(f"over\tbad\r\nfar\r\n{key} {word}\r\n")
    Path("more").write_text(f"{word} b a d\n")
    status, _, err = command("align", "data", "--lexicon=more", "--format=textgrid", "--out=a/b")
    assert (status, err.count("error"), "utterance far" in err) == (1, 1, True)
    assert "over is clipped" in err
    grids = sorted(tmp_path.parent.rglob("*script*.TextGrid"))
    assert [(path.parent, labels(path)) for path in grids] == [(tmp_path / "a/b", [word])]
    assert labels("a/b/over.TextGrid") == ["BAD"]


def test_left_out_words_make_the_status_1(command):
    speech = speak(100)
    soundfile.write("long.wav", speech.samples, RATE)
    Path("long.txt").write_text(" ".join(["long", *speech.words, *["BE"] * 99]))
    status, out, err = command("align", "long.wav", "long.txt")
    assert (status, "are left out" in err) == (1, True)
    assert 90 < len(out.splitlines()) <= 100


def test_a_model_with_new_words_is_saved_once(command, saved):
    soundfile.write("a.wav", speak(["NEW", "BAD"], 0, {**SPELLINGS, "NEW": "ebcb"}).samples, RATE)
    Path("more").write_text("NEW e b c b\n")
    assert command("transcribe", "--lexicon=more", "--save=new") == (0, "", "")
    assert command("transcribe", "a.wav", model="new").out == "a NEW BAD\n"
    assert "did not write" in command("transcribe", "--lexicon=more", "--save", saved).err
    assert command("transcribe").status == 2


def test_a_second_run_imports_nothing_slow(record, saved, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "asrcrf", "transcribe", saved]
    command += [tmp_path / record("a.wav", "BAD")]
    for _ in range(2):
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "BAD" in done.stdout
    assert not {"torch", "scipy.linalg", "kaldifst"} & set(done.stderr.split())


def test_a_name_that_looks_like_a_command_is_only_a_name(command, record):
    record("|touch ran #.wav", "BAD")
    assert command("transcribe", ".", "--out=.").status == 0
    assert (Path("|touch ran #.txt").read_text(), Path("ran").exists()) == ("BAD\n", False)


def test_a_name_too_long_for_a_file_stops_no_other(command, record):
    record(f"in/{'a' * 250}.wav", "BAD"), record("in/b.wav", "CAB"), Path("out").mkdir()
    status, _, err = command("transcribe", "in", "c" * 300, "--format=textgrid", "--out=out")
    assert (status, err.count("too long"), labels("out/b.TextGrid")) == (1, 2, ["CAB"])


def test_what_a_folder_holds_in_vain_is_listed_unless_it_is_hidden(command, record):
    record("in/a.wav", "", ".txt"), record("in/.Trash/old.wav", "BAD", ".txt")
    for name in ("a.m4a", "memo.M4A", "lost.lab"):
        Path("in", name).touch()
    status, out, err = command("align", "in", "--format=text")
    assert (status, out, "memo.M4A" in err, "lost.lab" in err) == (0, "a\n", True, True)
    assert not any(part in err for part in ("a.m4a", "old.", "two times"))


def test_a_named_tier_is_preferred_to_a_text_file(command, record):
    audio = record("a.wav", "BAD")
    Path("a.txt").write_text("cab")
    write_textgrid("a.TextGrid", {"B": [Token(0, 1, "bad")]}, 1)
    assert command("align", audio, "--text-tier=B", "--format=text").out == "a BAD\n"


def test_bad_lines_of_a_data_directory_stop_no_other_and_a_command_runs_once(command, record):
    record("d/r.wav", "BAD")
    Path("d/wav.scp").write_text("r echo >> runs; cat d/r.wav |\n")
    Path("d/segments").write_text("a r 0 -1\nb r 0.5 0.2\nc r 0 -1\n")
    Path("d/text").write_text("a bad\nb bad\nc bad\nstray be\n")
    for name in ("transcribe", "align"):
        status, out, err = command(name, "d", "--format=text", "--allow-commands", "--jobs=1")
        assert (status, out, "line 2" in err, "stray" in err) == (1, "a BAD\nc BAD\n", True, True)
    assert Path("runs").read_text() == "\n\n"
