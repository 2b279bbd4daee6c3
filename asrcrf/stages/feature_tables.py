"""Kaldi's small programs on tables of features. They need no kernel, so they start quickly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.matrices import encode_array, read_matrix
from asrcrf.data.shards import FeatureStream
from asrcrf.data.speakers import Speakers
from asrcrf.data.specifiers import is_specifier
from asrcrf.data.tables import itemize
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.text_codecs import Listing

_VARIANCE_FLOOR = 1e-20  # Kaldi's


@dataclass(frozen=True)
class CmvnStats:
    """By speaker or utterance, (2, dimension + 1): sums and count, then sums of squares and 0."""

    matrices: Mapping[str, np.ndarray]


def copy_feats(feats: FeatureStream, speakers: Speakers | None = None) -> FeatureStream:
    """Copy features between archives, scp files and feature folders.

    A folder can remember the `speakers` of an utt2spk, which models that adapt then pool by.
    """
    return replace(feats, speakers=speakers) if speakers else feats


def feat_to_len(feats: FeatureStream) -> Transcripts:
    """Count the frames of each utterance."""
    return Transcripts({key: (str(len(matrix)),) for key, matrix in feats.entries})


def feat_to_dim(feats: FeatureStream) -> Listing:
    """Give the number of columns of the first utterance."""
    _, matrix = next(iter(feats.entries))
    return Listing([str(matrix[:1].size)])


def compute_cmvn_stats(feats: FeatureStream, spk2utt: Transcripts | None = None) -> CmvnStats:
    """Sum the statistics for mean and variance normalisation, in Kaldi's form.

    They are by utterance, or by speaker given `spk2utt`.
    """
    speakers = {key: name for name, keys in (spk2utt or {}).items() for key in keys}
    stats: dict[str, np.ndarray] = {}
    missing = dict.fromkeys(speakers)
    for key, matrix in feats.entries:
        if spk2utt is None or key in speakers:
            missing.pop(key, None)
            own = _statistics(key, matrix)
            total = stats.setdefault(speakers.get(key, key), np.zeros_like(own))
            _require_width(key, matrix, total)
            total += own
    if missing or not stats:
        heading = "spk2utt must list utterances that have features; remove these"
        raise InputError(itemize(heading, list(missing)))
    return CmvnStats({name: stats[name] for name in spk2utt or stats if name in stats})


def apply_cmvn(
    stats: CmvnStats,
    feats: FeatureStream,
    utt2spk: Speakers | None = None,
    *,
    norm_means: Annotated[bool, Option("subtract the mean")] = True,
    norm_vars: Annotated[bool, Option("also scale to unit variance")] = False,
    reverse: Annotated[bool, Option("undo the normalisation")] = False,
    skip_dims: Annotated[str, Option("columns to leave alone, as in 0:1:12")] = "",
) -> FeatureStream:
    """Normalise features with Kaldi's statistics, by utterance or, given `utt2spk`, by speaker.

    A model trained on the result takes no audio; for one that does, use `normalise`.
    """
    if norm_vars and not norm_means:
        raise InputError("norm-vars needs norm-means; set both")
    if not all(column.isdecimal() for column in skip_dims.split(":") if skip_dims):
        raise InputError(f"skip-dims is numbers with colons between them, not {skip_dims!r}")
    skipped = [int(column) for column in skip_dims.split(":") if column]

    def normalised(key: str, matrix: np.ndarray) -> np.ndarray:
        name = key if utt2spk is None else utt2spk.get(key, "")
        if name not in stats.matrices:
            raise InputError(
                f"utterance {key} has no statistics; give the utt2spk that they were summed by"
            )
        total = stats.matrices[name]
        _require_width(key, matrix, total)
        if max(skipped, default=0) >= matrix.shape[1]:
            raise InputError(f"skip-dims must be below {matrix.shape[1]}, the number of columns")
        mean, square = total[:, :-1] / total[0, -1]
        spread = np.sqrt(np.maximum(square - mean**2, _VARIANCE_FLOOR)) ** norm_vars
        mean[skipped], spread[skipped] = 0, 1
        return (matrix * spread + mean if reverse else (matrix - mean) / spread).astype(np.float32)

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        return ((key, normalised(key, matrix)) for key, matrix in feats.entries)

    return FeatureStream(entries(), speakers=utt2spk or feats.speakers) if norm_means else feats


def _statistics(key: str, matrix: np.ndarray) -> np.ndarray:
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"utterance {key} has no feature frames; leave it out")
    values = matrix.astype(np.float64)
    sums = [values.sum(axis=0), np.einsum("td,td->d", values, values)]
    return np.column_stack([sums, [len(values), 0]])


def _require_width(key: str, matrix: np.ndarray, stats: np.ndarray) -> None:
    if matrix.shape[1:] != (stats.shape[1] - 1,):
        raise InputError(
            f"utterance {key} has the shape {matrix.shape}, but the statistics are for "
            f"{stats.shape[1] - 1} columns; use features that are all made alike"
        )


def _read_stats(rspecifier: str) -> CmvnStats:
    matrices = dict(read_entries(rspecifier, read_matrix))
    for key, matrix in matrices.items():
        if len(matrix) != 2 or not np.isfinite(matrix).all() or not matrix[0, -1] > 0:
            raise InputError(
                f"{rspecifier}: {key} holds no CMVN statistics; these come before the features"
            )
    return CmvnStats({key: matrix.astype(np.float64) for key, matrix in matrices.items()})


def _write_stats(wspecifier: str, stats: CmvnStats) -> None:
    write_entries(wspecifier, stats.matrices.items(), encode_array)


CMVN_STATS = Codec(
    load=lambda path: _read_stats(f"{'scp' if path.suffix == '.scp' else 'ark'}:{_plain(path)}"),
    save=lambda path, stats: _write_stats(f"ark:{_plain(path)}", stats),
    is_specifier=is_specifier,
    read_specifier=_read_stats,
    write_specifier=_write_stats,
)


def _plain(path: Path) -> str:
    """A path as a location in a specifier, where a bar at either end would run a command."""
    if "|" in (str(path).strip()[0], str(path).strip()[-1]):
        raise InputError(f"{path} cannot name an archive; rename it")
    return str(path)
