"""Stages that train, judge and apply MLP detectors."""

import logging
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np

from asrcrf.data.attributes import Shipped, read_attributes
from asrcrf.data.ctm import Ctm
from asrcrf.data.recordings import Recordings
from asrcrf.data.shards import Features, FeatureStream
from asrcrf.features.corpus import Intake, extract_all
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.detectors import Detectors, Form
from asrcrf.options import Option
from asrcrf.parallel import map_shards
from asrcrf.progress import track
from asrcrf.recognition.saved import load_detectors, save_detectors
from asrcrf.spool import Lookup
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.fitting import require_features, require_versions
from asrcrf.stages.text_codecs import Listing
from asrcrf.training.detectors.fitting import fit_detectors, frame_accuracies, sample
from asrcrf.training.detectors.settings import DetectorSettings
from asrcrf.training.segments import Segments, segments_of

log = logging.getLogger(__name__)

_COLUMN_NAMES = "column names"  # No utterance id has a space.

ShippedTable = Annotated[Shipped | None, Option("a shipped table of attributes")]
OwnTable = Annotated[Path | None, Option("a table of your own, in its place")]


@dataclass(frozen=True)
class Outputs:
    form: Annotated[Form, Option("what the columns hold")] = "posterior"
    parts: Annotated[bool, Option("a column for each part of a phone; klt has them all")] = False


@dataclass(frozen=True)
class NumpyArchive:
    """Named arrays that are saved as one `.npz` file."""

    entries: Iterable[tuple[str, np.ndarray]]


def _save_archive(path: Path, archive: NumpyArchive) -> None:
    """`np.savez` would need all the arrays in memory at once."""
    with zipfile.ZipFile(path, "w") as file:
        for key, array in archive.entries:
            with file.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, array)


DETECTORS = Codec(load=load_detectors, save=save_detectors)
NUMPY_ARCHIVE = Codec(load=lambda path: NumpyArchive(np.load(path).items()), save=_save_archive)


def train_detectors(
    marks: Ctm,
    feats: Features,
    perturbed: Sequence[Features] = (),
    fine_marks: Ctm | None = None,
    *,
    attributes: ShippedTable = None,
    attribute_table: OwnTable = None,
    settings: DetectorSettings,
) -> Detectors:
    """Train an MLP for each class of phonological attributes, and one for phones.

    `marks` give the phones' times. `perturbed` are other versions of `feats`, such as with a
    warped frequency axis. Without a table of attributes there is only the phone detector.
    `fine-marks`, such as TIMIT's 61 labels, take the place of `marks` for the attributes.
    """
    source = attribute_table or attributes
    table = read_attributes(source) if source else None
    require_versions(feats, perturbed)
    segments, fine = _targets(marks, fine_marks, feats)
    detectors = fit_detectors(segments, fine, feats, perturbed, table, settings)
    for line in _accuracy_lines(frame_accuracies(detectors, sample(segments), fine, feats)):
        log.info("frame accuracy on training speech: %s", line)
    return detectors


def score_detectors(
    detectors: Detectors, marks: Ctm, feats: Features, fine_marks: Ctm | None = None
) -> Listing:
    """Give each detector's frame accuracy against time-marked phones.

    `fine-marks` take the place of `marks` for the attributes, as in train-detectors.
    """
    require_features(detectors.front_end, detectors.dimension, feats)
    segments, fine = _targets(marks, fine_marks, feats)
    return Listing(_accuracy_lines(frame_accuracies(detectors, segments, fine, feats)))


def detector_feats(detectors: Detectors, data: Recordings, *, intake: Intake) -> FeatureStream:
    """Turn audio into the features that detectors take, each file on its own as in transcribe."""
    front_end = detectors.front_end
    return extract_all(data, front_end.known_extraction(), front_end.steps, intake)


def apply_detectors(detectors: Detectors, feats: Features, *, outputs: Outputs) -> FeatureStream:
    """Write the detectors' outputs as features, to a folder or a Kaldi archive.

    `detector-feats` makes `feats` from audio, and `detector-columns` names the columns.
    """
    require_features(detectors.front_end, detectors.dimension, feats)

    def detect(keys: Sequence[str]) -> list[np.ndarray]:
        return [detectors.outputs(feats[key], outputs.form, not outputs.parts) for key in keys]

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        found = chain.from_iterable(map_shards(detect, feats.shards))
        yield from zip(feats, track(found, "detecting", len(feats)), strict=True)

    names = detector_columns(detectors, outputs=outputs).lines
    settings = FrontEnd(None).to_settings() | {"columns": names}
    return FeatureStream(entries(), settings, speakers=feats.speakers)


def export_detections(detectors: Detectors, feats: Features, *, outputs: Outputs) -> NumpyArchive:
    """Write the detectors' outputs as a NumPy .npz file, with the names of the columns.

    `detector-feats` makes `feats` from audio.
    """
    stream = apply_detectors(detectors, feats, outputs=outputs)
    names = np.array(stream.settings["columns"])
    return NumpyArchive(chain([(_COLUMN_NAMES, names)], stream.entries))


def detector_columns(detectors: Detectors, *, outputs: Outputs) -> Listing:
    """Name the columns of the detectors' outputs, one to a line."""
    return Listing(detectors.column_names(outputs.form, whole=not outputs.parts))


def _targets(
    marks: Ctm, fine_marks: Ctm | None, feats: Features
) -> tuple[Mapping[str, Segments], Mapping[str, Segments]]:
    segments = segments_of(marks, feats)
    fine = segments if fine_marks is None else segments_of(fine_marks, feats)
    return Lookup(dict.fromkeys(key for key in segments if key in fine), segments.__getitem__), fine


def _accuracy_lines(accuracies: Mapping[str, float]) -> list[str]:
    return [f"{name} {accuracy:.1%}" for name, accuracy in accuracies.items()]
