"""Where the errors on dev lie: by token, by speaker and by utterance."""

import heapq
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from asrcrf.metrics.score import AlignedPair
from asrcrf.pipeline.report.dev_set import Alignments, DevSet

_CONFUSIONS, _SPEAKERS, _UTTERANCES = 12, 20, 6
_MATRIX_TOKENS = range(3, 66)
_COLUMNS = 120  # Of one alignment.
_CONTEXT = 5  # The correct columns that stay on each side of an error, where some have to go.


class Confusion(NamedTuple):
    said: str | None
    heard: str | None
    counts: list[int]  # For each system.


class Matrix(NamedTuple):
    """`cells` holds (row, column, count) of each error. The last row and column are gaps."""

    tokens: list[str]
    cells: list[tuple[int, int, int]]


class Speaker(NamedTuple):
    name: str
    tokens: int
    rates: list[float]  # For each system.


class Speakers(NamedTuple):
    worst: list[Speaker]
    count: int


class Column(NamedTuple):
    """`edit` is correct, substitution, deletion or insertion; or omitted, for tokens not shown."""

    edit: str
    said: str | None
    heard: str | None
    repeats: int


class Attempt(NamedTuple):
    system: str
    errors: int
    columns: list[Column]


class Utterance(NamedTuple):
    id: str
    tokens: int
    leader: Attempt
    others: list[Attempt]


def confusions(dev: DevSet) -> list[Confusion]:
    """The leader's commonest errors, and how often each system makes them."""
    counts = {name: _error_counts(alignments) for name, alignments in dev.alignments.items()}
    return [
        Confusion(*pair, [count[pair] for count in counts.values()])
        for pair, _ in counts[dev.leader.name].most_common(_CONFUSIONS)
    ]


def confusion_matrix(dev: DevSet) -> Matrix | None:
    """For phones and other small sets of labels."""
    if dev.task.unit == "word":
        return None
    counts = _error_counts(dev.leading)
    tokens = sorted(filter(None, set(chain.from_iterable(counts))))
    if len(tokens) not in _MATRIX_TOKENS:
        return None
    place = {token: number for number, token in enumerate([*tokens, None])}
    cells = [(place[said], place[heard], count) for (said, heard), count in counts.items()]
    return Matrix(tokens, cells)


def by_speaker(dev: DevSet) -> Speakers | None:
    """None unless there are several speakers, and fewer than utterances."""
    groups: dict[str, list[str]] = {}
    for key in dev.leading if dev.speakers else ():
        groups.setdefault(dev.speakers[key], []).append(key)
    if not 1 < len(groups) < len(dev.leading):
        return None

    def pairs(alignments: Alignments, speaker: str) -> Iterable[AlignedPair]:
        return chain.from_iterable(alignments[key] for key in groups[speaker])

    sizes = {name: size for name in groups if (size := _tokens(pairs(dev.leading, name)))}

    def rate(alignments: Alignments, speaker: str) -> float:
        return 100 * _errors(pairs(alignments, speaker)) / sizes[speaker]

    worst = [
        Speaker(name, sizes[name], [rate(each, name) for each in dev.alignments.values()])
        for name in heapq.nlargest(_SPEAKERS, sizes, key=lambda name: rate(dev.leading, name))
    ]
    return Speakers(worst, len(sizes)) if worst else None


def worst_utterances(dev: DevSet) -> list[Utterance]:
    """Those with the most errors. Of two with as many, the shorter is the worse."""
    badness = {key: (_errors(pairs), -len(pairs)) for key, pairs in dev.leading.items()}
    keys = heapq.nlargest(_UTTERANCES, badness, key=badness.__getitem__)
    return [utterance(dev, key) for key in keys if badness[key][0]]


def typical_utterance(dev: DevSet) -> str | None:
    """One of the usual length, with an error if any has one."""
    sizes = {key: size for key, pairs in dev.leading.items() if (size := _tokens(pairs))}
    if not sizes:
        return None
    usual = statistics.median(sizes.values())
    return min(sizes, key=lambda key: (not _errors(dev.leading[key]), abs(sizes[key] - usual)))


def utterance(dev: DevSet, key: str) -> Utterance:
    attempts = {
        name: Attempt(name, _errors(alignments[key]), _columns(alignments[key]))
        for name, alignments in dev.alignments.items()
    }
    leader = attempts.pop(dev.leader.name)
    return Utterance(key, _tokens(dev.leading[key]), leader, list(attempts.values()))


def _columns(pairs: Sequence[AlignedPair]) -> list[Column]:
    """A long alignment has its repeats joined, then loses correct stretches, and then its end."""
    if len(pairs) <= _COLUMNS:
        return [Column(_edit(*pair), *pair, 1) for pair in pairs]
    columns = [Column(_edit(*pair), *pair, len(list(run))) for pair, run in groupby(pairs)]
    if len(columns) <= _COLUMNS:
        return columns
    shown: list[Column] = []
    for is_correct, run in groupby(columns, lambda column: column.edit == "correct"):
        stretch = list(run)
        if is_correct and len(stretch) > 3 * _CONTEXT:
            stretch[_CONTEXT:-_CONTEXT] = [_omitted(stretch[_CONTEXT:-_CONTEXT])]
        shown += stretch
    return [*shown[:_COLUMNS], _omitted(shown[_COLUMNS:])] if len(shown) > _COLUMNS else shown


def _omitted(columns: Sequence[Column]) -> Column:
    return Column("omitted", None, None, sum(column.repeats for column in columns))


def _edit(said: str | None, heard: str | None) -> str:
    if said is None:
        return "insertion"
    if heard is None:
        return "deletion"
    return "correct" if said == heard else "substitution"


def _error_counts(alignments: Alignments) -> Counter[AlignedPair]:
    return Counter(pair for pairs in alignments.values() for pair in pairs if pair[0] != pair[1])


def _errors(pairs: Iterable[AlignedPair]) -> int:
    return sum(said != heard for said, heard in pairs)


def _tokens(pairs: Iterable[AlignedPair]) -> int:
    return sum(said is not None for said, _ in pairs)
