"""Where the errors on dev lie: by token, by speaker and by utterance."""

import heapq
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

from asrcrf.metrics.score import AlignedPair
from asrcrf.pipeline.report.dev_set import DevSet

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
    in_all: int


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
    return [
        Confusion(*pair, [score.confusions[pair] for score in dev.scores.values()])
        for pair, _ in dev.scores[dev.leader.name].confusions.most_common(_CONFUSIONS)
    ]


def confusion_matrix(dev: DevSet) -> Matrix | None:
    """For phones and other small sets of labels."""
    counts = dev.scores[dev.leader.name].confusions
    tokens = sorted(filter(None, set(chain.from_iterable(counts))))
    if dev.task.unit == "word" or len(tokens) not in _MATRIX_TOKENS:
        return None
    place = {token: number for number, token in enumerate([*tokens, None])}
    cells = [(place[said], place[heard], count) for (said, heard), count in counts.items()]
    return Matrix(tokens, cells)


def by_speaker(dev: DevSet) -> Speakers | None:
    """None unless there are several speakers, and fewer than utterances."""
    if not dev.speakers:
        return None

    def summed(by_utterance: dict[str, int]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for key, count in by_utterance.items():
            totals[dev.speakers[key]] += count
        return totals

    sizes = +summed(dev.tokens)  # A speaker with no tokens has no rate.
    if not 1 < len(sizes) < len(dev.tokens):
        return None
    errors = {system: summed(counts) for system, counts in dev.errors.items()}
    leading = errors[dev.leader.name]
    worst = [
        Speaker(name, sizes[name], [100 * each[name] / sizes[name] for each in errors.values()])
        for name in heapq.nlargest(_SPEAKERS, sizes, key=lambda name: leading[name] / sizes[name])
    ]
    return Speakers(worst, len(sizes))


def worst_utterances(dev: DevSet) -> list[Utterance]:
    """Those with the most errors. Of two with as many, the shorter is the worse."""
    errors = dev.errors[dev.leader.name]
    keys = heapq.nlargest(_UTTERANCES, errors, key=lambda key: (errors[key], -dev.tokens[key]))
    return [utterance(dev, key) for key in keys if errors[key]]


def typical_utterance(dev: DevSet) -> str:
    """One of the usual length, with an error if any has one."""
    errors = dev.errors[dev.leader.name]
    sizes = {key: size for key, size in dev.tokens.items() if size}
    usual = statistics.median(sizes.values())
    return min(sizes, key=lambda key: (not errors[key], abs(sizes[key] - usual)))


def utterance(dev: DevSet, key: str) -> Utterance:
    attempts = {
        system: Attempt(system, errors[key], _columns(dev.alignment(system, key)))
        for system, errors in dev.errors.items()
    }
    leader = attempts.pop(dev.leader.name)
    return Utterance(key, dev.tokens[key], leader, list(attempts.values()))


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
