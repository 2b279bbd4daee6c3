"""Where recipes and presets are found: shipped with asrcrf, or copied for editing.

A copy is a folder with `RECIPE.yaml`, `groups/` and `conf/`. Within it, a name such as
`groups/features` means the copy's own file if there is one, and otherwise the shipped file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrcrf.errors import unknown
from asrcrf.pipeline.document import Node, Table, Text, read_document

_PACKAGE = Path(__file__).resolve().parents[1]
_SCRIPTS = {"an4": ("run.sh",)}  # Shell scripts that do the same as a recipe.


@dataclass(frozen=True)
class Shelf:
    what: str
    shipped_in: str
    copied_to: str

    @property
    def folder(self) -> Path:
        """In the package once that is installed; beside it in a checkout."""
        inside = _PACKAGE / self.shipped_in
        return inside if inside.is_dir() else _PACKAGE.parent / self.shipped_in

    def shipped(self) -> dict[str, Path]:
        return {
            path.relative_to(self.folder).with_suffix("").as_posix(): path
            for path in sorted(self.folder.rglob("*.yaml"))
        }

    def place(self, name: str) -> Path:
        """Where a copy keeps the file of this name."""
        return Path(self.copied_to, f"{name}.yaml")

    def find(self, name: Text) -> Path:
        """A name in the same copy as the file that mentions it, a shipped name, or else a file."""
        shipped = self.shipped()
        if name.file:
            folder = name.folder.absolute()
            top = folder.parent if folder.name == "groups" else name.folder
            own = top / self.place(name.text)
            if own.is_file() and not own.samefile(name.file):
                return own
        path = shipped.get(name.text, name.folder / name.text)
        if not path.exists() or path.is_dir():
            raise name.error(f"there is no file {path}: {unknown(self.what, name.text, shipped)}")
        return path


RECIPES, PRESETS = Shelf("recipe", "recipes", ""), Shelf("preset", "conf", "conf")
_MENTIONED_BY = {"use": RECIPES, "preset": PRESETS}


def files_of(recipe: str) -> dict[Path, Path]:
    """A shipped recipe and every shipped file that it may use, by their places in a copy."""
    files: dict[Path, Path] = {}
    pending = [(RECIPES, recipe)]
    while pending:
        shelf, name = pending.pop(0)
        if (path := shelf.shipped().get(name)) and shelf.place(name) not in files:
            files[shelf.place(name)] = path
            pending += _mentions(read_document(path), None)
    scripts = {Path(name): RECIPES.folder / name for name in _SCRIPTS.get(recipe, ())}
    return files | scripts


def _mentions(node: Node, shelf: Shelf | None) -> Iterator[tuple[Shelf, str]]:
    """All text below a key `use` or `preset`, which covers defaults and the cases of a choice."""
    if isinstance(node, Text) and shelf:
        yield shelf, node.text
    elif isinstance(node, Table):
        for key, child in node.entries.items():
            yield from _mentions(child, _MENTIONED_BY.get(key, shelf))
