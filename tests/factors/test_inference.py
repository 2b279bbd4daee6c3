from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from asrcrf import FactorGraph, InputError
from scripts.loopy_errors import FAMILIES, errors, joint_scores, marginal

DIFFERENT = np.array([[-np.inf, 0], [0, -np.inf]])
TRIANGLE = [[0, 1], [1, 2], [2, 0]]


def random_forest(seed, scale=1.0, forbidden=0.0):
    """Factors of one to three variables of one to three states, in no useful order."""
    random = np.random.default_rng(seed)
    states, order = random.integers(1, 4, 8), random.permutation(8)
    members, joined = [[variable] for variable in order[[0, 3, 3, 7]]], 1
    while joined < 7:
        new = order[joined : min(7, joined + random.integers(1, 3))]
        members.append(random.permutation([random.choice(order[:joined]), *new]))
        joined += len(new)
    possible, factors = random.integers(states), {}
    for place in random.permutation(len(members)):
        own = members[place]
        table = scale * random.normal(size=states[own])
        ruled_out = random.random(table.shape) < forbidden
        ruled_out[tuple(possible[own])] = False
        factors[str(place)] = ([own], np.where(ruled_out, -np.inf, table))
    return states, factors, possible


@pytest.mark.parametrize("options", [{}, {"schedule": "flooding", "tolerance": 1e-9}])
@pytest.mark.parametrize(("scale", "forbidden"), [(1, 0), (1, 0.4), (150, 0), (2000, 0.2)])
def test_forests_equal_enumeration(scale, forbidden, options):
    for seed in range(25):
        states, factors, possible = random_forest(seed, scale, forbidden)
        observed = {2: possible[2]} if seed % 2 else {}
        clamps = {"seen": ([[2]], np.where(np.arange(states[2]) == possible[2], 0, -np.inf))}
        joint = joint_scores(states, factors | (clamps if observed else {}))
        graph = FactorGraph(states, factors)
        found, best = graph.marginals(observed, **options), graph.best(observed, **options)
        assert found.converged and found.exact == (not options)
        assert found.log_z == pytest.approx(np.logaddexp.reduce(joint, axis=None), abs=1e-8)
        for variable, size in enumerate(states):
            assert_allclose(
                found.variables[variable, :size], marginal(joint, [variable]), atol=1e-9
            )
        for name, ([own], _) in factors.items():
            assert_allclose(found.factors[name], marginal(joint, own), atol=1e-9)
        assert best.score == pytest.approx(joint.max()) == joint[tuple(best.states)]


def test_a_shared_table_gets_the_sum_of_its_factors_marginals():
    table, links = np.random.default_rng(0).normal(size=(3, 3)), [[0, 1], [2, 1], [2, 3]]
    shared = FactorGraph([3] * 4, {"links": (links, table)}).marginals()
    apart = FactorGraph([3] * 4, {"links": (links, [table] * 3)}).marginals()
    assert_allclose(shared.factors["links"], apart.factors["links"].sum(axis=0), atol=1e-12)


def test_ties_are_broken_consistently():
    best = FactorGraph([2] * 4, {"links": ([[0, 3], [3, 1], [1, 2]], DIFFERENT)}).best()
    assert best.states.tolist() == [0, 0, 1, 1]


def test_loopy_beliefs_are_the_gradient_of_the_estimate_of_log_z():
    links = list(combinations(range(40), 2))  # More forests than are looked for.
    scores, direction = np.random.default_rng(0).normal(0, 0.1, (2, len(links), 2, 2))

    def infer(step, **options):
        graph = FactorGraph([2] * 40, {"links": (links, scores + step * direction)})
        return graph.marginals(tolerance=1e-11, max_sweeps=1000, **options)

    found = infer(0)
    assert found.converged and not found.exact
    slope = (infer(1e-5).log_z - infer(-1e-5).log_z) / 2e-5
    assert slope == pytest.approx((found.factors["links"] * direction).sum(), abs=1e-6)
    assert_allclose(
        infer(0, schedule="flooding", damping=0.3).variables, found.variables, atol=1e-9
    )


def test_approximate_methods_are_close_on_weakly_coupled_grids():
    measured = errors(*FAMILIES["4 x 4 grid, weak"], graphs=4)
    assert measured.pop("Gibbs")[0] < 0.01
    for error, log_z_error, converged, _ in measured.values():
        assert error < 0.005 and log_z_error < 0.01 and converged == 1


def test_oscillation_is_reported_and_damping_cures_it():
    links = list(combinations(range(4), 2))
    graph = FactorGraph([2] * 4, {"links": (links, -3 * np.eye(2)), "own": ([[0]], [0, 0.1])})
    assert not graph.marginals(schedule="flooding").converged
    assert graph.marginals(schedule="flooding", damping=0.5, max_sweeps=1000).converged


def test_gibbs_sampling_keeps_to_what_is_possible_and_observed():
    random = np.random.default_rng(0)
    triple = random.normal(size=(2, 3, 2))
    triple[0, 0] = -np.inf
    factors = {"triple": ([[0, 1, 2]], triple), "pair": ([[2, 3], [3, 0]], np.eye(2))}
    drawn = FactorGraph([2, 3, 2, 2], factors).sample({3: 1})
    joint = joint_scores([2, 3, 2, 2], factors | {"seen": ([[3]], [-np.inf, 0])})
    assert drawn.converged and np.isfinite(joint[tuple(drawn.states.T)]).all()
    for variable, size in enumerate([2, 3, 2, 2]):
        assert_allclose(drawn.variables[variable, :size], marginal(joint, [variable]), atol=0.02)


def test_gibbs_sampling_says_when_its_chains_are_stuck_apart():
    assert not FactorGraph([2, 2], {"link": ([[0, 1]], DIFFERENT)}).sample().converged


@pytest.mark.parametrize("method", ["marginals", "best", "sample"])
@pytest.mark.parametrize(
    ("links", "table", "observed"),
    [
        (TRIANGLE, DIFFERENT, None),
        (TRIANGLE[:2], DIFFERENT, {0: 0, 2: 1}),
        (TRIANGLE[:2], np.full((2, 2), -np.inf), None),
    ],
)
def test_a_graph_with_no_possible_assignment_is_refused(method, links, table, observed):
    with pytest.raises(InputError, match="no possible assignment"):
        getattr(FactorGraph([2] * 3, {"links": (links, table)}), method)(observed)


def test_hard_constraints_around_loops_are_judged_as_by_enumeration():
    random, links, refused = np.random.default_rng(0), list(combinations(range(5), 2)), 0
    for _ in range(40):
        tables = np.where(random.random((10, 3, 3)) < 0.4, -np.inf, random.normal(size=(10, 3, 3)))
        factors = {"links": (links, tables)}
        graph, joint = FactorGraph([3] * 5, factors), joint_scores([3] * 5, factors)
        if joint.max() == -np.inf:
            refused += 1
            with pytest.raises(InputError, match="no possible assignment"):
                graph.marginals()
        else:
            found = graph.marginals(max_sweeps=2000)
            assert np.isfinite([found.log_z, graph.best().score]).all()
            assert_allclose(found.variables.sum(axis=1), 1, atol=1e-9)
    assert 5 < refused < 35


def test_an_assignment_is_found_where_messages_lead_to_a_dead_end():
    odd_unless_first = np.stack([DIFFERENT, np.zeros((2, 2))])
    factors = {
        "own": ([[0]], [50, 0]),
        "links": ([[0, 1, 2], [0, 2, 3], [0, 3, 1]], odd_unless_first),
    }
    assert FactorGraph([2] * 4, factors).best().states[0] == 1


def test_an_empty_graph_has_one_assignment():
    graph = FactorGraph([], {"none": ([], np.zeros((2, 2)))})
    assert graph.marginals().log_z == graph.best().score == graph.sample().variables.size == 0


@pytest.mark.parametrize(
    ("states", "group", "message"),
    [
        ([2, 2, 2], ([[0, 2]], np.eye(2)), "no factor knows variable 1"),
        ([2, 2], ([[0, 2]], np.eye(2)), "only 0 to 1"),
        ([2, 2], ([[0, -1]], np.eye(2)), "only 0 to 1"),
        ([2, 3], ([[0, 1]], np.eye(2)), "states do not number"),
        ([2], ([[0, 0]], np.eye(2)), "only once"),
        ([2], ([[0]], [0, np.nan]), "not NaN"),
        ([2], ([[0]], [0, np.inf]), "not NaN"),
        ([2], ([[0.5]], [0, 0]), "whole numbers"),
        ([2], ([[0]], np.zeros((3, 2))), "one more of length 1"),
        ([0], ([[0]], []), "from 1 to"),
        ([2] * 30, ([range(30)], np.broadcast_to(0.0, (2,) * 30)), "the limit is 4,194,304"),
    ],
)
def test_bad_graphs_are_refused(states, group, message):
    with pytest.raises(InputError, match=message):
        FactorGraph(states, {"group": group})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observed": {1: 0}}, "no factor knows it"),
        ({"observed": {0: 2}}, "states 0 to 1"),
        ({"damping": 1}, "damping"),
        ({"schedule": "flood"}, "did you mean 'flooding'"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        FactorGraph([2], {"own": ([[0]], [0, 1])}).marginals(**options)
