"""Synthesise the demo corpus with espeak-ng: python -m scripts.make_demo_corpus NEW-FOLDER"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal
import soundfile
import soxr

from asrcrf.data.tables import write_lines, write_table
from scripts.demo_corpus.espeak import Delivery, Phone, Synthesiser
from scripts.demo_corpus.grammar import sample_words, vocabulary

SEED = 0
RATE = 8000
FRAME = RATE // 100  # Utterances and phones last whole hundredths of a second.
SECONDS_PER_VOICE = 23
VORBIS_COMPRESSION = 0.9
SIGNAL_TO_NOISE_DB = (8, 24)

# No variant is in two splits, nor are variants that differ by little more than their number.
VARIANTS = {
    "train": """
        m1 m2 m3 m5 m6 m8 f1 f2 f3 f5 klatt klatt2 klatt3 Alex sandro Andy Annie Denis Gene Hugo
        Jacky Lee Mario Michael adam anika antonio aunty benjamin boris david edward grandpa iven
        linda max michel paul quincy robert steph zac
    """,
    "dev": "m4 f4 Diogo Mike caleb belinda john pedro travis",
    "test": "m7 Andrea Henrique Nguyen ed grandma norbert shelby victor",
}
ACCENTS = ("en-us", "en", "en-us-nyc", "en-gb-x-rp", "en-us", "en-gb-x-gbclan", "en-029")

# Said alone these words are stressed, so the lexicon gets their weak forms from here.
WEAK_FORMS = {"a": "AH", "the": "DH IH", "to": "T AH"}


class Voice(NamedTuple):
    name: str
    words_per_minute: float
    pitch: float
    stretch: float  # Of time and the vocal tract, as by playing a tape slowly.
    channel: np.ndarray  # The impulse response of the microphone and the room.
    noise_colour: float  # The pole of a low-pass filter on white noise.
    signal_to_noise_db: float


class Take(NamedTuple):
    words: list[str]
    samples: np.ndarray
    phones: list[Phone]


def draw_voice(name: str, generator: np.random.Generator) -> Voice:
    gains = 10 ** (generator.normal(0, 3, size=7) / 20)
    microphone = scipy.signal.firwin2(33, np.linspace(0, 1, len(gains)), gains)
    times = np.arange(RATE // 5) / RATE
    room = generator.normal(0, 0.04, len(times)) * np.exp(-times / generator.uniform(0.005, 0.04))
    room[0] = 1
    return Voice(
        name,
        words_per_minute=generator.uniform(155, 205),
        pitch=generator.uniform(30, 70),
        stretch=generator.uniform(0.92, 1.08),
        channel=np.convolve(scipy.signal.minimum_phase(microphone, half=False), room),
        noise_colour=generator.uniform(0.3, 0.95),
        signal_to_noise_db=generator.uniform(*SIGNAL_TO_NOISE_DB),
    )


def record(synthesiser: Synthesiser, voice: Voice, generator: np.random.Generator) -> Take:
    words = sample_words(generator)
    delivery = Delivery(
        round(voice.words_per_minute * generator.uniform(0.9, 1.1)),
        round(voice.pitch + generator.uniform(-8, 8)),
        round(generator.uniform(30, 80)),
    )
    speech, phones = synthesiser.speak(" ".join(words), voice.name, delivery)
    speech = soxr.resample(speech, synthesiser.rate / voice.stretch, RATE)
    before, after = generator.integers(8, 20, size=2) * FRAME
    padded = np.pad(speech, (before, after + -len(speech) % FRAME))
    heard = scipy.signal.fftconvolve(padded, voice.channel)[: len(padded)]
    heard /= heard[before:-after].std()
    noise = scipy.signal.lfilter([1], [1, -voice.noise_colour], generator.normal(size=len(heard)))
    noise *= 10 ** (-(voice.signal_to_noise_db + generator.uniform(-3, 3)) / 20) / noise.std()
    timed = [Phone(name, before / RATE + start * voice.stretch) for name, start in phones]
    end_of_speech = Phone("SIL", (before + len(speech)) / RATE)
    samples = (heard + noise) * generator.uniform(0.03, 0.06)
    return Take(words, samples, [Phone("SIL", 0), *timed, end_of_speech])


def ctm_lines(utterance: str, take: Take) -> Iterator[str]:
    """Lines that tile the utterance, with neighbouring silences joined."""
    by_frame = {round(start * RATE / FRAME): name for name, start in take.phones}
    starts: list[tuple[int, str]] = []
    for frame, name in sorted(by_frame.items()):
        if not (starts and name == starts[-1][1] == "SIL"):
            starts.append((frame, name))
    for (start, name), (end, _) in pairwise([*starts, (len(take.samples) // FRAME, "")]):
        yield f"{utterance} 1 {start / 100:.2f} {(end - start) / 100:.2f} {name}"


def make_split(
    folder: Path, variants: list[str], synthesiser: Synthesiser, generator: np.random.Generator
) -> None:
    """Write a data directory with one recording for each voice."""
    folder.mkdir(parents=True)
    recordings, segments, text, speakers = {}, {}, {}, {}
    ctm: list[str] = []
    for index, variant in enumerate(variants):
        speaker = f"{folder.name}{index + 1:02}"
        voice = draw_voice(f"{ACCENTS[index % len(ACCENTS)]}+{variant}", generator)
        pieces: list[np.ndarray] = []
        while (start := sum(map(len, pieces))) < SECONDS_PER_VOICE * RATE:
            take = record(synthesiser, voice, generator)
            pieces.append(take.samples)
            utterance = f"{speaker}-{len(pieces):02}"
            end = start + len(take.samples)
            segments[utterance] = f"{speaker} {start / RATE:.2f} {end / RATE:.2f}"
            text[utterance] = " ".join(take.words).upper()
            speakers[utterance] = speaker
            ctm += ctm_lines(utterance, take)
        recordings[speaker] = f"{speaker}.ogg"
        samples = np.concatenate(pieces).clip(-1, 1)
        path = folder / recordings[speaker]
        soundfile.write(path, samples, RATE, compression_level=VORBIS_COMPRESSION)
    tables = {"wav.scp": recordings, "segments": segments, "text": text, "utt2spk": speakers}
    for name, table in tables.items():
        write_table(folder / name, table)
    write_lines(folder / "phones.ctm.gz", ctm)


def lexicon_lines(synthesiser: Synthesiser) -> Iterator[str]:
    """Each word as the American voice says it. Other accents depart from this, as people do."""
    for word in vocabulary():
        _, phones = synthesiser.speak(word, "en-us", Delivery())
        yield " ".join([word.upper(), *(phone.name for phone in phones if phone.name != "SIL")])
        if word in WEAK_FORMS:
            yield f"{word.upper()} {WEAK_FORMS[word]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already")
    synthesiser, generator = Synthesiser(), np.random.default_rng(SEED)
    for split, variants in VARIANTS.items():
        make_split(folder / split, variants.split(), synthesiser, generator)
    write_lines(folder / "lexicon.txt", lexicon_lines(synthesiser))


if __name__ == "__main__":
    main()
