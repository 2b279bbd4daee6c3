"""How audio and features enter and leave stages: as folders, or through Kaldi specifiers."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.data_dir import read_data_dir
from asrcrf.data.matrices import encode_array, read_matrix, take_range
from asrcrf.data.recordings import Recordings, read_recordings, recordings_of
from asrcrf.data.shards import Features, FeatureStream, require_finite, write_features
from asrcrf.data.specifiers import is_specifier, parse_wspecifier
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.spool import scratch_folder
from asrcrf.stages.artifacts import Codec

logger = logging.getLogger(__name__)


def _read_table(rspecifier: str) -> FeatureStream:
    def entries() -> Iterator[tuple[str, np.ndarray]]:
        count = 0
        for key, matrix in read_entries(rspecifier, read_matrix, take_range):
            with np.errstate(over="ignore"):
                matrix = matrix.astype(np.float32, copy=False)
            require_finite(key, matrix)
            if matrix.size == 0:
                logger.warning("utterance %s has no frames", key)
            count += 1
            yield key, matrix
        if count == 0:
            raise InputError(f"{rspecifier} holds no features; check that it is the right file")

    return FeatureStream(entries())


def _write_table(
    wspecifier: str,
    features: Features | FeatureStream,
    *,
    compress: Annotated[bool, Option("compress the archive, with some loss")] = False,
    compression_method: Annotated[int, Option("as in Kaldi; 1 is automatic", 1, 7)] = 1,
    write_num_frames: Annotated[str, Option("text wspecifier for the frame counts")] = "",
    write_utt2dur: Annotated[str, Option("text wspecifier for the seconds of audio")] = "",
) -> None:
    stream = _as_stream(features)
    lengths: dict[str, int] = {}
    reports = [(write_num_frames, lengths), (write_utt2dur, stream.durations)]
    for specifier, _ in reports:
        if specifier and not parse_wspecifier(specifier).text:
            raise InputError(f"{specifier}: counts and durations are text; write ark,t:FILE")

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        for key, matrix in stream.entries:
            lengths[key] = len(matrix)
            yield key, matrix
        if write_utt2dur and not stream.durations:
            raise InputError("write-utt2dur needs audio as the input; use write-num-frames")

    method = compression_method if compress else None
    write_entries(wspecifier, entries(), partial(encode_array, compression_method=method))
    for specifier, numbers in reports:
        if specifier:
            write_entries(specifier, numbers.items(), lambda value, _: b"%.10g\n" % value)


def _as_stream(features: Features | FeatureStream) -> FeatureStream:
    return features.stream() if isinstance(features, Features) else features


def _open_folder(path: Path) -> Features:
    if path.is_file():
        kind = "scp" if path.suffix == ".scp" else "ark"
        raise InputError(f"{path} is a file, not a folder of features; write {kind}:{path}")
    if (path / "feats.scp").is_file() and not (path / "features.json").exists():
        raise InputError(f"{path} is a Kaldi data directory; write scp:{path / 'feats.scp'}")
    return Features(path)


def _encoder_files(path: Path) -> list[Path]:
    """A model trained on these features copies their encoder, so it must still be there."""
    # Late, since the front end brings numba, which copying features does not need.
    from asrcrf.features.encoders.files import files_outside
    from asrcrf.features.encoders.settings import Encoder
    from asrcrf.features.front_end import FrontEnd

    extraction = FrontEnd.from_settings(_open_folder(path).settings).extraction
    return files_outside(extraction) if isinstance(extraction, Encoder) else []


def _save_folder(path: Path, features: Features | FeatureStream) -> None:
    write_features(path, _as_stream(features))


def _load_recordings(path: Path) -> Recordings:
    if path.is_file():
        raise InputError(
            f"{path} is a file, not a data directory; list ids and audio files in a wav.scp, "
            "and write scp:wav.scp"
        )
    return recordings_of(read_data_dir(path))


RECORDINGS = Codec(
    load=_load_recordings,
    also_loads=("Corpus",),
    refers_to=lambda path: read_data_dir(path).audio_files(),
    is_specifier=is_specifier,
    read_specifier=read_recordings,
)
# The two are stored alike. A stream is read once and in order, so it needs no copy on disk.
FEATURE_STREAM = Codec(
    load=lambda path: _open_folder(path).stream(),
    save=_save_folder,
    also_loads=("Features",),
    refers_to=_encoder_files,
    is_specifier=is_specifier,
    read_specifier=_read_table,
    write_specifier=_write_table,
)
FEATURES = Codec(
    load=_open_folder,
    save=_save_folder,
    also_loads=("FeatureStream",),
    refers_to=_encoder_files,
    is_specifier=is_specifier,
    read_specifier=lambda rspecifier: write_features(scratch_folder(), _read_table(rspecifier)),
    write_specifier=_write_table,
)
