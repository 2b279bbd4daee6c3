import ast
import itertools
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock

import asrcrf as package
from asrcrf.pipeline import digests, runner

CHAIN = """
    vars: {note: ./note.txt}
    stages:
      box: {op: pack, in: {note: $note}}
      back: {op: unpack, in: {box: box}}
      word: {op: say}
      both: {op: join, in: {notes: [back, word], named: {n: word}}}
    outputs: {both: both, box: box}
"""

SYSTEMS = """
    vars: {ref: ./ref.txt, third: ""}
    stages:
      good: {op: say, with: {text: u1 a b c d}}
      model: {op: pack, in: {note: good}}
      other: {op: pack, in: {note: good, extra: good}}
      maybe: {op: pack, in: {note: good}, if: $third}
      one-dev: {op: score, in: {ref: $ref, hyp: ./one.txt}}
      two-dev: {op: score, in: {ref: $ref, hyp: ./two.txt}}
    systems:
      one: {model: model, dev: one-dev}
      two: {model: other, dev: two-dev}
      three: {model: maybe, dev: two-dev}
"""


@pytest.fixture
def chain(write, asrcrf):
    write("note.txt", "abc")
    write("chain.yaml", CHAIN)
    return lambda *arguments: asrcrf("run", "chain.yaml", "--out", "out", *arguments)


@pytest.fixture
def systems(write, asrcrf):
    write("ref.txt", "u1 a b c d\n")
    write("one.txt", "u1 a b c x\n")
    write("two.txt", "u1 a b\n")
    write("systems.yaml", SYSTEMS)
    return lambda *arguments: asrcrf("run", "systems.yaml", "--out", "out", *arguments)


def rates():
    rows = json.loads(Path("out/results.json").read_text())
    return {row["system"]: row["rate"] for row in rows}


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_second_run_reuses_everything_whatever_the_threads(chain):
    assert chain("--jobs", "1").ran == ["box", "back", "word", "both"]
    again = chain("--jobs", "3")
    assert (again.status, again.ran, again.err.count("reused")) == (0, [], 4)
    assert Path("out/outputs/both").read_text() == "abchellon:hello"


def test_a_log_holds_the_resolved_settings(chain):
    chain("word.times=2")
    log = Path("out/logs/word.log").read_text()
    assert "option times = 2" in log and "option high = 20.0" in log
    assert "packing" in Path("out/logs/box.log").read_text()


def test_an_edit_that_keeps_size_and_time_is_noticed(chain, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NANOSECONDS", 0)
    chain()
    before = Path("note.txt").stat()
    Path("note.txt").write_text("xyz")
    os.utime("note.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    rerun = chain()
    assert rerun.ran == ["box", "back", "both"]
    assert "input note changed" in rerun.err
    assert Path("out/outputs/both").read_text().startswith("xyz")


def test_unchanged_files_are_not_read_again(chain, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NANOSECONDS", 0)
    chain(), chain()
    monkeypatch.setattr(digests.hashlib, "file_digest", None)
    assert chain("--dry-run").out.count("reused") == 4


def test_a_changed_option_with_the_same_result_reruns_nothing_after_it(chain):
    chain()
    rerun = chain("word.style=odd")
    assert rerun.ran == ["word"]
    assert "option style changed" in rerun.err


def test_inputs_and_results_may_move(chain, asrcrf):
    chain()
    Path("note.txt").rename("moved.txt")
    shutil.copytree("out", "copy")
    outcome = asrcrf("run", "chain.yaml", "note=moved.txt", "--out", "copy")
    assert (outcome.status, outcome.ran) == (0, [])


def test_a_folder_option_counts_by_contents_without_the_runs_own_folder(write, asrcrf):
    write("deep/er/a.txt", "one")
    Path("deep/loop").symlink_to("..")
    write("r.yaml", "stages: {a: {op: say, with: {source: .}}}")
    assert [asrcrf("run", "r.yaml", "--out", "out").ran for _ in range(2)] == [["a"], []]
    write("deep/er/a.txt", "two")
    assert asrcrf("run", "r.yaml", "--out", "out").ran == ["a"]


@pytest.mark.parametrize("pointer", ["./pointer", "made"])
def test_files_that_an_artifact_points_at_are_part_of_it(write, asrcrf, pointer):
    write("pointer", "audio")
    write(
        "r.yaml",
        f"""
        stages:
          made: {{op: point, in: {{note: ./pointer}}}}
          heard: {{op: follow, in: {{pointer: {pointer}}}}}
        """,
    )
    for sound in ("old", "new"):
        write("audio", sound)
        asrcrf("run", "r.yaml")
        assert Path("exp/r/outputs/heard").read_text() == sound


@pytest.mark.parametrize(
    ("edited", "matters"),
    [("late.py", True), ("sub/helper.py", True), ("data/table", True), ("unrelated.py", False)],
)
def test_code_counts_with_what_it_imports_and_ships(write, monkeypatch, tmp_path, edited, matters):
    name = f"kit_{tmp_path.name}"
    for file in ("__init__.py", "sub/__init__.py", "sub/helper.py", "unrelated.py", "data/table"):
        write(f"{name}/{file}", "")
    write(f"{name}/op.py", f"def op():\n    import {name}.late\n")
    write(f"{name}/late.py", f"from {name}.sub import (\n    thing,\n    helper,\n)\n")
    monkeypatch.syspath_prepend(tmp_path)
    __import__(name)
    hasher = digests.Digests({}, Path("out"))
    before = hasher.of_code([f"{name}.op"])
    with Path(name, edited).open("a") as file:
        file.write("changed = 1\n")
    assert (hasher.of_code([f"{name}.op"]) != before) == matters


def test_every_import_in_the_package_is_one_that_the_cache_follows():
    for source in Path(package.__file__).parent.rglob("*.py"):
        found = digests._imports(source, "asrcrf")
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{source} has a relative import"
                assert node.module in found or not node.module.startswith("asrcrf"), source


@pytest.mark.parametrize("file", ["output/tail", "record.json", "curves.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("[")])
def test_a_damaged_entry_is_redone(chain, file, damage):
    chain()
    damage(next(Path("out/cache").glob("pack-*")) / file)
    rerun = chain()
    assert rerun.ran == ["box"] and "damaged" in rerun.err
    assert Path("out/outputs/box/tail").read_text() == "bc"


def test_damaged_notes_cost_only_time(chain):
    chain()
    for path in Path("out/.asrcrf").rglob("*.json"):
        path.write_text("{")
    outcome = chain()
    assert (outcome.status, outcome.ran) == (0, [])


def test_a_dry_run_explains_and_writes_nothing(chain):
    assert "would run (not run before)" in chain("--dry-run").out
    assert not Path("out").exists()
    chain()
    before = contents("out")
    assert "would run (option text changed)" in chain("--dry-run", "word.text=bye").out
    assert contents("out") == before


def test_a_run_killed_while_writing_resumes(chain, spawn):
    arguments = ("run", "chain.yaml", "--out", "out")
    assert spawn(*arguments, TOY_DIE_WRITING="abc").status == -signal.SIGKILL
    assert not list(Path("out").glob("cache/*"))
    assert chain().status == 0
    assert Path("out/outputs/box/tail").read_text() == "bc"
    assert not list(Path("out/.asrcrf/temporary").iterdir())


def test_a_run_killed_before_any_rename_ends_like_an_undisturbed_one(chain, spawn, asrcrf):
    chain()
    shutil.copytree("out", "start")
    Path("note.txt").write_text("xyz")
    chain()
    for count in itertools.count(1):
        out = shutil.copytree("start", f"killed-{count}")
        outcome = spawn("run", "chain.yaml", "--out", out, TOY_DIE_AT_RENAME=str(count))
        assert asrcrf("run", "chain.yaml", "--out", out).status == 0
        assert contents(f"{out}/outputs") == contents("out/outputs")
        if outcome.status != -signal.SIGKILL:
            break
    assert count > 8 and outcome.status == 0


def test_pruning_keeps_all_that_the_last_recipe_needs_and_what_is_the_users(systems, asrcrf, write):
    systems("good.text=other")
    unused = [*Path("out/cache").glob("say-*"), *Path("out/cache").glob("pack-*")]
    systems()
    systems("--system", "one")
    write("out/cache/mine/notes", "mine")
    before = contents("out")
    assert asrcrf("prune", "out", "--dry-run").out.split() == sorted(map(str, unused))
    assert contents("out") == before
    assert asrcrf("prune", "out").status == 0
    gone = {Path("out", *name.parts[:2]) for name in before.keys() - contents("out").keys()}
    assert gone == set(unused) and systems().ran == []


def test_nothing_is_pruned_after_a_run_that_did_not_finish(chain, spawn, asrcrf):
    assert asrcrf("prune", "out").status == 1 and not Path("out").exists()
    chain()
    Path("note.txt").write_text("xyz")
    spawn("run", "chain.yaml", "--out", "out", TOY_DIE_WRITING="xyz")
    assert "did not finish" in asrcrf("prune", "out").err


def test_a_second_run_on_the_same_folder_is_refused(chain, spawn):
    chain()
    with FileLock("out/.asrcrf/lock"):
        outcome = spawn("run", "chain.yaml", "--out", "out")
    assert outcome.status == 1 and "another run is using out" in outcome.err


@pytest.mark.parametrize("mine", ["results.json", "models/one/x", "cache/x", "logs/good.log"])
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(systems, write, mine):
    write(f"out/{mine}", "mine")
    outcome = systems()
    assert outcome.status == 1 and "was not made by asrcrf" in outcome.err
    assert contents("out") == {Path(mine): b"mine"}


def test_what_a_user_adds_or_edits_is_kept(chain, write):
    write("out/outputs/unrelated", "mine")
    chain()
    write("out/outputs/box/notes", "mine")
    chain()
    assert Path("out/outputs/box/notes").exists()
    write("note.txt", "xyz")
    assert "kept as" in chain().err
    assert Path("out/outputs/box/tail").read_text() == "yz"
    assert Path("out/outputs/box.edited-1/notes").read_text() == "mine"
    assert Path("out/outputs/unrelated").read_text() == "mine"


def test_results_hold_the_rows_the_scored_texts_and_a_real_copy_of_the_model(systems):
    outcome = systems()
    row = json.loads(Path("out/results.json").read_text())[0]
    expected = {"system": "one", "set": "dev", "unit": "word", "errors": 1, "tokens": 4, "rate": 25}
    assert expected.items() <= row.items()
    assert outcome.out.splitlines()[1].split()[:4] == ["one", "dev", "word", "25.00"]
    shutil.rmtree("out/cache")
    assert Path("out", row["ref"]).read_text() == "u1 a b c d\n"
    assert Path("out", row["hyp"]).read_text() == "u1 a b c x\n"
    assert Path("out/models/one/head").read_text() == "u"


def test_cpu_time_covers_each_earlier_stage_once_and_is_remembered(write, asrcrf, monkeypatch):
    monkeypatch.setattr(runner, "_cpu_seconds", itertools.count().__next__)  # 1 s for each stage.
    write("ref.txt", "u1 a\n")
    write(
        "r.yaml",
        """
        stages:
          text: {op: relay, in: {transcripts: ./ref.txt}}
          hyp: {op: relay, in: {transcripts: text}}
          model: {op: relay, in: {transcripts: hyp}}
          dev: {op: score, in: {ref: text, hyp: hyp}}
        systems: {one: {model: model, dev: dev}}
        """,
    )
    for _ in range(2):
        asrcrf("run", "r.yaml")
        assert json.loads(Path("exp/r/results.json").read_text())[0]["cpu_seconds"] == 3


def test_one_system_runs_alone_and_its_rows_join_the_others(systems):
    assert systems("--system", "two").ran == ["good", "other", "two-dev"]
    assert rates() == {"two": 50}
    assert systems("--system", "one").ran == ["model", "one-dev"]
    assert rates() == {"one": 25, "two": 50}


def test_rows_made_with_other_inputs_are_dropped_with_a_warning(systems, write):
    systems()
    write("new.txt", "u1 a b c x\n")
    assert "no longer lists two" in systems("ref=new.txt", "--system", "one").err
    assert rates() == {"one": 0}
    assert systems().ran == []
    assert rates() == {"one": 25, "two": 50}


def test_an_optional_system_runs_only_when_its_variable_is_set(systems):
    refused = systems("--system", "three")
    assert refused.status == 2 and "only if $third is set" in refused.err
    systems("third=true")
    assert list(rates()) == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        ("input", 1, "utterance 7 is bad\nThe stage bad failed; its log is out/logs/bad.log"),
        ("disk", 1, "No space left on device"),
        ("interrupt", 130, "interrupted"),
        ("bug", 1, "ZeroDivisionError"),
    ],
)
def test_a_workers_failure_ends_the_run_and_keeps_earlier_stages(
    write, spawn, how, status, message
):
    write("r.yaml", f"stages: {{fine: {{op: say}}, bad: {{op: fail, with: {{how: {how}}}}}}}")
    outcome = spawn("run", "r.yaml", "--out", "out", "--jobs", "2")
    assert outcome.status == status and message in outcome.err
    assert ("Traceback" in outcome.err) == (how == "bug")
    assert [path.name.split("-")[0] for path in Path("out/cache").iterdir()] == ["say"]


def test_two_stages_may_read_the_same_stream(write, asrcrf):
    write("feats.txt", "u [\n 1 2\n 3 4 ]\n")
    asrcrf("copy-feats", "ark,t:feats.txt", "feats")
    copy = "{op: copy-feats, in: {feats: ./feats}}"
    write("r.yaml", f"stages: {{a: {copy}, b: {{op: add-deltas, in: {{feats: ./feats}}}}}}")
    assert asrcrf("run", "r.yaml").ran == ["a", "b"]
    for name, columns in (("a", 2), ("b", 6)):
        text = asrcrf("copy-feats", f"exp/r/outputs/{name}", "ark,t:-").out
        assert len(text.splitlines()[1].split()) == columns
