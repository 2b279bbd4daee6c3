"""A tiny language of noisy frames, on which whole systems train in a moment."""

import numpy as np

from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts

SPELLINGS = {"BA": ["ba"], "CAB": ["cab"], "DA": ["da", "dc"], "CD": ["cd"]}
LEXICON = Lexicon(
    {word: tuple(Pronunciation(tuple(each)) for each in ways) for word, ways in SPELLINGS.items()}
)
SOUNDS = {"a": [2, 0, 0], "b": [0, 2, 0], "c": [0, 0, 2], "d": [2, 2, 0], "_": [-2, -2, -2]}


def speak(words, random, noise):
    """Frames, and the phone of each. Every word takes its first pronunciation."""
    phones = "_" + "".join(SPELLINGS[word][0] + "_" * random.integers(2) for word in words)
    labels = np.repeat(list(phones), random.integers(4, 9, len(phones)))
    frames = np.array([SOUNDS[label] for label in labels], float)
    # Noise that moves all dimensions together, which diagonal Gaussians model badly.
    frames += noise * (random.normal(size=frames.shape) + random.normal(size=(len(frames), 1)))
    return frames.astype(np.float32), labels


def toy_set(folder, utterances, seed, noise=0.5, extra=None):
    """Transcripts, stored features and true frame labels. `extra` maps ids to words and frames."""
    random = np.random.default_rng(seed)
    words, frames, labels = {}, {}, {}
    for key in (f"u{number:03}" for number in range(utterances)):
        words[key] = tuple(random.choice(list(SPELLINGS), random.integers(1, 5)).tolist())
        frames[key], labels[key] = speak(words[key], random, noise)
    for key, (said, heard) in (extra or {}).items():
        words[key], frames[key] = said, np.float32(heard)
    return Transcripts(words), write_features(folder, FeatureStream(frames.items())), labels
