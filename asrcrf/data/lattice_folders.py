"""Where things are in a user's folder of lattices.

    SET.lat.gz, SET.lat or SET.ark   Kaldi's lattices, for SET in train, dev and test; or
    SET/ or decode*_SET*/            lat.*.gz or SLF files
    SET.1best.ctm, SET.NAME.ctm      the baseline, and the stream NAME
    NAME.lexicon                     that stream's lexicon

A folder that itself holds lattices is the dev set.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from asrcrf.errors import InputError

SETS = ("train", "dev", "test")
BASELINE = "1best"

_CTM = re.compile(rf"(?:({'|'.join(SETS)})[._])?(.+)\.ctm(\.gz)?", re.IGNORECASE)
_LEXICON = re.compile(r"(.+)\.lexicon")
_KALDI_FILES = ("words.txt", "final.mdl", "word_boundary.int", "frame_subsampling_factor")


@dataclass(frozen=True)
class LatticeFolder:
    path: Path

    def sets(self) -> dict[str, Path]:
        """The lattices of each set that is there."""
        if not self.path.is_dir():
            return {"dev": self.path}
        found = {name: path for name in SETS if (path := self._lattices(name))}
        if found and "dev" not in found:
            raise InputError(
                f"{self.path} has lattices for {' and '.join(found)}, but none for dev, on which "
                "the model is tuned; add dev.lat.gz or a folder dev"
            )
        return found or {"dev": self.path}

    def outside_files(self) -> list[Path]:
        """All that may be read, other than what is in the folder."""
        return sorted({file for path in self.sets().values() for file in kaldi_files(path)})

    def _lattices(self, name: str) -> Path | None:
        pattern = rf"{name}(\.(lat|ark)(\.gz)?)?|decode(_\w+)?_{name}([\W_\d].*)?"
        found = [
            path
            for path in sorted(self.path.iterdir())
            if re.fullmatch(pattern, path.name) and (path.is_dir() or "." in path.name)
        ]
        if len(found) > 1:
            raise InputError(
                f"both {found[0]} and {found[1].name} could be the {name} set; give one of them, "
                "or a folder with a link named for each set"
            )
        return found[0] if found else None


def kaldi_files(lattices: Path) -> list[Path]:
    """Those of Kaldi's files that reading these lattices may draw on."""
    return [file for name in _KALDI_FILES if (file := kaldi_file(name, lattices))]


def kaldi_file(name: str, lattices: Path) -> Path | None:
    """Look beside the lattices, then in the model's folder above them and in its graphs."""
    if not lattices.exists():  # A specifier has no home.
        return None
    home = lattices if lattices.is_dir() else lattices.parent
    is_decoding = lattices.is_dir() and any(lattices.glob("lat.*"))
    folders = [home, home.resolve().parent] if is_decoding else [home]
    for folder in folders:
        for pattern in (name, f"phones/{name}", f"graph*/{name}", f"graph*/phones/{name}"):
            found = sorted(folder.glob(pattern))
            if len({path.read_bytes() for path in found}) > 1:
                raise InputError(
                    f"{found[0]} and others like it differ; put the one that made the "
                    f"lattices in {home}"
                )
            if found:
                return found[0]
    return None


def stream_files(places: Iterable[Path], set_name: str) -> dict[str, Path]:
    """The CTM files of a set, by stream, among files and folders. `NAME.ctm` serves every set."""
    found: dict[str, Path] = {}
    for path in _files(places):
        match = _CTM.fullmatch(path.name)
        if match and (match[1] or set_name).lower() == set_name:
            name = "_".join(match[2].split())
            if not found.setdefault(name, path).samefile(path):
                raise InputError(f"{found[name]} and {path} are both the stream {name}; rename one")
    return found


def lexicon_files(places: Iterable[Path]) -> dict[str, Path]:
    return {match[1]: path for path in _files(places) if (match := _LEXICON.fullmatch(path.name))}


def _files(places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        inside = sorted(place.iterdir()) if place.is_dir() else [place]
        yield from (path for path in inside if not path.name.startswith("."))
