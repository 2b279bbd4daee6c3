import pytest

from asrcrf.data.transcripts import read_transcripts
from asrcrf.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u1 a b\r\nu2\r\n", {"u1": ("a", "b"), "u2": ()}),
        (";; note\na b (u1)\n(u2)\nc(u3)\n", {"u1": ("a", "b"), "u2": (), "u3": ("c",)}),
        ("u1 a (laughs)\nu2 (laughs)\n", {"u1": ("a", "(laughs)"), "u2": ("(laughs)",)}),
        ("u1 A(2)\nu2 THE(2)\n", {"u1": ("A(2)",), "u2": ("THE(2)",)}),
        ("", {}),
    ],
)
def test_the_layout_is_recognised(tmp_path, text, expected):
    (tmp_path / "text").write_bytes(text.encode())
    assert read_transcripts(tmp_path / "text") == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("text", "u1 a\nu1 b\n", "line 2: utterance u1 is given twice"),
        ("ref", "a (u1)\nb (u2)\nc\n", "line 3: a line of a trn file ends in its id"),
        ("ref.trn", "a (u1)\nb (u1)\n", "line 2: utterance u1 is given twice"),
        ("ref.trn", "{ a / b } (u1)\n", "line 1: .*alternatives"),
    ],
)
def test_bad_lines_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_transcripts(tmp_path / name)
