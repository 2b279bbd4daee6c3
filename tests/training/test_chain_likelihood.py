"""The model's scores, loss and gradient against a plain sum over named features."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf import ChainCRF
from asrcrf.training.chain.likelihood import Likelihood

LABELS = ["abca", "", "c", "bbcab", "ca", "aab"]
Y = [list(labels) for labels in LABELS]
NO_REPEATED_C = [pair for pair in itertools.product("abc", repeat=2) if pair != ("c", "c")]
SETUPS = {
    "plain": {},
    "edges": {"boundary_biases": True},
    "seen": {"transitions": "seen", "boundary_biases": True},
    "listed": {"transitions": [*NO_REPEATED_C, (None, "a"), (None, "b"), (None, "c")]},
    "observed-pairs": {"transition_features": True},
    "no-states": {"state_features": False, "transition_features": True},
    "second-order": {"order": 2, "boundary_biases": True},
    "seen-triples": {"order": 2, "transitions": "seen-triples"},
    "everything": {"transition_features": True, "triple_features": True, "transitions": "seen"},
    "all-possible": {"triple_features": True, "all_possible_states": True},
}


@pytest.fixture(params=itertools.product(SETUPS, ["dense", "dicts"]), ids="-".join)
def problem(request):
    """A model with random weights, its inputs, and the same as dicts."""
    (setup, kind), rng = request.param, np.random.default_rng(0)
    arrays = [rng.integers(-8, 8, (len(labels), 2)) / 4 for labels in Y]
    names = (0, 1) if kind == "dense" else ("u", "v")
    items = [[dict(zip(names, row, strict=True)) for row in rows] for rows in arrays]
    inputs = arrays if kind == "dense" else items
    crf = ChainCRF(max_iterations=0, **SETUPS[setup]).fit(inputs, Y)
    weights = rng.integers(-64, 64, len(crf.model_.weights)) / 64  # Exact in float32.
    crf.model_ = replace(crf.model_, weights=weights)
    return crf, inputs, items


def log_probabilities(crf, items):
    """By the definition: every labelling, and each feature looked up by name."""
    states, pairs, triples = crf.state_features_, crf.transition_features_, crf.triple_features_
    seen = {tuple(y[t : t + 3]) for y in Y for t in range(len(y))}
    scores = {}
    for labels in itertools.product("abc", repeat=len(items)):
        indices, padded = ["abc".index(label) for label in labels], (None, *labels, None)
        if crf.transitions == "seen-triples" and any(
            labels[t : t + 3] not in seen for t in range(len(labels) - 2)
        ):
            continue
        score = crf.start_weights_[indices[0]] + crf.end_weights_[indices[-1]]
        score += crf.transition_weights_[indices[:-1], indices[1:]].sum()
        for t, item in enumerate(items):
            score += triples.get(padded[t : t + 3], 0)
            for name, value in item.items():
                score += value * states.get((name, labels[t]), 0)
                score += value * pairs.get((name, *padded[t : t + 2]), 0)
                score += value * triples.get((name, *padded[t : t + 3]), 0)
        if score > -np.inf:
            scores[labels] = score
    log_z = logsumexp(list(scores.values()))
    return {labels: score - log_z for labels, score in scores.items()}


def likelihood_of(crf, inputs, labellings, l2=0.0):
    sequences = crf.model_.encoder.encode(inputs)
    if isinstance(sequences.rows, np.ndarray):
        sequences = sequences.with_values(sequences.values.astype(float))
    truth = np.array(["abc".index(label) for labels in labellings for label in labels])
    return Likelihood(crf.model_.structure, sequences, truth, l2)


def test_inference_matches_enumeration(problem):
    crf, inputs, items = problem
    answers = crf.predict(inputs), crf.predict_n_best(inputs, 5)
    marginals, pair_marginals = crf.predict_proba(inputs), crf.predict_pair_marginals(inputs)
    for n in np.flatnonzero(list(map(len, items))):
        exact = log_probabilities(crf, items[n])
        ranked = sorted(exact.values(), reverse=True)[:5]
        assert exact[tuple(answers[0][n])] == pytest.approx(ranked[0])
        assert [score for _, score in answers[1][n]] == pytest.approx(ranked)
        assert [exact[tuple(labels)] for labels, _ in answers[1][n]] == pytest.approx(ranked)
        nodes, pairs = np.zeros((len(items[n]), 3)), np.zeros((len(items[n]) - 1, 3, 3))
        for labels, log_p in exact.items():
            indices = ["abc".index(label) for label in labels]
            nodes[range(len(nodes)), indices] += np.exp(log_p)
            pairs[range(len(pairs)), indices[:-1], indices[1:]] += np.exp(log_p)
        np.testing.assert_allclose(marginals[n], nodes, atol=1e-12)
        np.testing.assert_allclose(pair_marginals[n], pairs, atol=1e-12)


def test_the_loss_of_a_batch_is_the_sum_of_single_losses(problem):
    crf, inputs, items = problem
    weights, filled = crf.model_.weights, np.flatnonzero(list(map(len, Y)))
    exact = [-log_probabilities(crf, items[n])[tuple(Y[n])] for n in filled]
    singles = [likelihood_of(crf, [inputs[n]], [Y[n]])(weights)[0] for n in filled]
    assert singles == pytest.approx(exact)
    together = likelihood_of(crf, inputs, Y, l2=0.3)(weights)[0]
    assert together == pytest.approx(sum(exact) + 0.3 * weights @ weights)


def test_the_gradient_matches_finite_differences(problem):
    crf, inputs, _ = problem
    loss, weights = likelihood_of(crf, inputs, Y, l2=0.3), crf.model_.weights
    steps = 1e-5 * np.eye(len(weights))
    slopes = [(loss(weights + step)[0] - loss(weights - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(loss(weights)[1], slopes, atol=1e-7)


def test_a_saved_model_gives_the_same_marginals(problem, tmp_path):
    crf, inputs, _ = problem
    crf.save(tmp_path / "model")
    loaded = ChainCRF.load(tmp_path / "model")
    assert (loaded.loss_, loaded.classes_, loaded.order) == (crf.loss_, crf.classes_, crf.order)
    for ours, theirs in zip(crf.predict_proba(inputs), loaded.predict_proba(inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_warm_start_carries_every_weight_whatever_the_order(problem):
    crf, inputs, _ = problem
    before = crf.state_features_, crf.transition_features_, crf.triple_features_
    if isinstance(inputs[0], list):
        inputs = [[dict(reversed(item.items())) for item in items] for items in inputs]
    crf.set_params(warm_start=True).fit(inputs[::-1], Y[::-1])
    assert (crf.state_features_, crf.transition_features_, crf.triple_features_) == before


def test_curvature_is_the_hessians_diagonal_when_frames_are_independent():
    inputs = list(np.random.default_rng(0).normal(size=(3, 1, 2)))
    crf = ChainCRF(max_iterations=2).fit(inputs, [["a"], ["b"], ["c"]])
    loss, weights = likelihood_of(crf, inputs, "abc", l2=0.3), crf.model_.weights
    steps = 1e-5 * np.eye(len(weights))
    hessian = [(loss(weights + step)[1] - loss(weights - step)[1]) / 2e-5 for step in steps]
    np.testing.assert_allclose(loss.curvature(weights), np.diag(hessian), atol=1e-7)
