"""Where Kaldi's scripts leave the parts of a model, in and around a folder such as exp/tri1."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from asrcrf.data.fst import read_fst
from asrcrf.data.tables import read_lines
from asrcrf.errors import InputError

FEATURE_CONFIGS = ("mfcc.conf", "plp.conf", "fbank.conf")
SILENCE_FILE = "phones/optional_silence.txt"
FIRST_PASS_FILE = "final.alimdl"
TARGET_FILE = "adapt.mdl"  # For decode_fmllr.sh's --adapt-model, where that is not final.mdl.
_LANG_FILES = ("phones.txt", SILENCE_FILE, "L.fst")


@dataclass(frozen=True)
class KaldiFolder:
    path: Path

    def require(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(
                f"{self.path} holds no {name}; give the folder that Kaldi's training wrote, "
                "such as exp/tri1"
            )
        return self.path / name

    def lang_file(self, name: str, lang: Path | None = None) -> Path | None:
        """From `lang` if that is given; or else from the folder, its graph or data/lang."""
        folders = [lang] if lang else [self.path, self.path / "graph", self._root / "data/lang"]
        return next((each / name for each in folders if (each / name).is_file()), None)

    def feature_configs(self) -> list[Path]:
        """Those of the nearest folder that has any."""
        for folder in (self.path, self._root / "data/train/conf", self._root / "conf"):
            if found := [folder / name for name in FEATURE_CONFIGS if (folder / name).is_file()]:
                return found
        return []

    def files_nearby(self) -> list[Path]:
        """All that an import may read from outside the folder."""
        return [*self.feature_configs(), *filter(None, map(self.lang_file, _LANG_FILES))]

    @property
    def _root(self) -> Path:
        # Not `resolve`, since exp is often a link to another disk.
        return Path(os.path.normpath(self.path.absolute())).parent.parent


def read_optional_silence(path: Path) -> str:
    phones = [phone for line in read_lines(path) for phone in line.fields]
    if len(phones) != 1:
        raise InputError(f"{path} holds {len(phones)} phones; write the one for optional silence")
    return phones[0]


def read_silence_probability(path: Path) -> float | None:
    """The --sil-prob with which an L.fst was made, or None if each word has its own.

    The start state chooses between two epsilon arcs, the second of which leads to silence.
    Without optional silence it is itself the final state.
    """
    fst = read_fst(path)
    if fst.final_cost[fst.start] < math.inf:
        return 0.0
    arcs = fst.arcs[fst.source == fst.start]
    if len(arcs) != 2 or arcs["input"].any() or arcs["cost"].min() <= 0:
        return None
    probability = round(math.exp(-arcs["cost"][1]), 6)
    return probability if probability < 1 else None
