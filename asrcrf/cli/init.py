"""`asrcrf init`."""

import shlex
import shutil
from pathlib import Path

from asrcrf.cli.common import Parser
from asrcrf.cli.terminal import emit, say
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError, unknown
from asrcrf.pipeline.recipe import read_recipe
from asrcrf.pipeline.shelves import RECIPES, files_of


def init(arguments: list[str]) -> int:
    """Copy a shipped recipe for editing, with the groups and presets that it uses.

    The copies use one another in place of the shipped files, so every edit takes effect.
    Nothing is overwritten.
    """
    recipes = [name for name in RECIPES.shipped() if "/" not in name]
    parser = Parser("init", init)
    parser.add_argument("recipe", metavar="RECIPE", help=f"one of {', '.join(recipes)}")
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="(default: ./RECIPE)")
    options = parser.parse_args(arguments)
    if options.recipe not in recipes:
        parser.error(unknown("recipe", options.recipe, recipes))
    folder = Path(options.folder or options.recipe).expanduser()

    copies = {folder / place: source for place, source in files_of(options.recipe).items()}
    if taken := [str(path) for path in copies if path.exists() or path.is_symlink()]:
        raise InputError(itemize("these files exist already; name another folder", taken))
    for path in copies:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, source in copies.items():
        shutil.copyfile(source, path)  # Not the mode: an installed file may be read-only.
        if path.suffix == ".sh":
            path.chmod(path.stat().st_mode | 0o111)
        emit(str(path))

    recipe = folder / f"{options.recipe}.yaml"
    variables = read_recipe(recipe).variables
    needed = [f"{name}=..." for name, variable in variables.items() if variable.default is None]
    say(f"Edit these, and then: {shlex.join(['asrcrf', 'run', str(recipe), *needed])}")
    return 0
