import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf.search.chain import (
    Arcs,
    ScoreOverflowError,
    Trellis,
    best_paths,
    forward_backward,
    n_best_paths,
)


def complete(states):
    return Arcs(states, *np.nonzero(np.ones((states, states))))


def random_trellis(seed, scale, varying, forbidden, states=3, share=0.8, lengths=(1, 5, 2, 4)):
    rng = np.random.default_rng(seed)
    arcs = Arcs(states, *np.nonzero(rng.random((states, states)) < share))
    shapes = (sum(lengths), states), (sum(lengths) if varying else 1, len(arcs))
    scores = [
        np.where(rng.random(shape) < forbidden, -np.inf, scale * rng.normal(size=shape))
        for shape in shapes
    ]
    return Trellis(arcs, *scores, np.cumsum([0, *lengths]))


def enumerate_paths(trellis, start, end):
    """(score, states, (row, arc) of each step) for every possible path."""
    ends = zip(trellis.arcs.sources, trellis.arcs.targets, strict=True)
    arc_of = {pair: arc for arc, pair in enumerate(ends)}
    for path in itertools.product(range(trellis.arcs.states), repeat=end - start):
        if all(pair in arc_of for pair in itertools.pairwise(path)):
            steps = [
                (t if len(trellis.arc_scores) > 1 else 0, arc_of[pair])
                for t, pair in enumerate(itertools.pairwise(path), start + 1)
            ]
            score = trellis.state_scores[range(start, end), path].sum()
            score += sum(trellis.arc_scores[step] for step in steps)
            if score > -np.inf:
                yield score, path, steps


def check_against_enumeration(trellis):
    posteriors = forward_backward(trellis)
    states, arcs = np.zeros_like(posteriors.states), np.zeros_like(posteriors.arcs)
    (best, best_scores), lists = best_paths(trellis), n_best_paths(trellis, 7)
    for n, (start, end) in enumerate(itertools.pairwise(trellis.bounds)):
        paths = sorted(enumerate_paths(trellis, start, end), reverse=True)
        scores = [score for score, _, _ in paths]
        log_z = logsumexp(scores) if paths else -np.inf
        assert posteriors.log_z[n] == pytest.approx(log_z, rel=1e-12, abs=1e-10)
        for score, path, steps in paths:
            states[range(start, end), path] += np.exp(score - log_z)
            for step in steps:
                arcs[step] += np.exp(score - log_z)
        assert best_scores[n] == pytest.approx(max(scores, default=-np.inf))
        assert [score for _, score in lists[n]] == pytest.approx(scores[:7])
        score_of = {path: score for score, path, _ in paths}
        assert [score_of[tuple(path)] for path, _ in lists[n]] == pytest.approx(scores[:7])
        assert not paths or score_of[tuple(best[start:end])] == pytest.approx(scores[0])
    np.testing.assert_allclose(posteriors.states, states, atol=1e-8)
    np.testing.assert_allclose(posteriors.arcs, arcs, atol=1e-8)


@pytest.mark.parametrize("scale", [1, 100, 400, 1e5])
@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("forbidden", [0, 0.3])
def test_matches_enumeration(scale, varying, forbidden):
    for seed in range(10):
        check_against_enumeration(random_trellis(seed, scale, varying, forbidden))


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_few_arcs_and_many_states_match_enumeration(share):
    check_against_enumeration(random_trellis(0, 2, False, 0, 11, share, lengths=(3, 1, 2)))


def test_a_path_that_underflows_from_both_ends_still_wins():
    scores = np.array([[0, -900], *[[-100, 0]] * 30, [0, -900]], float)
    stay = Arcs(2, np.arange(2), np.arange(2))
    posteriors = forward_backward(Trellis(stay, scores, np.zeros((1, 2)), np.array([0, 32])))
    assert posteriors.log_z == pytest.approx([-1800])
    np.testing.assert_allclose(posteriors.states[:, 1], 1)


def test_a_state_that_nothing_enters_has_zero_gradient():
    arcs = complete(3)
    arc_scores = np.where(arcs.targets == 1, -np.inf, 0.0)[None]
    posteriors = forward_backward(Trellis(arcs, np.zeros((4, 3)), arc_scores, np.array([0, 4])))
    assert posteriors.log_z == pytest.approx([np.log(3 * 2**3)])
    assert not posteriors.states[1:, 1].any()
    assert not posteriors.arcs[0, arcs.targets == 1].any()


def test_ties_give_distinct_paths_without_searching_them_all():
    trellis = Trellis(complete(5), np.zeros((200, 5)), np.zeros((1, 25)), np.array([0, 200]))
    (paths,) = n_best_paths(trellis, 20)
    assert len({tuple(path) for path, _ in paths}) == 20
    np.testing.assert_array_equal(paths[0][0], best_paths(trellis)[0])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_refuses_scores_that_are_not_numbers(value):
    with pytest.raises(ScoreOverflowError):
        Trellis(complete(2), np.array([[0, value]]), np.zeros((1, 4)), np.array([0, 1]))
