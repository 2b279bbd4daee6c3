"""One sweep of belief propagation over a binary grid, beside NumPy written for grids alone."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from asrcrf.search.factors.layout import Group, Layout
from asrcrf.search.factors.propagation import Propagation, Sweeps
from scripts.benchmark.timing import Row, least_cpu

_LINK = np.array([[0.7, 0.0], [0.1, 0.6]])


def measure(shared: Path) -> Iterator[Row]:
    for columns in (1000, 4000):
        own = np.random.default_rng(0).normal(size=(2, 257, columns))
        plain = least_cpu(partial(_numpy_sweep, own, np.zeros((4, *own.shape))))
        messages = _grid(own)
        for sweeps in Sweeps("flooding", max_sweeps=1), Sweeps("tree", max_sweeps=1):
            job = f"a sweep of belief propagation, {sweeps.schedule}, 257 x {columns:,} grid"
            yield job, least_cpu(partial(messages.run, sweeps, True)), "NumPy, flooding", plain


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
