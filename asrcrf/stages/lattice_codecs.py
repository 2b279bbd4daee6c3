"""How lattices, and what is made of them, enter and leave stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from asrcrf.data.kaldi_lattice import write_kaldi_lattices
from asrcrf.data.lattice import Lattices, LatticeStream
from asrcrf.data.lattice_folders import kaldi_files
from asrcrf.data.lattice_sources import LatticeSource, read_lattices
from asrcrf.data.lattice_store import write_lattice_store
from asrcrf.data.lattice_words import is_numbered, write_symbols
from asrcrf.data.slf import slf_lines
from asrcrf.data.specifiers import is_specifier
from asrcrf.data.tables import write_lines
from asrcrf.errors import InputError
from asrcrf.options import Option
from asrcrf.stages.artifacts import Codec


@dataclass(frozen=True)
class SlfFolder:
    """Lattices that are saved as a file `ID.slf` for each."""

    lattices: LatticeStream


def _as_stream(lattices: Lattices | LatticeStream) -> LatticeStream:
    return LatticeStream(lattices.shards()) if isinstance(lattices, Lattices) else lattices


def _write_table(
    wspecifier: str,
    lattices: Lattices | LatticeStream,
    *,
    write_compact: Annotated[bool, Option("Write CompactLattice, or else Lattice")] = True,
    write_words: Annotated[str, Option("A file for the table of the words' numbers")] = "",
) -> None:
    stream = _as_stream(lattices)

    def shards() -> Iterator[Lattices]:
        for shard in stream.shards:
            if not (write_words or stream.has_user_symbols or is_numbered(shard)):
                raise InputError(
                    "Kaldi's lattices hold numbers for words; give a table with --words, or have "
                    "one written with --write-words"
                )
            yield shard
        if write_words:
            write_symbols(write_words, shard.words)

    write_kaldi_lattices(wspecifier, shards(), write_compact)


def _save_store(folder: Path, lattices: Lattices | LatticeStream) -> None:
    if folder.suffix in (".gz", ".ark", ".txt", ".slf"):
        raise InputError(
            f"asrcrf stores lattices in a folder, but {folder.name} looks like a file; write "
            "ark:FILE or ark,t:FILE for Kaldi's formats, or use lattice-to-slf"
        )
    write_lattice_store(folder, _as_stream(lattices).shards)


def _save_slf(folder: Path, result: SlfFolder) -> None:
    folder.mkdir()
    for shard in result.lattices.shards:
        for place, key in enumerate(shard.ids):
            name = f"{key}.slf"
            if Path(name).name != name or key.startswith(".") or (folder / name).exists():
                raise InputError(f"the id {key} cannot name a file of its own; rename it")
            write_lines(folder / name, slf_lines(shard, place))


LATTICES = Codec(
    load=read_lattices,
    save=_save_store,
    also_loads=("SlfFolder",),
    is_specifier=is_specifier,
    read_specifier=read_lattices,
    write_specifier=_write_table,
)
# A source is read by the stage, which has the options that say how, and a shard at a time.
LATTICE_SOURCE = Codec(
    load=lambda path: LatticeSource(str(path)),
    also_loads=("Lattices", "LatticeStream", "SlfFolder"),
    refers_to=kaldi_files,
    is_specifier=is_specifier,
    read_specifier=LatticeSource,
)
SLF_FOLDER = Codec(load=lambda path: SlfFolder(LatticeSource(str(path)).read()), save=_save_slf)
