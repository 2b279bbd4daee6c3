import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.steps import affine
from asrcrf.metrics.score import score
from asrcrf.models.transforms import RowStatistics
from asrcrf.parallel import threads
from asrcrf.recognition.saved import load_recognizer, save_recognizer
from asrcrf.stages.acoustic import train_hcrf, train_hmm, train_tri
from asrcrf.stages.decoding import decode, tune
from asrcrf.stages.kaldi_tables import compute_likes, decode_likes
from asrcrf.stages.timing import align_phones
from asrcrf.training.examples import Examples
from asrcrf.training.hidden_crf import HiddenCrfSchedule
from asrcrf.training.hmm import HmmSchedule
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.projections import estimate_lda
from asrcrf.training.trees import ContextSums, grow_trees
from asrcrf.training.triphones import TriphoneSchedule
from tests.toy_speech import LEXICON, SPELLINGS, speak

LM = estimate_ngram([[word] for word in SPELLINGS], 1)
SMALL = TriphoneSchedule(leaves=24, gaussians=48, splice=1, dimension=3, rounds=4)


def context_sums(shift, frames=200, phones=5):
    """One state a phone. `shift(left, phone, right)` moves a context's mean."""
    random = np.random.default_rng(0)
    parts = []
    for phone, left, right in np.ndindex(phones, phones, phones):
        z = random.normal([0, 0.0 if phone < 2 else 8.0], size=(frames, 2))
        z[:, 0] += shift(left, phone, right)
        contexts = np.tile([phone, 0, left, right], (frames, 1))
        parts.append((contexts, np.column_stack([np.ones(frames), z, z * z])))
    return ContextSums.merged(parts)


def test_a_tree_finds_the_one_context_that_matters_and_asks_by_sound():
    seen = context_sums(lambda left, phone, right: 2.0 * (phone == 3 and left < 2))
    tables = grow_trees(seen, [1] * 5, leaves=50)
    assert [len(np.unique(table)) for table in tables] == [1, 1, 1, 2, 1]
    assert (tables[3] == tables[3][:, :1]).all()
    assert (tables[3][:5, 0, 0] == tables[3][0, 0, 0]).tolist() == [True, True, False, False, False]


def test_the_best_splits_come_first_and_silence_is_never_split():
    seen = context_sums(lambda left, phone, right: (1 + phone) * (right == 4))
    tables = grow_trees(seen, [1] * 5, leaves=7, context_free=[4])
    assert [len(np.unique(table)) for table in tables] == [1, 1, 2, 2, 1]
    assert np.unique(np.concatenate(tables)).tolist() == list(range(7))


def test_a_phone_that_was_never_heard_still_has_its_states():
    tables = grow_trees(context_sums(lambda *_: 0), [1] * 5 + [3], leaves=50)
    assert tables[5].shape == (7, 7, 3)
    assert len(np.unique(tables[5])) == 3


def test_lda_spans_the_directions_of_scikit_learn():
    random = np.random.default_rng(1)
    classes = random.integers(4, size=3000)
    frames = random.normal(size=(3000, 6)) @ random.normal(size=(6, 6))
    frames += random.normal(size=(4, 6))[classes] + 5
    matrix = estimate_lda(Examples.of({"u": frames}, {"u": None}), {"u": classes}, 3)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit_transform(frames, classes)
    ours = affine(matrix, frames)
    # The ridge on the scatter within classes turns the directions by a little.
    np.testing.assert_allclose(abs(np.corrcoef(ours.T, theirs.T)[:3, 3:]), np.eye(3), atol=0.02)
    np.testing.assert_allclose(ours.mean(axis=0), 0, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_transform_is_a_peak_of_the_penalised_likelihood(seed):
    random = np.random.default_rng(seed)
    inputs, stiffness = random.normal(size=(700, 4)), random.uniform(1, 50, (4, 5))
    goals = inputs @ (np.eye(4) + 0.3 * random.normal(size=(4, 4))) + random.normal(size=(700, 4))
    precisions = random.uniform(0.5, 2, (700, 4))

    def likelihood(flat):
        w = flat.reshape(4, 5)
        misfit = (inputs @ w[:, :4].T + w[:, 4] - goals) ** 2 * precisions
        prior = stiffness * (w - np.eye(4, 5)) ** 2
        return 700 * np.linalg.slogdet(w[:, :4])[1] - (misfit.sum() + prior.sum()) / 2

    best = RowStatistics.gather(inputs, goals, precisions).best_transform(stiffness)
    at_start = abs(approx_fprime(np.eye(4, 5).ravel(), likelihood)).max()
    assert abs(approx_fprime(best.ravel(), likelihood)).max() < 0.01 * at_start


def voices(folder, speakers, seed, named=True):
    """Each speaker's frames go through an affine map of their own."""
    random = np.random.default_rng(seed)
    words, frames, speaker_of = {}, {}, {}
    for speaker in range(speakers):
        voice = np.eye(3, 4) + 0.3 * random.normal(size=(3, 4))
        for key in (f"s{speaker}-{number:02}" for number in range(15)):
            words[key] = tuple(random.choice(list(SPELLINGS), random.integers(2, 6)).tolist())
            said = speak(words[key], random, 0.55)[0]
            said[2:] += 0.3 * said[:-2]  # An echo makes each phone depend on the one before.
            frames[key] = affine(voice, said)
            speaker_of[key] = f"s{speaker}"
    stream = FeatureStream(frames.items(), speakers=speaker_of if named else {})
    return Transcripts(words), write_features(folder, stream)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train = voices(tmp_path_factory.mktemp("train"), 10, 0)
    mono = train_hmm(*train, LEXICON, schedule=HmmSchedule(gaussians=30, rounds=3))
    tri = train_tri(mono, *train, LEXICON, schedule=SMALL)
    return train, voices(tmp_path_factory.mktemp("dev"), 8, 1), mono, tri


def errors(model, dev):
    return score(dev[0], decode(tune(model, *dev, LEXICON, LM), dev[1])).errors


def test_adapting_to_each_speaker_removes_errors(trained):
    train, dev, mono, tri = trained
    unadapted = train_tri(mono, *train, LEXICON, schedule=replace(SMALL, adapt=False))
    assert unadapted.adapter is None
    assert mono.hmms.columns < tri.hmms.columns <= 24
    assert errors(tri, dev) < 0.7 * min(errors(unadapted, dev), errors(mono, dev))


def test_a_hidden_crf_from_triphones_adapts_too_and_survives_saving(trained, tmp_path):
    train, dev, mono, tri = trained
    crf = train_hcrf(tri, *train, LEXICON, schedule=HiddenCrfSchedule(epochs=2))
    recognizer = tune(crf, *dev, LEXICON, LM)
    save_recognizer(tmp_path, recognizer)
    heard = decode(load_recognizer(tmp_path), dev[1])
    assert heard == decode(recognizer, dev[1])
    assert score(dev[0], heard).errors < 0.7 * errors(mono, dev)


def test_log_likelihoods_are_of_adapted_frames(trained):
    _, dev, _, tri = trained
    recognizer = tune(tri, *dev, LEXICON, LM)
    adapted, plain = (
        score(dev[0], decode_likes(recognizer, compute_likes(tri, dev[1], adapt=adapt))).errors
        for adapt in (True, False)
    )
    assert adapted < 0.5 * plain


def test_triphones_align_and_can_start_more_triphones(trained):
    train, dev, _, tri = trained
    again = train_tri(tri, *train, LEXICON, schedule=SMALL)
    aligned = align_phones(again, *dev, LEXICON)
    assert aligned.keys() == dev[0].keys()
    for key, phones in aligned.items():
        spoken = "".join(token.label for token in phones if token.label != "SIL")
        assert spoken.replace("dc", "da") == "".join(
            SPELLINGS[word][0] for word in dev[0][key]
        ).replace("dc", "da")


def test_the_model_does_not_depend_on_the_threads(trained):
    train, _, mono, tri = trained
    with threads(3):
        other = train_tri(mono, *train, LEXICON, schedule=SMALL)
    assert other.front_end == tri.front_end
    np.testing.assert_array_equal(other.scorer.weights, tri.scorer.weights)


def test_a_speaker_with_too_little_speech_is_left_unadapted_and_named(trained, caplog):
    _, dev, _, tri = trained
    recognizer = tune(tri, *dev, LEXICON, LM)
    frames = tri.front_end.apply_steps(dev[1]["s0-00"])
    with caplog.at_level(logging.WARNING):
        transforms = recognizer.speaker_transforms(
            {"short": frames[:12], "long": np.tile(frames, (5, 1))}, {"short": "Quiet"}
        )
    np.testing.assert_array_equal(transforms["short"], np.eye(3, 4))
    assert not np.allclose(transforms["long"], np.eye(3, 4), atol=0.01)
    assert "too little speech" in caplog.text and "Quiet" in caplog.text


def test_features_without_speakers_are_adapted_one_by_one_with_a_warning(trained, tmp_path, caplog):
    _, dev, _, tri = trained
    words, feats = voices(tmp_path, 2, 1, named=False)
    assert score(words, decode(tune(tri, *dev, LEXICON, LM), feats)).rate < 50
    assert "do not name their speakers" in caplog.text


def test_features_of_another_width_are_refused(trained, tmp_path):
    _, dev, _, tri = trained
    wide = write_features(tmp_path, FeatureStream([("u", np.ones((40, 5), np.float32))]))
    with pytest.raises(InputError, match="5 dimensions"):
        decode(tune(tri, *dev, LEXICON, LM), wide)


@pytest.fixture
def changed(tmp_path_factory):
    """A set again, with some of its utterances, or with other frames or speakers."""

    def change(speech, convert=lambda _, frames: frames, count=None, speakers=None):
        words, feats = speech
        entries = [(key, convert(key, feats[key])) for key in feats.ids[:count]]
        stream = FeatureStream(entries, speakers=feats.speakers if speakers is None else speakers)
        feats = write_features(tmp_path_factory.mktemp("changed"), stream)
        return Transcripts({key: words[key] for key in feats}), feats

    return change


def test_a_hidden_crf_with_perturbed_features_goes_on_without_the_first_utterance(
    trained, changed, caplog
):
    train, dev, mono, tri = trained
    words, feats = changed(train, lambda key, frames: frames[:3] if key == "s0-00" else frames)
    crf = train_hcrf(tri, words, feats, LEXICON, [feats], schedule=HiddenCrfSchedule(epochs=1))
    assert "s0-00: 3 frames are too few" in caplog.text
    assert errors(crf, dev) < errors(mono, dev)


def test_short_utterances_without_speakers_train_triphones_that_do_not_adapt(
    trained, changed, caplog
):
    train, _, mono, _ = trained
    tri = train_tri(mono, *changed(train, speakers={}), LEXICON, schedule=SMALL)
    unadapted = train_tri(mono, *train, LEXICON, schedule=replace(SMALL, adapt=False))
    assert tri.adapter is None and "will not adapt" in caplog.text
    np.testing.assert_array_equal(tri.scorer.weights, unadapted.scorer.weights)


def test_triphones_of_one_speaker_still_follow_another(trained, changed):
    train, _, mono, _ = trained
    words, feats = changed(train, count=15)
    tri = train_tri(mono, words, feats, LEXICON, schedule=SMALL)
    frames = {key: tri.front_end.apply_steps(feats[key]) + 0.5 for key in feats}
    recognizer = tune(tri, words, feats, LEXICON, LM)
    transform = recognizer.speaker_transforms(frames, feats.speakers)["s0-00"]
    np.testing.assert_allclose(transform[:, -1], -0.5, atol=0.3)


@pytest.mark.parametrize("level", [7.3, 1000])
def test_a_constant_column_does_no_harm(trained, changed, level):
    def widen(_, frames):
        return np.pad(frames, ((0, 0), (0, 1)), constant_values=level)

    train, dev = (changed(speech, widen) for speech in trained[:2])
    mono = train_hmm(*train, LEXICON, schedule=HmmSchedule(gaussians=30, rounds=3))
    tri = train_tri(mono, *train, LEXICON, schedule=replace(SMALL, dimension=40))
    assert tri.scorer.dimension == 9
    assert errors(tri, dev) < 0.7 * errors(mono, dev)


@pytest.mark.parametrize(
    ("convert", "message"),
    [(np.zeros_like, "the same in every frame"), (lambda x: np.tile(x, 500), "lower `splice`")],
)
def test_features_that_lda_cannot_take_are_refused(trained, changed, convert, message):
    train = changed(trained[0], lambda _, frames: convert(frames), count=5)
    mono = train_hmm(*train, LEXICON, schedule=HmmSchedule(gaussians=15, flat_passes=1, rounds=1))
    with pytest.raises(InputError, match=message):
        train_tri(mono, *train, LEXICON, schedule=SMALL)
