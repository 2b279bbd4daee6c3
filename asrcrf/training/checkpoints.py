"""Resuming an interrupted training from its last epoch.

A trainer keeps all that changes in arrays and one generator, and loops like this:

    for epoch in resumable(epochs, [weights, momentum, losses], random):

Whoever runs the stage says where the checkpoints go, with `kept_in`. Otherwise none is written.
"""

import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from asrcrf import curves
from asrcrf.progress import NOTE, track

log = logging.getLogger(__name__)


class _Place(NamedTuple):
    folder: Path
    key: Callable[[], str]
    numbers: Iterator[int]  # A stage may train several things in turn.


_place: ContextVar[_Place | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path, key: Callable[[], str]) -> Iterator[None]:
    """Keep checkpoints in `folder`, and remove it if the block succeeds.

    `key` gives a digest of the code, options and inputs. A checkpoint with another is not used.
    """
    token = _place.set(_Place(folder, key, itertools.count(1)))
    try:
        yield
    finally:
        _place.reset(token)
    shutil.rmtree(folder, ignore_errors=True)


def resumable(
    epochs: int,
    arrays: Sequence[np.ndarray],
    random: np.random.Generator,
    description: str = "training",
) -> Iterator[int]:
    """Yield the epochs that are still to do, from 0, and store the state after each.

    If an earlier run finished some, `arrays` and `random` are first set as it left them, in place.
    """
    if (place := _place.get()) is None:
        yield from track(range(epochs), description, epochs)
        return
    path, key = place.folder / f"{next(place.numbers)}.safetensors", place.key()
    if done := _restore(path, key, arrays, random):
        log.log(NOTE, "resuming an interrupted training, %d of %d epochs done", done, epochs)
    for epoch in track(range(done, epochs), description, epochs - done):
        yield epoch
        state = json.dumps([key, epoch + 1, random.bit_generator.state, curves.so_far()])
        _store(path, state, [np.ascontiguousarray(array) for array in arrays])


def _store(path: Path, state: str, arrays: Sequence[np.ndarray]) -> None:
    named = {str(number): array for number, array in enumerate(arrays)}
    content = safetensors.numpy.save(named, {"state": state, "check": _checksum(state, arrays)})
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_bytes(content)
    unfinished.replace(path)


def _checksum(state: str, arrays: Sequence[np.ndarray]) -> str:
    checksum = hashlib.sha256(f"{state} {[array.dtype.str for array in arrays]}".encode())
    for array in arrays:
        checksum.update(array.data)
    return checksum.hexdigest()


def _restore(
    path: Path, key: str, arrays: Sequence[np.ndarray], random: np.random.Generator
) -> int:
    """Return the number of epochs done. With none, nothing has been changed."""
    if not path.exists():
        return 0
    try:
        with safetensors.safe_open(path, "numpy") as file:
            notes = file.metadata()
            stored = [file.get_tensor(name) for name in sorted(file.keys(), key=int)]
        if notes["check"] != _checksum(notes["state"], stored):
            raise ValueError("its checksum is wrong")
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        log.warning("the checkpoint %s is damaged (%s), so training starts again", path, error)
        return 0
    stored_key, done, random_state, drawn = json.loads(notes["state"])
    if stored_key != key:
        log.info("the code, options or inputs changed, so training starts again")
        return 0
    random.bit_generator.state = random_state
    curves.so_far()[:] = [curves.Curve(*curve) for curve in drawn]
    for array, before in zip(arrays, stored, strict=True):
        array[...] = before.reshape(array.shape)
    return done
