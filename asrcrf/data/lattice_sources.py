"""Lattices from wherever a user has them."""

import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from asrcrf.data.kaldi_lattice import read_kaldi_lattices
from asrcrf.data.lattice import DEFAULT_FRAME_SHIFT, SHARD_ARCS, Lattices, LatticeStream
from asrcrf.data.lattice_assembly import concatenate, lattices_from
from asrcrf.data.lattice_store import gathered, is_lattice_store, read_lattice_store
from asrcrf.data.lattice_timing import require_durations
from asrcrf.data.lattice_words import WordTable, read_symbols, with_symbols
from asrcrf.data.slf import MARKERS, NodeTimes, read_slf, slf_arrays
from asrcrf.data.specifiers import is_specifier
from asrcrf.data.streams import open_file
from asrcrf.data.tables import itemize, read_keyed_lines
from asrcrf.errors import InputError
from asrcrf.options import Option

logger = logging.getLogger(__name__)

_KALDI_JOB = re.compile(r"lat\.(\d+)(\.gz)?")
_SLF_SUFFIX = re.compile(r"\.(slf|lat|htk)(\.gz)?$", re.IGNORECASE)
# A comment, or NAME=VALUE where an archive would have a key and then a lattice.
_SLF_START = re.compile(rb"(\xef\xbb\xbf)?\s*(#|(VERSION|UTTERANCE|NODES|[NUV]|base|lmscale)\s*=)")


@dataclass(frozen=True)
class Reading:
    """What the files do not say about themselves."""

    words: Annotated[Path | None, Option("Kaldi's words.txt, which names numbered words")] = None
    frame_shift: Annotated[
        float | None, Option("Seconds per frame: 0.01 unless the lattices say", 1e-5, 10)
    ] = None
    utt2dur: Annotated[
        Path | None, Option("`ID SECONDS` lines against which the frame shift is checked")
    ] = None
    word_aligned: Annotated[bool, Option("Trust that each arc has its word's frames")] = False
    node_times: Annotated[NodeTimes, Option("Which end of its word an SLF node's time is")] = "auto"
    fillers: Annotated[tuple[str, ...], Option("Further SLF labels that are not words")] = ()


AS_WRITTEN = Reading()


@dataclass(frozen=True)
class LatticeSource:
    """A specifier, an archive, a Kaldi decode folder, SLF files or asrcrf's own folder."""

    location: str

    def read(self, reading: Reading = AS_WRITTEN) -> LatticeStream:
        return LatticeStream(self._checked_shards(reading), reading.words is not None)

    def _checked_shards(self, reading: Reading) -> Iterator[Lattices]:
        symbols = read_symbols(reading.words) if reading.words else ()
        durations = _read_durations(reading.utt2dur) if reading.utt2dur else {}
        seen: set[str] = set()
        empty: list[str] = []
        for shard in _shards(self.location, reading):
            if twice := seen.intersection(shard.ids):
                raise InputError(f"{self.location}: {min(twice)} has two lattices; keep one")
            seen.update(shard.ids)
            empty += shard.empty_ids
            if reading.word_aligned:
                shard = replace(shard, word_aligned=True)
            if durations:
                require_durations(shard, durations)
            yield with_symbols(shard, symbols, reading.words) if reading.words else shard
        if not seen:
            raise InputError(f"{self.location} holds no lattices; check that it is the right place")
        if reading.utt2dur and seen.isdisjoint(durations):
            raise InputError(
                f"{reading.utt2dur} has none of the lattices' ids; give that of the set"
            )
        if empty:
            heading = f"{len(empty)} of {len(seen)} lattices have no path, and give empty output"
            logger.warning("%s", itemize(heading, empty))


def read_lattices(location: Path | str, reading: Reading = AS_WRITTEN) -> Lattices:
    """All the lattices at `location` as one set, on disk if large. See `LatticeSource`."""
    if reading == AS_WRITTEN and is_lattice_store(Path(location)):
        return read_lattice_store(Path(location))
    return gathered(LatticeSource(str(location)).read(reading).shards)


def _shards(location: str, reading: Reading) -> Iterator[Lattices]:
    path, frame_shift = Path(location), reading.frame_shift or DEFAULT_FRAME_SHIFT
    if is_specifier(location) or location == "-":
        return read_kaldi_lattices(["ark:-" if location == "-" else location], frame_shift)
    if is_lattice_store(path):
        stored = read_lattice_store(path)
        return replace(stored, frame_shift=reading.frame_shift or stored.frame_shift).shards()
    files = _lattice_files(path) if path.is_dir() else [path]
    if _is_slf(files[0]):
        return _slf_shards(files, frame_shift, reading)
    # A specifier would run a name that ends in a bar.
    if str(path).rstrip().endswith("|") and not path.is_dir():
        raise InputError(f"{path} looks like a command; write 'ark:{path}' to run it, or rename it")
    kind = "scp" if path.suffix == ".scp" else "ark"
    return read_kaldi_lattices([f"{kind}:{file}" for file in files], frame_shift)


def _lattice_files(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    jobs = {path: int(job[1]) for path in files if (job := _KALDI_JOB.fullmatch(path.name))}
    if jobs:
        counted = folder / "num_jobs"
        stated = counted.read_text(errors="replace").strip() if counted.is_file() else ""
        if stated and stated != str(len(jobs)):
            raise InputError(
                f"{folder} has {len(jobs)} lat.*.gz files, but its num_jobs is {stated[:20]}; "
                "finish the decoding, or remove the files of an earlier run"
            )
        return sorted(jobs, key=jobs.__getitem__)
    if named := [path for path in files if _SLF_SUFFIX.search(path.name)]:
        return named
    raise InputError(f"{folder} holds neither lat.*.gz nor *.slf files; name a folder that does")


def _is_slf(path: Path) -> bool:
    if not path.is_file():  # Looking into a pipe would use it up.
        return False
    with open_file(str(path)) as file:
        try:
            return _SLF_START.match(file.read(256)) is not None or ".slf" in path.suffixes
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise InputError(f"cannot read {path}: {error}") from None


def _slf_shards(files: Sequence[Path], frame_shift: float, reading: Reading) -> Iterator[Lattices]:
    """A lattice's id is its file's name, since UTTERANCE= is often a path or absent."""
    table, batch, arcs = WordTable(MARKERS.union(reading.fillers)), [], 0
    for path in files:
        network = read_slf(path)
        key = "_".join(_SLF_SUFFIX.sub("", path.name).split())
        try:
            parts = {key: slf_arrays(network, table, frame_shift, reading.node_times)}
            timed = any(network.node_time) or not network.node_time
            batch.append(
                lattices_from(parts, table.words, frame_shift=frame_shift, word_aligned=timed)
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        arcs += len(network.link_word)
        if arcs >= SHARD_ARCS or path is files[-1]:
            yield concatenate(batch)
            batch, arcs = [], 0


def _read_durations(path: Path) -> dict[str, float]:
    durations = {}
    for key, line in read_keyed_lines(path).items():
        try:
            durations[key] = float(line.rest)
        except ValueError:
            raise InputError(f"{path}, line {line.number}: expected `ID SECONDS`") from None
    return durations
