"""Transcripts as people type them, with punctuation and capitals, as a lexicon's words."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from asrcrf.data.folders import TEXTGRID
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ngram import SENTENCE_MARKS
from asrcrf.data.tables import read_lines
from asrcrf.data.textgrid import read_textgrid
from asrcrf.errors import InputError

log = logging.getLogger(__name__)

_TIMED_LINE = re.compile(r"\d+\s+\d{4,}\s+\S")
# These are spoken, or mark something that is not a word, so they are never taken away.
_MEANINGFUL = "#%&@§[]{}"
_INNER_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")


def read_typed(path: Path, tier: str | None = None) -> list[str]:
    """The tokens of a text file or a TextGrid, whose `tier` is `words` unless it has only one."""
    if path.suffix.lower() != TEXTGRID:
        return read_prose(path).split()
    tiers = [each for each in read_textgrid(path).tiers if not each.is_points]
    texts = [(each.name, " ".join(one.label for one in each.intervals).split()) for each in tiers]
    chosen = [tokens for name, tokens in texts if name == (tier or "words")]
    if not chosen and tier is None:
        chosen = [tokens for _, tokens in texts if tokens] or [[]]
    if len(chosen) != 1:
        names = ", ".join(repr(name) for name, _ in texts)
        raise InputError(f"{path} has the tiers {names}; name one of them with --text-tier")
    return chosen[0]


def read_prose(path: Path) -> str:
    """Prose, or lines that start with two times: TIMIT's `.txt` and HTK's `.lab`."""
    lines = list(read_lines(path, file_names=True))  # Prose may hold any kind of space.
    if not lines or not all(_TIMED_LINE.match(line.text) for line in lines):
        return " ".join(line.text for line in lines)
    log.warning("text files whose lines start with two times are read without those times")
    last = 3 if path.suffix.lower() == ".lab" else None  # After HTK's label comes its score.
    return " ".join(word for line in lines for word in line.text.split()[2:last])


def spoken_words(tokens: Sequence[str], lexicon: Lexicon, name: str) -> tuple[str, ...]:
    """The words in the lexicon's spelling. One error lists those that it lacks."""
    readings = {token: _reading(token, lexicon) for token in set(tokens)}
    return lexicon.respell({name: [word for token in tokens for word in readings[token]]})[name]


def _reading(token: str, lexicon: Lexicon) -> list[str]:
    """Take away as little punctuation as leaves a known word, or else part the token at it."""
    if token in SENTENCE_MARKS:
        return []
    forms = list(_trimmed(token))
    if known := next(filter(lexicon.find, [token, *forms]), None):
        return [known]
    if not forms:
        return []
    bare = forms[-1]
    if any(map(str.isdigit, bare)):  # 3.5 is not 3 and 5.
        return [bare]
    kept = {match.start() for match in _INNER_APOSTROPHE.finditer(bare)}
    return "".join(
        " " if _is_punctuation(character) and place not in kept else character
        for place, character in enumerate(bare)
    ).split()


def _trimmed(token: str) -> Iterator[str]:
    """`token` with a mark left at both ends, at one, and at neither. None if it is only marks."""
    letters = [place for place, character in enumerate(token) if not _is_punctuation(character)]
    for before, after in ((1, 1), (0, 1), (1, 0), (0, 0)):
        if letters:
            yield token[max(letters[0] - before, 0) : letters[-1] + 1 + after]


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P") and character not in _MEANINGFUL
