"""AN4, the CMU Census database: people spelling names and saying numbers."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from asrcrf.data.corpus import Corpus, Utterance, load_audio
from asrcrf.data.download import fetch_archive
from asrcrf.data.tables import itemize, read_lines
from asrcrf.errors import InputError

COMMIT = "b567d132f43304e70a2b2eca6077f22255311812"
URL = f"https://github.com/cmusphinx/an4/archive/{COMMIT}.tar.gz"
DIGEST = "ebedc0e6ead218bda6cee652016e63adaa762a20f6a0bb3f8a8ef453568bce3b"

_TRAIN_LIST = "etc/an4_train.fileids"
_AUDIO_SUFFIXES = (".wav", ".flac", ".sph")


class An4(NamedTuple):
    train: Corpus
    dev: Corpus
    test: Corpus
    lexicon_path: Path
    lm_path: Path


def read_an4(path: Path | str) -> An4:
    """Read AN4 from its folder, or the one above. Every ninth training speaker makes up dev."""
    root = _find_root(Path(path))
    training = list(_utterances(root, "train"))
    dev_speakers = sorted({utterance.speaker for utterance in training})[4::9]
    newer_lm, older_lm = root / "etc/an4.lm", root / "etc/an4.ug.lm"
    return An4(
        train=Corpus(tuple(each for each in training if each.speaker not in dev_speakers)),
        dev=Corpus(tuple(each for each in training if each.speaker in dev_speakers)),
        test=Corpus(tuple(_utterances(root, "test"))),
        lexicon_path=root / "etc/an4.dic",
        lm_path=older_lm if older_lm.exists() and not newer_lm.exists() else newer_lm,
    )


def download_an4() -> Path:
    """Return the folder of AN4 in the user's cache, downloading it the first time."""

    def check(folder: Path) -> None:
        if digest_an4(read_an4(folder)) != DIGEST:
            raise InputError("its audio or text differs from the known copy")

    try:
        return fetch_archive(URL, f"an4-{COMMIT[:12]}", check)
    except InputError as error:
        raise InputError(
            f"could not get AN4 from {URL}: {error}\nTry again, or get a copy yourself "
            "(git clone https://github.com/cmusphinx/an4) and pass corpus=FOLDER"
        ) from None


def digest_an4(an4: An4) -> str:
    """SHA-256 of the samples, transcripts, lexicon and LM, whatever the audio's file format."""
    digest = hashlib.sha256()
    for corpus in (an4.train, an4.dev, an4.test):
        pairs = zip(corpus.transcripts.items(), load_audio(corpus.utterances), strict=True)
        for (key, words), audio in pairs:
            digest.update(f"{key} {audio.rate} {len(audio.samples)} {' '.join(words)}\n".encode())
            digest.update(audio.samples.astype("<f4", copy=False).tobytes())
    for path in (an4.lexicon_path, an4.lm_path):
        digest.update("".join(" ".join(line.fields) + "\n" for line in read_lines(path)).encode())
    return digest.hexdigest()


def _find_root(path: Path) -> Path:
    if not path.is_dir():
        reason = "is a file; unpack it and give the folder" if path.exists() else "does not exist"
        raise InputError(f"the AN4 corpus {path} {reason}")
    if (path / _TRAIN_LIST).is_file():
        return path.absolute()
    lists = list(path.glob(f"*/{_TRAIN_LIST}"))
    if len(lists) != 1:
        raise InputError(f"{path} has no {_TRAIN_LIST}; give the folder with AN4's etc/ and wav/")
    return lists[0].parents[1].absolute()


def _utterances(root: Path, part: str) -> Iterator[Utterance]:
    listing, transcription = (root / f"etc/an4_{part}.{x}" for x in ("fileids", "transcription"))
    transcripts = _read_transcription(transcription)
    problems = []
    for line in read_lines(listing):
        name = PurePosixPath(line.text)
        speaker, words = name.parent.name, transcripts.pop(name.name, None)
        audio = _first_file([f"{root}/wav/{name}{suffix}" for suffix in _AUDIO_SUFFIXES])
        if words is None:
            problems.append(f"line {line.number}: {name.name} has no line in {transcription.name}")
        elif audio is None:
            problems.append(f"line {line.number}: there is no wav/{name}.wav, .flac or .sph")
        else:
            yield Utterance(f"{speaker}-{name.name}", speaker, words, audio)
    problems += [f"{stem} is in {transcription.name} only" for stem in transcripts]
    if problems:
        raise InputError(itemize(f"{listing} does not fit this copy of AN4; get another", problems))


def _first_file(candidates: Sequence[str]) -> Path | None:
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def _read_transcription(path: Path) -> dict[str, tuple[str, ...]]:
    transcripts = {}
    for line in read_lines(path):
        *words, label = line.fields
        stem = label[1:-1]
        if label != f"({stem})" or stem in transcripts:
            raise InputError(f"{path}, line {line.number}: expected words, then a new (FILE-STEM)")
        transcripts[stem] = tuple(word for word in words if word not in ("<s>", "</s>"))
    return transcripts
