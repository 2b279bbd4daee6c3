import pytest

from asrcrf.data.attributes import read_attributes
from asrcrf.errors import InputError
from asrcrf.stages.corpora import prepare_demo


def table_of(tmp_path, text):
    path = tmp_path / "table.tsv"
    path.write_bytes(text.encode())
    return read_attributes(path)


def test_the_english_table_has_44_values_in_eight_classes():
    table = read_attributes("english")
    assert [len(table.values(name)) for name in table.classes] == [5, 3, 8, 9, 6, 5, 5, 3]
    assert len(table.rows.keys() - {"cl", "vcl", "sil"}) == 61
    phones = prepare_demo().lexicon.phones
    assert tuple(table.look_up(phones)) == phones


def test_the_mandarin_table_has_all_initials_and_finals():
    types = [row[0] for row in read_attributes("mandarin").rows.values()]
    assert (types.count("initial"), types.count("final"), types.count("silence")) == (21, 39, 1)


def test_letter_case_stress_and_the_name_of_silence_may_differ():
    table = read_attributes("english")
    found = table.look_up(["AH0", "ah1", "Sh", "SIL", "SP"])
    assert found["AH0"] == found["ah1"] == table.rows["ah"]
    assert found["Sh"] == table.rows["sh"]
    assert found["SIL"] == found["SP"] == table.rows["h#"]


def test_an_exact_spelling_wins_and_an_ambiguous_one_is_refused(tmp_path):
    table = table_of(tmp_path, "phone kind\nts small\nTS large\nts1 stressed\n")
    assert table.look_up(["TS", "ts1", "ts2"]) == {
        "TS": ("large",),
        "ts1": ("stressed",),
        "ts2": ("small",),
    }
    with pytest.raises(InputError, match=r"Ts \(did you mean ts or TS"):
        table.look_up(["Ts"])


def test_all_missing_phones_are_named():
    with pytest.raises(InputError, match=r"(?s)english lacks.*QQ.*\bü"):
        read_attributes("english").look_up(["aa", "QQ", "ü"])


def test_a_table_saved_on_windows_reads_the_same(tmp_path):
    table = table_of(tmp_path, "\ufeff# note\r\nphone\tkind\r\n\r\nh#\tsilence \r\n")
    assert (table.classes, table.rows) == (("kind",), {"h#": ("silence",)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a header"),
        ("phone,kind\na,low\n", "tabs or spaces"),
        ("phone kind kind\na low low\n", "line 1.*name of its own"),
        ("unit phone\na low\n", "line 1.*name of its own"),
        ("phone\tkind\tplace\na\t\tback\n", "line 2: 2 columns"),
        ("phone kind\na low\na high\n", "line 3: a has two rows"),
    ],
)
def test_a_malformed_table_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text)


def test_values_that_differ_only_in_letter_case_are_pointed_out(tmp_path, caplog):
    (tmp_path / "table").write_text("phone manner\nb stop\np Stop\nm nasal\nn nasal\n")
    assert read_attributes(tmp_path / "table").values("manner") == ("Stop", "nasal", "stop")
    (message,) = caplog.messages
    assert "manner has both stop and Stop" in message
