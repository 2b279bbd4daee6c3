"""Map over pieces of work on threads or a cluster, with results in the order of the pieces.

Callers cut their work without regard to the number of threads or machines and sum in order, so
that results do not depend on it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from operator import iadd
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_FEWEST_SUMS = 64


class Workers(Protocol):
    cpu_seconds: float  # That they have spent on maps.

    def map(
        self, function: Callable[[Piece], Result], pieces: Iterable[Piece]
    ) -> Iterator[Result]: ...


# Pool threads inherit neither, so a map inside a map runs in place and cannot deadlock.
cluster: ContextVar[Workers | None] = ContextVar("cluster", default=None)
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextmanager
def threads(jobs: int) -> Iterator[None]:
    """Let `map_in_order` use `jobs` threads, and keep BLAS from starting more."""
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(jobs) as executor:
        token = _pool.set((executor, jobs) if jobs > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)
            executor.shutdown(cancel_futures=True)


@contextmanager
def on_cluster(workers: Workers | None) -> Iterator[None]:
    """Let `map_shards` use `workers`."""
    token = cluster.set(workers)
    try:
        yield
    finally:
        cluster.reset(token)


def runs_of(size: int, items: Sequence[Piece]) -> list[Sequence[Piece]]:
    """Cut `items` into pieces of `size`; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def runs_filling(target: float, lengths: Sequence[int]) -> list[slice]:
    """Cut items into runs whose `lengths` just reach `target`; the last may fall short."""
    runs, start, filled = [], 0, 0
    for end, length in enumerate(lengths, 1):
        filled += length
        if filled >= target or end == len(lengths):
            runs.append(slice(start, end))
            start, filled = end, 0
    return runs


def map_in_order(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """Yield `function(piece)` for each piece, holding only a few results at a time."""
    pool = _pool.get()
    if pool is None:
        yield from map(function, pieces)
        return
    executor, jobs = pool
    pending: deque[Future[Result]] = deque()
    for piece in pieces:
        pending.append(executor.submit(function, piece))
        if len(pending) > 2 * jobs:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def sum_in_order(
    function: Callable[[Piece], Sequence[Any]], pieces: Iterable[Piece]
) -> tuple[Any, ...]:
    """Add up, place by place, the tuples that `function` gives for one or more pieces."""
    return _total(map_in_order(function, pieces))


def map_shards(function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """`map_in_order`, on the cluster if the run has one.

    `function` is sent once, with all that it refers to, and must return all its effects. Pieces
    should be small, such as ids: workers read features and spools from the shared disk.
    """
    workers = cluster.get()
    return workers.map(function, pieces) if workers else map_in_order(function, pieces)


def sum_shards(
    function: Callable[[Piece], Sequence[Any]], pieces: Sequence[Piece]
) -> tuple[Any, ...]:
    """`sum_in_order`, likewise. Many pieces are first added in runs, so that few sums travel."""
    size = len(pieces) // max(_FEWEST_SUMS, 4 * math.isqrt(len(pieces))) or 1
    return _total(map_shards(lambda run: _total(map(function, run)), runs_of(size, pieces)))


def _total(results: Iterable[Sequence[Any]]) -> tuple[Any, ...]:
    return tuple(reduce(lambda sums, more: [*map(iadd, sums, more)], results))
