import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import asrcrf
from asrcrf import Cliques, FactorCRF, InputError
from asrcrf.training.factors.settings import Settings
from scripts.loopy_errors import joint_scores

TEMPLATES = {"own": ("state",), "shown": ("tag", "state"), "next": ("state", "state")}


def hidden_chains(count=6, length=4):
    """Tags that hang from a chain of latent states. One tag of each is unknown."""
    random, items = np.random.default_rng(0), np.arange(length)
    X = [
        {
            "own": Cliques(items[:, None], random.normal(size=(length, 2))),
            "shown": np.c_[items, items],
            "next": Cliques(np.c_[items[:-1], items[1:]], random.normal(size=(length - 1, 1))),
        }
        for _ in range(count)
    ]
    tags = (np.where(np.abs(x["own"].features[1:, 0]) > 0.7, "far", "near") for x in X)
    return X, [{"tag": [None, *each]} for each in tags]


def enumerated_loss(weights, x, tags):
    """Variables 0 to 3 are the states, and 4 to 7 the tags."""
    factors = {"shown": (x["shown"] + [4, 0], weights["shown"][0])}
    for name in ("own", "next"):
        variables, features = x[name]
        factors[name] = variables, weights[name][0] + np.tensordot(features, weights[name][1:], 1)
    joint = joint_scores([3] * 4 + [2] * 4, factors)
    fixed = joint[(..., *(["far", "near"].index(tag) for tag in tags[1:]))]
    return np.logaddexp.reduce(joint, axis=None) - np.logaddexp.reduce(fixed, axis=None)


def test_loss_equals_enumeration_and_gradient_equals_finite_differences(monkeypatch):
    minimise, seen = Settings._minimise, []
    monkeypatch.setattr(Settings, "_minimise", lambda *all: seen.extend(all) or minimise(*all))
    X, y = hidden_chains()
    crf = FactorCRF(TEMPLATES, {"state": 3}, l2=0.3, max_iterations=2).fit(X, y)
    penalty = 0.3 * sum((each**2).sum() for each in crf.weights_.values())
    losses = [enumerated_loss(crf.weights_, x, each["tag"]) for x, each in zip(X, y, strict=True)]
    assert crf.loss_ == pytest.approx(sum(losses) + penalty, abs=1e-9)

    _, loss, start = seen
    steps = 1e-6 * np.eye(len(start))
    slopes = [(loss(start + step)[0] - loss(start - step)[0]) / 2e-6 for step in steps]
    assert_allclose(loss(start)[1], slopes, atol=1e-6)


def test_every_optimiser_learns_what_only_latent_states_can_tell():
    X, y = hidden_chains(count=8, length=25)
    for optimizer in ("lbfgs", "cg", "adam", "em"):
        options = {"optimizer": optimizer, "max_iterations": 25, "learning_rate": 0.3}
        crf = FactorCRF(TEMPLATES, {"state": 6}, l2=0.01, decoding="marginal", **options).fit(X, y)
        assert crf.score(X, y) > 0.9, optimizer
        assert optimizer == "adam" or (np.diff(crf.loss_history_) <= 1e-9).all()


def test_one_chain_is_the_chain_crf():
    random = np.random.default_rng(0)
    X = [random.normal(size=(length, 3)) for length in (9, 1, 12)]
    y = [(x[:, :2].sum(axis=1) > 0).astype(int) + (x[:, 2] > 1) for x in X]
    with_bias = [np.c_[x, np.ones(len(x))] for x in X]
    chain = asrcrf.ChainCRF(l1=0.1, tolerance=1e-9).fit(with_bias, y)
    ours = asrcrf.FactorialCRF(["tag"], l1=0.1, tolerance=1e-9).fit(
        X, [each[:, None] for each in y]
    )
    assert ours.loss_ == pytest.approx(chain.loss_, rel=1e-6)
    assert [[tag for (tag,) in rows] for rows in ours.predict(X)] == chain.predict(with_bias)
    expected = chain.predict_marginals(with_bias)[0]
    assert_allclose(ours.predict_marginals(X)[0]["tag"], expected, atol=1e-3)


def noisy(random, labels):
    return (labels + random.normal(0, 0.8, labels.shape))[..., None]


def factorial(random):
    labels = random.integers(2, size=40)
    return noisy(random, labels), [("ab"[label], 7 * int(label)) for label in labels]


def grid(random):
    labels = np.kron(random.integers(2, size=(2, 3)), np.ones((5, 4), int))
    return noisy(random, labels), labels


def tree(random):
    roots, parents = random.integers(2, size=10), np.arange(30) % 10
    labels = np.r_[roots[parents], roots]
    return (noisy(random, labels), [*(30 + parents), *[-1] * 10]), labels.tolist()


def skip(random):
    keys = random.integers(6, size=40)
    labels = random.integers(2, size=6)[keys]
    return (noisy(random, labels), keys), labels.tolist()


def relational(random):
    (features, keys), labels = skip(random)
    return (features, [(f"w{key // 2}", key % 2, None) for key in keys]), labels


VARIANTS = [
    (asrcrf.GridCRF(), grid, ["across", "down"]),
    (asrcrf.TreeCRF(), tree, ["parent-child"]),
    (asrcrf.SkipChainCRF(), skip, ["skip"]),
    (asrcrf.RelationalCRF(["a", "b", "c"], [["a", "b"], ["c"]]), relational, ["a+b"]),
]


def drawn(make, count=8, seed=0):
    random = np.random.default_rng(seed)
    return zip(*(make(random) for _ in range(count)), strict=True)


@pytest.mark.parametrize(("crf", "make", "links"), VARIANTS)
def test_links_that_carry_information_remove_errors(crf, make, links):
    def error(**options):
        fitted = clone(crf).set_params(max_iterations=20, **options).fit(*drawn(make))
        return 1 - fitted.score(*drawn(make, seed=1))

    assert error() < 0.7 * error(without=links)


def test_coupled_chains_agree_and_keep_their_labels_types():
    X, y = drawn(factorial)
    crf = asrcrf.FactorialCRF(["letter", "number"], max_iterations=20).fit(X, y)
    assert crf.classes_ == {"letter": ["a", "b"], "number": [0, 7]}
    assert {pair for rows in crf.predict(X) for pair in rows} == {("a", 0), ("b", 7)}
    assert crf.weights_["letter-number"][0].trace() > 2
    assert crf.predict([np.empty((0, 1))]) == [[]]


@pytest.mark.parametrize(("crf", "make", "_"), [*VARIANTS, (asrcrf.FactorialCRF(), factorial, 0)])
def test_saving_pickling_and_threads_change_nothing(crf, make, _, tmp_path):
    X, y = drawn(make, count=3)
    crf = clone(crf).set_params(max_iterations=3).fit(X, y)
    crf.save(tmp_path)
    threaded = clone(crf).set_params(n_jobs=2).fit(X, y)
    for other in type(crf).load(tmp_path), pickle.loads(pickle.dumps(crf)), threaded:
        np.testing.assert_equal(other.predict_marginals(X), crf.predict_marginals(X))
        np.testing.assert_equal(other.predict(X), crf.predict(X))


def test_forbidden_labels_are_never_predicted_or_accepted(tmp_path):
    x = {"own": Cliques([[0], [1]], [[1.0], [-1.0]]), "pair": [[0, 1]]}
    crf = FactorCRF({"own": ["tag"], "pair": ["tag", "tag"]}, forbidden={"pair": [("a", "a")]})
    crf.fit([x] * 9, [{"tag": ["a", "b"]}] * 9).save(tmp_path)
    both_like_a = x | {"own": Cliques([[0], [1]], [[9.0], [10.0]])}
    assert FactorCRF.load(tmp_path).predict([both_like_a]) == [{"tag": ["b", "a"]}]
    assert crf.graph(both_like_a).marginals().factors["pair"][0, 0] == 0
    with pytest.raises(InputError, match="example 1: the graph has no possible assignment"):
        crf.fit([x, x], [{"tag": ["a", "b"]}, {"tag": ["a", "a"]}])


def test_unconverged_inference_is_reported(caplog):
    X, y = drawn(grid, count=2)
    crf = asrcrf.GridCRF(max_sweeps=2, max_iterations=3).fit(X, y)
    crf.predict(X[:1])
    assert crf.unconverged_ == 2 and "on 2 of 2" in caplog.text and "on 1 of 1" in caplog.text


def test_a_damaged_or_other_model_is_refused(tmp_path):
    asrcrf.GridCRF(max_iterations=1).fit(*drawn(grid, count=1)).save(tmp_path)
    with pytest.raises(InputError, match="holds a GridCRF"):
        asrcrf.TreeCRF.load(tmp_path)
    path = tmp_path / "factor-crf.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"classes": {"label": [0, 1, 2]}}))
    with pytest.raises(InputError, match="damaged"):
        asrcrf.GridCRF.load(tmp_path)


@pytest.mark.parametrize("kind", [asrcrf.ChainCRF, asrcrf.LatentCRF, asrcrf.FactorialCRF])
def test_penalties_in_single_precision_change_nothing(kind, tmp_path):
    X, y = drawn(factorial, count=3)
    plain, single = (
        kind(l1=number(0.25), l2=number(0.5), max_iterations=5).fit(X, y)
        for number in (float, np.float32)
    )
    single.save(tmp_path)
    assert kind.load(tmp_path).loss_history_ == plain.loss_history_


OWN, TWO = {"own": ("tag",)}, np.zeros((2, 1))


@pytest.mark.parametrize(
    ("crf", "x", "y", "message"),
    [
        (FactorCRF(OWN), {"own": [[0], [10**12]]}, {"tag": [0, 1]}, "no factor knows 'tag' 1"),
        (FactorCRF(OWN), {"own": [[0]]}, {"tag": [0, 1]}, "no factor knows 'tag' 1"),
        (FactorCRF(OWN, {"state": 2}), {}, {}, "no factor knows the latent 'state'"),
        (FactorCRF({"big": ["s"] * 3}, {"s": 200}), {}, {}, "200 x 200 x 200 entries"),
        (FactorCRF(OWN), {"owm": [[0]]}, {"tag": [0]}, "did you mean 'own'"),
        (FactorCRF(OWN), {"own": Cliques([[0]], [[np.nan]])}, {"tag": [0]}, "hold NaN"),
        (FactorCRF(OWN), {"own": [[0], [1]]}, {"tag": [0, "a"]}, "strings, or of integers"),
        (FactorCRF(OWN), {"own": [[0]]}, {"tag": [None]}, "no 'tag' has a label"),
        (FactorCRF(OWN, l1=1, optimizer="em"), {}, {}, "cannot apply an L1"),
        (asrcrf.GridCRF(), TWO, [[0], [1]], "must have 3 axes"),
        (asrcrf.GridCRF(without=["up"]), TWO, [], "unknown template 'up'"),
        (asrcrf.FactorialCRF(), TWO, [0, 1], r"need \(2, 2\)"),
        (asrcrf.TreeCRF(), (TWO, [1, 0]), [0, 1], "on a cycle"),
        (asrcrf.SkipChainCRF(), (TWO, ["a"]), [0, 1], "do not go with keys"),
        (asrcrf.RelationalCRF(joins=[["word"]]), (TWO, TWO), [0, 1], "a join names 'word'"),
        (asrcrf.RelationalCRF(["row"], [["row"]]), (TWO, TWO), [0, 1], "would be named 'row'"),
        (asrcrf.FactorialCRF(["a", "b", "a-b"]), TWO, [], "would be named 'a-b'"),
        (asrcrf.TreeCRF(["a", "b", "a-b"]), TWO, [], "would be named 'a-b'"),
        (asrcrf.RelationalCRF(joins=None), (TWO, TWO), [0, 1], "joins must be a list"),
        (asrcrf.SkipChainCRF(), (TWO, [{1}, {2}]), [0, 1], "row 0 has the key"),
        (asrcrf.GridCRF(without="down"), TWO, [], "must be a list of templates"),
        (FactorCRF(OWN, ["tag"]), {}, {}, "give latent as a dict"),
        (FactorCRF(OWN, forbidden={"own": 1}), {}, {}, "give forbidden as a dict"),
    ],
)
def test_bad_input_is_refused(crf, x, y, message):
    with pytest.raises(InputError, match=message):
        crf.fit([x], [y])
