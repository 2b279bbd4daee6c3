import csv
import gzip
import json
import math
import shutil

import pytest

from asrcrf import save_rescorer
from asrcrf.data.ctm import write_ctm
from asrcrf.data.lattice_store import write_lattice_store
from asrcrf.data.tables import read_table, write_table
from asrcrf.models.segmental.features import FeatureSet
from asrcrf.models.segmental.model import Rescorer
from asrcrf.search.lattice.scales import UNSCALED
from tests.segmental.toy_lattices import LEXICON, errors, lattices_of, tokens_at, write_folder


@pytest.fixture
def run(command, tmp_path):
    """Run the recipe, and return its rows by system and set."""

    def recipe(*variables, status=0):
        message = command("run", "rescore", *variables, "--out", tmp_path / "out", status=status)
        if status:
            return message
        rows = json.loads((tmp_path / "out/results.json").read_text())
        return {(row["system"], row["set"]): row for row in rows}

    return recipe


def as_table(lines):
    return {key: tuple(words) for key, *words in map(str.split, lines)}


def test_the_recipe_leaves_a_model_that_rescores_and_explains(run, command, sets, tmp_path):
    rows = run(*write_folder(tmp_path, sets), "families=true", "families.l2=3", "families.margin=1")
    for name in ("dev", "test"):
        assert rows["scrf", name]["errors"] < rows["baseline", name]["errors"] / 3
    out, folder = tmp_path / "out", tmp_path / "lattices"
    assert "| `levenshtein` |" in (out / "outputs/families").read_text()
    assert "phones:match" in (out / "outputs/weights").read_text()

    model = shutil.move(out / "models/scrf", tmp_path / "moved")
    shutil.rmtree(out / "cache")
    inputs = model, folder / "test", f"--streams=phones={folder}/test.phones.ctm"
    words = as_table(command("rescore", *inputs))
    assert words == read_table(out / rows["scrf", "test"]["hyp"])
    command("rescore-lattices", *inputs, tmp_path / "scored")
    assert as_table(command("lattice-best-path", tmp_path / "scored")) == words
    first_pass = as_table(command("rescore", out / "models/baseline", folder / "test"))
    assert first_pass == read_table(out / rows["baseline", "test"]["hyp"])
    explained = {line.split()[0] for line in command("scrf-explain", *inputs) if " over " in line}
    assert explained == {key for key in words if words[key] != first_pass[key]}
    assert "no lattice for x" in command("scrf-explain", *inputs, "--utterances=x", status=1)
    assert "--streams NAME=FILE" in command("rescore", model, folder / "test", status=1)
    assert "streams-to-lattice" in command("decode-scrf", model, inputs[2], status=1)


def test_dev_alone_is_cross_validated(run, sets, tmp_path):
    rows = run(*write_folder(tmp_path, {"dev": sets["train"]}), "scrf.l2=3")
    assert set(rows) == {("baseline", "dev"), ("scrf", "dev")}
    assert rows["scrf", "dev"]["errors"] < rows["baseline", "dev"]["errors"] / 3


def test_a_1best_file_is_the_baseline_and_other_files_are_streams(run, sets, text, tmp_path):
    variables = write_folder(tmp_path, sets)
    truth = {
        key: [tokens_at(**{word.upper(): 25 + 30 * n})[0] for n, word in enumerate(words)]
        for key, words in text.items()
    }
    write_ctm(tmp_path / "lattices/dev.1best.ctm", truth)
    write_ctm(tmp_path / "other.ctm", truth)
    rows = run(*variables, f"streams={tmp_path}/other.ctm", "skip=phones")
    assert rows["baseline", "dev"]["errors"] == rows["scrf", "test"]["errors"] == 0
    assert rows["baseline", "test"]["errors"] > 0
    weights = (tmp_path / "out/outputs/weights").read_text()
    assert "other:match" in weights
    assert "phones:" not in weights


def test_empty_and_lost_lattices_are_scored_as_empty_output(run, command, sets, tmp_path):
    variables = write_folder(tmp_path, sets)
    (tmp_path / "lattices/dev/d0-000.slf").write_text("VERSION=1.0\nN=0 L=0\n")
    (tmp_path / "lattices/dev/d1-001.slf").unlink()
    rows = run(*variables)
    assert "d0-000" in command.messages
    assert "d1-001" in command.messages
    for system in ("baseline", "scrf"):
        assert rows[system, "dev"]["tokens"] == sum(map(len, sets["dev"][1].values()))
        words = read_table(tmp_path / "out" / rows[system, "dev"]["hyp"])
        assert words["d0-000"] == words["d1-001"] == ()


def test_letter_case_and_sentence_marks_in_the_text_change_nothing(run, command, sets, tmp_path):
    variables = *write_folder(tmp_path, sets), "scrf.l2=3", "scrf.margin=1", "ignore=cat"
    plain = run(*variables)
    text = read_table(tmp_path / "text")
    marked = {key: ("<s>", *map(str.upper, words), "</s>") for key, words in text.items()}
    write_table(tmp_path / "text", marked)
    for key, row in run(*variables).items():
        said = [word for words in sets[key[1]][1].values() for word in words if word != "cat"]
        assert (row["errors"], row["tokens"]) == (plain[key]["errors"], len(said))
    run(*variables[:-1], "ignore=CAT")
    assert "names CAT, which has no effect, since it is scored as cat" in command.messages


def test_the_test_transcripts_do_not_touch_the_model(run, sets, tmp_path):
    variables = *write_folder(tmp_path, sets), "scrf.l2=3", "scrf.margin=1"
    before, model = run(*variables), tmp_path / "out/models/scrf"
    files = {path: path.read_bytes() for path in model.iterdir()}
    wrong = dict.fromkeys(sets["test"][1], ("cat",))
    write_table(tmp_path / "text", read_table(tmp_path / "text") | wrong)
    shutil.rmtree(tmp_path / "out")
    assert run(*variables)["scrf", "test"]["errors"] > before["scrf", "test"]["errors"]
    assert files == {path: path.read_bytes() for path in model.iterdir()}


def test_a_model_remembers_its_frame_shift(run, command, sets, tmp_path):
    run(*write_folder(tmp_path, sets), "scrf.l2=3", "skip=phones", "frame_shift=0.02")
    inputs = "rescore", tmp_path / "out/models/scrf", tmp_path / "lattices/test"
    assert "frame shift of 0.02 s" in command(*inputs, status=1)
    words = as_table(command(*inputs, "--frame-shift=0.02"))
    assert words == read_table(tmp_path / "out/scores/scrf/test/hyp.txt")


def test_a_folder_that_is_not_whole_is_refused(run, sets, tmp_path):
    variables, folder = write_folder(tmp_path, sets), tmp_path / "lattices"
    assert "unknown stream 'phone'" in run(*variables, "skip=phone", status=1)
    assert "is not a file [SET.]NAME.ctm" in run(*variables, f"streams={tmp_path}/text", status=1)
    shutil.copy(folder / "dev.phones.ctm", folder / "test.phones.ctm")
    assert "test: the stream phones has nothing for 24" in run(*variables, status=1)
    (folder / "test.phones.ctm").unlink()
    assert "add test.phones.ctm" in run(*variables, status=1)
    shutil.rmtree(folder / "dev")
    assert "none for dev" in run(*variables, status=1)


def test_streams_alone_train_and_decode(command, sets, text, tmp_path):
    write_folder(tmp_path, sets)
    train, test = (
        f"--streams=phones={tmp_path}/lattices/{x}.phones.ctm" for x in ("train", "test")
    )
    lexicon, lattices, model = tmp_path / "lexicon", tmp_path / "all", tmp_path / "model"
    command("streams-to-lattice", "--max-seconds=0.5", lexicon, train, lattices)
    command("train-scrf", "--l2=3", lattices, tmp_path / "text", lexicon, train, model)
    words = as_table(command("decode-scrf", "--max-seconds=0.5", model, test))
    assert set(words) == set(sets["test"][1])
    assert errors(text, words) < 0.15 * sum(map(len, sets["test"][1].values()))


def test_a_kaldi_decode_folder_is_named_and_aligned(run, command, shared, tmp_path):
    model, experiment = shared("kaldi/fixtures/model"), tmp_path / "tri1"
    for name in ("decode_dev", "graph/phones"):
        (experiment / name).mkdir(parents=True)
    archive = shared("kaldi/fixtures/lat/clat.ark").read_bytes()
    (experiment / "decode_dev/lat.1.gz").write_bytes(gzip.compress(archive))
    files = f"text={model}/text", f"lexicon={model}/lexicon.txt"
    assert "words.txt" in run(f"lattices={experiment}/decode_dev", *files, status=1)
    shutil.copy(model / "words.txt", experiment / "graph")
    assert "put final.mdl" in run(f"lattices={experiment}/decode_dev", *files, status=1)
    shutil.copy(model / "final.mdl", experiment)
    shutil.copy(model / "word_boundary.int", experiment / "graph/phones")
    for folder in (experiment / "decode_dev", experiment):
        row = run(f"lattices={folder}", *files)["scrf", "dev"]
        assert row["tokens"] == sum(map(len, read_table(model / "text").values()))
        assert row["rate"] < 30
    out = tmp_path / "out"
    words = as_table(command("rescore", out / "models/baseline", experiment / "decode_dev"))
    assert words == read_table(out / "scores/baseline/dev/hyp.txt")
    (experiment / "frame_subsampling_factor").write_text("3\n")
    message = command("rescore", out / "models/scrf", experiment / "decode_dev", status=1)
    assert "read at 0.03 s" in message


@pytest.mark.parametrize(("lm", "most"), [("", 8.0), ("an4-train-bigram.arpa", 5.5)])
def test_kaldis_an4_lattices_lose_errors(run, shared, tmp_path, lm, most):
    folder, corpus = shared("kaldi/lattices"), shared("corpora/an4")
    with (corpus / "splits.tsv").open() as file:
        lines = [
            f"{row['utterance']} {row['words']}\n" for row in csv.DictReader(file, delimiter="\t")
        ]
    (tmp_path / "text").write_text("".join(lines))
    files = f"text={tmp_path}/text", f"lexicon={corpus}/etc/an4.dic", f"lm={lm and folder / lm}"
    rows = run(f"lattices={folder}/kaldi-tri1", *files, "replace=OH=O")
    assert rows["baseline", "dev"]["errors"] == 59  # As Kaldi counts them.
    assert rows["scrf", "dev"]["rate"] <= most


def test_an_explanation_says_when_the_least_risk_is_not_the_best_score(command, tmp_path):
    # "cat" is the best path, but two paths, with 0.6 between them, spell "mat".
    costs = [("cat", 0.4), ("mat", 0.3), ("mat", 0.3)]
    lattices = lattices_of({"u": [(word, 0, 30, -math.log(share)) for word, share in costs]})
    write_lattice_store(tmp_path / "lattices", [lattices])
    features = FeatureSet(("lattice",), LEXICON, UNSCALED)
    save_rescorer(tmp_path / "model", Rescorer(features, {"acoustic": 1.0}, "mbr"))
    inputs = "scrf-explain", tmp_path / "model", tmp_path / "lattices"
    heading, note, reason = command(*inputs)
    assert heading.endswith(f"mat over cat: {math.log(0.3 / 0.4):+.3f}")
    assert "scores lower" in note
    assert "mbr" in note
    assert reason.split() == ["-0.288", "acoustic"]
    write_table(tmp_path / "against", {"u": ["cat", "sat"]})
    assert "no path spells" in command(*inputs, "--against", tmp_path / "against")[2]
