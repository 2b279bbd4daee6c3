"""`asrcrf prune`."""

from pathlib import Path

from asrcrf.cli.common import Parser, running
from asrcrf.cli.terminal import emit, say
from asrcrf.pipeline import pruning


def prune(arguments: list[str]) -> int:
    """Delete the cached stages that a folder's last run had no use for.

    All that its recipe and variables need is kept, for every system, even if it had --system.
    Models, scores and outputs are not touched.
    """
    parser = Parser("prune", prune)
    parser.add_argument("folder", metavar="DIR", help="the --out folder of a run")
    parser.add_argument("--dry-run", action="store_true", help="list them, and delete nothing")
    parser.add_common_options()
    options = parser.parse_args(arguments)
    with running(options):
        sizes = pruning.prune(Path(options.folder).expanduser(), options.dry_run)
    for path in sizes:
        emit(str(path))
    say(f"{'Would free' if options.dry_run else 'Freed'} {sum(sizes.values()) / 1e6:,.1f} MB")
    return 0
