import pytest

from asrcrf.data.lexicon import Lexicon, Pronunciation, read_lexicon, write_lexicon
from asrcrf.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "lexicon.txt").write_bytes(text.encode())
        return read_lexicon(tmp_path / "lexicon.txt")

    return read_text


def listed(lexicon):
    return [
        (word, " ".join(variant.phones), variant.probability)
        for word, variants in lexicon.entries.items()
        for variant in variants
    ]


LAYOUTS = {
    "kaldi": ("a x\nb y\na x y\n", [("a", "x", 1), ("a", "x y", 1), ("b", "y", 1)]),
    "windows": ("\ufeffa\tx  y\r\n\r\n", [("a", "x y", 1)]),
    "lexiconp": ("a 1 x\na 0.5 y\nb 1e-2 y\n", [("a", "x", 1), ("a", "y", 0.5), ("b", "y", 0.01)]),
    "lexiconp of ones": ("a 1 x\nb 1 y\n", [("a", "x", 1), ("b", "y", 1)]),
    "repeats": ("a 0.2 x\na 0.7 x\na 0.3 x\n", [("a", "x", 0.7)]),
    "variants": (";;; note\nA x\nA(2) y # place, dutch\n", [("A", "x", 1), ("A", "y", 1)]),
    "comment lines": ("# my words\n##\n#second draft\na x\n", [("a", "x", 1)]),
    "punctuation": (
        "#HASH x\n# x\n(2) x\n;SEMI x\n",
        [("#HASH", "x", 1), ("#", "x", 1), ("(2)", "x", 1), (";SEMI", "x", 1)],
    ),
    "htk": ("A [a] 0.5 x\nSENT-END [] sil\n", [("A", "x", 0.5), ("SENT-END", "sil", 1)]),
    "timit": ("; File: a dictionary\n;\na  /x y1/\nb /x/\n", [("a", "x y1", 1), ("b", "x", 1)]),
    "bracketed phone": ("[noise] [noise]\n", [("[noise]", "[noise]", 1)]),
    "julius": ("3 [ONE] w n\n3 [TWO] t\n", [("ONE", "w n", 1), ("TWO", "t", 1)]),
    "mfa": ("a 1 0.4 1.2 1 x\nb y\nc 0.1 y\n", [("a", "x", 1), ("b", "y", 1), ("c", "y", 0.1)]),
    "numbered phones": ("a 1 2\nb 2 1\nc 1\n", [("a", "1 2", 1), ("b", "2 1", 1), ("c", "1", 1)]),
    "numbered phones with probabilities": (
        "a 1 1 2\nb 0.5 1\n",
        [("a", "1 2", 1), ("b", "1", 0.5)],
    ),
    "phones that Python reads as numbers": ("a nan inf\n", [("a", "nan inf", 1)]),
    "hash as a phone": (
        "a x y #\nb x # y\nc #\nd h# #1\n",
        [("a", "x y #", 1), ("b", "x # y", 1), ("c", "#", 1), ("d", "h# #1", 1)],
    ),
}


@pytest.mark.parametrize(("text", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_are_read_and_survive_writing(read, tmp_path, text, expected):
    lexicon = read(text)
    assert listed(lexicon) == expected
    write_lexicon(tmp_path / "copy", lexicon)
    assert read_lexicon(tmp_path / "copy") == lexicon


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "no pronunciations"),
        ("a x\nb\n", "line 2: b has no phones"),
        ("a 0.5\n", "line 1: a has no phones"),
        ("a 1.5 x\n", "line 1: a has probability 1.5"),
        ("a -0.7 x\n", "probability -0.7"),
        ("a 0 x\nb 0.5 y\n", "probability 0;"),
        ("a 0.5 0.5 x y z\n", "one number before its phones, or four"),
        ("a 0,5 x\n", "decimal point"),
    ],
)
def test_bad_entries_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "words", "pronunciations", "example"),
    [
        ("cmudict-head.dict", 800 - 69, 800, ("aalborg", "AO1 L B AO0 R G", 1)),
        ("sphinx-foo.dict", 8, 11, ("A", "EY", 1)),
        ("htk-dial.dict", 26, 31, ("WOODLAND", "w uh d l ah n d", 1)),
        ("output-symbols.dict", 26, 31, ("ZERO", "z iy r ow", 1)),
        ("mfa-mixed.txt", 88, 88, ("i’m", "ay m ih", 0.01)),
        ("mfa-mixed.txt", 88, 88, ("this", "dh ih s", 1)),
        ("mfa-annotations.txt", 7, 7, ("{LG}", "laugh", 1)),
    ],
)
def test_published_lexicons(shared, name, words, pronunciations, example):
    lexicon = read_lexicon(shared(f"formats/lexicon/{name}"))
    assert (len(lexicon.entries), len(listed(lexicon))) == (words, pronunciations)
    assert example in listed(lexicon)
    assert all(phone[0].isalpha() for phone in lexicon.phones)


WORDS = Lexicon(dict.fromkeys(["don't", "café", "US", "us", "seven"], (Pronunciation(("x",)),)))


@pytest.mark.parametrize(
    ("word", "spelling"),
    [("DON’T", "don't"), ("Cafe\u0301", "café"), ("US", "US"), ("Us", None), ("cafe", None)],
)
def test_spelling_is_loose_only_where_unambiguous(word, spelling):
    assert WORDS.find(word) == spelling


def test_transcripts_take_the_lexicons_spelling():
    assert WORDS.respell({"u": ["SEVEN", "us"], "v": []}) == {"u": ("seven", "us"), "v": ()}


def test_unknown_words_are_listed_together_with_near_matches():
    with pytest.raises(InputError) as error:
        WORDS.respell({"u1": ["Us", "sevn"], "u2": ["sevn", "zebra"]})
    assert str(error.value).splitlines()[1:] == [
        "  sevn (in u1 and 1 more); did you mean seven?",
        "  Us (in u1); did you mean US or us?",
        "  zebra (in u2)",
    ]
