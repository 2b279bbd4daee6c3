"""Whole recipes, as a user runs them, once the kernels are compiled."""

from collections.abc import Iterator
from itertools import islice

from scripts.benchmark import kaldi_recipe
from scripts.benchmark.jobs import has_corpus, hypotheses, link, recipe_command, steady, time_recipe
from scripts.benchmark.timing import ASRCRF, Bench, Cost, Row, run

_KALDI_SYSTEMS = "monophones", "triphones", "adapted triphones"


def measure(bench: Bench) -> Iterator[Row]:
    kaldi = kaldi_recipe.is_available()
    run(f"{ASRCRF} run demo --system hmm", bench.folder)  # Compiles the kernels for words,
    if has_corpus(bench, "timit"):
        for system in ("hcrf", "tri", "crf"):  # and the rest.
            run(recipe_command(bench, "timit", system, bench.folder / "warm"), bench.folder)
        yield Row("TIMIT's sample, audio to `hmm`", time_recipe(bench, "timit", "hmm")[0])
    if has_corpus(bench, "an4"):
        yield from _an4(bench, list(kaldi_recipe.time_an4(bench)) if kaldi else [])
    if has_corpus(bench, "phones"):
        row = Row("`phones`, audio to `crf`", time_recipe(bench, "phones", "crf")[0])
        if kaldi:
            _, triphones = islice(kaldi_recipe.time_phones(bench), 2)
            row = row._replace(peer="Kaldi triphones", theirs=triphones)
        yield row
    if has_corpus(bench, "mandarin"):
        cost, _ = min(time_recipe(bench, "mandarin", "hmm") for _ in range(2))
        yield Row("`mandarin`, audio to `hmm`", cost)


def _an4(bench: Bench, kaldi: list[Cost]) -> Iterator[Row]:
    runs = {system: time_recipe(bench, "an4", system) for system in ("hmm", "hcrf", "tri")}
    for place, (system, (cost, _)) in enumerate(runs.items()):
        row = Row(f"AN4, audio to `{system}`", cost)
        if kaldi:
            row = row._replace(peer=f"Kaldi {_KALDI_SYSTEMS[place]}", theirs=kaldi[place])
        yield row

    (one, one_folder), (two, out) = runs["hcrf"], time_recipe(bench, "an4", "hcrf", jobs=2)
    if hypotheses(out) != hypotheses(one_folder):
        raise RuntimeError("two threads hear other words than one does")
    yield Row("AN4 to `hcrf` on two cores", two, "one core", one, wall=True)
    again = run(recipe_command(bench, "an4", "hcrf", out), bench.folder)
    yield Row("AN4 to `hcrf` again, all cached", again, "the first run", one)
    link(bench.folder, {"finished": out})
    yield Row("`report` on that run", steady(f"{ASRCRF} report finished", bench.folder))
