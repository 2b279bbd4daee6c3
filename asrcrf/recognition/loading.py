"""`asrcrf.load`: any saved model that turns audio into words."""

from pathlib import Path
from typing import Protocol

from asrcrf.errors import InputError
from asrcrf.recognition.saved import load_recognizer


class Transcriber(Protocol):
    def transcribe(self, path: Path | str, channel: int | None = None) -> str: ...


def load(folder: Path | str) -> Transcriber:
    """Load a model that a recipe saved, such as `exp/demo/models/hcrf`."""
    folder = Path(folder)
    if not (folder / "rescorer.json").is_file():
        return load_recognizer(folder)
    if not (folder / "ensemble.json").is_file():
        raise InputError(f"{folder} rescores lattices and cannot hear audio; use `asrcrf rescore`")
    from asrcrf.recognition.two_pass import load_two_pass  # Spares other models its imports.

    return load_two_pass(folder)
