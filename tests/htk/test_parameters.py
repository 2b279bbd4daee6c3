import struct
from pathlib import Path

import numpy as np
import pytest

from asrcrf.data.archives import read_entries
from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.parameters import Parameters, encode_parameters, read_parameters
from asrcrf.data.matrices import read_matrix
from asrcrf.data.shards import Features
from asrcrf.errors import InputError

FRAMES = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)


def store(path, frames=FRAMES, kind="MFCC_0", period=100_000, order="big"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_parameters(Parameters(frames, Kind.parse(kind), period), order))
    return path


@pytest.mark.parametrize(
    ("name", "kind", "shape", "first"),
    [
        ("kaldi/test.wav.fea_htk.1", "MFCC_D_A_0", (142, 39), [3.0455, 0.2049, -1.0986]),
        ("kaldi/test.wav.fea_htk.2", "MFCC_E_D_A", (142, 39), [3.0455, 0.2049, -1.0986]),
        ("kaldi/test.wav.fbank_htk.1", "FBANK", (142, 23), [20.6126, 19.5879, 19.5083]),
        ("kaldi/test.wav.plp_htk.1", "PLP_D_A_0", (142, 39), [-0.8634, -0.8545, -0.7491]),
        ("compressed/test10.mfc", "MFCC_D_A_C_K_0", (61, 39), [-8.7070, 2.5984, 4.1098]),
        ("compressed/test1.mfc", "MFCC_D_A_C_K_0", (166, 39), [-12.4187, -3.5614, 4.0232]),
    ],
)
def test_files_from_hcopy_give_their_stated_contents(shared, name, kind, shape, first):
    path = shared(f"formats/htk-features/{name}")
    read = read_parameters(path)
    assert (read.kind, read.frames.shape, read.period) == (Kind.parse(kind), shape, 100_000)
    np.testing.assert_allclose(read.frames[0, :3], first, atol=1e-4)
    written, original = encode_parameters(read), path.read_bytes()
    assert written[:12] == original[:12] and len(written) == len(original)
    assert written == original or "C" in read.kind


def test_files_equal_those_of_kaldi(asrcrf, shared):
    io = shared("kaldi/fixtures/io")
    asrcrf("copy-feats-to-htk", f"ark:{io / 'mfcc.ark'}", "htk")
    asrcrf("copy-feats-from-htk", io / "htk", "back")
    for key, matrix in read_entries(f"ark:{io / 'mfcc.ark'}", read_matrix):
        assert Path(f"htk/{key}.fea").read_bytes() == (io / f"htk/{key}.fea").read_bytes()
        np.testing.assert_array_equal(Features(Path("back"))[key], matrix)


@pytest.mark.parametrize("mark", "><")
def test_a_compressed_file_with_a_checksum_is_read_in_either_byte_order(tmp_path, mark):
    body = struct.pack(f"{mark}4f4h", 2, 10, 1, -5, 3, 25, -7, 5)
    checksum = 0
    for (word,) in struct.iter_unpack(f"{mark}H", body):
        checksum = (checksum * 65536 + word) % 36897
    header = struct.pack(f"{mark}iihH", 2 + 4, 50_000, 4, 9 + 0o2000 + 0o10000)
    (tmp_path / "a").write_bytes(header + body + struct.pack(f"{mark}H", checksum))
    frames, kind, period = read_parameters(tmp_path / "a")
    assert (frames.tolist(), str(kind), period) == ([[2, 2], [-3, 0]], "USER_C_K", 50_000)


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize(
    ("kind", "frames", "tolerance"),
    [
        ("PLP_E_D_A_Z", FRAMES, 0),
        ("LPC_D_A_T_K", FRAMES[:, :4], 0),
        ("FBANK_C", FRAMES, 1e-4),
        ("USER_C_K", np.float32([[7, 1e-35, 1e6], [7, 0, 1e6]]), 1e-4),
        ("IREFC_K", FRAMES.clip(-1, 1), 2e-5),
        ("WAVEFORM", np.float32([[-32768], [5], [32767]]), 0),
        ("DISCRETE", np.float32([[1, 256]]), 0),
    ],
)
def test_every_way_of_storing_comes_back(tmp_path, order, kind, frames, tolerance):
    read = read_parameters(store(tmp_path / "a", frames, kind, order=order))
    assert read.kind == Kind.parse(kind) and read.frames.dtype == np.float32
    np.testing.assert_allclose(read.frames, frames, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: good[:-9], "needs 494"),
        (lambda good: good + b"more", "needs 494"),
        (lambda good: good[:5], "not an HTK parameter file"),
        (lambda good: b"RIFF\x24\x08\x00\x00WAVEfmt ", "not an HTK parameter file"),
        (lambda good: b"\x7f\xff\xff\xff" + good[4:], "2,147,483,647 rows"),
        (lambda good: good[:50] + b"x" + good[51:], "checksum is wrong"),
        (lambda good: good[:10] + b"\x00\x06" + b"\xff" * 480, "NaN"),
    ],
)
def test_damaged_files_are_refused(tmp_path, damage, message):
    path = store(tmp_path / "a.mfc", kind="MFCC_K")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"a.mfc: .*{message}"):
        read_parameters(path)


def test_a_script_takes_logical_names_ranges_quotes_and_pairs(asrcrf):
    store("a b/one.mfc"), store("two.mfc"), store("three.mfc")
    Path("list").write_bytes(b'"a b/one.mfc"\r\npart.mfc=two.mfc[2,4]\r\n\r\nx.wav three.mfc\r\n')
    asrcrf("copy-feats-from-htk", "list", "feats")
    assert dict(Features(Path("feats")).lengths) == {"one": 20, "part": 3, "three": 20}
    np.testing.assert_array_equal(Features(Path("feats"))["part"], FRAMES[2:5])


def test_folders_tell_files_of_one_name_apart(asrcrf):
    store("all/ann/sa1.mfc"), store("all/bob/sa1.mfc")
    assert "raise id-parts" in asrcrf("copy-feats-from-htk", "all", "feats", status=1).err
    asrcrf("copy-feats-from-htk", "--id-parts=2", "all", "feats")
    assert Features(Path("feats")).ids == ("ann-sa1", "bob-sa1")


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("a.mfc[5,20]", [], "has 20 frames"),
        ("a.mfc\nb.plp", [], "make all alike"),
        ("absent.mfc", [], "cannot read absent.mfc"),
        ("", [], "lists no files"),
        ("a.mfc", ["--kind=MFCC_E"], "MFCC_0 cannot be turned into MFCC_E"),
        ("a.mfc", ["--kind=MFCC_A"], "_A needs _D"),
        ("a.mfc", ["--kind=MFC"], "not an HTK parameter kind"),
    ],
)
def test_a_script_that_does_not_fit_is_refused(asrcrf, script, options, message):
    store("a.mfc"), store("b.plp", kind="PLP")
    Path("list").write_text(script)
    assert message in asrcrf("copy-feats-from-htk", *options, "list", "feats", status=1).err
    assert not Path("feats").exists()


def test_an_id_writes_nothing_outside_the_folder(asrcrf):
    Path("in.txt").write_text("../out [ 1 2 ]\n")
    assert "rename" in asrcrf("copy-feats-to-htk", "ark:in.txt", "htk", status=1).err
    assert [path.name for path in Path().iterdir()] == ["in.txt"]
