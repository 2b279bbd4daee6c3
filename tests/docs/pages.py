"""The README and the pages under docs/, taken apart as a Markdown renderer sees them."""

import re
import shlex
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
_QUOTED = r"""'[^']*'|"[^"]*\""""


class Example(NamedTuple):
    line: int
    language: str
    text: str


@cache
def _blocks(path):
    return MarkdownIt("commonmark").enable("table").parse(path.read_text("utf-8"))


def _inline(path, *types):
    parts = (part for block in _blocks(path) for part in block.children or ())
    return [part for part in parts if part.type in types]


def examples(path):
    """Each code block, or in shell each command. A block that names no language is shell."""
    for block in _blocks(path):
        if block.type in ("fence", "code_block"):
            language = block.info or "sh"
            for text in _commands(block.content) if language == "sh" else [block.content]:
                yield Example(block.map[0] + 1, language, text)


def _commands(script):
    command = ""
    for line in script.replace("\\\n", " ").splitlines():
        command = " ".join([command, re.sub(r"(^|\s)#.*", "", line)]).strip()
        if command and not re.search(r"""['"]|\|$""", re.sub(_QUOTED, "", command)):
            yield command
            command = ""
    assert not command, f"this command never ends: {command}"


def needs_shell(command):
    return bool(re.search(r"[|<>&;*$]", re.sub(_QUOTED, "", command)))


def programs(command):
    """The words of each program in a pipe or a list, without redirections."""
    for program in re.findall(rf"(?:{_QUOTED}|[^|&;])+", command):
        yield shlex.split(re.sub(rf"({_QUOTED})|[<>] *\S+", r"\1", program))


def code_spans(path):
    return [span.content for span in _inline(path, "code_inline")]


def links(path):
    return [
        part.attrs.get("href") or part.attrs["src"] for part in _inline(path, "link_open", "image")
    ]


def anchors(path):
    """As GitHub names headings."""
    blocks, found = _blocks(path), set()
    for place, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(part.content for part in blocks[place + 1].children)
            name = stem = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            count = 0
            while name in found:
                name = f"{stem}-{(count := count + 1)}"
            found.add(name)
    return found
