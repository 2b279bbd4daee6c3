"""Plug-ins laid out as pip installs them, and used by a process of their own."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from asrcrf.stages import plugins
from asrcrf.stages.declaration import stage_of

ROOT = Path(__file__).parents[2]
EXAMPLE = dict(
    re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL)
)
COUNTING = """
from asrcrf.data.transcripts import Transcripts
from asrcrf.stages.artifacts import Codec
from . import weights

class Count(int): ...

COUNT = Codec(
    load=lambda path: Count(path.read_text()),
    save=lambda path, count: path.write_text(str(count)),
    show=lambda count: [f"{count} in all"],
)

def count(text: Transcripts) -> Count:
    return Count(weights.EACH * sum(map(len, text.values())))

count.prints = True
"""


@pytest.fixture
def install(files):
    def install(name, entry_points, modules):
        info = f"site/{name.replace('-', '_')}-1.0.dist-info"
        listing = "".join(
            f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
            for group, entries in entry_points.items()
        )
        files({f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"})
        files({f"{info}/entry_points.txt": listing, "text": "u UH YES ER\n"})
        files({f"site/{path}": source for path, source in modules.items()})

    return install


@pytest.fixture
def searching_afresh(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path / "site")
    caches = plugins._installed, stage_of
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()
    for name in ("my_stages", "bad"):
        sys.modules.pop(name, None)


def python(*arguments):
    paths = {"PYTHONPATH": f"site{os.pathsep}{ROOT}", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | paths, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_the_documented_example_is_a_command_and_an_op(install, files, searching_afresh, asrcrf):
    project = tomllib.loads(EXAMPLE["toml"])["project"]
    install(project["name"], project["entry-points"], {"my_stages/__init__.py": EXAMPLE["python"]})
    assert asrcrf("drop-words", "text", "clean").status == 0
    assert Path("clean").read_text() == "u YES ER\n"
    assert re.search("drop-words +Remove hesitations", asrcrf("--help").out)
    assert "did you mean 'drop-words'" in asrcrf("drop-word").err
    files({"mine.yaml": f"vars: {{train: ./text}}\nstages:\n  {EXAMPLE['yaml']}"})
    assert asrcrf("run", "mine.yaml").status == 0
    assert Path("exp/mine/outputs/clean").read_text() == "u UH YES\n"


def test_the_cache_follows_a_plugins_source_and_its_own_artifact_is_stored(install, files):
    points = {"asrcrf.stages": {"count": "mine.ops:count"}}
    points["asrcrf.artifacts"] = {"Count": "mine.ops:COUNT"}
    install("mine", points, {"mine/ops.py": COUNTING, "mine/weights.py": "EACH = 1"})
    files({"r.yaml": "stages: {n: {op: count, in: {text: ./text}}}"})
    assert python("-m", "asrcrf", "count", "text") == "3 in all\n"
    assert "not run before" in python("-m", "asrcrf", "run", "r.yaml")
    assert "reused" in python("-m", "asrcrf", "run", "r.yaml")
    files({"site/mine/weights.py": "EACH = 2"})
    assert "code changed" in python("-m", "asrcrf", "run", "r.yaml")
    assert Path("exp/r/outputs/n").read_text() == "6"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "ModuleNotFoundError: No module named 'absent_library'"),
        ("def op(:", "SyntaxError"),
        ("", "has no attribute 'op'"),
        ("op = 3", "must name a function"),
        ("def op(text): ...", "need a type annotation: text, return"),
        ("def op(size: int) -> Path: ...", "int is no kind of artifact"),
        ("def op() -> None: ...", "NoneType is no kind of artifact"),
        ("def op(*, size: dict) -> Path: ...", "the option size cannot have the type"),
        ("def op() -> Path: ...\nop.prints = True", "whose codec has `show`"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_nothing_else(
    install, searching_afresh, asrcrf, source, cause
):
    module = f"from pathlib import Path\n{source}"
    install("bad-one", {"asrcrf.stages": {"op": "bad:op"}}, {"bad.py": module})
    status, _, err = asrcrf("op")
    assert status == 1 and "op = bad:op of the package bad-one is broken" in err and cause in err
    assert asrcrf("score", "text", "text").status == 0


def test_a_name_that_is_defined_twice_is_refused(install, files, searching_afresh, asrcrf):
    install("one", {"asrcrf.stages": dict.fromkeys(["twice", "score", "run"], "bad:op")}, {})
    install("two", {"asrcrf.stages": {"twice": "bad:op"}}, {})
    assert "one and two each define 'twice'" in asrcrf("twice").err
    files({"r.yaml": "stages: {s: {op: score, in: {ref: ./text, hyp: ./text}}}"})
    assert "asrcrf and one each define 'score'" in asrcrf("run", "r.yaml").err
    assert "asrcrf and one each define 'run'" in asrcrf("--help").out


def test_a_built_in_stage_searches_no_packages(files, searching_afresh, asrcrf):
    files({"text": "u YES\n"})
    assert asrcrf("score", "text", "text").status == 0
    assert plugins._installed.cache_info().misses == 0
