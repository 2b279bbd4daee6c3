from itertools import combinations

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf.data.ctm import Ctm, Token
from asrcrf.errors import InputError
from asrcrf.metrics.normalisation import Normalisation
from asrcrf.search.segmented import SegmentLoop, segmented_transcript, stretch
from asrcrf.search.topology import left_to_right, monophones
from asrcrf.stages.classification import score_segments
from asrcrf.training.classification import ClassificationLoss

PHONES = np.array([2, 2, 0, 1])  # The same phone twice must still change where the marks say.
LENGTHS = np.array([5, 3, 6, 4])


@pytest.fixture(params=[1, 3])
def problem(request):
    hmms, random = monophones("abc", [left_to_right(request.param)] * 3), np.random.default_rng(0)
    scores = random.normal(size=(LENGTHS.sum(), hmms.columns)).astype(np.float32)
    return hmms, scores, random.normal(size=len(hmms.transitions)), random.normal(size=16)


def by_enumeration(hmms, scores, transitions, bigram):
    """(segments, phones): the log of the summed scores of all state sequences, with the prior."""
    states, ids = (
        hmms.columns // 3,
        {tuple(pair): n for n, pair in enumerate(hmms.transitions.tolist())},
    )

    def total(frames, phone):
        paths = []
        for changes in combinations(range(1, len(frames)), states - 1):
            path = phone * states + np.searchsorted(changes, np.arange(len(frames)), "right")
            steps = zip([-1, *path], [*path, -1], strict=True)
            emitted = frames[np.arange(len(frames)), path].sum(dtype=float)
            paths.append(emitted + sum(transitions[ids[step]] for step in steps))
        return logsumexp(paths) + bigram.reshape(4, 4)[-1, phone]

    segments = np.split(scores, np.cumsum(LENGTHS)[:-1])
    return np.array([[total(frames, phone) for phone in range(3)] for frames in segments])


def log_posteriors(*problem):
    totals = by_enumeration(*problem)
    return totals - logsumexp(totals, axis=1, keepdims=True)


def test_posteriors_sum_every_path_of_each_segment(problem):
    hmms, scores, transitions, bigram = problem
    loop = SegmentLoop(hmms)
    found = loop.phone_posteriors(loop.graph.weigh(transitions, bigram), scores, LENGTHS)
    np.testing.assert_allclose(found, np.exp(log_posteriors(*problem)), atol=1e-6)


def test_the_loss_and_its_gradient_match_enumeration(problem):
    hmms, *weights = problem

    def expected(*weights):
        return -log_posteriors(hmms, *weights)[np.arange(4), PHONES].sum()

    graph = segmented_transcript(hmms, PHONES, LENGTHS, priors=True)
    value, *gradients = ClassificationLoss(hmms, beam=200)(graph, *weights)
    assert value == pytest.approx(expected(*weights), abs=1e-5)
    random = np.random.default_rng(1)
    steps = [1e-5 * random.normal(size=each.shape) for each in weights]
    up, down = (
        expected(*(each + sign * step for each, step in zip(weights, steps, strict=True)))
        for sign in (1, -1)
    )
    predicted = sum(np.vdot(*pair) for pair in zip(gradients, steps, strict=True))
    assert predicted == pytest.approx((up - down) / 2, rel=1e-4)


def test_short_segments_repeat_their_frames_and_empty_ones_borrow_one():
    frames, lengths = stretch(np.array([0, 0, 1, 3, 7, 7]), 3)
    assert lengths.tolist() == [3, 3, 3, 4, 3]
    assert frames.tolist() == [0, 0, 0, 0, 0, 0, 1, 2, 2, 3, 4, 5, 6, 6, 6, 6]


def marks(labels):
    return Ctm({"u": tuple(Token(n / 10, 0.1, label) for n, label in enumerate(labels.split()))})


def test_segments_are_compared_in_place_and_never_aligned():
    result = score_segments(marks("a b c d"), marks("b c d a"))
    assert (result.errors, result.tokens) == (4, 4)


def test_an_ignored_reference_is_not_scored_but_an_ignored_answer_is_wrong():
    rules = Normalisation(ignore=("SIL",), replace=("ix=ih",))
    result = score_segments(marks("SIL a ix b"), marks("a SIL ih b"), normalisation=rules)
    assert (result.errors, result.tokens) == (1, 3)


def test_other_segments_are_refused():
    with pytest.raises(InputError, match="other segments"):
        score_segments(marks("a b c"), marks("a b"))
