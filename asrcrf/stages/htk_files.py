"""Stages that write HTK's parameter files, and that read and write its labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from asrcrf.data.ctm import Ctm
from asrcrf.data.htk import labels as htk_labels
from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.listings import file_name
from asrcrf.data.htk.parameters import TICKS_A_SECOND, ByteOrder, Parameters, encode_parameters
from asrcrf.data.shards import FeatureStream
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import blaming
from asrcrf.features.front_end import FrontEnd
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec


@dataclass(frozen=True)
class HtkFiles:
    """The names and contents of a folder's files, or the contents of one file."""

    contents: Iterable[tuple[str, bytes]] | bytes


IdParts = Annotated[int, Option("last parts of a file's path that make its id", 1)]


@dataclass(frozen=True)
class LabelReading:
    level: Annotated[int, Option("which label of each line, such as 2 for words", 1)] = 1
    id_parts: IdParts = 1

    def read(self, path: Path) -> htk_labels.Labels:
        return htk_labels.at_level(htk_labels.read_labels(path, self.id_parts), self.level)


@dataclass(frozen=True)
class LabelWriting:
    mlf: Annotated[bool, Option("write one master label file, or else a folder of files")] = True
    output_ext: Annotated[str, Option("how the files' names end, such as rec")] = "lab"

    def files(self, labels: htk_labels.Labels) -> HtkFiles:
        def text(lines: Iterable[str]) -> bytes:
            return "".join(f"{line}\n" for line in lines).encode()

        suffix = f".{self.output_ext}"
        if self.mlf:
            return HtkFiles(text(htk_labels.mlf_lines(labels, suffix)))
        return HtkFiles(
            (file_name(key, suffix), text(htk_labels.label_lines(row)))
            for key, row in labels.items()
        )


def htk_to_text(labels: Path, *, reading: LabelReading) -> Transcripts:
    """Read an HTK master label file, label file or folder of them as transcripts."""
    return htk_labels.as_transcripts(reading.read(labels))


def htk_to_ctm(labels: Path, *, reading: LabelReading) -> Ctm:
    """Read an HTK master label file, label file or folder of them as time marks."""
    return htk_labels.as_ctm(reading.read(labels))


def text_to_htk(data: Transcripts, *, writing: LabelWriting) -> HtkFiles:
    """Write transcripts as HTK's labels."""
    return writing.files({key: [htk_labels.Label((word,)) for word in data[key]] for key in data})


def ctm_to_htk(marks: Ctm, *, writing: LabelWriting) -> HtkFiles:
    """Write time marks as HTK's labels."""
    return writing.files({key: list(map(htk_labels.timed_label, marks[key])) for key in marks})


def copy_feats_to_htk(
    feats: FeatureStream,
    *,
    kind: Annotated[str, Option("such as MFCC_0_D_A; _C compresses, _K adds a checksum")] = "USER",
    output_ext: Annotated[str, Option("how the files' names end")] = "fea",
    sample_period: Annotated[
        int | None, Option("ticks of 100 ns between frames; by default the features' own", 1, 10**6)
    ] = None,
    byte_order: Annotated[ByteOrder, Option("little is for NATURALREADORDER")] = "big",
) -> HtkFiles:
    """Write features as a folder of HTK's parameter files."""
    wanted = Kind.parse(kind)

    def files() -> Iterator[tuple[str, bytes]]:
        period = sample_period
        for key, frames in feats.entries:
            # A stream's settings are known once it has given an entry.
            period = period or round(
                FrontEnd.from_settings(feats.settings).frame_shift * TICKS_A_SECOND
            )
            with blaming(f"utterance {key}"):
                content = encode_parameters(Parameters(frames, wanted, period), byte_order)
            yield file_name(key, f".{output_ext}"), content

    return HtkFiles(files())


def _save(path: Path, files: HtkFiles) -> None:
    if isinstance(files.contents, bytes):
        path.write_bytes(files.contents)
        return
    path.mkdir()
    for name, content in files.contents:
        with (path / name).open("xb") as file:
            file.write(content)


def _load(path: Path) -> HtkFiles:
    if path.is_file():
        return HtkFiles(path.read_bytes())
    return HtkFiles((file.name, file.read_bytes()) for file in sorted(path.iterdir()))


HTK_FILES = Codec(load=_load, save=_save)
