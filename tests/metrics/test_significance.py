import numpy as np
import pytest
from scipy import stats

from asrcrf.metrics.significance import paired_p_value


@pytest.mark.parametrize("seed", range(12))
def test_the_p_value_is_that_of_trying_every_swap(seed):
    random = np.random.default_rng(seed)
    first, second = random.poisson([[3], [1.5]], (2, random.integers(2, 11)))
    every_swap = stats.permutation_test(
        (first, second),
        lambda a, b, axis: (a - b).sum(axis),
        permutation_type="samples",
        n_resamples=np.inf,
    )
    assert paired_p_value(first, second) == pytest.approx(every_swap.pvalue, abs=1e-12)
    assert paired_p_value(second, first) == paired_p_value(first, second)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (8, 0), (9, 2), (5150, 4850), (900, 100)])
def test_with_one_token_an_utterance_it_is_mcnemars_exact_test(wins, losses):
    first, second = (np.repeat(each, [wins, losses, 50]) for each in ([0, 1, 1], [1, 0, 1]))
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert paired_p_value(first, second) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize(("first", "second"), [([], []), ([2, 0], [2, 0]), ([3, 0], [0, 3])])
def test_equal_totals_are_no_evidence(first, second):
    assert paired_p_value(first, second) == 1
