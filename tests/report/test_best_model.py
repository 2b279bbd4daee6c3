from asrcrf.cli import main
from asrcrf.pipeline.summary import Summary, SystemSummary
from tests.segmental.toy_lattices import toy_set, write_folder


def system(name, dev, test=50, unit="word", kind="Recognizer", references="", classifier=False):
    errors = {"dev": dev, "test": test} if dev is not None else {"test": test}
    rows = {each: {"unit": unit, "errors": count, "tokens": 99} for each, count in errors.items()}
    return SystemSummary(name, kind, "", rows, {}, references, classifier, [], None)


def winners(*systems):
    tasks = Summary(["recipe"], systems, []).tasks
    return [(title, best.name) for task in tasks for title, best in task.winners.items()]


def test_dev_alone_decides_and_a_tie_goes_to_the_earlier_system():
    systems = system("hmm", 9, test=1), system("hcrf", 5, test=9), system("crf", 5, test=2)
    assert winners(*systems) == [("best on dev", "hcrf")]
    assert winners(system("hmm", None)) == []


def test_classifiers_and_other_models_do_not_compete():
    others = system("classify", 1, classifier=True), system("latent", 0, kind="ChainCRF")
    assert winners(*others, system("hmm", 9)) == [("best on dev", "hmm")]


def test_other_units_or_references_have_a_winner_of_their_own():
    systems = system("a", 9), system("b", 1, unit="phone"), system("c", 2, references="others")
    assert [name for _, name in winners(*systems)] == ["a", "b", "c"]


def test_a_pretrained_winner_is_followed_by_the_best_from_scratch():
    scratch = system("hmm", 9), system("scrf", 4, kind="TwoPass")
    assert winners(*scratch, system("pretrained", 1)) == [
        ("best on dev", "pretrained"),
        ("best from scratch", "scrf"),
    ]
    assert winners(*scratch, system("pretrained", 5)) == [("best on dev", "scrf")]
    assert winners(system("pretrained", 5)) == [("best on dev", "pretrained")]


def test_a_whole_run_ends_by_naming_its_best_model(tmp_path, capsys):
    variables = write_folder(tmp_path, {"train": toy_set("t", 30, 0), "dev": toy_set("d", 12, 1)})
    command = ["run", "rescore", *variables, "scrf.l2=3", "--out", str(tmp_path / "out")]
    assert main([*command, "--system", "baseline"]) == 0
    assert "Best" not in capsys.readouterr().err
    assert main(command) == 0
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("Best on dev: scrf (") and last.endswith(f"{tmp_path}/out/models/scrf")
    assert "<strong>scrf</strong>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
