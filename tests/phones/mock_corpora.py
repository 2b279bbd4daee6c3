"""Small corpora in the layouts of TIMIT, LibriSpeech and AISHELL-1. Each phone is a chord."""

import io
import zlib
from itertools import accumulate

import numpy as np
import soundfile

from asrcrf.data.timit import CORE_TEST_SPEAKERS, DEV_SPEAKERS

RATE = 16000


def sound(phones, lengths, random):
    parts = []
    for phone, length in zip(phones, lengths, strict=True):
        hertz = np.random.default_rng(zlib.crc32(phone.encode())).uniform(200, 5000, (3, 1))
        chord = np.sin(2 * np.pi * hertz * np.arange(length) / RATE).sum(axis=0)
        parts.append(chord * (0 if phone.lower() in ("sil", "h#") else 0.1))
    samples = np.concatenate(parts)
    return samples + 0.01 * random.standard_normal(len(samples))


def encoded(samples, format):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, "PCM_16", format=format)
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def phn(phones, lengths):
    edges = list(accumulate(lengths, initial=0))
    return "".join(f"{a} {b} {p}\n" for a, b, p in zip(edges, edges[1:], phones, strict=False))


def whole_timit(root):
    """As many speakers and sentences as the disc has, all of them the same short one."""
    phones, lengths = ["h#", "q", "ix", "kcl", "k", "h#"], [160] * 6
    audio, labels = encoded(np.zeros(960), "NIST"), phn(phones, lengths)
    made_up = [f"mz{a}{b}0" for a in "abcdefghijklmnopqrstuvwxyz" for b in "abcdefghijklmnopqrstuv"]
    parts = {"train": made_up[:462], "test": DEV_SPEAKERS + CORE_TEST_SPEAKERS + made_up[462:556]}
    sentences = ["sa1", "sa2", "si1", "si2", "si3", "sx1", "sx2", "sx3", "sx4", "sx5"]
    for part, speakers in parts.items():
        for number, speaker in enumerate(speakers):
            for sentence in sentences:
                stem = f"{part}/dr{number % 8 + 1}/{speaker}/{sentence}".upper()
                put(root / f"{stem}.WAV", audio)
                put(root / f"{stem}.PHN", labels)
    return root


def small_timit(root, spell=str.upper, format="NIST"):
    """Three training speakers, and one each of the standard dev and core test sets."""
    random = np.random.default_rng(0)
    speakers = ["train/dr1/faaa0", "train/dr1/mbbb0", "train/dr2/mccc0"]
    for speaker in [*speakers, "test/dr1/fadg0", "test/dr2/mdab0"]:
        for sentence in ["sa1", "si1", "si2", "sx1", "sx2"]:
            inner = ["ix", "ih", "s", "kcl", "k", "ao", "q", "m"]
            phones = ["h#", *random.permutation(inner), "t", *random.permutation(inner), "h#"]
            lengths = random.integers(900, 2000, len(phones))
            lengths[9] = 200  # Shorter than an HMM.
            audio = encoded(sound(phones, lengths, random), format)
            put(root / spell(f"{speaker}/{sentence}.wav"), audio)
            put(root / spell(f"{speaker}/{sentence}.phn"), phn(phones, lengths))
    return root


def librispeech(root):
    random, lines = np.random.default_rng(0), []
    for folder, speaker, count in [("train-clean-100", 19, 12), ("dev", 84, 3), ("test", 61, 3)]:
        for number in range(count):
            key = f"{speaker}-7-{number:04}"
            phones = ["SIL", *random.permutation(["AA", "S", "M", "IY", "K"]), "SIL"]
            frames = random.integers(8, 16, len(phones))
            audio = encoded(sound(phones, 160 * frames, random), "FLAC")
            put(root / f"{folder}/{speaker}/7/{key}.flac", audio)
            for phone, end, length in zip(phones, np.cumsum(frames), frames, strict=True):
                lines.append(f"{key} 1 {(end - length) / 100:.2f} {length / 100:.2f} {phone}\n")
    put(root / "phones.ctm", "".join(lines))
    return root


WORDS = {"中国": "zh ong g uo", "女人": "n v r en", "四月": "s ii ve", "学习": "x ve x i"}


def aishell(root, training=30):
    """Like the full corpus, with WAV files and spaces. Returns the units of each utterance."""
    random, lines, units = np.random.default_rng(0), [], {}
    for name, speaker, count in [
        ("train", "S0002", training),
        ("dev", "S0724", 4),
        ("test", "S0764", 4),
    ]:
        for number in range(count):
            key, words = f"BAC009{speaker}W{number:04}", random.choice(list(WORDS), 3)
            units[key] = tuple(" ".join(WORDS[word] for word in words).split())
            phones = ["sil", *units[key], "sil"]
            samples = sound(phones, random.integers(1200, 2400, len(phones)), random)
            put(root / f"wav/{name}/{speaker}/{key}.wav", encoded(samples, "WAV"))
            lines.append(f"{key}  {' '.join(words)} \n")
    put(root / "transcript/aishell_transcript_v0.8.txt", "".join(lines))
    return units
