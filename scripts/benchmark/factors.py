"""A sweep of belief propagation beside NumPy written for grids alone, and the variants' growth."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import asrcrf
from asrcrf.search.factors.layout import Group, Layout
from asrcrf.search.factors.propagation import Propagation, Sweeps
from scripts.benchmark.timing import Bench, Cost, Row, call

_LINK = np.array([[0.7, 0.0], [0.1, 0.6]])


def measure(bench: Bench) -> Iterator[Row]:
    for columns in (10, bench.size(1000), bench.size(10_000)):
        own = np.random.default_rng(0).normal(size=(2, 257, columns))
        plain = call(partial(_numpy_sweep, own, np.zeros((4, *own.shape))))
        messages = _grid(own)
        for sweeps in Sweeps("flooding", max_sweeps=1), Sweeps("tree", max_sweeps=1):
            job = f"One {sweeps.schedule} sweep, 257 x {columns:,} grid"
            yield Row(job, call(partial(messages.run, sweeps, True)), "NumPy, flooding", plain)

    few = bench.size(1000) // 10 * 10
    for (crf, x, y), (_, *more) in zip(_variants(few), _variants(10 * few), strict=True):
        once = call(partial(crf.fit, [x], [y]), 2)
        many = call(partial(crf.fit, *([each] for each in more)), 1)
        job = f"`{type(crf).__name__}.fit`, {10 * few:,} items"
        yield Row(job, many, f"10 x {few:,} items", Cost(10 * once.cpu))


def _variants(items: int) -> list[tuple[Any, Any, Any]]:
    """Each variant, set to a fixed amount of work, with one example of five labels."""
    random, fixed = np.random.default_rng(0), {"max_iterations": 10, "max_sweeps": 5}
    labels, keys = random.integers(5, size=items), random.integers(items // 4, size=items)
    x = np.eye(5)[labels] + random.normal(size=(items, 5))
    parents = np.where(np.arange(items) % 5, np.arange(items) // 5 * 5, -1)
    return [
        (
            asrcrf.FactorialCRF(chains=["a", "b"], **fixed),
            x,
            [*zip(labels, labels % 2, strict=True)],
        ),
        (asrcrf.SkipChainCRF(**fixed), (x, keys), labels),
        (asrcrf.TreeCRF(levels=["a", "b"], **fixed), (x, parents), labels),
        (asrcrf.GridCRF(**fixed), x.reshape(10, -1, 5), labels.reshape(10, -1)),
        (asrcrf.RelationalCRF(fields=["a"], joins=[["a"]], **fixed), (x, keys[:, None]), labels),
    ]


def _grid(own: np.ndarray) -> Propagation:
    cells = np.arange(own[0].size).reshape(own[0].shape)
    across = np.c_[cells[:, :-1].ravel(), cells[:, 1:].ravel()]
    down = np.c_[cells[:-1].ravel(), cells[1:].ravel()]
    groups = {
        "own": Group(cells.reshape(-1, 1), (2,), tied=False),
        "links": Group(np.vstack([across, down]), (2, 2), tied=True),
    }
    scores = np.append(np.moveaxis(own, 0, -1), _LINK)
    return Propagation(Layout(np.full(cells.size, 2), groups), scores, None)


def _numpy_sweep(own: np.ndarray, old: np.ndarray) -> np.ndarray:
    """`old` is (4, states, rows, columns): what each cell hears from each side, in logs."""
    totals, new = own + old.sum(axis=0), np.zeros_like(old)
    ends = (np.s_[:, :, :-1], np.s_[:, :, 1:]), (np.s_[:, :-1], np.s_[:, 1:])
    for side in range(4):
        source, target = ends[side // 2][:: -1 if side % 2 else 1]
        cavity, link = (totals - old[side ^ 1])[source], (_LINK.T if side % 2 else _LINK)
        sent = np.logaddexp(cavity[0] + link[0, :, None, None], cavity[1] + link[1, :, None, None])
        new[side][target] = sent - sent.max(axis=0)
    return new
