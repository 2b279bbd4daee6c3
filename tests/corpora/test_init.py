import os
from pathlib import Path

import pytest

from asrcrf.pipeline.planner import plan_recipe
from asrcrf.pipeline.recipe import read_recipe
from asrcrf.pipeline.shelves import RECIPES, Shelf

SHIPPED = [name for name in RECIPES.shipped() if "/" not in name]


@pytest.mark.parametrize("recipe", SHIPPED)
def test_a_copy_needs_no_shipped_file(asrcrf, monkeypatch, recipe):
    assert asrcrf("init", recipe, "my copy").status == 0
    path = Path("my copy", f"{recipe}.yaml")
    needed = {name: "." for name, one in read_recipe(path).variables.items() if not one.default}
    systems = list(plan_recipe(recipe, needed).systems)
    monkeypatch.setattr(Shelf, "shipped", lambda shelf: {})
    assert list(plan_recipe(str(path), needed).systems) == systems


def test_edits_to_bases_groups_and_presets_take_effect(asrcrf, monkeypatch):
    assert "asrcrf run demo/demo.yaml" in asrcrf("init", "demo").err
    for name, old, new in [
        ("conf/mfcc.yaml", "use-energy: false", "num-ceps: 7"),
        ("groups/features.yaml", "vtln-warp: 0.92", "vtln-warp: 0.8"),
        ("words.yaml", "{op: hold-out,", "{op: hold-out, with: {most: 3},"),
    ]:
        path = Path("demo", name)
        path.write_text(path.read_text().replace(old, new))

    def settings(recipe):
        steps = {step.name: step.values for step in plan_recipe(recipe, {}).systems["hcrf"].steps()}
        low = steps["feats.raw-low"]
        return low["num-ceps"], low["vtln-warp"], steps["hold-out"]["most"]

    assert settings("demo/demo.yaml") == (7, 0.8, 3)
    monkeypatch.chdir("demo")
    assert settings("demo.yaml") == (7, 0.8, 3)
    assert settings("demo") == (13, 0.92, 500)


def test_a_file_may_build_on_the_shipped_recipe_of_its_own_name(files):
    files({"demo.yaml": "base: {use: demo}\n"})
    assert list(plan_recipe("demo.yaml", {}).systems) == list(plan_recipe("demo", {}).systems)


def test_nothing_is_written_if_anything_would_be_overwritten(asrcrf, files):
    files({"here/conf/mfcc.yaml": "mine"})
    status, _, err = asrcrf("init", "words", "here")
    assert status == 1 and "mfcc.yaml" in err
    assert [path.read_text() for path in Path("here").rglob("*.yaml")] == ["mine"]


def test_an4_comes_with_its_script(asrcrf):
    assert "an4/run.sh" in asrcrf("init", "an4").out.splitlines()
    assert os.access("an4/run.sh", os.X_OK)


def test_an_unknown_recipe_is_bad_usage(asrcrf):
    status, _, err = asrcrf("init", "word")
    assert status == 2 and "did you mean 'words'" in err
