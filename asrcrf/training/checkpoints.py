"""Resuming an interrupted training from its last epoch.

A trainer keeps all that changes in arrays and one generator, and loops like this:

    for epoch in resumable(epochs, [weights, momentum, losses], random):

Whoever runs the stage says where the checkpoints go, with `kept_in`. Otherwise none is written.
"""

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
        notes = {
            "key": key,
            "done": str(epoch + 1),
            "random": json.dumps(random.bit_generator.state),
        }
        named = {str(number): np.ascontiguousarray(array) for number, array in enumerate(arrays)}
        place.folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".unfinished")
        unfinished.write_bytes(safetensors.numpy.save(named, notes))
        unfinished.replace(path)


def _restore(
    path: Path, key: str, arrays: Sequence[np.ndarray], random: np.random.Generator
) -> int:
    """Return the number of epochs done. With none, nothing has been changed."""
    if not path.exists():
        return 0
    try:
        with safetensors.safe_open(path, "numpy") as file:
            notes = file.metadata()
            if notes["key"] != key:
                log.info("the code, options or inputs changed, so training starts again")
                return 0
            stored = [
                file.get_tensor(str(number)).reshape(array.shape)
                for number, array in enumerate(arrays)
            ]
        done = int(notes["done"])
        random.bit_generator.state = json.loads(notes["random"])
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        log.warning("the checkpoint %s is damaged (%s), so training starts again", path, error)
        return 0
    for array, before in zip(arrays, stored, strict=True):
        array[...] = before
    return done
