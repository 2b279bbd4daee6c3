import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from asrcrf import ChainCRF, InducedCRF, InputError, relief_scores
from asrcrf.models.chain.conjunctions import Conjunctions
from asrcrf.training.chain.gains import Gains, best_gain
from asrcrf.training.chain.induction import ConjunctionCRF
from asrcrf.training.frame_crf.templates import template_tests


def planted(seed):
    """The label tells whether input 1 held two frames ago and input 4 holds now."""
    X = list(np.random.default_rng(seed).integers(0, 2, (30, 40, 8)))
    return X, [np.append([0, 0], x[:-2, 1] & x[2:, 4]) for x in X]


def as_dicts(X):
    return [
        [{f"c{n}": value for n, value in enumerate(row) if value} for row in x.tolist()] for x in X
    ]


def test_conjunctions_hold_where_all_their_shifted_atoms_do():
    random = np.random.default_rng(0)
    inputs, weights = random.random((9, 3)), np.float32(random.normal(size=(4, 2)))
    tests = [((0, 0),), ((0, -1), (2, 1)), ((1, 20),), ((2, 0), (1, -2), (0, 0))]
    holds = [
        [all(0 <= t + s < 9 and inputs[t + s, c] > 0.5 for c, s in test) for test in tests]
        for t in range(9)
    ]
    np.testing.assert_allclose(
        Conjunctions(3, tests).weigh(inputs, weights), holds @ weights, atol=1e-6
    )


def test_the_full_set_is_that_of_crf_plus_plus_templates():
    random = np.random.default_rng(0)
    symbols, y = random.integers(0, 3, (6, 12, 2)), random.integers(0, 2, (6, 12))
    flags = [np.eye(3)[rows].reshape(-1, 6) for rows in symbols]
    ours = ConjunctionCRF(tests=template_tests(flags, np.repeat([0, 1], 3), (-1, 0))).fit(flags, y)
    lines = [f"U{c}{s}:%x[{s},{c}]" for c in (0, 1) for s in (-1, 0)]
    lines += ["Ua:%x[-1,0]/%x[0,0]", "Ub:%x[-1,1]/%x[0,1]", "Uc:%x[0,0]/%x[0,1]"]
    names = ChainCRF(templates=lines).fit(symbols, y).state_features_
    assert len(ours.state_features_) == sum("_B" not in name for name, _ in names)


@pytest.mark.parametrize(("low", "high"), [(0.05, 0.95), (1e-8, 1e-6), (0.999, 0.99999)])
@pytest.mark.parametrize("hits", [0, 7, 20])
def test_the_gain_is_the_maximum_even_from_far_away(low, high, hits):
    q = np.random.default_rng(0).uniform(low, high, 20)
    best = minimize_scalar(
        lambda u: np.log(1 - q + q * np.exp(u)).sum() - hits * u + 0.01 * u**2, bounds=(-40, 40)
    )
    assert best_gain(q / (1 - q), hits, 0.01) == pytest.approx((-best.fun, best.x), abs=1e-3)


def test_a_copy_of_a_chosen_test_gains_nothing():
    truth = np.repeat([0, 1], 50)
    holds = csr_array(np.float32([truth, truth, np.arange(100) < 20]).T)
    assert Gains(np.full((100, 2), 0.5), truth, 0.01).choose(holds, 9) in ([0, 2], [1, 2])


@pytest.mark.parametrize(("form", "one", "four"), [(list, 1, 4), (as_dicts, "c1", "c4")])
def test_induction_finds_a_shifted_conjunction_and_then_stops(form, one, four):
    (X, y), (others, labels) = planted(0), planted(1)
    crf = InducedCRF(features_per_round=4, max_rounds=50).fit(form(X), y, (form(others), labels))
    assert crf.score(form(others), labels) == 1
    assert {(one, -2), (four, 0)} <= {atom for test, _ in crf.state_features_ for atom in test}
    assert len({test for test, _ in crf.state_features_}) <= 8


def test_induction_joins_tests_where_no_sum_of_them_would_do():
    X = planted(0)[0]
    y = [np.where(x[:, 0], x[:, 1], x[:, 2]) for x in X]
    crf = InducedCRF(shifts=[0], features_per_round=20, round_iterations=30).fit(X, y)
    assert crf.score(X, y) == 1 > ChainCRF().fit(X, y).score(X, y)


def test_an_induced_model_is_the_chain_on_the_tests_that_it_found():
    X, y = planted(0)
    crf = InducedCRF(features_per_round=3).fit(X, y)
    tests = list(dict.fromkeys(test for test, _ in crf.state_features_))
    given = ConjunctionCRF(tests=tests).fit(X, y)
    assert crf.n_weights_ == given.n_weights_
    assert crf.loss_ == pytest.approx(given.loss_, rel=1e-4)


def relief_by_definition(X, y, method):
    owners = np.repeat(np.arange(len(X)), [len(x) for x in X])
    rows, y = np.concatenate(X), np.concatenate(y)
    scores, priors = np.zeros(rows.shape[1]), np.bincount(y) / len(y)
    for row, own, owner in zip(rows, y, owners, strict=True):
        diffs = (abs(rows - row) / np.ptp(rows, axis=0).clip(1e-9)) ** (1 + (method == "relief"))
        order = [n for n in np.argsort(diffs.sum(axis=1)) if owners[n] != owner]
        diffs, labels = diffs[order], y[order]
        if method == "relief":
            scores += diffs[labels != own][0] - diffs[labels == own][0]
            continue
        for label, prior in enumerate(priors):
            share = -1 if label == own else prior / (1 - priors[own])
            scores += share * diffs[labels == label][:10].mean(axis=0)
    return scores / len(y)


@pytest.mark.parametrize("method", ["relief", "relieff"])
def test_relief_equals_its_definition_on_arrays_and_dicts(method):
    random = np.random.default_rng(0)
    X = np.float32(random.normal(size=(6, 12, 4)) * [1, 9, 0, 1])
    X[..., 3] = X[..., 3].clip(0)
    y = random.choice(3, (6, 12), p=[0.6, 0.25, 0.15])
    expected, found = relief_by_definition(X, y, method), relief_scores(X, y, method)
    assert found == pytest.approx(dict(enumerate(expected)), abs=1e-6)
    assert list(found) == np.argsort(-expected).tolist()
    named = {f"c{column}": expected[column] for column in (0, 1, 3)}
    assert relief_scores(as_dicts(X), y, method) == pytest.approx(named, abs=1e-6)


@pytest.mark.parametrize("method", ["relief", "relieff"])
def test_selection_keeps_inputs_that_matter_only_together(method):
    X = planted(0)[0]
    crf = ChainCRF(selection=method, keep=2).fit(X, [x[:, 2] ^ x[:, 5] for x in X])
    assert {column for column, _ in crf.state_features_} == {2, 5}


def test_relief_needs_neighbours_in_other_sequences():
    X, y = planted(0)
    with pytest.raises(InputError, match="two or more sequences"):
        relief_scores(X[:1], y[:1])
