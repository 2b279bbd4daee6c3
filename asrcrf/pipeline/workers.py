"""`map_shards` on Dask workers that share the run's disk and have the same asrcrf."""

import hashlib
import io
import logging
import pickle
import pkgutil
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import count, islice
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle
from numba.core.dispatcher import Dispatcher
from threadpoolctl import threadpool_limits

from asrcrf.errors import InputError
from asrcrf.parallel import Piece, Result
from asrcrf.spool import Spool

PATIENCE = 60.0  # Seconds without any worker, after which a run gives up.

_FETCH_SECONDS = 600  # For a finished result. Each timeout starts its transfer again.
_TASKS_AHEAD = 4  # For each worker.
_TASKS_PER_WORKER, _MOST_PIECES = 16, 16  # A task costs milliseconds, so it takes several pieces.

_loaded: dict[str, Callable[[Any], Any]] = {}  # On a worker: the functions of the open maps.
_loading = threading.Lock()


class _Job(NamedTuple):
    """What the tasks of one map have in common."""

    name: str
    folder: Path
    code: str
    function: bytes  # A pickled spool of the pickled function, so that a model is sent only once.


class _Task(NamedTuple):
    future: Any
    pieces: list[Any]  # Held until they are done, since a spool's file goes when the spool does.


class _Outcome(NamedTuple):
    results: list[Any]
    failure: Exception | None
    records: list[logging.LogRecord]
    cpu_seconds: float


class DaskWorkers:
    def __init__(self, connect: Callable[[], Any], folder: Path) -> None:
        self._connect, self._folder = connect, folder.absolute()
        self._open_maps: set[str] = set()  # Several, when one map reads another's results.
        self.cpu_seconds = 0.0

    @cached_property
    def _client(self) -> Any:
        return self._connect()

    def map(self, function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """The nth task of every map prefers the same worker, which so keeps its shards cached."""
        workers, sent = self._workers(), Spool([_pickled(function)])
        job = _Job(uuid.uuid4().hex, self._folder, _code_digest(), pickle.dumps(sent))
        size = len(pieces) // (_TASKS_PER_WORKER * len(workers)) if isinstance(pieces, Sized) else 1
        rest, pending = iter(pieces), deque[_Task]()
        self._open_maps.add(job.name)
        try:
            for number in count():
                if not (batch := list(islice(rest, min(size or 1, _MOST_PIECES)))):
                    break
                pending.append(self._submit(job, number, batch, workers[number % len(workers)]))
                if len(pending) > (ahead := _TASKS_AHEAD * len(workers)):
                    yield from self._results(pending.popleft())
                    if number % ahead == 0:  # Queued jobs arrive one by one.
                        workers = self._workers()
            while pending:
                yield from self._results(pending.popleft())
        finally:
            self._open_maps.remove(job.name)

    def _submit(self, job: _Job, number: int, pieces: list[Any], worker: str) -> _Task:
        arguments = pickle.dumps((job, self._open_maps)), _pickled(pieces)
        with _failures_explained():
            future = self._client.submit(
                _run,
                *arguments,
                key=f"asrcrf-{job.name}-{number}",
                priority=-number,
                workers=[worker],
                allow_other_workers=True,
            )
        return _Task(future, pieces)

    def _workers(self) -> list[str]:
        with _failures_explained():
            while not (threads := self._client.nthreads()):
                try:
                    self._client.wait_for_workers(1, timeout=PATIENCE)
                except TimeoutError:
                    raise _lost(f"has had no worker for {PATIENCE:g} s") from None
        return sorted(address for address in threads for _ in range(threads[address]))

    def _results(self, task: _Task) -> Iterator[Any]:
        outcome: _Outcome = pickle.loads(self._awaited(task.future))
        self.cpu_seconds += outcome.cpu_seconds
        for record in outcome.records:
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
        yield from outcome.results
        if outcome.failure:
            raise outcome.failure

    def _awaited(self, future: Any) -> bytes:
        with _failures_explained():
            while True:
                try:
                    return future.result(timeout=_FETCH_SECONDS if future.done() else PATIENCE / 10)
                except TimeoutError:
                    self._workers()


@contextmanager
def _failures_explained() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except InputError:
        raise
    except KilledWorker:
        raise _lost("lost several workers to one task; they may lack memory") from None
    except Exception as error:  # Without its scheduler, a client fails in many ways.
        raise _lost(f"failed, or is gone ({type(error).__name__}: {error})") from error


def _lost(what: str) -> InputError:
    return InputError(f"the cluster {what}; the same command resumes the run")


def _run(pickled_job: bytes, pickled_pieces: bytes) -> bytes:
    """On a worker. Dask sees only bytes, so it neither searches them nor reports our errors."""
    started, (job, open_maps) = time.thread_time(), pickle.loads(pickled_job)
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
    results = []
    failure: Exception | None = None
    try:
        function = _function_of(job, open_maps)
        for piece in pickle.loads(pickled_pieces):
            results.append(function(piece))
    except (InputError, OSError, MemoryError) as error:
        failure = error
    except Exception as error:  # A bug, and its traceback would not survive pickling.
        error.add_note(f"On a worker:\n{traceback.format_exc()}")
        failure = error
    finally:
        package.removeHandler(handler)
    logged = [records.get() for _ in range(records.qsize())]
    return _pickled(_Outcome(results, failure, logged, time.thread_time() - started))


def _function_of(job: _Job, open_maps: set[str]) -> Callable[[Any], Any]:
    with _loading:
        if job.name not in _loaded:
            for name in _loaded.keys() - open_maps:
                del _loaded[name]
            _loaded[job.name] = pickle.loads(pickle.loads(job.function)[0])
            threadpool_limits(1, user_api="blas")  # It rounds by its number of threads.
        return _loaded[job.name]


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
            source = value.py_func
            return pkgutil.resolve_name, (f"{source.__module__}:{source.__qualname__}",)
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
