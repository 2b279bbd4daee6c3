"""`asrcrf report`."""

from pathlib import Path

from asrcrf.cli.common import Parser, running
from asrcrf.cli.terminal import say
from asrcrf.pipeline.report import redraw


def report(arguments: list[str]) -> int:
    """Draw a run's report.html again.

    Every run leaves the page, so this is for one that was deleted, or that lacks a part because
    the audio was out of reach. No stage runs.
    """
    parser = Parser("report", report)
    parser.add_argument("folder", metavar="DIR", help="the --out folder of a run")
    parser.add_common_options()
    options = parser.parse_args(arguments)
    with running(options):
        say(f"The report is {redraw(Path(options.folder).expanduser())}")
    return 0
