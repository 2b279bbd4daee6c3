import re

import numpy as np
import pytest

from asrcrf import ChainCRF
from asrcrf.cli import main
from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.templates import expand

DATA = "the D B\ncat N I\nsat V O\n\na D B\ndog N I\n\nran V O\n"
TEMPLATES = "# words\nU0:%x[0,0]\n\nU1:%x[-1,1]/%x[0,1]\nB\n"


def plain_expansion(template, rows, t):
    def cell(match):
        row = t + int(match[1])
        if not 0 <= row < len(rows):
            return f"_B{row}" if row < 0 else f"_B+{row - len(rows) + 1}"
        return str(rows[row][int(match[2])])

    return re.sub(r"%x\[(-?\d+),(\d+)\]", cell, template)


@pytest.mark.parametrize("as_given", [lambda rows: rows, lambda rows: rows.astype(str).tolist()])
def test_expansion_matches_plain_substitution(as_given):
    rng = np.random.default_rng(0)
    sequences = [rng.integers(-1, [3, 500], (length, 2)) for length in (1, 0, 2, 40)]
    templates = ["U", "U{0}:%x[-3,0]", "B1:%x[2,1]/%x[0,0]", "T:" + "%x[1,1]%x[-1,1]" * 8]
    attributes = Attributes()
    encoded = expand([*templates, "B"], list(map(as_given, sequences)), attributes)
    assert [attributes.names[column - 1] for column in encoded.rows.columns] == [
        plain_expansion(template, rows, t)
        for rows in sequences
        for t in range(len(rows))
        for template in templates
    ]


def test_each_prefix_makes_its_own_kind_of_feature():
    X, y = [[["p"], ["q"], ["r"]]], [["x", "y", "x"]]
    crf = ChainCRF(templates=["U:%x[0,0]", "B1:%x[0,0]", "T1:%x[0,0]"]).fit(X, y)
    assert set(crf.state_features_) == {("U:p", "x"), ("U:q", "y"), ("U:r", "x")}
    assert set(crf.transition_features_) == {("B1:q", "x", "y"), ("B1:r", "y", "x")}
    assert set(crf.triple_features_) == {
        ("T1:p", None, "x", "y"),
        ("T1:q", "x", "y", "x"),
        ("T1:r", "y", "x", None),
    }
    crf = ChainCRF(templates="B\nT").fit(X, y)
    assert {("x", "y"), ("x", "y", "x")} <= {*crf.transition_features_, *crf.triple_features_}


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data=DATA, templates=TEMPLATES):
        (tmp_path / "data").write_bytes(data.encode())
        (tmp_path / "template").write_bytes(templates.encode())
        return main(["train-chain", "--template=template", "--l2=0.01", "data", "model"])

    return run


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace(" ", "\t").replace("\n", " \r\n") + "\r\n"]
)
def test_trains_and_tags_column_files(train, tmp_path, capsys, saved):
    assert train(saved(DATA), saved(TEMPLATES)) == 0
    (tmp_path / "new").write_text("a D\nfox N\n\n\nsat V\n")
    assert main(["tag", "model", "new"]) == 0
    assert capsys.readouterr().out == "a\tD\tB\nfox\tN\tI\n\nsat\tV\tO\n\n"
    assert main(["tag", "--marginals", "model", "new"]) == 0
    expected = ChainCRF.load("model").predict_proba([[["sat", "V"]]])[0].max()
    assert capsys.readouterr().out.split()[-1] == f"{expected:.6f}"


@pytest.mark.parametrize(
    ("data", "templates", "message"),
    [
        ("a D B\ncat I\n", TEMPLATES, "data, line 2: 2 columns, but line 1 has 3"),
        ("", TEMPLATES, "data is empty"),
        ("a,D,B\n", TEMPLATES, "training needs lines"),
        (DATA, "B\nU:%x[0,2]\n", "template, line 2: template 'U:%x[0,2]' reads a column"),
        (DATA, "U:%x[0]\n", "line 1: template 'U:%x[0]' has a bad macro"),
        (DATA, "X:%x[0,0]\n", "must start with U"),
        (DATA, "# nothing\n", "holds no templates"),
    ],
)
def test_bad_files_are_named(train, tmp_path, capsys, data, templates, message):
    assert train(data, templates) == 1
    assert message in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "model").exists()


def test_learns_the_chunking_sample(shared, tmp_path, capsys):
    folder, model = shared("formats/crfsuite-crfpp"), str(tmp_path / "model")
    data = str(folder / "chunking.data")
    assert main(["train-chain", f"--template={folder / 'chunking.template'}", data, model]) == 0
    assert main(["tag", model, data]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line]
    assert len(rows) == 37 + 27 + 29
    assert all(row[-1] == row[-2] for row in rows)
