"""Make runs from given hypotheses, and read their pages."""

import html
import re

import yaml

from asrcrf.data.tables import write_table

SCRIPT = "\"'><script>alert(1)</script><img/src=x/onerror=alert(2)>{{7*7}}&amp;"


def scored_recipe(folder, ref, systems, unit="word"):
    """A recipe that only scores. `systems` maps names to hypotheses, and an LM is their model."""
    write_table(folder / "ref.txt", ref)
    (folder / "lm.txt").write_text("u a\n")
    stages = {"lm": {"op": "estimate-lm", "in": {"transcripts": "./lm.txt"}}}
    for name, hyp in systems.items():
        write_table(folder / f"{name}.txt", hyp)
        inputs = {"ref": "./ref.txt", "hyp": f"./{name}.txt"}
        stages[name] = {"op": "score", "in": inputs, "with": {"unit": unit}}
    scored = {name: {"model": "lm", "dev": name} for name in systems}
    recipe = folder / "scored.yaml"
    recipe.write_text(yaml.safe_dump({"stages": stages, "systems": scored}, sort_keys=False))
    return recipe


def sections(run):
    """The text of each section of a run's page, by its id."""
    page = (run / "report.html").read_text(encoding="utf-8")
    return {
        name: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", content)).split())
        for name, content in re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL)
    }
