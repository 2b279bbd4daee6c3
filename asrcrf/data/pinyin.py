"""From pinyin, or from Chinese characters, to Mandarin's initials and toneless finals.

`v` spells ü. `ii` is the vowel of zi, ci and si; `iii` is that of zhi, chi, shi and ri.
"""

import re
import unicodedata
from functools import lru_cache

from asrcrf.errors import InputError

# Every syllable with a vowel, as it is spelled: what it starts with, and how it may go on.
_SPELLINGS = {
    "": "a ai an ang ao e ei en eng er o ou",
    "b": "a ai an ang ao ei en eng i ian iang iao ie in ing o ong u",
    "p": "a ai an ang ao ei en eng i ian iao ie in ing o ou u",
    "m": "a ai an ang ao e ei en eng i ian iao ie in ing iu o ou u",
    "f": "a an ang ei en eng iao o ou u",
    "d": "a ai an ang ao e ei en eng i ia ian iao ie in ing iu ong ou u uan ui un uo",
    "t": "a ai an ang ao e ei eng i ian iao ie ing ong ou u uan ui un uo",
    "n": "a ai an ang ao e ei en eng i ia ian iang iao ie in ing iu ong ou u uan ue un uo v ve",
    "l": "a ai an ang ao e ei en eng i ia ian iang iao ie in ing iu o ong ou u uan ue un uo v ve",
    **dict.fromkeys("gkh", "a ai an ang ao e ei en eng ong ou u ua uai uan uang ui un uo"),
    **dict.fromkeys("jqx", "i ia ian iang iao ie in ing iong iu u uan ue un v van ve vn"),
    "zh": "a ai an ang ao e ei en eng i ong ou u ua uai uan uang ui un uo",
    "ch": "a ai an ang ao e en eng i ong ou u ua uai uan uang ui un uo",
    "sh": "a ai an ang ao e ei en eng i ou u ua uai uan uang ui un uo",
    "r": "an ang ao e en eng i ong ou u ua uan ui un uo",
    **dict.fromkeys("zcs", "a ai an ang ao e ei en eng i ong ou u uan ui un uo"),
    "y": "a an ang ao e i in ing o ong ou u uan ue un v van ve vn",
    "w": "a ai an ang ei en eng o u",
}
_CONTRACTED = {"iu": "iou", "ui": "uei", "un": "uen", "ue": "ve"}
_APICAL = dict.fromkeys(("z", "c", "s"), "ii") | dict.fromkeys(("zh", "ch", "sh", "r"), "iii")
_TONE_MARKS = dict.fromkeys(map(ord, "\u0304\u0301\u030c\u0300"))

# AISHELL-1 spells a few abbreviations in Latin letters.
_LETTER_NAMES = {
    "a": "ei", "b": "bi", "c": "xi", "d": "di", "e": "yi", "f": "ai fu", "g": "ji", "h": "ai chi",
    "i": "ai", "j": "zhei", "k": "kei", "l": "ai lou", "m": "ai mu", "n": "en", "o": "ou",
    "p": "pi", "q": "kou", "r": "a er", "s": "ai si", "t": "ti", "u": "you", "v": "wei",
    "w": "da bu liu", "x": "ai ke si", "y": "wai", "z": "zei",
}  # fmt: skip
_HUMS = {"n": "en", "ng": "en", "m": "mu", "hm": "heng", "hng": "heng"}


class NotMandarin(InputError):
    """Text that cannot be turned into initials and finals."""


def _split(start: str, rest: str) -> tuple[str, ...]:
    if start in ("j", "q", "x", "y"):
        rest = re.sub("^u", "v", rest)
    if start == "y":
        return (rest if rest[0] in "iv" else f"i{rest}",)
    if start == "w":
        return (rest if rest == "u" else f"u{rest}",)
    final = _APICAL.get(start, rest) if rest == "i" else _CONTRACTED.get(rest, rest)
    return (start, final) if start else (final,)


SYLLABLES = {
    start + rest: _split(start, rest)
    for start, endings in _SPELLINGS.items()
    for rest in endings.split()
}


@lru_cache(maxsize=4096)
def units_of(syllable: str) -> tuple[str, ...]:
    """The initial, if any, and the final of a syllable. An erhua suffix is a separate `er`.

    The tone may be a last digit, a mark or absent, and ü may be written v or u:.
    """
    spelled = unicodedata.normalize("NFKD", syllable).lower().translate(_TONE_MARKS)
    spelled = re.sub("[0-5]$", "", re.sub("u[:\u0308]", "v", spelled))
    if spelled in SYLLABLES:
        return SYLLABLES[spelled]
    if spelled == "r" or (spelled.endswith("r") and spelled[:-1] in SYLLABLES):
        return (*SYLLABLES.get(spelled[:-1], ()), "er")
    raise NotMandarin(
        f"{syllable[:40]!r} is not a pinyin syllable with a vowel; write one syllable at a time, "
        "as in `zhong1 guo2` or `lv4`"
    )


def pinyin_of(sentence: str) -> list[str]:
    """A toneless syllable for each character. Spaces and punctuation count for nothing."""
    try:
        from pypinyin import lazy_pinyin
    except ImportError:
        raise InputError(
            "without a pinyin.tsv, reading Chinese characters needs pypinyin: "
            "pip install 'asrcrf[mandarin]'"
        ) from None
    composed = unicodedata.normalize("NFKC", sentence)
    spoken = "".join(each for each in composed if unicodedata.category(each)[0] not in "PZ")
    syllables = lazy_pinyin(spoken, errors=_spell_letters)  # type: ignore[arg-type]
    return [_HUMS.get(each, each) for each in syllables]


def _spell_letters(text: str) -> list[str]:
    if strange := [each for each in text if each.lower() not in _LETTER_NAMES]:
        raise NotMandarin(f"{strange[0]!r} has no pinyin; write it in Chinese characters")
    return " ".join(_LETTER_NAMES[each] for each in text.lower()).split()
