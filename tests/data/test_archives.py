import gzip
import struct
from functools import partial
from pathlib import Path

import kaldi_native_io as peer
import numpy as np
import pytest

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.commands import allow_commands
from asrcrf.data.matrices import encode_array, read_integers, read_matrix, read_vector, take_range
from asrcrf.errors import InputError

RANDOM = np.random.default_rng(0)
MATRICES = {f"rows{rows}": RANDOM.random((rows, 5), np.float32) for rows in (40, 9, 8, 5, 4, 2, 1)}
VECTORS = {"b": RANDOM.random(7, np.float32), "a": np.empty(0, np.float32)}
INTEGERS = {"b": np.array([4, -1, 2**31 - 1], np.int32), "a": np.empty(0, np.int32)}
KINDS = {
    "FloatMatrix": (MATRICES, read_matrix),
    "DoubleMatrix": ({"a": RANDOM.random((3, 2))}, read_matrix),
    "FloatVector": (VECTORS, read_vector),
    "DoubleVector": ({"a": RANDOM.random(3)}, read_vector),
    "Int32Vector": (INTEGERS, read_integers),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(rspecifier):
    return dict(read_entries(rspecifier, read_matrix, take_range))


def write(wspecifier, table=MATRICES, method=None):
    write_entries(wspecifier, table.items(), partial(encode_array, compression_method=method))


def assert_same(found, expected, tolerance=0.0):
    assert list(found) == list(expected)
    for key, array in expected.items():
        assert np.shape(found[key]) == array.shape
        np.testing.assert_allclose(found[key], array, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["b", "t"])
def test_both_directions_agree_with_kaldi_native_io(kind, form):
    table, read_object = KINDS[kind]
    with getattr(peer, f"{kind}Writer")(f"ark,scp,{form}:theirs.ark,theirs.scp") as writer:
        for key, array in table.items():
            writer.write(key, array.tolist() if kind == "Int32Vector" else array)
    write(f"ark,scp,{form}:ours.ark,ours.scp", table)
    for rspecifier in ("ark,s,cs:theirs.ark", "scp:theirs.scp"):
        assert_same(dict(read_entries(rspecifier, read_object)), table, 1e-6)
    with getattr(peer, f"Sequential{kind}Reader")("scp:ours.scp") as reader:
        assert_same({key: np.array(value) for key, value in reader}, table, 1e-6)
    if form == "b":
        assert Path("ours.ark").read_bytes() == Path("theirs.ark").read_bytes()


@pytest.mark.parametrize("method", range(1, 8))
def test_compression_gives_the_bytes_of_kaldi_native_io(method):
    table = {**MATRICES, "constant": np.full((12, 2), 0.25, np.float32)}
    with peer.CompressedMatrixWriter("ark:theirs.ark") as writer:
        for key, matrix in table.items():
            writer.write(key, matrix, peer.CompressionMethod(method))
    write("ark:ours.ark", table, method)
    assert Path("ours.ark").read_bytes() == Path("theirs.ark").read_bytes()
    with peer.SequentialFloatMatrixReader("ark:theirs.ark") as reader:
        assert_same(read("ark:ours.ark"), {key: np.array(value) for key, value in reader}, 1e-6)


def test_compression_refuses_to_clip():
    with pytest.raises(InputError, match="entry a: compression method 7 holds values from 0 to 1"):
        write("ark:out.ark", {"a": np.full((2, 2), 3.0)}, method=7)


@pytest.mark.parametrize("name", ["mfcc-cm", "mfcc-cm2", "mfcc-cm3", "mfcc-double", "ranges"])
def test_kaldis_own_files_are_read(shared, monkeypatch, name):
    monkeypatch.chdir(shared("kaldi/fixtures"))
    assert_same(read(f"scp:io/{name}.scp"), read(f"ark:io/{name}.txt"), 1e-5)


@pytest.mark.parametrize(
    ("flags", "method", "name"),
    [
        ("ark", 2, "io/mfcc-cm.ark"),
        ("ark", 3, "io/mfcc-cm2.ark"),
        ("ark", 5, "io/mfcc-cm3.ark"),
        ("ark,t", None, "feats/mfcc.txt"),
    ],
)
def test_kaldis_own_files_are_reproduced(shared, flags, method, name):
    write(f"{flags}:out", read(f"ark:{shared('kaldi/fixtures/io/mfcc.ark')}"), method)
    assert Path("out").read_bytes() == shared(f"kaldi/fixtures/{name}").read_bytes()


def test_kaldis_alignments_are_read(shared):
    folder = shared("kaldi/fixtures/ali")
    write("ark,t:out", dict(read_entries(f"ark:{folder}/ali.ark", read_integers)))
    assert Path("out").read_bytes() == (folder / "ali.txt").read_bytes()


def test_each_entry_has_its_own_type():
    matrix = MATRICES["rows9"]
    forms = [
        (matrix, True),
        (matrix, False, 1),
        (matrix[:8], False, 1),
        (matrix.astype("d"), False),
    ]
    content = b"".join(b"%d " % key + encode_array(*form) for key, form in enumerate(forms))
    Path("mixed.ark").write_bytes(content)
    assert b"CM " in content and b"CM2 " in content
    assert_same(read("ark:mixed.ark"), {str(key): form[0] for key, form in enumerate(forms)}, 0.01)


def test_text_as_an_editor_saves_it():
    Path("a.txt").write_bytes(b"\xef\xbb\xbf\r\na\t[\r\n 1\t2\r\n\r\n 3 4e1]\r\n\r\nb [ 5 6 ]")
    assert_same(read("ark:a.txt"), {"a": np.array([[1, 2], [3, 40]]), "b": np.array([[5, 6]])})


@pytest.mark.parametrize(("flags", "method"), [("ark", None), ("ark", 2), ("ark,t", None)])
def test_an_archive_cut_anywhere_is_an_error(flags, method):
    write(f"{flags}:whole.ark", {"key": MATRICES["rows2"]}, method)
    content = Path("whole.ark").read_bytes().removesuffix(b"\n")
    for size in range(1, len(content)):
        Path("cut.ark").write_bytes(content[:size])
        with pytest.raises(InputError, match=r"cut.ark, (entry key at byte 4|at byte 0).*cut off"):
            read("ark:cut.ark")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"v " + encode_array(VECTORS["b"], False), "v at byte 2: expected a matrix.*a vector"),
        (b"v " + encode_array(INTEGERS["b"], False), "found a vector of integers"),
        (b"m \0BFM " + struct.pack("<bibi", 4, 2**30, 4, 2**30), "header is damaged"),
        (b"m \0BFM " + struct.pack("<bibi", 4, 2**30, 4, 2), "cut off"),
        (b"m [ 1 2\n 3 ]\n", "row 2 has 1 values"),
        (b"m [ 1 ]\rn [ 2 ]\r", "use LF or CRLF"),
        (b"m [ 1,5 ]\n", "expected float64 numbers"),
        (b"m [ 1 ]\nm [ 1 ]\n", "occurs twice"),
        (b"m feats.ark:12\n", "scp file read as ark"),
        (b"\x89PNG\r\n", "is this a Kaldi archive"),
        (b"k" * 10_000, "is this a Kaldi archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives_are_explained(content, message):
    Path("bad.ark").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read("ark:bad.ark")


def test_ranges_are_inclusive_and_checked():
    write("ark:a b.ark")
    Path("a.scp").write_text("x a b.ark:7[2:3]\r\ny\ta b.ark:7[:,1:1]\nz a b.ark:7[38:41]\n")
    matrix = MATRICES["rows40"]
    assert_same(read("scp:a.scp"), {"x": matrix[2:4], "y": matrix[:, 1:2], "z": matrix[38:]})
    Path("a.scp").write_text("x a b.ark:7[0:50]\n")
    with pytest.raises(InputError, match=r"a.scp, line 1, entry x.*outside the matrix"):
        read("scp:a.scp")


def test_the_p_flag_leaves_out_bad_entries_aloud(caplog):
    write("ark:a.ark")
    Path("a.scp").write_text("lost missing.ark:7\nfound a.ark:7\n")
    with pytest.raises(InputError, match="entry lost"):
        read("scp:a.scp")
    assert list(read("scp,p:a.scp")) == ["found"]
    assert "entry lost" in caplog.text


def test_pipes_and_gzip():
    write("ark:| gzip > piped.gz")
    write("ark:direct.gz")
    write("ark,scp:a.ark,a.scp")
    assert gzip.decompress(Path("direct.gz").read_bytes()) == Path("a.ark").read_bytes()
    for rspecifier in ("ark:piped.gz", "ark:gunzip -c direct.gz |", "scp:cat a.scp |"):
        assert_same(read(rspecifier), MATRICES)


@pytest.mark.parametrize("command", ["cat a.ark; exit 3", "head -c 30 a.ark; exit 3"])
def test_a_failed_pipe_is_an_error(command):
    write("ark:a.ark")
    with pytest.raises(InputError, match="failed with status 3"):
        read(f"ark:{command} |")
    with pytest.raises(InputError, match="failed with status 4"):
        write("ark:| exit 4")


def test_a_command_in_an_scp_file_needs_permission():
    Path("a.scp").write_text("a touch ran; echo '[ 1 2 ]' |\n")
    with pytest.raises(InputError, match="--allow-commands"):
        read("scp,p:a.scp")
    assert not Path("ran").exists()
    token = allow_commands.set(True)
    try:
        assert read("scp:a.scp")["a"].tolist() == [[1, 2]]
    finally:
        allow_commands.reset(token)


def test_a_failure_leaves_existing_files_alone():
    Path("a.ark").write_text("precious")
    with pytest.raises(InputError, match="holds a space"):
        write("ark,scp:a.ark,a.scp", {**MATRICES, "bad key": MATRICES["rows1"]})
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.ark": "precious"}


def test_an_scp_file_alone_says_where_to_write():
    Path("a.scp").write_text("".join(f"{key} {key}.mat\n" for key in MATRICES))
    write("scp:a.scp")
    assert_same(read("scp:a.scp"), MATRICES)


@pytest.mark.parametrize(
    "wspecifier",
    ["a.ark", "ark:", "ark,x:a", "ark,scp:a", "ark,scp:-,a", "ark,scp:a,./a", "ark:no/a", "ark:."],
)
def test_bad_wspecifiers_are_refused(wspecifier):
    with pytest.raises(InputError):
        write(wspecifier)
    assert not list(Path().iterdir())


def test_an_scp_of_offsets_is_no_place_to_write():
    write("ark,scp:a.ark,a.scp")
    with pytest.raises(InputError, match="names no file for rows40 alone"):
        write("scp:a.scp")
    assert sorted(path.name for path in Path().iterdir()) == ["a.ark", "a.scp"]
