import sys

import pytest

from asrcrf.data.aishell import read_aishell
from asrcrf.data.attributes import read_attributes
from asrcrf.data.pinyin import SYLLABLES, pinyin_of, units_of
from asrcrf.errors import InputError
from tests.phones.mock_corpora import aishell, put

CHARACTERS = "transcript/aishell_transcript_v0.8.txt"


def transcripts(root):
    sets = read_aishell(root).values()
    return {key: words for corpus in sets for key, words in corpus.transcripts.items()}


@pytest.mark.parametrize(
    ("syllables", "units"),
    [
        ("zhong1 guo2", "zh ong g uo"),
        ("yuan2 you3 wei4 yi1 wu3 yu2 ying1 yong4 weng1", "van iou uei i u v ing iong ueng"),
        ("jun1 xue2 qu4 nu3 nv3 lue4 nve4", "j vn x ve q v n u n v l ve n ve"),
        ("liu2 gui4 lun2 bo1", "l iou g uei l uen b o"),
        ("zi4 si1 zhi1 ri4 ji1", "z ii s ii zh iii r iii j i"),
        ("er2 huar1 r5 ger4", "er h ua er er g e er"),
        ("Lǜ lu:4 LÜ4 mǎ de de0 ｈａｏ３", "l v l v l v m a d e d e h ao"),
    ],
)
def test_pinyin_splits_into_initials_and_finals(syllables, units):
    assert [unit for syllable in syllables.split() for unit in units_of(syllable)] == units.split()


@pytest.mark.parametrize(
    "text", ["hello", "zh", "ng2", "hm", "ê1", "gi1", "jang1", "ma7", "zhongguo", "中", "3", "i"]
)
def test_what_is_not_a_syllable_is_refused(text):
    with pytest.raises(InputError, match="not a pinyin syllable"):
        units_of(text)


def test_the_units_are_those_of_the_attribute_table():
    units = {unit for parts in SYLLABLES.values() for unit in parts}
    assert units | {"sil"} == set(read_attributes("mandarin").rows)


def test_splitting_agrees_with_pypinyin():
    from pypinyin.contrib.tone_convert import to_finals, to_initials, to_normal
    from pypinyin.pinyin_dict import pinyin_dict

    readings = {to_normal(each) for entry in pinyin_dict.values() for each in entry.split(",")}
    # pypinyin has no final for the first six, and writes yo with a plain o.
    for syllable in readings - {"ê", "hm", "hng", "m", "n", "ng", "wong", "yo"}:
        ours = ["i" if unit in ("ii", "iii") else unit for unit in units_of(syllable)]
        assert ours == [*filter(None, [to_initials(syllable), to_finals(syllable)])], syllable


def test_characters_may_come_with_punctuation_hums_and_latin_letters():
    assert pinyin_of("银 行，嗯！ａ股 Ｋ") == ["yin", "hang", "en", "ei", "gu", "kei"]
    assert all(map(units_of, pinyin_of("abcdefghijklmnopqrstuvwxyz")))


def test_the_full_layout_has_spaces_and_untranscribed_audio(tmp_path, caplog):
    root = tmp_path / "data_aishell"
    units = aishell(root)
    first, *rest = (root / CHARACTERS).read_text().splitlines()
    put(root / CHARACTERS, "\r\n".join(rest))
    del units[first.split()[0]]
    assert transcripts(tmp_path) == units
    assert "1 of 30 train recordings have no line" in caplog.text
    assert first.split()[0] in caplog.text


def test_many_untranscribed_recordings_are_refused(tmp_path):
    aishell(tmp_path, 2)
    put(tmp_path / CHARACTERS, "BAC009S0002W0000 中国")
    with pytest.raises(InputError, match="1 of 2 train recordings have no line"):
        read_aishell(tmp_path)


def test_pypinyin_is_needed_only_without_a_pinyin_table(tmp_path, monkeypatch):
    keys = aishell(tmp_path, 2)
    monkeypatch.setitem(sys.modules, "pypinyin", None)
    with pytest.raises(InputError, match=r"^without .* pip install 'asrcrf\[mandarin\]'$"):
        read_aishell(tmp_path)
    put(tmp_path / "pinyin.tsv", "id\tpinyin\n" + "".join(f"{key}\tni3 hao3\n" for key in keys))
    assert transcripts(tmp_path) == dict.fromkeys(keys, ("n", "i", "h", "ao"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("pinyin.tsv", "ni3 hoa3", "'hoa3' is not a pinyin"), (CHARACTERS, "第 3 名", "'3' has no")],
)
def test_a_bad_transcript_is_named_by_line(tmp_path, name, text, message):
    aishell(tmp_path, 2)
    put(tmp_path / name, f"\nBAC009S0002W0001 {text}")
    with pytest.raises(InputError, match=f"line 2, BAC009S0002W0001: {message}"):
        read_aishell(tmp_path)


@pytest.mark.parametrize("text", ["", "BAC009S0002W0000", "BAC009S0002W0000,ni3 hao3"])
def test_a_table_that_transcribes_nothing_is_refused(tmp_path, text):
    aishell(tmp_path, 2)
    put(tmp_path / "pinyin.tsv", text)
    with pytest.raises(InputError, match="transcribes none of the recordings"):
        read_aishell(tmp_path)


def test_packed_speakers_are_recognised(tmp_path):
    put(tmp_path / CHARACTERS, "BAC009S0002W0000 中国")
    put(tmp_path / "wav/S0002.tar.gz", b"")
    with pytest.raises(InputError, match="unpack each speaker's"):
        read_aishell(tmp_path)


def test_real_characters_give_the_units_of_their_pinyin(shared, tmp_path):
    corpus = shared("corpora/mandarin-aishell")
    for name in ("wav", "transcript"):
        (tmp_path / name).symlink_to(corpus / name)
    assert transcripts(tmp_path) == transcripts(corpus)
