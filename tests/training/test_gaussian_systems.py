import itertools
import logging
import math
from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.special import logsumexp
from scipy.stats import norm

from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.metrics.score import score
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.parallel import threads
from asrcrf.search.forward_backward import forward_backward
from asrcrf.search.pronouncing import Pronouncer, phone_lexicon
from asrcrf.search.topology import left_to_right, monophones
from asrcrf.stages.acoustic import train_hcrf, train_hmm, weigh_lexicon
from asrcrf.stages.decoding import decode, tune
from asrcrf.stages.timing import align_phones
from asrcrf.training.examples import Example
from asrcrf.training.hidden_crf import HiddenCrfObjective, HiddenCrfSchedule
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.sequence_loss import SequenceLoss
from tests.toy_speech import LEXICON, SPELLINGS, toy_set

QUICK = HmmSchedule(gaussians=15, rounds=3)
LM = estimate_ngram([[word] for word in SPELLINGS], 1)


class TinyHmm:
    """Two phones of two states and two components, written out with plain probabilities."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.shares = random.dirichlet([2, 2], 4)
        self.means = random.normal(size=(4, 2, 2))
        self.variances = random.uniform(0.5, 2, (4, 2, 2))
        self.stay = random.uniform(0.2, 0.8, 4)
        self.bigram = random.dirichlet([2, 2, 2], 3)
        self.frames = np.float32(random.normal(size=(7, 2)))

    def model(self):
        hmms = monophones("ab", [left_to_right(2)] * 2)
        transitions = [
            1 if state < 0 else self.stay[state] if state == to else 1 - self.stay[state]
            for state, to in hmms.transitions
        ]
        moments = self.shares.ravel(), self.means.reshape(8, 2), self.variances.reshape(8, 2)
        gaussians = Gaussians.from_moments(*moments, 2 * np.arange(5), np.zeros(2), np.ones(2))
        weights = np.log(transitions), np.log(self.bigram)
        return AcousticModel(FrontEnd(None), hmms, gaussians, *weights, None, 0.0, 0.1)

    def log_joint(self, phones):
        """log p(phones, frames), summed over every way to share the frames among the states."""
        densities = norm.logpdf(self.frames[:, None, None], self.means, self.variances**0.5)
        emissions = logsumexp(densities.sum(axis=3), b=self.shares, axis=2)
        states, frames = [2 * phone + k for phone in phones for k in (0, 1)], len(self.frames)
        totals = []
        for cuts in itertools.combinations(range(1, frames), len(states) - 1):
            lengths, stay = np.diff([0, *cuts, frames]), self.stay[states]
            heard = emissions[np.arange(frames), np.repeat(states, lengths)].sum()
            totals.append(heard + np.log(stay ** (lengths - 1) * (1 - stay)).sum())
        return logsumexp(totals) + np.log(self.bigram[[2, *phones], [*phones, 2]]).sum()

    def objective(self, **options):
        hmm = self.model()
        loss, references = SequenceLoss(hmm.hmms, math.inf), {"u": np.array([0, 1, 1, 2, 2, 3, 3])}
        pronouncer = Pronouncer(phone_lexicon("ab"), "ab", None)

        def example(phones):
            words = ["ab"[phone] for phone in phones]
            return Example("u", self.frames, loss.transcript_graph(pronouncer.transcript(words)))

        return HiddenCrfObjective(hmm, loss, references, **options), example


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_crf_starts_with_exactly_the_posteriors_of_its_hmm(seed):
    hmm = TinyHmm(seed)
    objective, example = hmm.objective(scale=1.0)
    crf = objective.model(np.zeros(objective.size))
    strings = [each for length in (1, 2, 3) for each in itertools.product((0, 1), repeat=length)]
    joint = np.array([hmm.log_joint(phones) for phones in strings])
    found = [-objective.measure(crf, [example(phones)])[0] for phones in strings]
    np.testing.assert_allclose(found, joint - logsumexp(joint), atol=2e-5)  # Scores are float32.


def test_state_posteriors_are_those_of_hmmlearn():
    random = np.random.default_rng(0)
    peer = GaussianHMM(3, "diag")
    peer.startprob_, peer.transmat_ = random.dirichlet([1] * 3), random.dirichlet([1] * 3, 3)
    peer.means_, peer.covars_ = (
        random.normal(size=(3, 2)),
        (variances := random.uniform(1, 2, (3, 2))),
    )
    frames = np.float32(peer.sample(200, random_state=0)[0])

    loop = SequenceLoss(monophones("abc", [((-1, 0), (0, -1))] * 3), math.inf).all_strings
    bigram = np.block([[peer.transmat_, np.ones((3, 1))], [peer.startprob_, 1]])
    weights = loop.weigh(np.zeros(6), np.log(bigram).ravel())
    moments = np.ones(3), peer.means_, variances
    scores = Gaussians.from_moments(*moments, np.arange(4), np.zeros(2), np.ones(2)).scores(frames)
    found, (total, posteriors) = (
        forward_backward(loop, weights, scores, 100),
        peer.score_samples(frames),
    )
    assert found.total == pytest.approx(total, abs=1e-3)
    np.testing.assert_allclose(found.columns, posteriors, atol=1e-5)


def test_every_kind_of_weight_has_the_gradient_that_finite_differences_give():
    objective, example = TinyHmm(0).objective(scale=0.5, margin=0.3)
    examples = [example((0, 1)), example((1, 1, 0))]
    offsets = 0.2 * np.random.default_rng(0).normal(size=objective.size)

    def loss(offsets):
        return objective.measure(objective.model(offsets), examples)[0]

    value, *sums = objective.measure(objective.model(offsets), examples)
    steps = 3e-3 * np.eye(objective.size)  # Large, since the scores are float32.
    slopes = [(loss(offsets + step) - loss(offsets - step)) / 6e-3 for step in steps]
    np.testing.assert_allclose(objective.gradient(offsets, *sums), slopes, atol=2e-3)
    assert np.mean(np.abs(slopes) > 0.01) > 0.7
    assert value == pytest.approx(
        sum(objective.measure(objective.model(offsets), [each])[0] for each in examples)
    )


@pytest.mark.parametrize("seed", range(5))
def test_wild_weights_keep_the_loss_and_the_variances_positive(seed):
    objective, example = TinyHmm(seed).objective(scale=1.0)
    crf = objective.model(2 * np.random.default_rng(seed).normal(size=objective.size))
    assert np.all(crf.scorer.weights[:, 3:] < 0)
    assert min(objective.measure(crf, [example(each)])[0] for each in [(0,), (1,), (0, 1)]) > -1e-9


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noisy")
    train, dev = toy_set(folder / "train", 200, 0, 2.0), toy_set(folder / "dev", 80, 1, 2.0)
    return train[:2], dev[:2], train_hmm(*train[:2], LEXICON, schedule=QUICK)


def errors(model, data, feats):
    return score(data, decode(tune(model, data, feats, LEXICON, LM), feats)).errors


def test_a_flat_start_finds_the_true_boundaries_durations_and_variants(tmp_path):
    data, feats, labels = toy_set(tmp_path, 80, 0, noise=0.3)
    hmm = train_hmm(data, feats, LEXICON, states=1, schedule=HmmSchedule(gaussians=5, rounds=3))
    marks = align_phones(hmm, data, feats, LEXICON)
    found = [t.label for key in feats for t in marks[key] for _ in range(round(100 * t.duration))]
    true = np.concatenate([labels[key] for key in feats])
    assert np.mean(np.char.replace(found, "SIL", "_") == true) > 0.98
    loops = hmm.hmms.transitions[:, 0] == hmm.hmms.transitions[:, 1]
    np.testing.assert_allclose(np.exp(hmm.transitions[loops]), 5 / 6, atol=0.02)  # 6 frames each.
    spoken, unheard = weigh_lexicon(hmm, data, feats, LEXICON).entries["DA"]
    assert (spoken.probability, unheard.probability < 0.05) == (1, True)


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_the_hidden_crf_beats_its_hmm_on_unseen_speech(noisy, optimizer):
    train, dev, hmm = noisy
    schedule = HiddenCrfSchedule(
        optimizer=optimizer, epochs=20, learning_rate=0.05, batch_frames=500, dropout=0
    )
    crf = train_hcrf(hmm, *train, LEXICON, schedule=schedule)
    assert errors(crf, *dev) < 0.8 * errors(hmm, *dev)


def test_threads_change_no_bit_of_a_model(noisy):
    train, _, _ = noisy
    models = []
    for jobs in (1, 3):
        with threads(jobs):
            hmm = train_hmm(*train, LEXICON, schedule=QUICK)
            models.append(train_hcrf(hmm, *train, LEXICON, schedule=HiddenCrfSchedule(epochs=2)))
    np.testing.assert_array_equal(models[0].scorer.weights, models[1].scorer.weights)
    np.testing.assert_array_equal(models[0].phone_bigram, models[1].phone_bigram)


def test_an_utterance_too_short_to_align_is_named_and_left_out(tmp_path, caplog):
    data, feats, _ = toy_set(tmp_path, 20, 0, extra={"short": (("CAB",), np.zeros((2, 3)))})
    hmm = train_hmm(data, feats, LEXICON, schedule=QUICK)
    assert "short: 2 frames are too few; its transcript needs 9" in caplog.text
    assert set(decode(tune(hmm, data, feats, LEXICON, LM), feats)) == set(data)


def test_an_empty_transcript_needs_the_frames_of_one_silence(tmp_path, caplog):
    extra = {"click": ((), np.zeros((2, 3))), "pause": ((), np.zeros((3, 3)))}
    data, feats, _ = toy_set(tmp_path, 20, 0, extra=extra)
    hmm = train_hmm(data, feats, LEXICON, schedule=QUICK)
    train_hcrf(hmm, data, feats, LEXICON, schedule=HiddenCrfSchedule(epochs=1))
    assert "click: 2 frames are too few; its transcript needs 3" in caplog.text
    assert "pause" not in caplog.text


def test_weights_that_overflow_are_blamed_on_the_learning_rate():
    objective, _ = TinyHmm(0).objective(scale=1.0)
    with pytest.raises(InputError, match="diverged; lower learning-rate"):
        objective.model(np.full(objective.size, -1e40))


@pytest.mark.parametrize(("others", "is_needed"), [(0, True), (20, False)])
def test_the_flat_start_names_a_very_long_utterance_that_it_needs(
    tmp_path, caplog, others, is_needed
):
    lecture = ("BA",), np.zeros((12_001, 3))
    data, feats, _ = toy_set(tmp_path, others, 0, extra={"lecture": lecture})
    train_hmm(data, feats, LEXICON, schedule=QUICK)
    assert ("cut these with a `segments` file:\n  lecture" in caplog.text) == is_needed


def test_training_refuses_to_leave_out_many_utterances(tmp_path):
    data, feats, _ = toy_set(tmp_path, 3, 0, extra={"short": (("CAB",), np.zeros((2, 3)))})
    with pytest.raises(InputError, match=r"1 of 4 utterances cannot be aligned(.|\n)*short"):
        train_hmm(data, feats, LEXICON, schedule=QUICK)


def test_digital_silence_and_unheard_phones_leave_a_finite_model(tmp_path, caplog):
    data, feats, _ = toy_set(tmp_path, 20, 0, extra={"mute": ((), np.zeros((50, 3)))})
    lexicon = Lexicon({**LEXICON.entries, "ZED": (Pronunciation(("z",)),)})
    with caplog.at_level(logging.WARNING):
        hmm = train_hmm(data, feats, lexicon, schedule=QUICK)
    assert "too little speech to train all their states: z" in caplog.text
    crf = train_hcrf(hmm, data, feats, lexicon, schedule=HiddenCrfSchedule(epochs=1))
    assert np.isfinite(crf.scorer.scores(feats["mute"])).all()


def test_mismatched_inputs_are_named(noisy, tmp_path):
    (data, feats), (dev_data, dev_feats), hmm = noisy
    misspelt = Transcripts({**data, "u000": ("cab", "CAP")})
    with pytest.raises(InputError, match=r"lacks 1 of(.|\n)*CAP \(in u000"):
        train_hmm(misspelt, feats, LEXICON, schedule=QUICK)
    with pytest.raises(InputError, match="u080 has no transcript"):
        train_hmm(dev_data, feats, LEXICON, schedule=QUICK)
    with pytest.raises(InputError, match="utterance u000 has"):
        train_hcrf(hmm, data, feats, LEXICON, [dev_feats], schedule=HiddenCrfSchedule())
    with pytest.raises(InputError, match="Without `lexicon`"):
        train_hcrf(hmm, data, feats, schedule=HiddenCrfSchedule())
    wide = toy_set(tmp_path, 0, 0, extra={"u": (("BA",), np.ones((20, 4)))})
    with pytest.raises(InputError, match="4 dimensions, but the model takes 3"):
        tune(hmm, *wide[:2], LEXICON, LM)


def test_tuning_finds_what_a_full_grid_finds(noisy):
    _, (data, feats), hmm = noisy
    tuned = tune(hmm, data, feats, LEXICON, LM)
    grid = [
        replace(tuned, search=replace(tuned.search, acoustic_scale=scale, word_bonus=bonus))
        for scale in (0.05, 0.1, 0.2, 0.4)
        for bonus in (-2, 0, 2, 4)
    ]
    best = min(score(data, decode(recognizer, feats)).errors for recognizer in grid)
    assert score(data, decode(tuned, feats)).errors <= 1.05 * best


def test_tuning_is_the_same_in_any_letter_case_and_with_sentence_marks(noisy):
    _, (data, feats), hmm = noisy
    marked = {key: ("<s>", *map(str.lower, words), "</s>") for key, words in data.items()}
    tuned = tune(hmm, Transcripts(marked), feats, LEXICON, LM)
    assert tuned.search == tune(hmm, data, feats, LEXICON, LM).search


@pytest.mark.parametrize("written", [(), ("!SIL",)])
def test_a_word_for_silence_is_recognised_only_if_transcripts_write_it(noisy, written):
    _, (data, feats), hmm = noisy
    lexicon = Lexicon({**LEXICON.entries, "!SIL": (Pronunciation(("SIL",)),)})
    lm = estimate_ngram([], 1, lexicon.entries)
    data = Transcripts({key: written + words for key, words in data.items()})
    tuned = tune(hmm, data, feats, lexicon, lm)
    eager = replace(tuned, search=replace(tuned.search, word_bonus=4.0))
    assert set().union(*decode(eager, feats).values()) == {*SPELLINGS, *written}


def test_dev_words_that_cannot_be_recognised_are_counted(noisy, caplog):
    _, (data, feats), hmm = noisy
    data = Transcripts(dict.fromkeys(data, ("BA", "BA", "CD", "ZED")))
    tune(hmm, data, feats, LEXICON, estimate_ngram([["BA", "ZED"]], 1))
    assert "160 of 320 dev words (50.0%) cannot be recognised" in caplog.text
    assert "lacks them: CD ZED" in caplog.text


def test_a_dev_set_without_words_does_not_teach_the_decoder_to_say_nothing(noisy, caplog):
    _, (data, feats), hmm = noisy
    tuned = tune(hmm, Transcripts(dict.fromkeys(data, ())), feats, LEXICON, LM)
    assert (tuned.search.acoustic_scale, tuned.search.word_bonus) == (hmm.acoustic_scale, 0)
    assert "left untuned" in caplog.text


def test_a_step_moves_the_weights_no_further_once_a_gaussian_has_narrowed():
    """If it did, a long training would diverge."""
    objective, _ = TinyHmm(0).objective(scale=1.0)

    def moved(offset):
        before, after = (objective.model(np.full(objective.size, x)) for x in (offset, offset - 1))
        return after.scorer.weights - before.scorer.weights

    np.testing.assert_allclose(moved(-10.0), moved(0.0), atol=1e-3)


def test_a_beam_that_drops_the_transcript_is_widened():
    hmms = monophones("ab", [((-1, 0), (0, 0), (0, -1))] * 2)
    phones = Pronouncer(phone_lexicon("ab"), "ab", None).transcript(["a"])
    scores = np.float32([[-12, 0], [0, -30], [0, -30]])  # The transcript starts badly, and wins.
    bigram = np.float64([[-50, -50, 0], [-50, -50, 0], [0, 0, 0]]).ravel()
    narrow, exact = (
        loss(loss.transcript_graph(phones), scores, np.zeros(6), bigram)
        for loss in (SequenceLoss(hmms, 10.0), SequenceLoss(hmms, math.inf))
    )
    assert narrow.value == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(narrow.scores, exact.scores, atol=1e-6)
