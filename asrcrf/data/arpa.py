"""ARPA language models: lenient on spacing, strict on counts. Files hold logs to base 10."""

import codecs
import gzip
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrcrf.data import arpa_lines
from asrcrf.data.ngram import LOG_10, NEVER, SENTENCE_MARKS, NgramModel, Ngrams
from asrcrf.data.streams import read_file
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError

MAXIMUM_ORDER = 20

_DATA_MARK = re.compile(rb"^[ \t]*\\data\\[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(rb"ngram[ \t]+(\d{1,18})[ \t]*=[ \t]*(\d{1,18})[ \t\r]*\n")
_NOT_BLANK = re.compile(rb"\S")
_ROUNDING = 1e-3  # Some toolkits write a probability of one as a slightly positive log.
_ROWS_PER_WRITE = 1 << 16
_MOST_FAULTS = 100


class ArpaFaults(InputError):
    """All the faults that were found in one file."""

    def __init__(self, faults: list[str]) -> None:
        heading = "the language model has several faults"
        super().__init__(itemize(heading, faults) if faults[1:] else faults[0])
        self.faults = faults


def read_arpa(path: Path) -> NgramModel:
    """Read an ARPA file, gzipped if its name ends in `.gz`."""
    text = read_file(path).removeprefix(codecs.BOM_UTF8)
    return _Parser(path, text if text.endswith(b"\n") else text + b"\n").model()


def write_arpa(path: Path, model: NgramModel) -> None:
    """Write an ARPA file with seven decimals, gzipped if its name ends in `.gz`."""
    zipped = path.suffix == ".gz"
    with gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) if zipped else path.open("wb") as file:
        for piece in _format(model):
            file.write(piece)


def _format(model: NgramModel) -> Iterator[bytes]:
    encoded = [word.encode() for word in model.words]
    spellings = np.frombuffer(b"".join(encoded), np.uint8)
    offsets = np.cumsum([0, *map(len, encoded)])
    widths = np.diff(offsets) + 1
    yield b"\\data\\\n"
    for order, ngrams in enumerate(model.ngrams, 1):
        yield b"ngram %d=%d\n" % (order, len(ngrams.words))
    for order, ngrams in enumerate(model.ngrams, 1):
        yield b"\n\\%d-grams:\n" % order
        for start in range(0, len(ngrams.words), _ROWS_PER_WRITE):
            words, probabilities, backoffs = (
                column[start : start + _ROWS_PER_WRITE] for column in ngrams
            )
            text = np.empty(widths[words].sum() + 2 * arpa_lines.NUMBER_WIDTH * len(words), "u1")
            size = arpa_lines.format_section(
                text, spellings, offsets, words, probabilities / LOG_10, backoffs / LOG_10
            )
            yield text[:size].tobytes()
    yield b"\n\\end\\\n"


class _Parser:
    """A cursor over the bytes of one file. It reads on past a bad line, to list the others."""

    def __init__(self, path: Path, text: bytes) -> None:
        self.path = path
        self.text = text
        self.position = 0
        self.faults: list[str] = []
        self.has_all_unigrams = True
        self.counts = self._header()
        self.spans = np.zeros((self.counts[0], 2), np.int64)
        self.slots = np.full(2 << self.counts[0].bit_length(), -1, np.int32)

    def model(self) -> NgramModel:
        try:
            ngrams = tuple(self._section(*each) for each in enumerate(self.counts, 1))
            self._expect("\\end\\")
            words = tuple(self._word(start, end) for start, end in self.spans.tolist())
        except InputError as error:
            raise ArpaFaults([*self.faults, str(error)]) from None
        for mark in SENTENCE_MARKS:
            if self.has_all_unigrams and mark not in words:
                self.faults.append(
                    f"{self.path} has no unigram {mark}; "
                    "estimate the model with the sentence marks <s> and </s>"
                )
        if self.faults:
            raise ArpaFaults(self.faults)
        ngrams[-1].backoff[:] = 0  # No history is that long.
        return NgramModel(words, ngrams)

    def _header(self) -> list[int]:
        mark = _DATA_MARK.search(self.text)
        if mark is None:
            raise InputError(
                f"{self.path} has no \\data\\ line, so it is not an ARPA model in UTF-8 with LF or "
                "CRLF line ends; convert it to that, and end a gzipped file's name in .gz"
            )
        self.position = mark.end()
        counts: list[int] = []
        while self._is_next("ngram"):
            line = _COUNT.match(self.text, self.position)
            if line is None or int(line[1]) != len(counts) + 1:
                raise self._error(f"expected `ngram {len(counts) + 1}=COUNT`")
            counts.append(int(line[2]))
            self.position = line.end()
            if len(counts) > MAXIMUM_ORDER:
                raise InputError(f"{self.path}: the order is above the limit of {MAXIMUM_ORDER}")
        if not counts:
            raise self._error("expected `ngram 1=COUNT`")
        if sum(2 * (order + 1) * count for order, count in enumerate(counts, 1)) > len(self.text):
            raise InputError(
                f"{self.path} is too short for the {sum(counts)} n-grams that its header "
                "declares; it is cut off, or the counts need correcting"
            )
        return counts

    def _section(self, order: int, count: int) -> Ngrams:
        heading = f"\\{order}-grams:"
        if count or self._is_next(heading):
            self._expect(heading)
        words, values = self._lines(order, count)
        self._refuse(words[values[0] > _ROUNDING], "has a log probability above 0; correct it")
        self._refuse(words[values[1] > 99], "has a back-off weight above 99; correct it")
        values *= LOG_10
        values[values == -np.inf] = NEVER
        ngrams = Ngrams(words, values[0], values[1])
        return self._sorted(ngrams) if self.has_all_unigrams else ngrams

    def _lines(self, order: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The words (rows, order) and the values (2, rows) of a section's sound lines."""
        words, values = np.empty((count, order), np.int32), np.empty((2, count))
        text, found, skipped = np.frombuffer(self.text, np.uint8), 0, 0
        problems = {
            arpa_lines.MALFORMED: f"expected `LOG-PROBABILITY{' WORD' * order} [BACK-OFF]`",
            arpa_lines.UNLISTED_WORD: "each word of an n-gram must be listed as a unigram",
        }
        while True:
            status, self.position, found = arpa_lines.parse_section(
                text, self.position, self.slots, self.spans, words, values, found
            )
            if status == arpa_lines.FINE:
                break
            # Bad unigrams take up slots too, so they must be bounded by the count.
            if status == arpa_lines.TOO_MANY or found + skipped >= count:
                raise self._error(f"the header declares only {count} {order}-grams; correct it")
            if status == arpa_lines.MALFORMED or self.has_all_unigrams:
                self._note(str(self._error(problems[status])))
            self.has_all_unigrams &= order > 1
            self.position, skipped = self.text.index(b"\n", self.position), skipped + 1
        if found + skipped < count:
            self._note(
                f"{self.path} holds {found + skipped} {order}-grams, but its header declares "
                f"{count}; it is cut off, or the count needs correcting"
            )
        return words[:found], values[:, :found]

    def _sorted(self, ngrams: Ngrams) -> Ngrams:
        keys = _sort_keys(ngrams.words, len(self.spans))
        if np.all(keys[1:] > keys[:-1]):
            return ngrams
        rank = np.argsort(keys)
        ngrams = Ngrams(*(column.take(rank, axis=0) for column in ngrams))
        self._refuse(ngrams.words[1:][np.diff(keys[rank]) == 0], "is listed twice; keep one")
        return ngrams

    def _refuse(self, rows: np.ndarray, problem: str) -> None:
        for row in rows:
            ngram = " ".join(self._word(start, end) for start, end in self.spans[row])
            self._note(f"{self.path}: the n-gram `{ngram}` {problem}")

    def _note(self, fault: str) -> None:
        if len(self.faults) == _MOST_FAULTS:
            raise InputError(f"{self.path} has more faults than these {_MOST_FAULTS}")
        self.faults.append(fault)

    def _word(self, start: int, end: int) -> str:
        try:
            return self.text[start:end].decode()
        except UnicodeDecodeError:
            self.position = start
            raise self._error("this is not UTF-8; convert the file with iconv") from None

    def _is_next(self, mark: str) -> bool:
        """Move past white space, and see whether `mark` follows."""
        field = _NOT_BLANK.search(self.text, self.position)
        self.position = field.start() if field else len(self.text)
        return self.text.startswith(mark.encode(), self.position)

    def _expect(self, mark: str) -> None:
        if not self._is_next(mark):
            raise self._error(f"expected `{mark}`")
        self.position += len(mark)

    def _error(self, problem: str) -> InputError:
        if self.position >= len(self.text):
            return InputError(f"{self.path} is cut off: {problem}")
        start = self.text.rfind(b"\n", 0, self.position) + 1
        number = self.text.count(b"\n", 0, start) + 1
        line = self.text[start : start + 80].splitlines()[0].decode(errors="replace")
        return InputError(f"{self.path}, line {number} (`{line}`): {problem}")


def _sort_keys(rows: np.ndarray, vocabulary_size: int) -> np.ndarray:
    """Return one integer for each row, which compares as the rows do."""
    keys = np.zeros(len(rows), np.int64)
    for column in rows.T:
        if (int(keys.max(initial=0)) + 1) * vocabulary_size >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= vocabulary_size
        keys += column
    return keys
