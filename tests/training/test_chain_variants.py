import itertools
from collections import defaultdict

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel

from asrcrf import ChainCRF, InducedCRF, InputError, KernelCRF, LatentCRF
from asrcrf.data.examples import Examples
from asrcrf.models.chain.latent import HiddenStates
from asrcrf.stages import chain_variants as stages
from asrcrf.training.chain.latent import LatentLikelihood

LATENT = [{}, {"transition_features": [0], "boundary_biases": True}, {"transitions": "seen"}]


def noise():
    """Label b never follows itself."""
    random, y = np.random.default_rng(0), [list("abaa"), [], list("b"), list("aab"), list("baaba")]
    return [np.float32(random.normal(size=(len(labels), 2))) for labels in y], y


def runs(seed):
    """Label 1 is low and then high, and label 0 lies between, so no line parts them."""
    random, X, y = np.random.default_rng(seed), [], []
    for _ in range(20):
        levels = np.repeat(np.tile([0, -2, 2], 3), random.integers(2, 7, 9))
        X.append(random.normal(levels, 0.5)[:, None])
        y.append((levels != 0).astype(int))
    return X, y


def enumerated(crf, frames):
    """Each labelling's probability, from the named weights of the hidden chain."""
    hidden = ChainCRF()._fitted(crf.model_, (0.0,), "")
    states, pairs = hidden.state_scores([frames])[0], hidden.transition_scores([frames])[0]
    paths = np.array([*itertools.product(range(states.shape[1]), repeat=len(frames))])
    times = np.arange(len(frames))
    scores = states[times, paths].sum(1) + pairs[times[:-1], paths[:, :-1], paths[:, 1:]].sum(1)
    scores += hidden.start_weights_[paths[:, 0]] + hidden.end_weights_[paths[:, -1]]
    total = defaultdict(float)
    for path, probability in zip(paths, np.exp(scores - logsumexp(scores)), strict=True):
        total[tuple(hidden.classes_[state][0] for state in path)] += probability
    return total


def random_latent(seed, **options):
    crf = LatentCRF(hidden_states=2, max_iterations=1, **options).fit(*noise())
    crf.model_.weights[:] = np.random.default_rng(seed).normal(size=crf.n_weights_)
    return crf


@pytest.mark.parametrize("options", LATENT)
def test_latent_loss_and_gradient_equal_enumeration_and_finite_differences(options):
    (X, y), crf = noise(), random_latent(0, **options)
    model, truth = crf.model_, np.array([2 * (label == "b") for row in y for label in row])
    sequences = model.encoder.encode(X)
    exact = sequences.with_values(sequences.values.astype(np.float64))
    loss = LatentLikelihood(model.structure, exact, truth, 0.0, HiddenStates(2))
    value, gradient = loss(model.weights)
    expected = [enumerated(crf, x)[tuple(row)] for x, row in zip(X, y, strict=True) if row]
    assert value == pytest.approx(-np.log(expected).sum(), rel=1e-6)
    steps = 1e-5 * np.eye(len(gradient))
    slopes = [(loss(model.weights + h)[0] - loss(model.weights - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)


@pytest.mark.parametrize("options", LATENT)
@pytest.mark.parametrize("seed", range(4))
def test_marginals_and_the_best_label_path_equal_enumeration(seed, options):
    crf, frames = random_latent(seed, max_paths=4**5, **options), noise()[0][-1]
    total = enumerated(crf, frames)
    expected = sum(p * np.equal.outer(labels, crf.classes_) for labels, p in total.items())
    np.testing.assert_allclose(crf.predict_marginals([frames])[0], expected, atol=1e-9)
    best, empty = crf.predict_best_labelling([frames, []])
    assert best == (
        list(max(total, key=total.get)),
        pytest.approx(np.log(max(total.values()))),
        True,
    )
    assert empty == ([], 0.0, True)
    assert crf.set_params(decoding="blp").predict([frames]) == [best.labels]


def test_a_search_that_is_cut_short_says_so():
    crf = random_latent(0, max_paths=2)
    crf.model_.weights[:] *= 0.1
    assert not crf.predict_best_labelling(noise()[0][-1:])[0].proven


@pytest.mark.parametrize(
    "crf", [LatentCRF(), LatentCRF(optimizer="sgd", max_iterations=4), KernelCRF(centres=10)]
)
def test_variants_learn_what_a_plain_chain_cannot(crf):
    assert ChainCRF().fit(*runs(0)).score(*runs(1)) < 0.8
    assert crf.fit(*runs(0)).score(*runs(1)) > 0.93


def test_one_hidden_state_is_the_plain_chain_on_dicts_too():
    X, y = [[{"w": "the"}, {"w": "cat"}], [{"w": "cat"}]], [["D", "N"], ["N"]]
    latent, plain = LatentCRF(hidden_states=1), ChainCRF(all_possible_states=True)
    found, expected = (crf.fit(X, y).predict_marginals(X)[0][0] for crf in (latent, plain))
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_kernel_loss_is_least_in_the_coefficients_of_the_centres():
    (X, y), centres = noise(), np.array([[0, 0], [1, 0], [0, -1.5]])
    crf = KernelCRF(centres=centres, gamma=0.8, l2=0.3, tolerance=1e-9).fit(X, y)
    deviations, pairs = np.concatenate(X).std(axis=0), crf.transition_weights_

    def kernel(rows):
        return rbf_kernel(rows / deviations, centres / deviations, gamma=0.8 / 2)

    def loss(alpha):
        total = 0.3 * (np.trace(alpha.T @ kernel(centres) @ alpha) + np.sum(pairs**2))
        for frames, labels in ((x, row) for x, row in zip(X, y, strict=True) if row):
            states = kernel(frames) @ alpha
            scores = {
                path: states[range(len(path)), path].sum() + pairs[path[:-1], path[1:]].sum()
                for path in itertools.product((0, 1), repeat=len(frames))
            }
            total += logsumexp([*scores.values()]) - scores[tuple(map("ab".index, labels))]
        return total

    assert loss(crf.dual_coef_) == pytest.approx(crf.loss_, rel=1e-5)
    for step in 1e-4 * np.eye(6).reshape(6, 3, 2):
        assert abs(loss(crf.dual_coef_ + step) - loss(crf.dual_coef_ - step)) / 2e-4 < 5e-3


def test_kernel_features_have_the_products_of_scikit_learns():
    X, y = noise()
    crf, frames = KernelCRF(centres=5, placement="frames").fit(X, y), np.concatenate(X)
    assert all((frames == centre).all(axis=1).any() for centre in crf.centres_)
    peer = Nystroem(gamma=crf.gamma / 2, n_components=5).fit(crf.centres_ / frames.std(axis=0))
    ours, theirs = crf.model_.encoder.encode(X).rows, peer.transform(frames / frames.std(axis=0))
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-4)


@pytest.mark.parametrize("crf", [LatentCRF(), KernelCRF(centres=np.eye(3, 1)), InducedCRF()])
def test_variants_clone_save_load_and_go_on_whatever_the_threads(crf, tmp_path):
    X, y = runs(0)
    crf = clone(crf).set_params(max_iterations=5).fit(X, y)
    crf.save(tmp_path)
    loaded, threaded = type(crf).load(tmp_path), clone(crf).set_params(n_jobs=2).fit(X, y)
    assert loaded.predict(X) == crf.predict(X)
    for other in (loaded, threaded):
        np.testing.assert_array_equal(other.predict_proba(X)[0], crf.predict_proba(X)[0])
    assert loaded.set_params(warm_start=True).fit(X, y).loss_history_[0] == pytest.approx(crf.loss_)


@pytest.mark.parametrize(
    ("crf", "message"),
    [
        (LatentCRF(hidden_states=0), "hidden_states must be"),
        (LatentCRF(hidden_states=10**9), "lower hidden_states"),
        (LatentCRF(decoding="viterbi"), "unknown decoding"),
        (LatentCRF(order=2), "order 1"),
        (LatentCRF(optimizer="gis"), "gis cannot"),
        (LatentCRF(transitions=[("a", "a")]), "is not allowed"),
        (KernelCRF(centres=0), "centres must be"),
        (KernelCRF(centres=[[1, 2, 3]]), "rows of 2 numbers"),
        (KernelCRF(centres=np.zeros((5000, 2))), "room for 4096"),
        (KernelCRF(gamma=-1), "gamma must be"),
        (KernelCRF(placement="grid"), "unknown placement"),
        (InducedCRF(shifts=[0.5]), "shifts must be"),
        (InducedCRF(selection="relief"), "chooses its features"),
        (InducedCRF(), "no test gains anything"),
        (ChainCRF(selection="best"), "unknown selection"),
    ],
)
def test_bad_parameters_are_named(crf, message):
    with pytest.raises(InputError, match=message):
        crf.fit(*noise())


def test_a_kernel_refuses_dicts():
    with pytest.raises(InputError, match="needs arrays"):
        KernelCRF().fit([[{"a": 1}]], [["x"]])


@pytest.mark.parametrize("train", [stages.train_latent_chain, stages.train_kernel_chain])
def test_the_stages_train_store_and_label(train, tmp_path):
    arrays = {
        f"u{n}": (x, y.astype(str)[:, None]) for n, (x, y) in enumerate(zip(*runs(0), strict=True))
    }
    examples, training = Examples(arrays, {"chains": ["phone"]}), stages.Training()
    stages.CHAIN_ESTIMATOR.save(tmp_path, train(examples, training=training))
    found = stages.label_frames(stages.CHAIN_ESTIMATOR.load(tmp_path), examples)
    assert np.mean(found["u0"] == arrays["u0"][1].ravel()) > 0.9
    with pytest.raises(InputError, match="frame-examples"):
        train(Examples(arrays, {}), training=training)
