from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.training.mixtures import VARIANCE_FLOOR, flat_gaussians, reestimate, split

EDGES = np.array([0, 1, 4, 6])
SHARES = np.array([1, 0.2, 0.3, 0.5, 0.9, 0.1])
CENTRE, SPREAD = np.array([10_000.0, -3.0]), np.array([2.0, 0.01])


@pytest.fixture
def mixture():
    random = np.random.default_rng(0)
    means, variances = random.normal(size=(6, 2)), random.uniform(0.2, 2, (6, 2))
    frames = np.float32(CENTRE + SPREAD * 2 * random.normal(size=(700, 2)))
    return Gaussians.from_moments(SHARES, means, variances, EDGES, CENTRE, SPREAD), frames


def by_state(components):
    return np.stack([logsumexp(part, axis=1) for part in np.split(components, EDGES[1:-1], 1)], 1)


def test_scores_are_log_densities_whatever_the_scale_of_the_features(mixture):
    gaussians, frames = mixture
    shares, means, variances = gaussians.moments()
    np.testing.assert_allclose(shares, SHARES, rtol=1e-5)
    densities = norm.logpdf(frames[:, None], CENTRE + SPREAD * means, SPREAD * variances**0.5)
    expected = by_state(densities.sum(axis=2) + np.log(SHARES))
    np.testing.assert_allclose(gaussians.scores(frames), expected, rtol=1e-5, atol=1e-5)  # float32
    some = gaussians.scores(frames, np.int32([0, 2]))
    np.testing.assert_allclose(some[:, [0, 2]], expected[:, [0, 2]], rtol=1e-5, atol=1e-5)
    assert np.all(some[:, 1] == -np.inf)


@pytest.mark.parametrize("frames", [0, 1, 33])
def test_mixtures_of_any_sizes_are_scored_in_any_order(frames):
    random = np.random.default_rng(frames)
    edges = np.cumsum([0, 1, 57, 3, 8, 24, 9, 1, 1, 25, 2])
    weights = random.standard_normal((edges[-1], 7), np.float32)
    gaussians = Gaussians(weights, edges, np.zeros(3), np.ones(3))
    expanded = gaussians.expand(random.normal(size=(frames, 3)))
    expected = np.logaddexp.reduceat(expanded.astype(float) @ weights.T, edges[:-1], axis=1)
    for columns in (np.arange(10), np.array([8, -1, 4, 0])):
        found = gaussians.score_expanded(expanded, columns)[:, columns]
        np.testing.assert_allclose(found, expected[:, columns], rtol=1e-5, atol=1e-5)  # float32
    with pytest.raises(ValueError, match="expanded frames"):
        gaussians.score_expanded(expanded[:, 1:])


def test_statistics_are_the_gradient_of_the_scores(mixture):
    gaussians, frames = mixture
    expanded, dense = gaussians.expand(frames), np.random.default_rng(1).normal(size=(700, 3))

    def total(weights):
        return (dense * by_state(expanded.astype(float) @ weights.T)).sum()

    weights, steps = gaussians.weights.astype(float), 1e-6 * np.eye(30).reshape(30, 6, 5)
    slopes = [(total(weights + step) - total(weights - step)) / 2e-6 for step in steps]
    found = gaussians.statistics(expanded, Shares.above(0, dense))
    np.testing.assert_allclose(found.ravel(), slopes, rtol=1e-3, atol=1e-3)


def test_misfit_arrays_never_reach_a_kernel(mixture):
    gaussians, frames = mixture
    with pytest.raises(ValueError, match="2 wide"):
        gaussians.scores(np.zeros((4, 3)))
    with pytest.raises(ValueError, match="do not fit"):
        gaussians.statistics(gaussians.expand(frames[:2]), Shares.whole(np.array([0, 3])))
    with pytest.raises(ValueError, match="do not fit"):
        replace(gaussians, first_component=np.array([0, 1, 4, 9]))


def em_step(gaussians, frames, columns):
    statistics = gaussians.statistics(gaussians.expand(frames), Shares.whole(columns))
    return reestimate(gaussians, statistics)


def test_many_frames_far_from_zero_keep_their_variance():
    frames = np.float32(10_000 + np.random.default_rng(0).normal(size=(100_000, 1)))
    start = flat_gaussians(1, np.array([9_998.0]), np.array([3.0]))
    _, _, variances = em_step(start, frames, np.zeros(len(frames))).moments()
    assert 9 * variances.item() == pytest.approx(frames.var(dtype=float), rel=1e-4)


def test_a_starved_state_keeps_its_weights_and_equal_frames_get_the_floor():
    start = flat_gaussians(2, np.zeros(1), np.ones(1))
    start = split(start, np.array([100, 100]), 4, np.random.default_rng(0))
    trained = em_step(start, np.ones((20, 1), np.float32), np.zeros(20))
    np.testing.assert_allclose(trained.weights[2:], start.weights[2:], rtol=1e-5)
    np.testing.assert_allclose(trained.moments()[2][:2], VARIANCE_FLOOR, rtol=1e-5)


def test_splitting_and_em_find_two_clusters():
    random = np.random.default_rng(0)
    frames = np.float32(random.normal(np.repeat([-2, 2], [300, 900]), 0.5)[:, None])
    gaussians = split(flat_gaussians(1, np.zeros(1), np.ones(1)), np.array([1200]), 2, random)
    likelihoods = []
    for _ in range(200):
        gaussians = em_step(gaussians, frames, np.zeros(1200))
        likelihoods.append(gaussians.scores(frames).mean(dtype=float))
    shares, means, variances = gaussians.moments()
    assert np.diff(likelihoods).min() > -1e-5
    np.testing.assert_allclose(np.sort(shares), [0.25, 0.75], atol=0.01)
    np.testing.assert_allclose(np.sort(means.ravel()), [-2, 2], atol=0.1)
    np.testing.assert_allclose(variances, 0.25, atol=0.05)
