"""A language whose phones are tones, so that the time of every boundary is known."""

from typing import NamedTuple

import numpy as np

from asrcrf.data.lexicon import Lexicon, Pronunciation

RATE = 8000
PITCHES = {"a": 400, "b": 900, "c": 1500, "d": 2200, "e": 3000}
SPELLINGS = {"BAD": "bad", "CAB": "cab", "DECA": "deca", "ACE": "ace", "BE": "be", "ED'D": "edcd"}
LEXICON = Lexicon({word: (Pronunciation(tuple(way)),) for word, way in SPELLINGS.items()})


class Speech(NamedTuple):
    samples: np.ndarray
    words: list[str]
    starts: list[float]  # of the words, in seconds

    def then(self, other):
        later = [start + len(self.samples) / RATE for start in other.starts]
        samples = np.append(self.samples, other.samples)
        return Speech(samples, self.words + other.words, self.starts + later)

    def untranscribed(self):
        return Speech(self.samples, [], [])


def hush(seconds):
    return Speech(np.random.default_rng(0).normal(0, 0.003, round(seconds * RATE)), [], [])


def speak(words, seed=0, spellings=SPELLINGS):
    """`words` is a list, or how many to draw."""
    random = np.random.default_rng(seed)
    if isinstance(words, int):
        words = random.choice(list(spellings), words).tolist()
    parts, starts, last = [np.zeros(1600)], [], ""
    for word in words:
        if spellings[word][0] == last or random.random() < 0.4:
            parts.append(np.zeros(random.integers(800, 2800)))
        starts.append(sum(map(len, parts)) / RATE)
        for last in spellings[word]:
            times = np.arange(random.integers(600, 1200)) / RATE
            parts.append(0.2 * np.sin(2 * np.pi * PITCHES[last] * random.normal(1, 0.02) * times))
    samples = np.concatenate([*parts, np.zeros(1600)])
    return Speech(samples + random.normal(0, 0.003, len(samples)), list(words), starts)
