import codecs
import itertools
import random

import pytest
from praatio import textgrid as praatio

from asrcrf.data.ctm import Token
from asrcrf.data.textgrid import format_textgrid, read_textgrid, tile, write_textgrid
from asrcrf.errors import InputError

WORDS = [Token(0.1, 0.2, "naïve"), Token(0.3, 0.25, "你好"), Token(0.7, 0.1, 'say "x"')]
TILED = [
    (0, 0.1, ""),
    (0.1, 0.3, "naïve"),
    (0.3, 0.55, "你好"),
    (0.55, 0.7, ""),
    (0.7, 0.8, 'say "x"'),
    (0.8, 1, ""),
]


def test_praatio_reads_what_is_written(tmp_path):
    write_textgrid(tmp_path / "a.TextGrid", {"words": WORDS, "none": []}, 1.0)
    grid = praatio.openTextgrid(str(tmp_path / "a.TextGrid"), True, reportingMode="error")
    assert [tuple(entry) for entry in grid.getTier("words").entries] == TILED
    assert [tuple(entry) for entry in grid.getTier("none").entries] == [(0, 1, "")]


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
    ],
)
def test_what_praatio_writes_is_read(tmp_path, form, mark, encoding):
    path = tmp_path / "a.TextGrid"
    grid = praatio.Textgrid()
    grid.addTier(praatio.IntervalTier("words", [one for one in TILED if one[2]], 0, 1))
    grid.addTier(praatio.PointTier("tones", [(0.5, "H*\nL")], 0, 1))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_bytes(mark + path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    words, tones = read_textgrid(path).tiers
    assert (words.name, list(words.intervals), words.is_points) == ("words", TILED, False)
    assert (tones.intervals, tones.is_points) == (((0.5, 0.5, "H*\nL"),), True)


@pytest.mark.parametrize(
    "text", ['"', '""', "<script>", "../x", "a\nb", "item [2]:", '"IntervalTier"', "! 3", " 1 "]
)
def test_text_stays_text(tmp_path, text):
    write_textgrid(tmp_path / "a.TextGrid", {text: [Token(0, 1, text)]}, 1.0)
    (tier,) = read_textgrid(tmp_path / "a.TextGrid").tiers
    assert (tier.name, tier.intervals) == (text, ((0, 1, text),))


def test_any_tokens_give_intervals_that_praat_accepts_and_lose_no_label():
    chance = random.Random(0)
    for _ in range(300):
        starts = sorted(chance.randrange(12) / 10 for _ in range(chance.randrange(6)))
        tokens = [Token(at, chance.randrange(4) / 10, f"w{n}") for n, at in enumerate(starts)]
        intervals = tile(tokens, 1.0)
        assert (intervals[0].start, intervals[-1].end) == (0, 1)
        assert all(one.end - one.start > 0.09 for one in intervals)
        assert all(one.end == other.start for one, other in itertools.pairwise(intervals))
        assert " ".join(one.label for one in intervals).split() == [one.label for one in tokens]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = 6", "size = 999999999", "found the end of the file"),
        ("size = 6", "size = 5", "line 36: expected the end of the file"),
        ("xmax = 0.3", "xmax = 0.05", "line 20: expected a start, an end not before it"),
        ("xmax = 0.3", "xmax = 0,3", "line 20: expected a start, .* found '0.1 xmax = 0,3"),
        ('"TextGrid"', '"Pitch 1"', "expected the object class TextGrid"),
        ('File type = "ooTextFile"', "ooBinaryFile", "binary form"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    path = tmp_path / "a.TextGrid"
    path.write_text(format_textgrid({"words": WORDS}, 1.0).replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        read_textgrid(path)


MARY = [("phone", 16), ("word", 6), ("pitch", 4)]
BOBBY = [('"word"', 6), ("phrase", 3), ("", 4)]


@pytest.mark.parametrize(
    ("name", "tiers"),
    [
        ("mary", MARY),
        ("mary_longfile", MARY),
        ("bobby_words_with_newlines", BOBBY),
        ("bobby_words_with_newlines_longfile", BOBBY),
        ("bobby_phones_elan", [("phone", 15)]),
        ("vietnamese", [("talker", 3)]),
    ],
)
def test_files_from_praat_and_elan(shared, name, tiers):
    path = shared(f"formats/textgrid/{name}.TextGrid")
    grid = read_textgrid(path)
    assert [(tier.name, len(tier.intervals)) for tier in grid.tiers] == tiers
    theirs = praatio.openTextgrid(str(path), True).tiers[0].entries
    assert [(*one[:2], one.label.strip()) for one in grid.tiers[0].intervals] == [
        tuple(entry) for entry in theirs
    ]


def test_negative_zero_and_repeated_tier_names(shared):
    folder = shared("formats/textgrid")
    mary = read_textgrid(folder / "mary.TextGrid")
    assert repr(read_textgrid(folder / "mary_with_negative_zero.TextGrid")) == repr(mary)
    tiers = read_textgrid(folder / "all_tiers_have_the_same_name.TextGrid").tiers
    assert len(tiers) > len({tier.name for tier in tiers}) == 1
