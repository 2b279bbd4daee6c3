"""`asrcrf run`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from asrcrf.cli.common import Parser, running
from asrcrf.cli.terminal import emit, progress_shown, say
from asrcrf.errors import UsageError
from asrcrf.parallel import on_cluster
from asrcrf.pipeline import report
from asrcrf.pipeline.cluster import parse_cluster, started_lazily
from asrcrf.pipeline.planner import plan_recipe
from asrcrf.pipeline.results import Row
from asrcrf.pipeline.runner import rehearse, run_plan
from asrcrf.pipeline.summary import DEV, Summary

_COUNTS = ("errors", "tokens", "substitutions", "deletions", "insertions")


def run(arguments: list[str]) -> int:
    """Run a recipe, from audio to models and error rates.

    Try `asrcrf run demo`. A stage whose code, options and inputs are unchanged is reused, so an
    interrupted run resumes when you give the same command again.
    """
    parser = Parser("run", run)
    parser.add_argument("recipe", metavar="RECIPE", help="a file, or the name of a shipped recipe")
    parser.add_argument(
        "assignments",
        nargs="*",
        default=[],
        metavar="NAME=VALUE",
        help="a variable of the recipe, a stage's option as STAGE.OPTION=VALUE, or device=cuda",
    )
    parser.add_argument("--out", metavar="DIR", help="for results and cache (default: exp/RECIPE)")
    parser.add_argument("--system", metavar="NAME", help="run only what this system needs")
    parser.add_argument(
        "--cluster",
        metavar="SPEC",
        help="Dask workers: local:N, tcp://HOST:PORT, or slurm, sge, pbs or a preset's file, "
        "with :JOBS if you like",
    )
    parser.add_argument("--dry-run", action="store_true", help="check, and say what would run")
    parser.add_common_options()
    options = parser.parse_intermixed_args(arguments)
    name = Path(options.recipe).stem
    folder = Path(options.out or Path("exp", name)).expanduser()

    assignments = _assignments(options.assignments)
    options.device = assignments.pop("device", options.device)
    connect = None if options.cluster is None else parse_cluster(options.cluster)
    plan = plan_recipe(options.recipe, assignments, options.system)
    with running(options):
        if options.dry_run:
            for line in rehearse(plan, folder, options.system):
                emit(line)
            return 0
        cluster = started_lazily(connect, folder) if connect else nullcontext()
        with cluster as workers, on_cluster(workers), progress_shown():
            summary = run_plan(plan, folder, [name, *options.assignments], options.system, say)
    for line in _table(summary.rows):
        emit(line)
    sys.stdout.flush()  # So that the table comes first where both streams go to one file.
    say(f"Results are in {folder}; open {folder / report.PLACE} to see them")
    if options.system is None:
        for line in _winners(summary, folder):
            say(line)
    return 0


def _winners(summary: Summary, folder: Path) -> Iterator[str]:
    for task in summary.tasks:
        for title, system in task.winners.items():
            errors = f"{system.rows[DEV]['rate']:.2f}% {task.unit} errors on dev"
            model = folder / "models" / system.name
            yield f"{title.capitalize()}: {system.name} ({errors}), in {model}"


def _assignments(arguments: list[str]) -> dict[str, str]:
    assignments = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise UsageError(f"expected NAME=VALUE after the recipe, not {argument!r}")
        if name in assignments:
            raise UsageError(f"{name} is given twice; keep one")
        assignments[name] = value
    return assignments


def _table(rows: list[Row]) -> Iterator[str]:
    if not rows:
        return
    names = ["system", "set", "unit"]
    heading = [*names, "error %", "95% interval", "errors", "tokens", "sub", "del", "ins", "CPU s"]
    table = [heading] + [
        [
            *(row[key] for key in names),
            "-" if row["rate"] is None else f"{row['rate']:.2f}",
            "{:.1f} to {:.1f}".format(*row["interval"]) if row["interval"] else "-",
            *(str(row[key]) for key in _COUNTS),
            f"{row['cpu_seconds']:.1f}",
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        yield "  ".join(
            cell.ljust(width) if title in names else cell.rjust(width)
            for title, cell, width in zip(heading, cells, widths, strict=True)
        )
