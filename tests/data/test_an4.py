import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import soundfile

from asrcrf.data import an4, download
from asrcrf.data.an4 import digest_an4, download_an4, read_an4
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

LM = "\\data\\\nngram 1=3\n\\1-grams:\n-99 <s>\n-0.3 </s>\n-0.3 GO\n\\end\\\n"
FIRST = "wav/an4_clstk/s00/an1-s00-b.wav"


def make_an4(root, suffix="wav", format="WAV", lm="an4.lm"):
    """A tiny corpus in AN4's layout."""
    (root / "etc").mkdir(parents=True)
    (root / "etc/an4.dic").write_text("GO  G OW\n")
    (root / "etc" / lm).write_text(LM)
    for part, folder, numbers, words in [
        ("train", "an4_clstk", range(14), "<s> GO GO </s>"),
        ("test", "an4test_clstk", [20], "GO"),
    ]:
        names = [f"{folder}/s{number:02}/an1-s{number:02}-b" for number in numbers]
        (root / f"etc/an4_{part}.fileids").write_text("\n".join(names))
        lines = [f"{words} ({name.split('/')[-1]})" for name in reversed(names)]
        (root / f"etc/an4_{part}.transcription").write_text("\n".join(lines))
        for name in names:
            path = root / f"wav/{name}.{suffix}"
            path.parent.mkdir(parents=True)
            soundfile.write(path, np.arange(99, dtype=np.int16), 16000, format=format)
    return root


@pytest.fixture
def original(tmp_path):
    return make_an4(tmp_path / "original")


@pytest.fixture
def archive(tmp_path, monkeypatch, original):
    """The file that a loopback server offers as AN4."""
    (tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(an4, "URL", f"http://127.0.0.1:{server.server_port}/an4.tar.gz")
        monkeypatch.setattr(an4, "DIGEST", digest_an4(read_an4(original)))
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "served/an4.tar.gz"
        server.shutdown()


def pack(archive, root, extra=None):
    with tarfile.open(archive, "w:gz") as members:
        members.add(root, "an4-commit")
        if extra:
            members.addfile(extra, io.BytesIO())


def assert_refused(archive, cause):
    with pytest.raises(InputError, match=f"(?s){cause}.*corpus=FOLDER"):
        download_an4()
    assert all(path.suffix == ".lock" for path in (archive.parents[1] / "cache").iterdir())


def test_every_ninth_speaker_is_dev(original):
    data = read_an4(original)
    assert data.dev.transcripts == {"s04-an1-s04-b": ("GO", "GO"), "s13-an1-s13-b": ("GO", "GO")}
    assert (len(data.train), data.test.speakers) == (12, {"s20-an1-s20-b": "s20"})


def test_the_sphere_release_reads_alike(tmp_path, original):
    make_an4(tmp_path / "unpacked/an4", "sph", "NIST", "an4.ug.lm")
    assert digest_an4(read_an4(tmp_path / "unpacked")) == digest_an4(read_an4(original))


def test_an_incomplete_copy_is_explained(original):
    (original / FIRST).unlink()
    with pytest.raises(InputError, match=r"line 1: there is no wav/an4_clstk/s00"):
        read_an4(original)
    with pytest.raises(InputError, match=r"has no etc/an4_train\.fileids"):
        read_an4(original / "wav")


def test_the_download_happens_once(archive, original):
    pack(archive, original)
    folder = download_an4()
    archive.unlink()
    assert download_an4() == folder
    assert (folder / "an4-commit" / FIRST).read_bytes() == (original / FIRST).read_bytes()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (FIRST, b"\x62\x00", b"\x63\x00"),
        ("etc/an4_test.transcription", b"GO", b"NO"),
        ("etc/an4.dic", b"OW", b"UW"),
        ("etc/an4.lm", b"-0.3", b"-0.4"),
    ],
)
def test_an_altered_download_is_refused(archive, original, name, old, new):
    (original / name).write_bytes((original / name).read_bytes().replace(old, new))
    pack(archive, original)
    assert_refused(archive, "differs from the known copy")


def test_a_failed_download_leaves_nothing_and_can_be_retried(archive, original):
    assert_refused(archive, "404")
    pack(archive, original)
    archive.write_bytes(archive.read_bytes()[:500])
    assert_refused(archive, "not a whole tar archive")
    pack(archive, original)
    assert len(read_an4(download_an4()).train) == 12


@pytest.mark.parametrize(
    ("name", "kind"), [("../../outside", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)]
)
def test_unpacking_stays_inside_its_folder(archive, original, name, kind):
    member = tarfile.TarInfo(name)
    member.type = kind
    pack(archive, original, member)
    assert_refused(archive, "not a plain file inside it")


def test_unpacking_has_a_size_limit(archive, original, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 999)
    pack(archive, original)
    assert_refused(archive, "over 999 bytes")


def test_the_real_corpus_has_the_published_split_and_the_known_digest(shared):
    data = read_an4(shared("corpora/an4"))
    _, *rows = read_lines(shared("corpora/an4/splits.tsv"))
    assert {(*row.fields[:3], row.fields[4:]) for row in rows} == {
        (utterance.id, utterance.speaker, split, utterance.words)
        for split in ("train", "dev", "test")
        for utterance in getattr(data, split).utterances
    }
    assert digest_an4(data) == an4.DIGEST
