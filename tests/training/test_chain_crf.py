import json
import pickle

import numpy as np
import pycrfsuite
import pytest
import torch
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from asrcrf import ChainCRF, InputError


def frames(sequences=20, length=12, labels=3, inputs=4, seed=0):
    rng = np.random.default_rng(seed)
    y = np.repeat(rng.integers(labels, size=(sequences, length // 3)), 3, axis=1)
    centres = np.random.default_rng(1).normal(size=(labels, inputs))
    return list(centres[y] + rng.normal(size=(*y.shape, inputs))), list(y)


def item_styles(row):
    word, size = f"w{round(row[0])}", float(np.float32(abs(row[1])))
    return {
        "flat": {"word": word, "bias": 1.0, "high": bool(row[2] > 0), "size": size},
        "numbers": {word: 1, "size": size},
        "names": [word, "bias", word, f"v{round(row[2])}"],
        "nested": {"left": {"word": word, "deep": {"size": size}}, "tags": [word], "set": {"s"}},
    }


def dicts(style="flat"):
    X, y = frames()
    return [[item_styles(row)[style] for row in x] for x in X], [list(map(str, t)) for t in y]


@pytest.mark.parametrize(
    ("style", "l1", "everything"),
    [
        ("flat", 0, False),
        ("flat", 0.5, False),
        ("flat", 0, True),
        ("numbers", 0, False),
        ("names", 0, False),
        ("nested", 0, False),
    ],
)
def test_agrees_with_crfsuite(tmp_path, style, l1, everything):
    X, y = dicts(style)
    trainer = pycrfsuite.Trainer("lbfgs", verbose=False)
    for items, labels in zip(X, y, strict=True):
        trainer.append(items, labels)
    trainer.set_params({"c1": l1, "c2": 0.1, "epsilon": 1e-8, "delta": 1e-9})
    trainer.set("feature.possible_transitions", True)
    trainer.set("feature.possible_states", everything)
    trainer.train(str(tmp_path / "peer"))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(tmp_path / "peer"))

    crf = ChainCRF(l1=l1, l2=0.1, all_possible_states=everything, tolerance=1e-9)
    crf.set_params(max_iterations=1000).fit(X, y)
    assert crf.loss_ == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-6)
    assert crf.state_features_ == pytest.approx(tagger.info().state_features, abs=2e-3)
    assert crf.predict(X) == [tagger.tag(items) for items in X]
    expected = {label: tagger.marginal(label, 4) for label in "012"}
    assert crf.predict_marginals(X)[-1][4] == pytest.approx(expected, abs=1e-3)


def test_arrays_and_dicts_agree_and_keep_negative_features():
    X, y = frames(labels=17, inputs=7)
    X = [x - 1 for x in X]
    items = [[dict(zip("abcdefg", row, strict=True)) for row in x] for x in X]
    dense = ChainCRF(tolerance=1e-7).fit(X, y)
    sparse = ChainCRF(tolerance=1e-7).fit(items, y)
    assert len(sparse.state_features_) == len(dense.state_features_) == 7 * len(dense.classes_)
    assert dense.loss_ == pytest.approx(sparse.loss_, rel=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "iterations", "gap"),
    [
        ("owlqn", 100, 1e-5),
        ("preconditioned-lbfgs", 100, 1e-5),
        ("cg", 100, 1e-5),
        ("preconditioned-cg", 100, 1e-5),
        ("mixed-cg", 100, 1e-5),
        ("gis", 1000, 1e-2),
        ("sgd", 40, 1e-2),
    ],
)
@pytest.mark.parametrize("data", ["dense", "dicts"])
def test_every_optimizer_reaches_the_same_minimum(optimizer, iterations, gap, data):
    X, y = dicts() if data == "dicts" else frames()
    X = X if data == "dicts" else [softmax(x, axis=1) for x in X]
    best = ChainCRF(tolerance=1e-8).fit(X, y).loss_
    crf = ChainCRF(optimizer=optimizer, max_iterations=iterations).fit(X, y)
    assert crf.loss_ == pytest.approx(best, rel=gap)
    assert optimizer == "sgd" or (np.diff(crf.loss_history_) < 0).all()


def test_reports_why_training_stopped():
    assert ChainCRF(max_iterations=2).fit(*frames()).stop_reason_ == "reached the iteration limit"
    assert ChainCRF(tolerance=1e-3).fit(*frames()).stop_reason_.startswith("converged")


def test_threads_change_nothing():
    X, y = frames(sequences=40, length=300, labels=40)
    one, three = (ChainCRF(max_iterations=4, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    np.testing.assert_array_equal(one.model_.weights, three.model_.weights)
    assert one.predict(X) == three.predict(X)


def test_works_with_scikit_learn():
    X, y = dicts()
    search = GridSearchCV(ChainCRF(max_iterations=20), {"l1": [1e4, 0.1]}, cv=2).fit(X, y)
    best = search.best_estimator_
    assert repr(best) == "ChainCRF(l1=0.1, max_iterations=20)"
    assert clone(best).get_params() == best.get_params()
    assert not hasattr(clone(best), "state_features_")
    assert pickle.loads(pickle.dumps(best)).predict(X) == best.predict(X)


def test_only_second_order_learns_a_pattern_of_three():
    y = [list("aab" * 4)] * 5
    X = [np.eye(12)[:, :1]] * 5
    assert ChainCRF(l2=0.01).fit(X, y).score(X, y) < 1
    assert ChainCRF(l2=0.01, order=2).fit(X, y).score(X, y) == 1


def test_left_to_right_states_are_kept_in_order(tmp_path):
    states = [("aa", 0), ("aa", 1), ("aa", 2)]
    allowed = [*zip([None, *states], [*states, None], strict=True), (states[1], states[1])]
    X, y = [np.eye(3)[[0, 1, 1, 2]]], [[states[index] for index in (0, 1, 1, 2)]]
    ChainCRF(transitions=allowed).fit(X, y).save(tmp_path)
    crf = ChainCRF.load(tmp_path)
    assert crf.predict([9 * X[0][::-1]]) == y
    assert np.isfinite(crf.transition_weights_).sum() == 3
    with pytest.raises(InputError, match="no labelling of a sequence of length 2"):
        crf.predict([X[0][:2]])
    with pytest.raises(InputError, match=r"sequence 0, item 1: .* is not allowed \(2 such"):
        crf.fit([X[0][:2]], [[states[0], states[0]]])


def test_scores_are_open_to_a_decoder():
    X, y = frames()
    crf = ChainCRF(transition_features=[1], state_features=[0, 2]).fit(X, y)
    states, pairs = crf.state_features_, crf.transition_features_
    assert {column for column, _ in states} == {0, 2}
    expected = X[0][5, 0] * states[0, 2] + X[0][5, 2] * states[2, 2]
    assert crf.state_scores(X)[0][5, 2] == pytest.approx(expected, abs=1e-6)
    expected = crf.transition_weights_[0, 2] + X[0][5, 1] * pairs[1, 0, 2]
    assert crf.transition_scores(X)[0][4, 0, 2] == pytest.approx(expected, abs=1e-6)


def test_features_are_chosen_by_prefix_and_by_count():
    X = [[{"word": "a", "gap": 1}, {"word": "b", "gap": 1}, {"word": "a"}]]
    crf = ChainCRF(state_features="word", transition_features=["gap"]).fit(X, [["x", "y", "x"]])
    assert set(crf.state_features_) == {("word:a", "x"), ("word:b", "y")}
    assert [key for key in crf.transition_features_ if len(key) == 3] == [("gap", "x", "y")]
    crf.set_params(min_count=2).fit(X, [["x", "y", "x"]])
    assert set(crf.state_features_) == {("word:a", "x")}


def test_a_warm_start_survives_changed_labels():
    X, y = frames()
    crf = ChainCRF(warm_start=True).fit(X, y)
    kept = {key: weight for key, weight in crf.state_features_.items() if key[1] != 0}
    crf.set_params(max_iterations=0).fit(X, [np.where(labels, labels, 7) for labels in y])
    assert (crf.classes_, crf.state_features_) == ([1, 2, 7], kept)


def test_unseen_features_count_for_nothing_and_unseen_labels_as_wrong():
    X, y = dicts()
    crf = ChainCRF().fit(X, y)
    novel = [[{**item, "colour": "red", "mass": 3.5} for item in X[0]]]
    assert crf.predict_marginals(novel) == crf.predict_marginals(X[:1])
    assert crf.score(novel, [["?"] * 12]) == 0


@pytest.mark.parametrize("data", [frames(), dicts()])
def test_empty_sequences_have_empty_answers(data):
    X, y = data
    crf = ChainCRF().fit([[], *X], [[], *y])
    assert crf.loss_ == ChainCRF().fit(X, y).loss_
    assert crf.predict([[], X[0], []]) == [[], crf.predict(X)[0], []]
    assert crf.predict([]) == []
    assert crf.predict_proba([[]])[0].shape == (0, 3)


def test_huge_inputs_give_finite_marginals_or_an_error():
    X, y = frames()
    crf = ChainCRF().fit(X, y)
    np.testing.assert_allclose(crf.predict_proba([1e20 * X[0]])[0].sum(axis=1), 1)
    with pytest.raises(InputError, match="scale the features down"):
        ChainCRF(l2=1e-3).fit([x / 100 for x in X], y).predict([np.full((2, 4), 3e38)])


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[[0.0]], [[1.0], [np.nan]]], [[0], [0, 1]], "sequence 1, item 1: column 0 is NaN"),
        ([[{"a": 1}, {"b": np.inf}]], [[0, 1]], "sequence 0, item 1: 'b' is NaN"),
        ([[{"a": "x", "b": 1e60}]], [[0]], "'b' is NaN, infinite or beyond float32"),
        ([[{"a": 1}, {"b": None}]], [[0, 1]], "item 1: feature 'b' is of type NoneType"),
        ([[{3: 1.0}]], [[0]], "names must be strings"),
        ([[nested(50)]], [[0]], "nested over 32 deep"),
        ([["the", "cat"]], [[0, 1]], "give a dict or a list of names"),
        ([{"a": 1}], [[0]], "put a single sequence in a list"),
        (np.ones((2, 2)), [[0, 1], [0, 1]], "list of 2-D arrays"),
        ([np.ones((1, 2)), np.ones((1, 3))], [[0], [1]], r"sequence 1 is \(1, 3\)"),
        ([np.ones((2, 2))], [[0]], "sequence 0 has 2 items but 1 labels"),
        ([np.ones((2, 2))], [[0, "a"]], "all strings or all integers"),
        ([np.ones((2, 2))], [[0, np.nan]], "None or NaN"),
        ([[]], [[]], "nothing to train on"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(InputError, match=message):
        ChainCRF().fit(X, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"optimizer": "lbgfs"}, "did you mean 'lbfgs'"),
        ({"optimizer": "cg", "l1": 1}, "cannot apply an L1"),
        ({"optimizer": "gis"}, "never negative"),
        ({"l2": -1}, "l2 must be"),
        ({"transition_features": [4]}, "4 is not a column"),
        ({"transitions": "none"}, "unknown transitions"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(InputError, match=message):
        ChainCRF(**params).fit(*frames())


def test_the_wrong_kind_of_input_is_refused():
    with pytest.raises(InputError, match="not trained"):
        ChainCRF().predict(frames()[0])
    with pytest.raises(InputError, match="takes lists of feature dicts"):
        ChainCRF().fit(*dicts()).predict(frames()[0])
    with pytest.raises(InputError, match="arrays of numbers"):
        ChainCRF().fit(*frames()).predict(dicts()[0])


@pytest.mark.parametrize("part", ["labels", "attributes", "tiers"])
def test_a_damaged_model_is_refused(tmp_path, part):
    ChainCRF(max_iterations=1).fit(*dicts()).save(tmp_path)
    settings = json.loads((tmp_path / "chain-crf.json").read_text())
    (tmp_path / "chain-crf.json").write_text(json.dumps(settings | {part: settings[part][1:]}))
    with pytest.raises(InputError, match="damaged"):
        ChainCRF.load(tmp_path)


@pytest.mark.parametrize("optimizer", ["lbfgs", "preconditioned-cg", "gis", "sgd"])
@pytest.mark.parametrize("params", [{}, {"triple_features": True, "transition_features": True}])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([np.ones((3, 2))], [["a", "a", "a"]]),
        ([np.eye(2)[:1], np.eye(2)[1:]], [["a"], ["b"]]),
        ([[{}, {}]], [["a", "b"]]),
    ],
    ids=["one label", "no transitions", "no features"],
)
def test_degenerate_training_sets_are_learnt(X, y, params, optimizer):
    assert ChainCRF(transitions="seen", optimizer=optimizer, **params).fit(X, y).predict(X) == y


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("L-BFGS", "lbfgs"), ("OWL-QN", "owlqn"), ("pcg", "preconditioned-cg"), ("l2sgd", "sgd")],
)
def test_an_optimizer_may_be_named_as_elsewhere(spelling, name):
    fits = (ChainCRF(optimizer=each, max_iterations=3).fit(*frames()) for each in (spelling, name))
    assert next(fits).loss_history_ == next(fits).loss_history_


def test_none_means_no_limit_and_no_seed_as_in_scikit_learn():
    crf = ChainCRF(max_iterations=None, random_state=None).fit(*dicts())
    assert crf.stop_reason_.startswith("converged")


@pytest.mark.parametrize("convert", [torch.tensor, lambda row: list(torch.tensor(row))])
def test_labels_in_tensors_are_their_numbers(convert):
    crf = ChainCRF(l2=0.01).fit([torch.eye(2)[[0, 1, 1, 0]]], [convert([5, 7, 7, 5])])
    assert crf.classes_ == [5, 7]
    assert crf.predict([np.eye(2)]) == [[5, 7]]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([np.eye(2)], None, "y must be a list of sequences, not NoneType"),
        ([csr_array(np.eye(2))], [[0, 1]], "sparse matrix"),
        ([pycrfsuite.ItemSequence([["a"]])], [[0]], "ItemSequence; give a list"),
        ([[{"n": 10**400}]], [[0]], "item 0: 'n' is NaN, infinite or beyond"),
    ],
)
def test_containers_and_numbers_that_cannot_be_used_are_named(X, y, message):
    with pytest.raises(InputError, match=message):
        ChainCRF().fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("optimizer", ["preconditioned-lbfgs", "preconditioned-cg", "sgd"])
@pytest.mark.parametrize("size", [1e20, 1e37])
def test_huge_features_are_learnt_or_refused_but_never_ignored(optimizer, size):
    X, y = frames()
    try:
        crf = ChainCRF(optimizer=optimizer, max_iterations=12).fit([x * size for x in X], y)
    except InputError as error:
        assert "scale the features" in str(error)
    else:
        assert crf.loss_ < crf.loss_history_[0]
