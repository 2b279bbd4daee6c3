import subprocess
import sys
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from asrcrf import ChainCRF, load
from asrcrf.errors import InputError
from asrcrf.metrics.edits import count_errors
from asrcrf.parallel import threads
from asrcrf.recognition.saved import load_detectors, save_recognizer
from asrcrf.search.forward_backward import forward_backward
from asrcrf.search.graph import expand
from asrcrf.search.phone_bigram import estimate_bigram, phone_loop
from asrcrf.search.topology import left_to_right, monophones
from asrcrf.stages.acoustic import flat_model, loss_examples
from asrcrf.stages.artifacts import codec_of
from asrcrf.stages.decoding import decode, tune
from asrcrf.stages.frame_crf import train_frame_crf, train_unaligned_crf
from asrcrf.training.frame_crf.labelled import Design, FrameCrfSettings, realign
from asrcrf.training.frame_crf.unaligned import UnalignedObjective, UnalignedSchedule
from asrcrf.training.frame_crf.unfolding import Layout, _phone_terms, unfold
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segments import Segments
from asrcrf.training.sequence_loss import SequenceLoss
from tests.toy_speech import LEXICON, SPELLINGS

LANGUAGE = LEXICON, estimate_ngram([[word] for word in SPELLINGS], 1)
VARIANTS = [{}, {"transition_features": [0, 1]}, {"order": 2}]


def error_rate(model, references, feats, *language):
    found = decode(tune(model, references, feats, *language), feats)
    errors = sum(count_errors(references[key], found[key]) for key in references)
    return errors / sum(map(len, references.values()))


def unaligned(data, feats, **inputs):
    schedule = UnalignedSchedule(batch_frames=200, margin=0)
    return train_unaligned_crf(data, feats, **inputs, design=Design(), schedule=schedule)


def random_crf(states, options):
    """A CRF on noise, with three phones, and what it unfolds to."""
    random, layout = np.random.default_rng(0), Layout(tuple("abc"), states)
    strings = [random.permutation(3) for _ in range(8)]
    labels = [
        Segments(tuple(string), np.cumsum([0, *random.integers(states, 6, 3)])).labels(
            range(3), states
        )
        for string in strings
    ]
    inputs = [np.float32(random.normal(size=(len(row), 3))) for row in labels]
    crf = ChainCRF(l2=0.3, transitions=layout.allowed_pairs(), boundary_biases=True, **options)
    return crf.fit(inputs, labels), unfold(crf, layout, strings), inputs, strings


@pytest.fixture(scope="module")
def crf(detectors, train):
    return train_frame_crf(detectors, train.marks, train.feats, settings=FrameCrfSettings())


@pytest.mark.parametrize("states", [1, 2, 3])
@pytest.mark.parametrize("options", [*VARIANTS, {"order": 2, "transition_features": [0]}])
def test_the_graph_gives_the_marginals_of_the_chain(states, options):
    crf, model, inputs, _ = random_crf(states, options)
    graph = expand(phone_loop(3), model.hmms)
    weights = graph.weigh(model.transitions, model.phone_bigram.ravel())
    for frames, expected in zip(inputs, crf.predict_proba(inputs), strict=True):
        columns = forward_backward(graph, weights, model.linear(frames)).columns
        found = columns @ np.eye(3 * states)[model.column_labels]
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("options", VARIANTS)
def test_realignment_is_the_best_labelling_that_spells_the_phones(options):
    crf, model, inputs, strings = random_crf(2, options)
    frames, string = inputs[0][:8], strings[0]
    states = [2 * phone + state for phone in string for state in (0, 1)]
    ranked = (labels for labels, _ in crf.predict_n_best([frames], 10**4)[0])
    best = next(row for row in ranked if [label for label, _ in groupby(row)] == states)
    assert realign(model, [frames], [string])[0].tolist() == best


def test_what_a_word_lm_replaces_is_only_the_bigram():
    random = np.random.default_rng(0)
    strings = [random.integers(4, size=9) for _ in range(9)]
    bigram, (leaving, entering) = estimate_bigram(4, strings), random.normal(size=(2, 5))
    found = _phone_terms(bigram + leaving[:, None] + entering, strings)
    expected = leaving[:-1, None] + entering[:-1]
    np.testing.assert_allclose(found[0][:-1, None] + found[1][:-1], expected, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "klt"},
        {"inputs": "binary", "realignments": 2},
        {"states": 1},
        {"observed_transitions": 4, "realignments": 1},
        {"order": 2, "realignments": 1},
        {"optimizer": "sgd", "iterations": 3},
    ],
)
def test_each_variant_recognises_phones_and_words(detectors, train, dev, options):
    settings = FrameCrfSettings(**options)
    model = train_frame_crf(detectors, train.marks, train.feats, settings=settings)
    assert error_rate(model, dev.phones, dev.feats) < 0.06
    assert error_rate(model, dev.words, dev.feats, *LANGUAGE) < 0.1


def test_realignment_lowers_the_loss(detectors, train, caplog):
    with caplog.at_level("INFO"):
        settings = FrameCrfSettings(realignments=2)
        train_frame_crf(detectors, train.marks, train.feats, settings=settings)
    losses = [float(line.split()[1]) for line in caplog.messages if "a frame after" in line]
    assert len(losses) == 3
    assert losses[2] < losses[0]


def test_phones_that_the_marks_lack_come_from_the_hmm(detectors, train, dev, caplog):
    phones = ["SIL", "a", "b", "bb", "c", "d"]
    hmm = flat_model(train.feats, monophones(phones, [left_to_right(3)] * 6))
    like = replace(hmm, silence="SIL", silence_probability=0.3)
    for model in (
        train_frame_crf(detectors, train.marks, train.feats, like, settings=FrameCrfSettings()),
        unaligned(train.phones, train.feats, detectors=detectors, like=like),
    ):
        assert (model.hmms.phones, model.silence_probability) == (tuple(phones), 0.3)
        assert error_rate(model, dev.phones, dev.feats) < 0.06
    assert "not trained on bb" in caplog.text


def test_transcripts_alone_train_a_crf(detectors, crf, train, dev):
    from_words = unaligned(train.words, train.feats, detectors=detectors, lexicon=LEXICON)
    assert error_rate(from_words, dev.words, dev.feats, *LANGUAGE) < 0.1
    for start in ({"detectors": detectors}, {"init": crf}):
        model = unaligned(train.phones, train.feats, **start)
        assert error_rate(model, dev.phones, dev.feats) < 0.06


def test_training_on_transcripts_lowers_their_loss_on_any_number_of_threads(crf, train):
    def loss_of(model):
        loss = SequenceLoss(model.hmms, 50)
        weights = model.transitions, model.phone_bigram.ravel()
        examples = loss_examples(model, loss, train.words, train.feats, LEXICON)
        return sum(loss(graph, model.scorer.scores(x), *weights).value for _, x, graph in examples)

    alone = unaligned(train.words, train.feats, init=crf, lexicon=LEXICON)
    with threads(3):
        together = unaligned(train.words, train.feats, init=crf, lexicon=LEXICON)
    assert loss_of(together) == loss_of(alone) < loss_of(crf)


def test_the_gradient_with_the_alignment_hidden_matches_finite_differences(crf, train):
    loss, random = SequenceLoss(crf.hmms, 200), np.random.default_rng(0)
    examples = loss_examples(crf, loss, train.words, train.feats, LEXICON)[:4]
    references = {key: random.integers(15, size=len(frames)) for key, frames, _ in examples}
    sample = [example.frames for example in examples]
    objective = UnalignedObjective(crf, loss, sample, references, margin=0.5)

    def measure(offsets):
        return objective.measure(objective.model(offsets), examples)

    offsets = 0.1 * random.normal(size=objective.size)
    gradient = objective.gradient(offsets, *measure(offsets)[1:])
    for step in 1e-3 * random.normal(size=(4, objective.size)):
        change = (measure(offsets + step)[0] - measure(offsets - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, abs=2e-4)  # Scores are float32.


def test_wrong_starts_and_options_are_explained(detectors, crf, train):
    for starts in ({}, {"detectors": detectors, "init": crf}):
        with pytest.raises(InputError, match="either"):
            unaligned(train.phones, train.feats, **starts)
    with pytest.raises(InputError, match="must be a frame CRF"):
        unaligned(train.phones, train.feats, init=flat_model(train.feats, crf.hmms))
    capitals = {key: tuple(map(str.upper, phones)) for key, phones in train.phones.items()}
    with pytest.raises(InputError, match="not trained on A B C D; spell"):
        unaligned(capitals, train.feats, detectors=detectors)
    with pytest.raises(InputError, match="gis takes no negative input"):
        FrameCrfSettings(optimizer="gis", inputs="klt")


def test_a_saved_recogniser_decodes_alike_without_torch(crf, dev, tmp_path):
    recognizer = tune(crf, dev.words, dev.feats, *LANGUAGE)
    save_recognizer(tmp_path, recognizer)
    assert decode(load(tmp_path), dev.feats) == decode(recognizer, dev.feats)
    assert load_detectors(tmp_path).table == crf.scorer.detectors.table
    command = ["-X", "importtime", "-m", "asrcrf", "decode", tmp_path, dev.feats.folder, "-"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len(dev.feats)
    assert "torch" not in done.stderr.split()


@pytest.mark.parametrize(
    "options",
    [
        {"features": "induced", "rounds": 2, "realignments": 1},
        {"features": "templates", "shifts": (-1, 0), "selection": "relieff", "keep": 60},
        {"inputs": "posterior", "selection": "relief", "keep": 16},
    ],
)
def test_induced_and_selected_models_are_saved_and_recognise(
    options, detectors, train, dev, tmp_path
):
    model = train_frame_crf(
        detectors, train.marks, train.feats, settings=FrameCrfSettings(**options)
    )
    assert model.scorer.linear.weights.any(axis=1).sum() <= options.get("keep", np.inf)
    codec = codec_of("AcousticModel")
    codec.save(tmp_path / "model", model)
    assert error_rate(codec.load(tmp_path / "model"), dev.words, dev.feats, *LANGUAGE) < 0.1
