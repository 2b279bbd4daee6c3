import gzip
import io

import pytest

from asrcrf.data import tables
from asrcrf.data.tables import read_lines, read_table, write_table
from asrcrf.errors import InputError

CLEAN = {"a": ("café", "noir"), "b": ()}


@pytest.fixture
def table(tmp_path):
    def write(content, name="text"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        "a café noir\nb",
        "a\tcafé \t noir  \n  b\t\n",
        "\ufeffa café noir\r\nb\r\n\r\n",
        "\n\na café noir\n \n\ufeffb\n",
    ],
)
def test_tables_as_people_save_them_read_alike(table, content):
    assert read_table(table(content)) == CLEAN


@pytest.mark.parametrize("character", "\u00a0\u2028\u0085\u3000\r\x0c\x1f\0")
def test_other_spaces_are_reported_by_line_and_code_point(table, character):
    with pytest.raises(InputError, match=rf"text, line 2, column 4: U\+{ord(character):04X}"):
        read_table(table(f"a b\nc d{character}e\n"))


def test_joiners_that_persian_needs_are_kept(table):
    assert read_table(table("a x\u200cy\n")) == {"a": ("x\u200cy",)}


@pytest.mark.parametrize(("encoding", "message"), [("latin-1", "2: byte 0xE9"), ("utf-16", "1")])
def test_other_encodings_are_refused(table, encoding, message):
    with pytest.raises(InputError, match=f"line {message}.*UTF-8"):
        read_table(table("a b\nc café\n".encode(encoding)))


def test_all_repeated_ids_are_listed(table):
    with pytest.raises(InputError, match=r"line 4: a is also on line 1\n.*line 5: b is also on"):
        read_table(table("a\nb\n\na\nb\n"))


def test_writing_is_in_byte_order(tmp_path):
    write_table(tmp_path / "out.gz", {"é": "one  string", "a": ("x", "y"), "Z": ()})
    assert (
        gzip.decompress((tmp_path / "out.gz").read_bytes()) == "Z\na x y\né one  string\n".encode()
    )


def test_gzip_is_unpacked_and_must_be_whole(table):
    packed = gzip.compress("a café noir\nb\n".encode())
    assert read_table(table(packed, "text.gz")) == CLEAN
    with pytest.raises(InputError, match=r"cannot read .*text\.gz"):
        read_table(table(packed[:-12], "text.gz"))


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("a café noir\nb\n".encode())))
    assert read_table("-") == CLEAN


def test_an_endless_line_is_refused(table, monkeypatch):
    monkeypatch.setattr(tables, "MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match="line 1: over 100 bytes"):
        list(read_lines(table("x" * 1000)))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_table(tmp_path / "absent")
