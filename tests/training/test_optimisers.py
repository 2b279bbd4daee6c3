from functools import partial

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from asrcrf.errors import InputError
from asrcrf.training.optimisers import Stop, Stopping, conjugate_gradient, lbfgs

TIGHT = Stopping(max_iterations=2000, tolerance=1e-9)
METHODS = [lbfgs, conjugate_gradient, partial(lbfgs, l1=1e-9)]


def rosenbrock(weights):
    return rosen(weights), rosen_der(weights)


def bowl(curvature, centre):
    return lambda w: (0.5 * curvature @ (w - centre) ** 2, curvature * (w - centre))


@pytest.mark.parametrize("method", METHODS[:2])
def test_finds_the_floor_of_rosenbrocks_valley(method):
    minimum = method(rosenbrock, np.full(6, -0.5), TIGHT)
    np.testing.assert_allclose(minimum.weights, 1, atol=1e-5)
    assert (np.diff(minimum.losses) < 0).all()


def test_l1_gives_the_soft_threshold_with_exact_zeros():
    rng = np.random.default_rng(0)
    curvature, centre = rng.uniform(0.5, 5, 50), rng.normal(size=50)
    expected = np.sign(centre) * np.maximum(np.abs(centre) - 1 / curvature, 0)
    minimum = lbfgs(bowl(curvature, centre), rng.normal(size=50), TIGHT, l1=1.0)
    np.testing.assert_allclose(minimum.weights, expected, atol=1e-5)
    np.testing.assert_array_equal(minimum.weights == 0, expected == 0)


@pytest.mark.parametrize("method", METHODS)
def test_an_infinite_loss_rejects_the_step(method):
    def barrier(w):
        return (np.inf, None) if (w <= 0).any() else ((100 * w - np.log(w)).sum(), 100 - 1 / w)

    minimum = method(barrier, np.array([0.3, 0.2]), TIGHT)
    np.testing.assert_allclose(minimum.weights, 0.01, rtol=1e-4)
    with pytest.raises(InputError, match="not finite"):
        method(barrier, np.array([-1.0]), TIGHT)


def test_a_preconditioner_undoes_bad_scaling():
    curvature = np.logspace(0, 6, 40)
    problem = (bowl(curvature, 1.0), np.zeros(40), Stopping(8))
    assert lbfgs(*problem).loss > 1
    assert lbfgs(*problem, curvature=curvature).loss < 1e-6
    assert conjugate_gradient(*problem).loss > 1
    assert conjugate_gradient(*problem, curvature=lambda _: curvature).loss < 1e-6


def test_the_mixed_method_stops_preconditioning():
    calls = []

    def curvature(weights):
        calls.append(weights)
        return np.arange(1.0, 5.0)

    minimum = conjugate_gradient(rosenbrock, np.zeros(4), TIGHT, curvature=curvature, plain_after=3)
    assert len(calls) == 3
    assert minimum.loss < 1e-8


@pytest.mark.parametrize("method", METHODS)
def test_says_why_it_stopped(method):
    spent = method(rosenbrock, np.zeros(4), Stopping(3))
    assert (spent.stop, spent.iterations) == (Stop.ITERATIONS, 3)
    assert method(rosenbrock, np.ones(4), Stopping(3)).stop == Stop.GRADIENT
    assert method(lambda w: (w @ w, -w), np.ones(4), Stopping(3)).stop == Stop.NO_STEP
