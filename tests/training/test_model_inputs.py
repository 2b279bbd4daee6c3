"""Features are brought to a model's front end once, and a damaged model reaches no kernel."""

from dataclasses import replace

import numpy as np
import pytest

from asrcrf.data.ctm import Ctm
from asrcrf.data.shards import FeatureStream, write_features
from asrcrf.data.stored import read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice, Transform
from asrcrf.models.acoustic import SpeakerAdapter
from asrcrf.recognition.recognizer import phone_recognizer
from asrcrf.recognition.saved import load_model, save_model
from asrcrf.recognition.template_training import TemplateSettings
from asrcrf.search.topology import left_to_right, monophones, tied_hmms
from asrcrf.stages.acoustic import flat_model
from asrcrf.stages.classification import classify
from asrcrf.stages.feature_tables import apply_cmvn, compute_cmvn_stats
from asrcrf.stages.fitting import brought_to, speakers_of
from asrcrf.stages.hmm_detectors import train_template_crf

RANDOM = np.random.default_rng(0)
RAW = RANDOM.normal(size=(30, 4)).astype(np.float32)
FBANK = FbankOptions(sample_frequency=8000, num_mel_bins=4)
MEAN, DELTAS, SPLICE = Normalisation(by="utterance"), Deltas(), Splice(left=1, right=1)
LDA, SECOND_LDA, SPEAKER, WIDE_SPEAKER = (
    Transform.of(RANDOM.normal(size=shape)) for shape in [(4, 13), (4, 13), (4, 5), (12, 13)]
)
MONOPHONES = monophones(["a", "b"], [left_to_right(2)] * 2)
BIPHONES = tied_hmms(
    ["a", "b"],
    [left_to_right(1)] * 2,
    [np.reshape(each, (3, 1, 1)) for each in ([0, 1, 1], [2] * 3)],
)


@pytest.fixture
def made_by(tmp_path_factory):
    def make(*steps, extraction=FBANK, as_archive=False, speakers=None):
        front_end = FrontEnd(extraction, steps)
        entries = [(key, front_end.apply_steps(RAW)) for key in "uv"]
        settings = {} if as_archive else front_end.to_settings()
        stream = FeatureStream(entries, settings, speakers=speakers or {})
        return write_features(tmp_path_factory.mktemp("feats"), stream)

    return make


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ([MEAN, DELTAS], [MEAN, SPLICE, LDA]),
        ([MEAN, SPLICE], [MEAN, SPLICE]),
        ([MEAN, DELTAS, SPLICE], [MEAN, DELTAS, SPLICE]),
        ([MEAN, SPLICE], [MEAN, SPLICE, LDA]),
        ([MEAN, SPLICE, LDA], [MEAN, SPLICE, LDA]),
        ([MEAN, SPLICE, LDA], [MEAN, SPLICE, LDA, SPEAKER]),
        ([MEAN, SPLICE, LDA], [MEAN, SPLICE, LDA, SPLICE, SECOND_LDA]),
        ([MEAN, DELTAS], [MEAN, DELTAS, WIDE_SPEAKER]),
    ],
)
@pytest.mark.parametrize("extraction", [FBANK, None])
def test_features_get_just_the_projections_that_they_lack(made_by, given, wanted, extraction):
    goal = made_by(*wanted, extraction=extraction)
    model = flat_model(goal, MONOPHONES)
    brought = brought_to(model, made_by(*given, extraction=extraction))
    np.testing.assert_allclose(brought["u"], goal["u"], atol=1e-4)
    np.testing.assert_array_equal(brought_to(model, brought)["u"], brought["u"])


def test_features_under_another_projection_are_refused(made_by):
    model = flat_model(made_by(MEAN, SPLICE, LDA, SPEAKER), MONOPHONES)
    with pytest.raises(InputError, match="transform weights differ"):
        brought_to(model, made_by(MEAN, SPLICE, SECOND_LDA))


def test_a_refusal_names_only_steps_that_the_features_have(made_by):
    model = flat_model(made_by(MEAN, SPLICE, LDA), MONOPHONES)
    with pytest.raises(InputError, match=r"fbank \+ normalisation against fbank\. "):
        brought_to(model, made_by())


def test_an_archive_of_the_models_own_features_is_not_projected_again(made_by):
    model = flat_model(made_by(MEAN, SPLICE, LDA), MONOPHONES)
    archive = made_by(MEAN, SPLICE, LDA, as_archive=True)
    np.testing.assert_array_equal(brought_to(model, archive)["u"], archive["u"])


def test_a_model_that_was_trained_on_an_archive_projects_it(made_by):
    goal = made_by(SPLICE, LDA, extraction=None)
    brought = brought_to(flat_model(goal, MONOPHONES), made_by(as_archive=True))
    np.testing.assert_array_equal(brought["u"], goal["u"])


def test_projecting_an_archive_warns_of_the_steps_that_it_must_have_had(made_by, caplog):
    goal = made_by(MEAN, SPLICE)
    brought = brought_to(flat_model(goal, MONOPHONES), made_by(MEAN, as_archive=True))
    np.testing.assert_array_equal(brought["u"], goal["u"])
    assert "the model's normalisation already" in caplog.text


def test_utterances_without_a_speaker_are_named(made_by, caplog):
    speakers_of(made_by(speakers={"u": "Ann"}))
    assert caplog.text.split()[-2:] == ["alone:", "v"]


def test_kaldis_normalisation_keeps_the_speakers(made_by):
    feats = made_by(speakers={"u": "Ann", "v": "Bo"})
    assert apply_cmvn(compute_cmvn_stats(feats.stream()), feats.stream()).speakers == feats.speakers


def adapting(model):
    return replace(model, adapter=SpeakerAdapter(model, model.scorer, np.ones((4, 5))))


def test_ops_that_know_no_context_or_speakers_refuse_such_models(made_by):
    feats = made_by()
    adapts = phone_recognizer(adapting(flat_model(feats, MONOPHONES)))
    for recognizer in adapts, phone_recognizer(flat_model(feats, BIPHONES)):
        with pytest.raises(InputError, match="not of plain left-to-right monophones"):
            classify(recognizer, Ctm({}), feats)
    with pytest.raises(InputError, match="detector 0 adapts"):
        train_template_crf([adapts], Ctm({}), feats, settings=TemplateSettings())


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("hmms.tying", lambda array: array + 1),
        ("hmms.tying", lambda array: array - 1),
        ("hmms.tying", lambda array: array[:2]),
        ("hmms.tying", lambda array: array.ravel()),
        ("hmms.tying", np.float32),
        ("hmms.first_state", lambda array: array * 1000),
        ("hmms.first_state", lambda array: array[:0]),
        ("hmms.first_transition", lambda array: array[::-1]),
        ("hmms.transitions", lambda array: array[::-1]),
        ("hmms.transitions", lambda array: 0 * array - 1),
        ("hmms.state_column", lambda array: 2 * array - 2),
        ("hmms.variants", lambda _: np.array([[0, 0], [7, 0]], np.int32)),
        ("scorer.spread", lambda array: 0 * array),
        ("scorer.centre", lambda array: np.nan * array),
        ("origin.weights", np.abs),
        ("adapter.target.weights", np.abs),
        ("adapter.stiffness", np.negative),
        ("adapter.transitions", lambda array: array[1:]),
    ],
)
def test_a_damaged_array_is_refused(made_by, tmp_path, name, damage):
    model = adapting(flat_model(made_by(), BIPHONES))
    save_model(tmp_path, replace(model, origin=model.scorer))
    assert load_model(tmp_path).adapter
    settings, arrays = read_stored(tmp_path, "model")
    write_stored(tmp_path, "model", settings, arrays | {name: damage(arrays[name])})
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        {"acoustic_scale": float("nan")},
        {"silence_probability": 2},
        {"front_end": FrontEnd(FBANK, (SPLICE,)).to_settings()},
    ],
)
def test_a_damaged_setting_is_refused(made_by, tmp_path, damage):
    save_model(tmp_path, flat_model(made_by(), BIPHONES))
    settings, arrays = read_stored(tmp_path, "model")
    write_stored(tmp_path, "model", settings | damage, arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)
