"""How long words last, given how fast the speaker talks and whether a pause is near.

Rates and pauses are read off the baseline's words, so they need no transcript.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from asrcrf.data.ctm import Token
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ragged import offsets
from asrcrf.models.segmental.design import Table, indicators, measure
from asrcrf.models.segmental.evidence import Stream
from asrcrf.models.segmental.segments import Segments, distinct, tokens_inside
from asrcrf.parallel import runs_of

CONDITIONS = ("constant", "utterance", "speaker", "pause before", "pause after", "last word")

_PRIOR_TOKENS = 5.0  # How many tokens a guess is worth.
_LEAST_VARIANCE = 0.01
_SHORTEST, _PAUSE, _TYPICAL = 0.01, 0.08, 0.2  # seconds
_BINS_PER_DOUBLING = 2
_RUN = 1000  # Utterances whose baseline is read at once.


@dataclass(frozen=True)
class Lengths:
    """Log seconds are normal. Each word's mean and variance lean on those of a line through all.

    A word that is not in `words` has the mean `intercept + slope * log(phones)`.
    """

    intercept: float = 0.0
    slope: float = 0.0
    variance: float = 1.0
    words: Mapping[str, Sequence[float]] = field(default_factory=dict)  # mean and variance

    @classmethod
    def estimate(cls, segments: Segments, length: np.ndarray, lexicon: Lexicon) -> "Lengths":
        word, size = segments.word, len(segments.words)
        predictors = np.array([(1.0, _log_phones(one, lexicon)) for one in segments.words])
        line = np.linalg.lstsq(predictors[word], length, rcond=None)[0]
        guess, count = predictors @ line, np.bincount(word, minlength=size) + _PRIOR_TOKENS
        pooled = max(float(np.var(length - guess[word])), _LEAST_VARIANCE)
        mean = (np.bincount(word, length, size) + _PRIOR_TOKENS * guess) / count
        squares = np.bincount(word, (length - mean[word]) ** 2, size) + _PRIOR_TOKENS * pooled
        moments = np.stack([mean, np.maximum(squares / count, _LEAST_VARIANCE)], axis=1).tolist()
        intercept, slope = line.tolist()
        return cls(intercept, slope, pooled, dict(zip(segments.words, moments, strict=True)))

    def moments(self, words: Sequence[str], lexicon: Lexicon) -> np.ndarray:
        """(2, words): means and variances."""
        table = {
            word: self.words.get(word)
            or (self.intercept + self.slope * _log_phones(word, lexicon), self.variance)
            for word in set(words)
        }
        return np.array([table[word] for word in words]).reshape(-1, 2).T


# For each utterance, of all that its speaker says: the summed excess of log seconds, and words.
Tempo = Mapping[str, tuple[float, int]]


@dataclass(frozen=True)
class Durations:
    """Log seconds, less `conditions @ effects`, are distributed as `adjusted` says."""

    plain: Lengths = Lengths()
    effects: Sequence[float] = (0.0,) * len(CONDITIONS)
    adjusted: Lengths = Lengths()

    def excesses(self, baseline: Stream, lexicon: Lexicon) -> list[tuple[str, np.ndarray]]:
        """For each utterance, the log seconds of its words less their usual ones."""
        rows = list(baseline.values())
        excess = self._excess([token for row in rows for token in row], lexicon)
        return list(zip(baseline, np.split(excess, offsets([*map(len, rows)])[1:]), strict=False))

    def tables(
        self, segments: Segments, baseline: Stream, tempo: Tempo, lexicon: Lexicon
    ) -> Iterator[Table]:
        """A smoothed log density, what lets its two sides differ, and weights for each word."""
        length, has_word = _log_seconds(segments.seconds), segments.has_word
        mean, variance = self.adjusted.moments(segments.words, lexicon)[:, segments.word]
        expected = self.conditions(segments, baseline, tempo, lexicon) @ self.effects
        excess = (length - expected - mean) * has_word
        yield measure("duration", -0.5 * (np.log(variance) * has_word + excess**2 / variance))
        yield measure("too-long", np.maximum(excess, 0) ** 2)
        yield measure("too-short", np.minimum(excess, 0) ** 2)
        yield measure("silence", 1.0 - has_word)
        each_word = indicators([f"length {word}" for word in segments.words], segments.word)
        yield each_word._replace(amount=segments.seconds / _TYPICAL)
        yield _bins(segments, length)

    def conditions(
        self, segments: Segments, baseline: Stream, tempo: Tempo, lexicon: Lexicon
    ) -> np.ndarray:
        """(segments, CONDITIONS). The rates leave out the baseline's words inside the segment."""
        tokens, first, last = tokens_inside(segments, baseline)
        before = np.append(0.0, np.cumsum(self._excess(tokens, lexicon)))
        edges = offsets([len(baseline.get(key, ())) for key in segments.ids])
        low, high = edges[segments.utterance], edges[segments.utterance + 1]
        speaker = np.array([tempo[key] for key in segments.ids]).reshape(-1, 2)
        rates = [
            (total - before[last] + before[first]) / (count - last + first + _PRIOR_TOKENS)
            for total, count in (
                (before[high] - before[low], high - low),
                speaker[segments.utterance].T,
            )
        ]
        starts, seconds = np.array([*(token[:2] for token in tokens), (0.0, 0.0)]).T
        previous_end = np.where(first > low, (starts + seconds)[first - 1], -np.inf)
        next_start = np.where(last < high, starts[last], np.inf)
        gaps = (
            segments.start * segments.frame_shift - previous_end,
            next_start - segments.end * segments.frame_shift,
        )
        pauses = [np.clip(gap / _PAUSE, 0, 1) for gap in gaps]
        return np.stack([np.ones(len(first)), *rates, *pauses, last == high], axis=1)

    def _excess(self, tokens: Sequence[Token], lexicon: Lexicon) -> np.ndarray:
        means = self.plain.moments([token.label for token in tokens], lexicon)[0]
        return _log_seconds(np.array([token.duration for token in tokens])) - means


def tempo_of(excesses: Iterable[tuple[str, np.ndarray]], speakers: Mapping[str, str]) -> Tempo:
    sums, counts = defaultdict[str, float](float), Counter[str]()
    for key, excess in excesses:
        sums[speakers[key]] += float(excess.sum())
        counts[speakers[key]] += len(excess)
    return {key: (sums[one], counts[one]) for key, one in speakers.items()}


def estimate_durations(
    spoken: Segments, baseline: Stream, speakers: Mapping[str, str], lexicon: Lexicon
) -> Durations:
    """`spoken` holds the words that were said, utterance by utterance."""
    length = _log_seconds(spoken.seconds)
    plain = Durations(Lengths.estimate(spoken, length, lexicon))
    runs = ({key: baseline.get(key, ()) for key in run} for run in runs_of(_RUN, list(speakers)))
    tempo = tempo_of((pair for run in runs for pair in plain.excesses(run, lexicon)), speakers)
    parts = (spoken.between(start, start + _RUN) for start in range(0, len(spoken.ids), _RUN))
    conditions = np.concatenate([plain.conditions(x, baseline, tempo, lexicon) for x in parts])
    excess = length - plain.plain.moments(spoken.words, lexicon)[0, spoken.word]
    ridge = np.eye(len(CONDITIONS)) * _LEAST_VARIANCE * _PRIOR_TOKENS
    effects = np.linalg.solve(conditions.T @ conditions + ridge, conditions.T @ excess)
    adjusted = Lengths.estimate(spoken, length - conditions @ effects, lexicon)
    return Durations(plain.plain, effects.tolist(), adjusted)


def _bins(segments: Segments, length: np.ndarray) -> Table:
    """An indicator for each word and bin of length, named by the bin's least length."""
    bins = (_BINS_PER_DOUBLING * (length - math.log(_SHORTEST)) / math.log(2) + 1e-6).astype(int)
    kept, which = distinct(segments.word, bins)
    names = [
        f"duration {segments.words[word]} {_SHORTEST * 2 ** (size / _BINS_PER_DOUBLING):.3f}s"
        for word, size in zip(segments.word[kept].tolist(), bins[kept].tolist(), strict=True)
    ]
    return indicators(names, which)


def _log_seconds(seconds: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(seconds, _SHORTEST))


def _log_phones(word: str, lexicon: Lexicon) -> float:
    """Letters stand in for the phones of a word that the lexicon lacks."""
    variants = lexicon.entries.get(word)
    return math.log(len(variants[0].phones) if variants else len(word))
