"""`map_shards` on Dask workers that share the run's disk and have the same asrcrf."""

import hashlib
import io
import logging
import pickle
import pkgutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache, cached_property
from itertools import count, islice
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle
from numba.core.dispatcher import Dispatcher

from asrcrf.errors import InputError
from asrcrf.parallel import Piece, Result
from asrcrf.spool import Spool

PATIENCE = 60.0  # Seconds without any worker, after which a run gives up.

_TASKS_AHEAD = 4  # For each worker.
_TASKS_PER_WORKER, _MOST_PIECES = 16, 16  # A task costs milliseconds, so it takes several pieces.

_loaded: dict[str, Callable[[Any], Any]] = {}  # On a worker: the functions of the latest maps.


class _Job(NamedTuple):
    """What the tasks of one map have in common."""

    name: str
    folder: Path
    code: str
    function: bytes  # A pickled spool of the pickled function, so that a model is sent only once.


class _Outcome(NamedTuple):
    results: list[Any]
    failure: Exception | None
    records: list[logging.LogRecord]
    cpu_seconds: float


class DaskWorkers:
    def __init__(self, connect: Callable[[], Any], folder: Path) -> None:
        self._connect, self._folder = connect, folder.absolute()
        self.cpu_seconds = 0.0

    @cached_property
    def _client(self) -> Any:
        return self._connect()

    def map(self, function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """The nth task of every map prefers the same worker, which so keeps its shards cached."""
        workers, sent = self._workers(), Spool([_pickled(function)])
        job = _Job(uuid.uuid4().hex, self._folder, _code_digest(), pickle.dumps(sent))
        size = len(pieces) // (_TASKS_PER_WORKER * len(workers)) if isinstance(pieces, Sized) else 1
        rest, pending = iter(pieces), deque[Any]()
        for number in count():
            if not (batch := list(islice(rest, min(size or 1, _MOST_PIECES)))):
                break
            pending.append(
                self._client.submit(
                    _run,
                    pickle.dumps(job),
                    _pickled(batch),
                    key=f"asrcrf-{job.name}-{number}",
                    priority=-number,
                    workers=[workers[number % len(workers)]],
                    allow_other_workers=True,
                )
            )
            if len(pending) > (ahead := _TASKS_AHEAD * len(workers)):
                yield from self._results(pending.popleft())
                if number % ahead == 0:  # Queued jobs arrive one by one.
                    workers = self._workers()
        while pending:
            yield from self._results(pending.popleft())

    def _workers(self) -> list[str]:
        try:
            if not (threads := self._client.nthreads()):
                self._client.wait_for_workers(1, timeout=PATIENCE)
                threads = self._client.nthreads()
        except (OSError, RuntimeError) as error:
            raise _lost(f"has had no worker for {PATIENCE:g} s, or is gone", error) from None
        return sorted(address for address in threads for _ in range(threads[address]))

    def _results(self, future: Any) -> Iterator[Any]:
        from distributed import KilledWorker

        while True:
            try:
                outcome: _Outcome = pickle.loads(future.result(timeout=PATIENCE / 10))
                break
            except TimeoutError:
                self._workers()
            except KilledWorker as error:
                raise _lost(
                    "lost several workers to one task; they may lack memory", error
                ) from None
            except InputError:
                raise
            except Exception as error:
                raise _lost("could not run a task", error) from error
        self.cpu_seconds += outcome.cpu_seconds
        for record in outcome.records:
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
        yield from outcome.results
        if outcome.failure:
            raise outcome.failure


def _lost(what: str, error: Exception) -> InputError:
    return InputError(
        f"the cluster {what} ({type(error).__name__}: {error}); the same command resumes the run"
    )


def _run(pickled_job: bytes, pickled_pieces: bytes) -> bytes:
    """On a worker. Dask sees only bytes, so it neither searches them nor reports our errors."""
    started, job = time.thread_time(), pickle.loads(pickled_job)
    _require_same_world(job)
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    handler, package, thread = (
        QueueHandler(records),
        logging.getLogger("asrcrf"),
        threading.get_ident(),
    )
    handler.addFilter(lambda record: record.thread == thread)
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    results, failure = [], None
    try:
        if (function := _loaded.get(job.name)) is None:
            _loaded.clear()
            function = _loaded[job.name] = pickle.loads(pickle.loads(job.function)[0])
        for piece in pickle.loads(pickled_pieces):
            results.append(function(piece))
    except (InputError, OSError, MemoryError) as error:
        failure = error
    finally:
        package.removeHandler(handler)
    logged = [records.get() for _ in range(records.qsize())]
    return _pickled(_Outcome(results, failure, logged, time.thread_time() - started))


def _require_same_world(job: _Job) -> None:
    if not job.folder.is_dir():
        raise InputError(f"a worker cannot see {job.folder}; put --out on a disk that all share")
    if job.code != _code_digest():
        raise InputError("a worker has another version of asrcrf; install the same one everywhere")


@cache
def _code_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):  # numba would send the source, to be compiled again.
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
