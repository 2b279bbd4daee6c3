"""One part's rows, as a Markdown table."""

import importlib
import logging
import math

from scripts.benchmark.timing import Bench, Cost, Row

_HEADINGS = "Job", "asrcrf, s", "MB", "Beside", "Its s", "Its MB", "Times faster"


def print_part(name: str, bench: Bench) -> None:
    logging.disable(logging.WARNING)
    print(f"\n### {name.replace('_', ' ').capitalize()}\n")
    print(f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|", flush=True)
    for row in importlib.import_module(f"scripts.benchmark.{name}").measure(bench):
        print(f"| {' | '.join(_cells(row))} |", flush=True)


def _cells(row: Row) -> list[str]:
    ours, theirs = (cost.wall if row.wall else cost.cpu for cost in (row.ours, row.theirs))
    return [
        row.job + (", wall time" if row.wall else ""),
        _figure(ours),
        _megabytes(row.ours),
        row.peer,
        _figure(theirs),
        _megabytes(row.theirs),
        _figure(theirs / ours),
    ]


def _figure(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _megabytes(cost: Cost) -> str:
    return "" if math.isnan(cost.megabytes) else f"{cost.megabytes:,.0f}"
