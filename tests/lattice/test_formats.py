"""Lattice files: round trips, dialects, and bad input."""

import gzip
import json
import math
import shutil
import struct
import subprocess

import numpy as np
import pytest

from asrcrf.data.ctm import Token, read_ctm, write_ctm
from asrcrf.data.kaldi_lattice import write_kaldi_lattices
from asrcrf.data.lattice_sources import Reading, read_lattices
from asrcrf.data.lattice_store import write_lattice_store
from asrcrf.data.lattice_words import write_symbols
from asrcrf.data.slf import read_slf
from asrcrf.errors import InputError
from asrcrf.search.lattice.best import best_paths, path_tokens


@pytest.fixture
def named(lattices, tmp_path):
    write_symbols(tmp_path / "words.txt", lattices.words)
    return Reading(words=tmp_path / "words.txt")


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ark:{0}/a", "{0}/a"),
        ("ark,t:{0}/a", "ark:{0}/a"),
        ("ark:{0}/lat.1.gz", "{0}"),
        ("ark,scp:{0}/a,{0}/b", "scp:{0}/b"),
        ("ark,t,scp:{0}/a,{0}/b", "scp:{0}/b"),
    ],
)
def test_kaldi_round_trips(lattices, named, tmp_path, assert_same_paths, written, read, compact):
    write_kaldi_lattices(written.format(tmp_path), [lattices], compact)
    assert_same_paths(read_lattices(read.format(tmp_path), named), lattices)


@pytest.mark.skipif(not shutil.which("lattice-copy"), reason="needs Kaldi's programs on PATH")
@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_kaldi_reads_what_we_write(lattices, named, tmp_path, assert_same_paths, form, compact):
    write_kaldi_lattices(f"{form}:{tmp_path}/ours", [lattices], compact)
    subprocess.run(["lattice-copy", "ark:ours", f"{form}:theirs"], cwd=tmp_path, check=True)
    assert_same_paths(read_lattices(tmp_path / "theirs", named), lattices)


def test_small_blocks_and_shards_change_nothing(
    lattices, named, tmp_path, assert_same_paths, monkeypatch, command
):
    monkeypatch.setattr("asrcrf.data.kaldi_lattice._BLOCK_BYTES", 7)
    monkeypatch.setattr("asrcrf.data.kaldi_lattice._MAX_KEY_BYTES", 4)
    monkeypatch.setattr("asrcrf.data.kaldi_lattice.SHARD_ARCS", 20)
    write_kaldi_lattices(f"ark:{tmp_path}/a", [lattices.select(range(60))])
    write_kaldi_lattices(f"ark,t:{tmp_path}/b", [lattices.select(range(60, 120))], compact=False)
    (tmp_path / "both").write_bytes((tmp_path / "a").read_bytes() + (tmp_path / "b").read_bytes())
    command("lattice-copy", f"--words={named.words}", tmp_path / "both", tmp_path / "stored")
    assert_same_paths(read_lattices(tmp_path / "stored"), lattices)


def test_the_stored_form_is_mapped_versioned_and_checked(lattices, tmp_path, assert_same_paths):
    write_lattice_store(tmp_path, lattices.shards())
    stored = read_lattices(tmp_path)
    assert_same_paths(stored, lattices)
    assert stored.word_aligned is True and not stored.transitions.flags.owndata
    del stored
    (tmp_path / "arc_target.bin").write_bytes(b"\x7f" * 4 * len(lattices.arc_word))
    with pytest.raises(InputError, match="damaged"):
        read_lattices(tmp_path)
    index = json.loads((tmp_path / "lattices.json").read_text())
    (tmp_path / "lattices.json").write_text(json.dumps(index | {"version": 99}))
    with pytest.raises(InputError, match="version 99"):
        read_lattices(tmp_path)


def test_slf_round_trip_and_on_to_kaldi(lattices, tmp_path, command, assert_same_paths):
    write_lattice_store(tmp_path / "stored", [lattices])
    command("lattice-to-slf", tmp_path / "stored", tmp_path / "slf")
    assert_same_paths(read_lattices(tmp_path / "slf"), lattices, ids=False)
    table, words = f"ark:{tmp_path}/a", tmp_path / "words"
    assert "--write-words" in command("lattice-copy", tmp_path / "slf", table, status=1)
    command("lattice-copy", f"--write-words={words}", tmp_path / "slf", table)
    copied = read_lattices(table, Reading(words=words))
    assert_same_paths(copied, lattices, ids=False)
    assert (copied.lengths == lattices.lengths).all()


@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_an_archive_cut_anywhere_is_refused_or_whole(lattices, tmp_path, form):
    one = lattices.select([np.diff(lattices.first_arc).argmax()])
    write_kaldi_lattices(f"{form}:{tmp_path}/a", [one])
    content = (tmp_path / "a").read_bytes()
    for size in range(1, len(content) - 1):
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(InputError, match="cut off"):
            read_lattices(tmp_path / "cut")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(content)[:-9])
    with pytest.raises(InputError, match="cut off"):
        read_lattices(tmp_path / "cut.gz")


def test_damaged_counts_and_targets_are_refused(lattices, tmp_path):
    one = lattices.select([np.diff(lattices.first_arc).argmax()])
    write_kaldi_lattices(f"ark:{tmp_path}/a", [one])
    content = (tmp_path / "a").read_bytes()
    body, refusals = content.index(b"44") + 42, []
    for place in range(body - 24, len(content), 4):
        for number in (2**31 - 1, -2):
            damaged = content[:place] + struct.pack("<i", number) + content[place + 4 :]
            (tmp_path / "b").write_bytes(damaged)
            try:
                read_lattices(tmp_path / "b")
            except InputError as error:
                refusals.append(str(error))
    for cause in ("claims a size", "a node that it lacks", "not finite", "the limit is"):
        assert any(cause in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("u\n0 1 1 0,0,\n1 0 2 0,0,\n1\n\n", "lattice u has a cycle"),
        ("u\n0 1 1 nan,0,\n1\n\n", "not finite"),
        ("u\n0 1 yes 0,0,\n1\n\n", "line 1 of the lattice"),
        ("u\n0\n\nu\n0\n\n", "u has two lattices"),
        ("u [ 1 2 ]\n", "not a lattice"),
        ("", "holds no lattices"),
        ("N=999999999999 L=0\nI=0\n", "claims 999999999999 nodes"),
        ("N=1 L=1\nI=0\nJ=0 S=0 E=7\n", "node 7"),
        ("N=1 L=1\nI=0\nJ=0 S=0\n", "line 3: the link has no E="),
        ("N=2 L=2\nI=0\nI=1\nJ=0 S=0 E=1\nJ=1 S=1 E=0\n", "has a cycle"),
        ("N=2 L=1\nI=0 t=2\nI=1 t=1\nJ=0 S=0 E=1\n", "ends before it starts"),
        ("base=1\nN=1 L=0\nI=0\n", "base=1"),
    ],
)
def test_bad_lattices_are_refused_by_name(tmp_path, command, content, cause):
    (tmp_path / "bad").write_text(content)
    message = command("lattice-best-path", tmp_path / "bad", status=1)
    assert cause in message and "bad" in message


LINKS = "J=0 S=2 E=1 a=-1\nJ=1 S=1 E=0 a=-2\n"


@pytest.mark.parametrize(
    ("content", "cost"),
    [
        ("N=3 L=2\nI=2 t=0\nI=1 t=.3 W=<sil>\nI=0 t=.5 W=it's\n" + LINKS, 3),
        ("N=3 L=2\nI=2 t=0 W=!SENT_START\nI=1 t=.3 W=it's\nI=0 t=.5 W=!SENT_END\n" + LINKS, 3),
        (
            "base=10\r\nNODES=2\tLINKS=1\nI=0 time=.3\nI=1 time=.5\n"
            'J=0 START=0 END=1 WORD="it\\047s" acoustic=-1 language=-2\n',
            3 * math.log(10),
        ),
        ("base=0\nN=2 L=1\nI=0 t=.3\nI=1 t=.5\nJ=0 S=0 E=1 W=it's l=0.5 r=0.5\n", math.log(4)),
    ],
)
def test_slf_dialects_agree(tmp_path, content, cost):
    (tmp_path / "u.slf").write_text(content)
    lattices = read_lattices(tmp_path / "u.slf")
    best = best_paths(lattices)
    assert path_tokens(lattices, best)[0] == (pytest.approx(Token(0.3, 0.2, "it's")),)
    assert -best.score[0] == pytest.approx(cost)


@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [
        ("words-on-arcs", 24, 39),
        ("sphinx4-words-on-nodes", 54, 96),
        ("grammar-digits", 9, 15),
        ("grammar-dial", 31, 62),
        ("weighted-loop", 9, 13),
    ],
)
def test_published_slf_files(shared, name, nodes, links):
    path = shared(f"formats/slf/{name}.slf")
    network = read_slf(path)
    assert (len(network.node_time), len(network.link_word)) == (nodes, links)
    if "words" in name:
        lattices = read_lattices(path)
        assert (len(lattices.node_time), len(lattices.arc_word)) == (nodes, links)
    else:
        with pytest.raises(InputError, match="word network"):
            read_lattices(path)


def test_published_slf_details(shared):
    path = shared("formats/slf/words-on-arcs.slf")
    assert read_slf(path).header["U"] == "utterance 123"
    lattices = read_lattices(path)
    but = lattices.arc_word.tolist().index(lattices.words.index("but"))
    assert (lattices.arc_acoustic[but], lattices.arc_graph[but]) == pytest.approx((965.47, 51.14))
    assert (lattices.arc_source == 0).sum() == 4
    with pytest.raises(InputError, match="not HTK SLF"):
        read_lattices(shared("formats/slf/not-slf-sphinx.lat"))


def test_ctm_round_trip_and_bad_lines(tmp_path):
    tokens = {"u": (Token(0.5, 0.25, "é", 0.125, "A"), Token(1, 0, "b"))}
    write_ctm(tmp_path / "a.ctm", {"u": tokens["u"][::-1]})
    assert dict(read_ctm(tmp_path / "a.ctm")) == tokens
    for line in ("u 1 0 -1 a", "u 1 nan 1 a", "u 0 1 a", "u 1 0 1 two words"):
        (tmp_path / "a.ctm").write_text(f";; note\n{line}\n")
        with pytest.raises(InputError, match="line 2"):
            read_ctm(tmp_path / "a.ctm")


def test_published_ctm_files(shared):
    (plain,) = read_ctm(shared("formats/ctm-stm/supervision.ctm")).values()
    (scored,) = read_ctm(shared("formats/ctm-stm/supervision_with_scores.ctm")).values()
    assert (plain[0].start, plain[-1].start + plain[-1].duration) == pytest.approx((0.1, 0.4))
    assert [token.confidence for token in scored] == [0.9, 0.8, 0.85, 0.7, 0.98]


def counts(command, ref, hyp):
    result = json.loads(command("score-ctm", "--json", f"--ref={ref}", f"--hyp={hyp}")[0])
    names = "utterances", "tokens", "substitutions", "deletions", "insertions"
    return [result[name] for name in names]


@pytest.mark.parametrize(
    ("ref", "hyp", "wanted"),
    [
        ("lvc_ref.stm", "lvc_hyp.ctm", [61, 1779, 540, 226, 171]),
        ("lvc_refe.stm", "lvc_hyp.ctm", [58, 1672, 503, 212, 165]),
    ],
)
def test_sclites_published_counts(shared, command, ref, hyp, wanted):
    folder = shared("formats/ctm-stm")
    assert counts(command, folder / ref, folder / hyp) == wanted


def test_a_ctm_reference_is_aligned_at_least_as_well_as_by_sclite(shared, command):
    """sclite cuts each channel into pieces first, and counts 255, 105 and 50 errors."""
    folder = shared("formats/ctm-stm")
    found = counts(command, folder / "tima_ref.ctm", folder / "tima_hyp.ctm")
    _, tokens, substituted, deleted, inserted = found
    assert (tokens, tokens - substituted - deleted) == (923, 563)
    assert 4 * substituted + 3 * (deleted + inserted) <= 4 * 255 + 3 * (105 + 50)


def test_alternatives_ignored_segments_and_gaps(command, tmp_path):
    ref, hyp = tmp_path / "ref.stm", tmp_path / "hyp.ctm"
    ref.write_text(
        "r a s 0 1 <O> { um / uh / @ } { i am / i'm } here\n"
        "r a s 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\nr a s 3 4 now\n"
    )
    words = {0.1: "I'M", 0.5: "HERE;tag", 1.5: "NOISE", 2.5: "SO", 3.5: "NOW"}
    hyp.write_text("".join(f"r A {start} 0.1 {word}\n" for start, word in words.items()))
    assert counts(command, ref, hyp) == [2, 3, 0, 0, 1]
    ref.write_text("r a s 0 1 { um / uh\n")
    assert "line 1" in command("score-ctm", f"--ref={ref}", f"--hyp={hyp}", status=1)
