"""Stages that make Kaldi data directories from corpora in other layouts. No audio is copied."""

from pathlib import Path
from typing import Annotated

from asrcrf.data.audio_folder import FolderLayout, read_audio_folder
from asrcrf.data.corpus import Corpus
from asrcrf.data.lhotse import read_lhotse
from asrcrf.data.librispeech import read_librispeech_words
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec

PATH = Codec(load=Path)  # A file or a folder that the stage reads for itself.


def import_folder(folder: Path, *, layout: FolderLayout) -> Corpus:
    """Make a data directory from recordings that have a .txt, .lab or .TextGrid beside them.

    A text file is one utterance, and so is each labelled interval of a TextGrid.
    """
    return read_audio_folder(folder, layout)


def import_librispeech(folder: Path) -> Corpus:
    """Make a data directory from a folder of LibriSpeech, such as train-clean-100."""
    return read_librispeech_words(folder)


def import_lhotse(
    manifest: Path,
    supervisions: Path | None = None,
    *,
    channel: Annotated[int | None, Option("the channel to use where there are several", 0)] = None,
) -> Corpus:
    """Make a data directory from Lhotse's cuts, or from its recordings and supervisions."""
    return read_lhotse(manifest, supervisions, channel)
