"""The commands against what Kaldi and PocketSphinx made of the same lattices."""

import numpy as np
import pytest

from asrcrf.data.ctm import read_ctm
from asrcrf.data.lattice_sources import Reading, read_lattices
from asrcrf.data.lattice_timing import misalignment
from asrcrf.data.tables import read_lines, read_table
from asrcrf.data.transition_model import read_transition_model
from asrcrf.search.lattice.paths import forward_backward
from asrcrf.search.lattice.scales import Scales

SCALE = "--acoustic-scale=0.1"


@pytest.fixture
def lat(shared):
    return shared("kaldi/fixtures/lat")


@pytest.fixture
def model(shared):
    return shared("kaldi/fixtures/model")


def rows(path):
    return [" ".join(line.fields) for line in read_lines(path)]


@pytest.mark.parametrize(
    "name", ["clat.txt", "lat.ark", "lat.txt", "clat-aligned.ark", "lat-aligned.txt"]
)
def test_every_form_holds_the_same_paths(lat, name, assert_same_paths, command):
    assert_same_paths(read_lattices(lat / name), read_lattices(lat / "clat.ark"))
    # Words 58 and 61 tie. Kaldi takes one before alignment and the other after it, as we do.
    wanted = rows(lat / ("mbr-words.txt" if "aligned" in name else "best-words.txt"))
    assert command("lattice-best-path", SCALE, f"ark:{lat / name}") == wanted


def test_scp_scales_and_penalty(lat, command, monkeypatch):
    monkeypatch.chdir(lat.parent)
    options = "--inv-acoustic-scale=30", "--word-ins-penalty=2"
    found = command("lattice-best-path", *options, "scp:lat/clat.scp")
    assert found == rows(lat / "best-words-lmwt30-wip2.txt")


def test_nbest_lists(lat, command, tmp_path, assert_same_paths):
    command("lattice-to-nbest", SCALE, "--n=5", lat / "clat.ark", tmp_path / "nbest")
    assert_same_paths(read_lattices(tmp_path / "nbest"), read_lattices(lat / "nbest.txt"))
    costs = [f"--{kind}-costs={lat}/nbest-{kind}-cost.txt" for kind in ("graph", "acoustic")]
    command("nbest-to-lattice", *costs, lat / "nbest-words.txt", tmp_path / "joined")
    assert command("lattice-best-path", SCALE, tmp_path / "joined") == rows(lat / "best-words.txt")


def test_oracles(lat, model, command, tmp_path):
    assert command("lattice-oracle", lat / "clat.ark", model / "text.int") == rows(
        lat / "oracle-words.txt"
    )
    found = command("lattice-oracle", lat / "clat.ark", lat / "wrong-ref.int")
    (tmp_path / "hyp").write_text("\n".join(found))
    assert "[ 5 / 11," in command("score", lat / "wrong-ref.int", tmp_path / "hyp")[0]


def test_posteriors_and_depth(lat, command):
    lattices = read_lattices(lat / "clat.ark")
    totals = forward_backward(lattices.graph, *Scales(0.1).scores(lattices)).log_total
    np.testing.assert_allclose(totals, np.loadtxt(lat / "total-loglike.txt", usecols=1), rtol=1e-6)
    found = command("lattice-arc-post", SCALE, "--min-post=0", lat / "clat-aligned.ark")
    wanted = np.loadtxt(lat / "arc-post.txt", usecols=(1, 2, 3))
    np.testing.assert_allclose(np.loadtxt(found, usecols=(1, 2, 3)), wanted, atol=1e-4)
    assert command("lattice-depth", lat / "clat-aligned.ark") == rows(lat / "depth.txt")


def test_pruning(lat, command, tmp_path, assert_same_paths):
    command("lattice-prune", SCALE, "--beam=4", lat / "clat-aligned.ark", tmp_path / "out")
    assert_same_paths(read_lattices(tmp_path / "out"), read_lattices(lat / "pruned-aligned.txt"))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("best.ctm", ["nbest-to-ctm"]),
        ("conf-mbr.ctm", ["lattice-to-ctm-conf", "--confidence-digits=6"]),
        ("conf-map.ctm", ["lattice-to-ctm-conf", "--confidence-digits=6", "--decode-mbr=false"]),
    ],
)
def test_ctms(lat, command, tmp_path, name, arguments):
    command(*arguments, SCALE, lat / "clat-aligned.ark", tmp_path / "out.ctm")
    found, wanted = read_ctm(tmp_path / "out.ctm"), read_ctm(lat / name)
    assert list(found) == list(wanted)
    for key in wanted:
        assert list(found[key]) == [pytest.approx(token, abs=6e-4) for token in wanted[key]]


def test_minimum_risk(lat, command):
    assert command("lattice-mbr-decode", SCALE, lat / "clat-aligned.ark") == rows(
        lat / "mbr-words.txt"
    )
    found = command("lattice-to-sausages", SCALE, lat / "clat-aligned.ark")
    risks = np.loadtxt(lat / "mbr-risk.txt", usecols=1)
    np.testing.assert_allclose(np.loadtxt(found, usecols=1), risks, atol=1e-4)
    for ours, theirs in zip(found, read_table(lat / "mbr-sausage.txt").values(), strict=True):
        ours = ours.replace("<eps>", "0").split()[2:]
        numbers = [sorted(float(x) for x in side if x not in "[]") for side in (ours, theirs)]
        np.testing.assert_allclose(*numbers, atol=1e-4)


def test_exact_rescoring(lat, model, command, tmp_path, assert_same_paths):
    options = "--graph-costs=keep", f"--words={model}/words.txt"
    out = f"ark:{tmp_path}/out"
    command("lattice-lmrescore", *options, lat / "clat-nolm.ark", lat / "bigram.arpa", out)
    assert_same_paths(read_lattices(out), read_lattices(lat / "rescored-exact.txt"))


@pytest.mark.parametrize("name", ["final.mdl", "final.mdl.txt"])
def test_transition_ids_give_kaldis_phones_and_pdfs(model, name):
    ids = read_transition_model(model / name).transition_ids
    alignments, pdfs, phones = (
        np.concatenate(list(read_table(model.parent / "ali" / table).values())).astype(int)
        for table in ("ali.txt", "pdf.txt", "phones-per-frame.txt")
    )
    assert (ids.pdf[alignments] == pdfs).all() and (ids.phone[alignments] == phones).all()


@pytest.mark.parametrize("name", ["clat.ark", "lat.ark", "clat-aligned.ark"])
def test_word_alignment(lat, model, command, tmp_path, assert_same_paths, name):
    def spans(lattices):
        starts = lattices.node_time[lattices.arc_source]
        columns = lattices.arc_lattice, starts, lattices.arc_frames, lattices.arc_word
        return set(zip(*columns, strict=True))

    files = f"--model={model}/final.mdl", f"--word-boundary={model}/word_boundary.int"
    command("lattice-align-words", *files, lat / name, tmp_path / "out")
    found, wanted = read_lattices(tmp_path / "out"), read_lattices(lat / "clat-aligned.ark")
    assert_same_paths(found, wanted)
    assert spans(found) == spans(wanted)
    assert bool(misalignment(read_lattices(lat / name))) == (name != "clat-aligned.ark")


def test_an4_lattices_have_their_published_sizes_and_best_words(shared, command, tmp_path):
    folder = shared("kaldi/lattices/kaldi-tri1")
    assert len(read_lattices(folder / "dev.lat.gz").arc_word) == 16219
    options = "--inv-acoustic-scale=20", f"--words={folder}/words.txt"
    command("nbest-to-ctm", *options, folder / "dev.lat.gz", tmp_path / "out.ctm")
    # O and OH tie, so rounding chooses between them.
    found, wanted = (
        [row.replace(" OH", " O").split()[::4] for row in rows(path)]
        for path in (tmp_path / "out.ctm", folder / "dev.1best.ctm")
    )
    assert found == wanted


def test_pocketsphinx_best_words_are_arcs_at_the_same_times(shared):
    folder = shared("kaldi/lattices/pocketsphinx")
    lattices = read_lattices(folder / "dev", Reading())
    assert len(lattices.arc_word) == 102624
    starts = lattices.node_time[lattices.arc_source]
    arcs = set(
        zip(lattices.arc_lattice, starts, lattices.arc_frames, lattices.arc_word, strict=True)
    )
    for key, tokens in read_ctm(folder / "dev.1best.ctm").items():
        for start, duration, word, *_ in tokens:
            span = round(100 * start), round(100 * duration)
            assert (lattices.index[key], *span, lattices.words.index(word)) in arcs
