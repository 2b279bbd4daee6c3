"""What asrcrf stores of its own: settings as JSON and arrays as safetensors, with a version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from asrcrf.errors import InputError

FORMAT_VERSION = 1
# What Python raises when settings or arrays are not of the form that their reader takes.
DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def write_stored(
    folder: Path, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write `KIND.json` and `KIND.safetensors` into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    path = folder / f"{kind}.safetensors"
    path.touch()
    mode = path.stat().st_mode  # safetensors would make the file private.
    try:
        safetensors.numpy.save_file(
            contiguous, path
        )  # With no copy, which matters to large graphs.
    except SafetensorError as error:
        raise OSError(f"cannot write {path} ({error})") from error
    path.chmod(mode)
    text = json.dumps({"version": FORMAT_VERSION, **settings}, indent=1, ensure_ascii=False)
    (folder / f"{kind}.json").write_text(text + "\n", encoding="utf-8")


def read_stored(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the settings and arrays that `write_stored` wrote."""
    path = folder / f"{kind}.json"
    if not path.is_file():
        reason = f"{path.name} is missing" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} holds no {kind}: {reason}")
    try:
        settings = json.loads(path.read_bytes())
        version = settings.pop("version")
        arrays = safetensors.numpy.load_file(folder / f"{kind}.safetensors")
    except (*DAMAGE, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: the stored {kind} is damaged ({error})") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but this asrcrf reads version "
            f"{FORMAT_VERSION}; upgrade asrcrf"
        )
    return settings, arrays
