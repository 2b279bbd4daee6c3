import pytest

from asrcrf import ChainCRF
from asrcrf.data.items import read_items
from asrcrf.errors import InputError


def test_weights_escapes_and_sequences(tmp_path):
    (tmp_path / "a").write_bytes(b"A\tw=a b\tx:-2\tx\r\nB\t\tat\\:3\tup\\\\:1e1\r\n\r\n\r\nA\n")
    features, labels = read_items(tmp_path / "a")
    assert features == [[{"w=a b": 1, "x": -1}, {"at:3": 1, "up\\": 10}], [{}]]
    assert labels == [["A", "B"], ["A"]]


def test_spaces_in_place_of_tabs_are_refused(tmp_path):
    (tmp_path / "a").write_text("A x y\n")
    with pytest.raises(InputError, match="line 1: put tabs"):
        read_items(tmp_path / "a")


def test_a_published_file(shared):
    features, labels = read_items(shared("formats/crfsuite-crfpp/crfsuite-items.tsv"))
    assert labels == [["TEST", "O"], ["TEST"], ["TEST"], ["TEST"], ["O"]]
    assert features[1:] == [[{"test": 3}], [{"test": 3}], [{"test:": 1}], [{"something:test": 1}]]
    assert ChainCRF(l2=0.01).fit(features, labels).predict(features) == labels
