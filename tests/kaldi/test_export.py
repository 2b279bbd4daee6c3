"""Hidden CRFs from imported models, and round trips through Kaldi's files."""

from dataclasses import replace

import numpy as np
import pytest

from asrcrf.cli import main
from asrcrf.data.kaldi_folder import KaldiFolder
from asrcrf.data.kaldi_gmm import read_gmm_model
from asrcrf.data.kaldi_tree import read_tree
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions, MfccOptions, PlpOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice, Transform
from asrcrf.recognition.lattices import make_lattices
from asrcrf.recognition.recognizer import Language, Search, make_recognizer
from asrcrf.recognition.saved import save_model
from asrcrf.search.transition_ids import KaldiIds
from asrcrf.stages.acoustic import loss_examples, train_hcrf
from asrcrf.stages.kaldi_front_end import read_front_end, write_front_end
from asrcrf.stages.kaldi_models import import_kaldi
from asrcrf.stages.kaldi_tables import ali_to_marks, align_transitions
from asrcrf.stages.language import estimate_lm
from asrcrf.stages.timing import align_phones
from asrcrf.training.best_paths import align
from asrcrf.training.hidden_crf import HiddenCrfObjective, HiddenCrfSchedule
from asrcrf.training.sequence_loss import SequenceLoss
from tests.kaldi import tiny_kaldi


def test_an_exported_import_is_the_same_model(exp, tiny, export):
    folder = export(tiny)
    (transitions, mixtures), (again, mixed) = (
        read_gmm_model(f / "final.mdl") for f in (exp, folder)
    )
    assert again.states == transitions.states
    np.testing.assert_allclose(np.exp(again.log_probability), tiny_kaldi.PROBABILITIES, rtol=1e-5)
    for part, expected in zip(mixed, mixtures, strict=True):
        np.testing.assert_allclose(part, expected, rtol=0, atol=1e-5)
    trees = read_tree(exp / "tree"), read_tree(folder / "tree")
    for phone in range(1, 10):
        np.testing.assert_array_equal(*(tree.pdfs(phone, 9, 1 + (phone == 1)) for tree in trees))
    assert (folder / "phones.txt").read_text().split()[2:-2:2] == tiny_kaldi.PHONES
    assert import_kaldi(KaldiFolder(folder)).front_end == tiny.front_end


def test_own_models_of_every_context_survive_a_round_trip(own, export):
    again = import_kaldi(KaldiFolder(export(own)))
    for name in ("tying", "state_column", "transitions"):
        np.testing.assert_array_equal(getattr(again.hmms, name), getattr(own.hmms, name))
    np.testing.assert_allclose(again.transitions, own.transitions, rtol=0, atol=1e-6)
    frames = np.random.default_rng(0).normal(size=(9, 2))
    np.testing.assert_allclose(again.scorer.scores(frames), own.scorer.scores(frames), atol=1e-4)


def test_a_binary_model_that_is_cut_off_anywhere_is_refused(tiny, export):
    folder = export(tiny)
    for name in ("final.mdl", "tree"):
        whole = (folder / name).read_bytes()
        for size in range(0, len(whole) - 1, 7):
            (folder / name).write_bytes(whole[:size])
            with pytest.raises(InputError, match=name):
                import_kaldi(KaldiFolder(folder))
        (folder / name).write_bytes(whole)


def test_weights_beyond_single_precision_move_all_scores_alike(tiny, export, tmp_path, capsys):
    def raised(occupancies):
        weights = tiny.scorer.weights.copy()
        weights[:, 0] += occupancies
        return replace(tiny, scorer=replace(tiny.scorer, weights=weights))

    model, frames = raised(np.linspace(100, 200, 14)), tiny_kaldi.MEANS
    gaps = model.scorer.scores(frames) - import_kaldi(KaldiFolder(export(model))).scorer.scores(
        frames
    )
    assert gaps.min() > 100
    assert np.ptp(gaps) < 1e-3

    save_model(tmp_path / "wide", raised(np.linspace(0, 200, 14)))
    assert main(["export-kaldi", str(tmp_path / "wide"), str(tmp_path / "refused")]) == 1
    assert "scale-on=states" in capsys.readouterr().err
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    "front_end",
    [
        FrontEnd(
            MfccOptions(sample_frequency=8000, use_energy=False), (Deltas(order=1, window=3),)
        ),
        FrontEnd(
            PlpOptions(sample_frequency=16000), (Normalisation(by="speaker", norm_vars=True),)
        ),
        FrontEnd(
            FbankOptions(sample_frequency=16000, num_mel_bins=3),
            (Splice(left=1, right=0), Transform.of(np.arange(14.0).reshape(2, 7))),
        ),
    ],
)
def test_front_ends_survive_a_round_trip(front_end, tmp_path):
    write_front_end(tmp_path, front_end)
    assert read_front_end(tmp_path, *KaldiFolder(tmp_path).feature_configs()) == front_end


def test_a_speakers_transform_joins_the_final_matrix(tmp_path):
    random = np.random.default_rng(0)
    lda, speaker = (Transform.of(random.normal(size=shape)) for shape in [(5, 40), (5, 6)])
    front_end = FrontEnd(None, (Splice(left=1, right=1), lda, speaker))
    write_front_end(tmp_path, front_end)
    frames = random.normal(size=(9, 13))
    again = read_front_end(tmp_path, None).apply_steps(frames)
    np.testing.assert_allclose(again, front_end.apply_steps(frames), atol=1e-4)


def test_a_front_end_that_kaldi_lacks_is_not_written(tmp_path, caplog):
    write_front_end(tmp_path, FrontEnd(None, (Deltas(), Splice())))
    assert "model-feats" in caplog.text
    assert not [*tmp_path.iterdir()]


def features_of_paths(graph, node, labels):
    """The bigram features of each path from `node` to the end that takes these transitions."""
    if node == len(graph.column) - 1 and not labels:
        yield []
    leaving = graph.arcs[graph.arcs["source"] == node]
    for target, label, feature in leaving[["target", "label", "feature"]].tolist():
        if label < 0 or [label] == labels[:1]:
            for rest in features_of_paths(graph, target, labels[label >= 0 :]):
                yield [feature] * (feature >= 0) + rest


@pytest.mark.parametrize("narrowed", [False, True])
def test_each_path_of_a_transcript_is_among_all_strings_once(tiny, speech, lexicon, narrowed):
    loss = SequenceLoss(tiny.hmms, np.inf)
    examples = loss_examples(tiny, loss, *speech, lexicon)
    if narrowed:
        loss.narrow_to(examples[:5])
    for path in align(tiny, examples[:5]):
        labels, features = (path[name][path[name] >= 0].tolist() for name in ("label", "feature"))
        assert [*features_of_paths(loss.all_strings, 0, labels)] == [features]


def test_the_gradient_with_the_scale_on_states_matches_finite_differences(tiny, speech, lexicon):
    loss, random = SequenceLoss(tiny.hmms, np.inf), np.random.default_rng(0)
    examples = loss_examples(tiny, loss, *speech, lexicon)[:3]
    references = {example.id: np.zeros(len(example.frames), int) for example in examples}
    objective = HiddenCrfObjective(tiny, loss, references, scale=0.3, scale_on="states")
    offsets, direction = random.normal(size=(2, objective.size)) / 10
    _, *sums = objective.measure(objective.model(offsets), examples)
    ahead, behind = (
        objective.measure(objective.model(offsets + step * direction), examples)[0]
        for step in (0.02, -0.02)
    )
    slope = objective.gradient(offsets, *sums) @ direction
    assert slope == pytest.approx((ahead - behind) / 0.04, rel=0.01)


@pytest.mark.parametrize("scale_on", ["gaussians", "states"])
def test_a_hidden_crf_lowers_the_loss_and_goes_back_whole(
    exp, tiny, speech, lexicon, export, scale_on
):
    def trained(epochs):
        schedule = HiddenCrfSchedule(epochs, 0.05, 300, scale_on=scale_on, keep_transitions=True)
        return train_hcrf(tiny, *speech, lexicon, schedule=schedule)

    def loss_of(model):
        scale, bigram = model.acoustic_scale, model.phone_bigram.ravel()
        return sum(
            loss(
                graph, scale * model.scorer.scores(frames), scale * model.transitions, bigram
            ).value
            for _, frames, graph in loss_examples(tiny, loss, *speech, lexicon)
        )

    loss, crf = SequenceLoss(tiny.hmms, np.inf), trained(3)
    assert 0 < loss_of(crf) < 0.9 * loss_of(trained(0))
    assert crf.acoustic_scale == {"gaussians": 1, "states": 0.1}[scale_on]
    again, frames = import_kaldi(KaldiFolder(export(crf))), speech[1]["u00"]
    np.testing.assert_allclose(again.scorer.scores(frames), crf.scorer.scores(frames), atol=1e-3)
    np.testing.assert_allclose(again.transitions, tiny.transitions, rtol=0, atol=1e-5)


def test_transition_ids_give_the_phones_that_were_aligned(tiny, speech, lexicon):
    marks = ali_to_marks(tiny, align_transitions(tiny, *speech, lexicon))
    assert dict(marks) == dict(align_phones(tiny, *speech, lexicon))


def test_each_lattice_arc_carries_the_ids_of_its_word_and_its_score(tiny, speech, lexicon):
    language = Language(lexicon, estimate_lm(speech[0], lexicon, order=2))
    recognizer, ids = make_recognizer(tiny, language, Search(0.3)), KaldiIds(tiny.hmms)
    frames = speech[1]["u00"]
    lattice, scores = make_lattices(recognizer, {"u": frames}, 8.0, ids), tiny.scorer.scores(frames)
    assert len(lattice.arc_word) > 10
    for arc, word in enumerate(lattice.arc_word):
        own = lattice.transitions[lattice.arc_first_transition[arc] :][: lattice.arc_frames[arc]]
        phones = "".join(tiny.hmms.phones[phone] for phone in ids.phones_of(own).unit)
        assert phones == (lattice.words[word] if word else "SIL")
        transitions, start = ids.transition[own], lattice.node_time[lattice.arc_source[arc]]
        pdfs = tiny.hmms.state_column[tiny.hmms.transitions[transitions, 0]]
        score = (
            scores[start + np.arange(len(own)), pdfs].sum() + tiny.transitions[transitions].sum()
        )
        assert -lattice.arc_acoustic[arc] == pytest.approx(score, abs=1e-2)


def test_a_speaker_adaptive_model_adapts_and_goes_back_whole(exp, lexicon, export):
    (exp / "final.alimdl").write_text(
        (exp / "final.mdl").read_text().replace("1 1\n0.25", "2 2\n0.25")
    )
    model = import_kaldi(KaldiFolder(exp))
    language = Language(lexicon, estimate_lm({"u": ("a",)}, lexicon, order=0))
    frames, _ = tiny_kaldi.speak(["bab", "aab", "ba", "_"] * 50, np.random.default_rng(0), noise=1)
    transforms = make_recognizer(model, language, Search(1.0)).speaker_transforms(
        {"u": frames + 0.5}, {}
    )
    np.testing.assert_allclose(transforms["u"][:, -1], -0.5, rtol=0, atol=0.15)

    again = import_kaldi(KaldiFolder(export(model)))
    rough = model.adapter.first_pass.scorer.scores(frames)
    assert not np.allclose(rough, model.scorer.scores(frames), atol=0.1)
    np.testing.assert_allclose(again.adapter.first_pass.scorer.scores(frames), rough, atol=1e-3)
