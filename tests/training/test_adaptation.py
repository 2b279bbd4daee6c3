import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from asrcrf.features.steps import Moments, Normalisation, affine
from asrcrf.metrics.score import score
from asrcrf.models.gaussians import Gaussians
from asrcrf.models.shares import Shares
from asrcrf.recognition.personal import personalised
from asrcrf.stages.acoustic import train_hcrf, train_hmm
from asrcrf.stages.decoding import tune
from asrcrf.training.adaptation import AdaptationSettings
from asrcrf.training.hidden_crf import HiddenCrfSchedule
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.regression import MeanRegression, map_means, mllr
from tests.toy_speech import LEXICON, SPELLINGS, toy_set

VOICE = np.array([[0.8, 0.4, 0, 0.5], [-0.3, 1, 0.3, -0.4], [0, -0.3, 0.8, 0.6]])


@pytest.fixture
def gaussians():
    random = np.random.default_rng(0)
    means, variances = 2 * random.normal(size=(12, 3)), random.uniform(0.5, 2, (12, 3))
    return Gaussians.from_moments(
        np.ones(12), means, variances, np.arange(13), np.zeros(3), np.ones(3)
    )


def statistics_of(gaussians, frames, columns):
    return gaussians.statistics(gaussians.expand(frames), Shares.whole(columns))


def test_mllr_is_weighted_least_squares_and_moves_unheard_means_too(gaussians):
    random = np.random.default_rng(1)
    _, means, variances = gaussians.moments()
    columns = random.integers(10, size=300)
    frames = affine(VOICE, means[columns]) + random.normal(size=(300, 3))
    moved = mllr(gaussians, statistics_of(gaussians, frames, columns), np.ones(12, bool), 0)
    extended = np.column_stack([means, np.ones(12)])
    for d in range(3):
        weights = variances[columns, d] ** -0.5
        row = np.linalg.lstsq(extended[columns] * weights[:, None], frames[:, d] * weights)[0]
        np.testing.assert_allclose(moved.moments()[1][:, d], extended @ row, atol=1e-3)
    assert moved.is_normalised
    np.testing.assert_allclose(moved.moments()[2], variances, rtol=1e-5)


def test_map_moves_a_mean_half_way_when_the_speech_equals_the_prior(gaussians):
    means = gaussians.moments()[1]
    statistics = statistics_of(gaussians, np.tile(means[4] + 2, (10, 1)), np.full(10, 4))
    means[4] += 1
    np.testing.assert_allclose(map_means(gaussians, statistics, 10).moments()[1], means, atol=1e-5)


def test_the_gradient_of_a_map_of_the_means_equals_finite_differences(gaussians):
    random = np.random.default_rng(2)
    regression, slopes = MeanRegression(gaussians), random.normal(size=gaussians.weights.shape)
    offsets = 0.3 * random.normal(size=regression.size)
    expected = approx_fprime(
        offsets, lambda at: np.sum(slopes * regression.gaussians(at).weights), 2e-3
    )
    # The weights are float32, so the step is large.
    np.testing.assert_allclose(regression.gradient(offsets, slopes), expected, atol=0.05)


def test_a_speakers_statistics_join_the_prior_of_normalisation():
    step = Normalisation(by="speaker", prior_frames=50).with_prior(Moments.of(np.zeros((9, 2))))
    own = step.having_heard(Moments.of(np.full((150, 2), 4.0)))
    # The prior is 150 * 4 / 200 = 3, and counts as much as these 50 frames of 5.
    np.testing.assert_allclose(own.apply(np.full((50, 2), 5, np.float32)), 1)


@pytest.fixture(scope="module")
def recognizers(tmp_path_factory):
    train = toy_set(tmp_path_factory.mktemp("train"), 80, 0)[:2]
    hmm = train_hmm(*train, LEXICON, schedule=HmmSchedule(gaussians=30, rounds=3))
    hcrf = train_hcrf(hmm, *train, LEXICON, schedule=HiddenCrfSchedule(epochs=3))
    lm = estimate_ngram([[word] for word in SPELLINGS], 1)
    return {"hmm": tune(hmm, *train, LEXICON, lm), "hcrf": tune(hcrf, *train, LEXICON, lm)}


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    """Two sets in a voice that the models have not heard."""
    sets = [toy_set(tmp_path_factory.mktemp("speaker"), 60, seed) for seed in (1, 2)]
    return [(words, {key: affine(VOICE, feats[key]) for key in feats}) for words, feats, _ in sets]


def errors(recognizer, words, frames):
    steps = recognizer.model.front_end.apply_steps
    return score(words, {key: recognizer.recognize(steps(frames[key])) for key in frames}).errors


@pytest.mark.parametrize("system", ["hmm", "hcrf"])
@pytest.mark.parametrize("method", ["fmllr", "mllr", "map", "mcllr", "conditional-map"])
def test_each_method_removes_errors_on_other_speech_of_the_speaker(
    recognizers, speaker, system, method
):
    (words, frames), other = speaker
    settings = AdaptationSettings(method=(method,), transform_frames=100, mcllr_l2=3, map_l2=0.3)
    adapted = personalised(recognizers[system], frames, words, settings)
    assert errors(adapted, *other) < 0.7 * errors(recognizers[system], *other)


def test_a_first_pass_stands_in_for_transcripts(recognizers, speaker):
    (_, frames), other = speaker
    adapted = personalised(recognizers["hmm"], frames, {}, AdaptationSettings(transform_frames=100))
    assert errors(adapted, *other) < 0.8 * errors(recognizers["hmm"], *other)


def test_too_little_speech_keeps_the_model_and_says_so(recognizers, speaker, caplog):
    words, frames = speaker[0]
    one, recognizer = {"u000": frames["u000"]}, recognizers["hcrf"]
    settings = AdaptationSettings()
    with caplog.at_level(logging.WARNING):
        assert personalised(recognizer, one, {"u000": words["u000"]}, settings) is recognizer
    assert "too little to adapt to" in caplog.text
    settings = replace(settings, fewest_seconds=0)
    assert personalised(recognizer, one, {}, settings) is not recognizer
