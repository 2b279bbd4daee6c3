"""Imported models against Kaldi's stored answers, and a tiny one against plain arithmetic."""

import struct
from dataclasses import replace

import kaldifst
import numpy as np
import pytest

from asrcrf.data.archives import read_entries
from asrcrf.data.fst import read_fst
from asrcrf.data.kaldi_folder import KaldiFolder, read_silence_probability
from asrcrf.data.kaldi_tree import MAX_DEPTH
from asrcrf.data.lattice_words import read_symbols
from asrcrf.data.lexicon import read_lexicon
from asrcrf.data.matrices import read_integers, read_matrix
from asrcrf.data.tables import read_table
from asrcrf.errors import InputError
from asrcrf.features.options import PlpOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice
from asrcrf.recognition.lattices import path_and_lattice
from asrcrf.recognition.recognizer import Language, Search, make_recognizer, phone_recognizer
from asrcrf.recognition.saved import load_model, save_model
from asrcrf.search.beam import best_path
from asrcrf.search.graph import expand
from asrcrf.search.lattice.best import best_paths, best_words
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.search.transition_ids import KaldiIds
from asrcrf.stages.kaldi_models import import_kaldi, import_kaldi_graph
from asrcrf.stages.language import estimate_lm
from tests.kaldi import tiny_kaldi


def forced(model, lexicon, words, frames):
    pronouncer = Pronouncer(lexicon, model.hmms.phones, model.silence)
    graph = expand(pronouncer.transcript(words), model.hmms)
    weights = graph.weigh(0.1 * model.transitions)
    return graph, best_path(graph, weights, model.scorer.scores(frames), 0.1)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def fixtures(shared):
    return shared("kaldi/fixtures")


@pytest.fixture(scope="module")
def mono(fixtures):
    return import_kaldi(KaldiFolder(fixtures / "model"))


@pytest.fixture(scope="module")
def frames(fixtures):
    return dict(read_entries(f"ark:{fixtures}/model/feats.ark", read_matrix))


@pytest.mark.parametrize("form", ["", ".txt"])
def test_log_likelihoods_are_kaldis(fixtures, frames, tmp_path, form):
    for name in ("final.mdl", "tree"):
        (tmp_path / name).symlink_to(fixtures / "model" / (name + form))
    model = import_kaldi(KaldiFolder(tmp_path), lang=fixtures / "model")
    ((key, expected),) = read_entries(f"ark:{fixtures}/model/loglikes.txt", read_matrix)
    # Both sides sum 79 terms in single precision.
    np.testing.assert_allclose(model.scorer.scores(frames[key]), expected, rtol=0, atol=1e-3)
    assert (model.silence, model.silence_probability, len(model.hmms.phones)) == ("SIL", 0.5, 34)


def test_alignments_are_kaldis(fixtures, mono, frames):
    lexicon, text = (
        read_lexicon(fixtures / "model/lexicon.txt"),
        read_table(fixtures / "model/text"),
    )
    for key, expected in read_entries(f"ark:{fixtures}/ali/ali.ark", read_integers):
        _, path = forced(mono, lexicon, text[key], frames[key])
        assert KaldiIds(mono.hmms).of_frames(path.arcs["label"]).tolist() == expected.tolist()


def test_kaldis_alignments_give_its_phone_times(fixtures, mono):
    names, lengths = (
        read_symbols(fixtures / "model/phones.txt"),
        fixtures / "ali/phones-lengths.txt",
    )
    for key, alignment in read_entries(f"ark:{fixtures}/ali/ali.ark", read_integers):
        spans, fields = KaldiIds(mono.hmms).phones_of(alignment), read_table(lengths)[key]
        assert [mono.hmms.phones[phone] for phone in spans.unit] == [
            names[int(phone)].partition("_")[0] for phone in fields[::3]
        ]
        assert (spans.end - spans.start).tolist() == [*map(int, fields[1::3])]


def test_best_paths_through_kaldis_graph_have_its_words_ids_costs_and_times(fixtures, mono, frames):
    recognizer = import_kaldi_graph(mono, KaldiFolder(fixtures / "model"), beam=20)
    words = read_table(fixtures / "lat/best-words.txt")
    graph_costs = read_table(fixtures / "lat/nbest-graph-cost.txt")
    acoustic_costs = read_table(fixtures / "lat/nbest-acoustic-cost.txt")
    ctm = [line.split() for line in (fixtures / "lat/best.ctm").read_text().splitlines()]
    for key, alignment in read_entries(f"ark:{fixtures}/lat/best-ali.txt", read_integers):
        path = recognizer.best_path(mono.scorer.scores(frames[key]))
        assert KaldiIds(mono.hmms).of_frames(path.arcs["label"]).tolist() == alignment.tolist()
        names = tuple(recognizer.words[int(word) - 1] for word in words[key])
        assert recognizer.words_along(path) == names
        cost = float(graph_costs[f"{key}-1"][0]) + 0.1 * float(acoustic_costs[f"{key}-1"][0])
        assert -path.score == pytest.approx(cost, abs=0.02)
        times = [(word.start, word.duration) for word in recognizer.timed_words(frames[key])]
        expected = [[float(row[2]), float(row[3])] for row in ctm if row[0] == key]
        np.testing.assert_allclose(times, expected, atol=1e-6)


def test_a_tiny_model_scores_frames_as_its_mixtures_do(tiny):
    frames = np.random.default_rng(0).normal(size=(20, 2)) * 3
    np.testing.assert_allclose(
        tiny.scorer.scores(frames), tiny_kaldi.log_likelihoods(frames), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("spoken", ["a", "_ bab a", "aab _ ba ba _", "a a bab"])
def test_pdfs_follow_the_positions_of_a_phone_and_of_its_neighbours(
    tiny, lexicon, spoken, tmp_path
):
    save_model(tmp_path / "saved", tiny)
    model, words = load_model(tmp_path / "saved"), tuple(spoken.replace("_", "").split())
    frames, pdfs = tiny_kaldi.speak(spoken.split(), np.random.default_rng(0), noise=0)
    sharp = replace(model, scorer=replace(model.scorer, weights=10 * model.scorer.weights))
    graph, path = forced(sharp, lexicon, words, frames)
    assert graph.columns_along(path.arcs).tolist() == pdfs.tolist()
    assert "".join(phone.label for phone in model.timed_phones(graph, path.arcs)) == (
        spoken.replace(" ", "").replace("_", "SIL")
    )


def test_an_imported_model_recognises_words_and_phones(tiny, lexicon):
    frames, _ = tiny_kaldi.speak(["_", "bab", "_", "ba", "_"], np.random.default_rng(0))
    language = Language(lexicon, estimate_lm({"u": ("a",)}, lexicon, order=0))
    assert make_recognizer(tiny, language, Search(1.0)).recognize(frames) == ("bab", "ba")
    phones = replace(phone_recognizer(tiny), search=Search(1.0)).recognize(frames)
    assert " ".join(phones) == "SIL b a b SIL b a SIL"


def test_only_the_choice_of_staying_or_leaving_is_scaled(tiny):
    ids = KaldiIds(tiny.hmms)
    stay, go_on, skip = 0.1 * tiny.transitions[ids.transition[1:4]]
    assert stay == pytest.approx(0.1 * np.log(0.5))
    assert [go_on, skip] == pytest.approx(0.1 * np.log(0.5) + np.log([0.8, 0.2]))


def test_alignments_are_read_with_self_loops_on_either_side(tiny):
    ids = KaldiIds(tiny.hmms)
    for alignment in ([2, 1, 1, 5, 4, 19, 18, 19], [1, 1, 2, 4, 5, 18, 19, 19]):
        assert np.column_stack(ids.phones_of(np.array(alignment))).tolist() == [
            [0, 0, 5],
            [1, 5, 7],
            [1, 7, 8],
        ]
    for wrong in ([], [0], [99], [2, 1], [1, 1], [19, 4], [2, 19]):
        with pytest.raises(InputError):
            ids.phones_of(np.array(wrong, int))


def test_the_front_end_is_found_around_the_folder(exp, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/plp.conf").write_bytes(
        b"\xef\xbb\xbf--num_ceps=2  # few\r\n\r\n--sample-frequency=8000\r\n--allow_downsample\r\n"
    )
    (exp / "cmvn_opts").write_text("--norm-means=true --norm-vars=true\n")
    front_end = import_kaldi(KaldiFolder(exp)).front_end
    assert front_end.extraction == PlpOptions(num_ceps=2, sample_frequency=8000)
    assert front_end.steps == (Normalisation(by="speaker", norm_vars=True),)

    (exp / "delta_opts").unlink()
    with pytest.raises(InputError, match="2 plp features do not lead to the model's 2 dim"):
        import_kaldi(KaldiFolder(exp))
    (tmp_path / "conf/mfcc.conf").write_text("--num-cepz=1\n")
    with pytest.raises(InputError, match="say which with feature-config"):
        import_kaldi(KaldiFolder(exp))
    with pytest.raises(InputError, match=r"mfcc.conf, line 1: unknown option 'num-cepz'"):
        import_kaldi(KaldiFolder(exp), feature_config=tmp_path / "conf/mfcc.conf")


def test_kaldis_defaults_hold_where_there_is_no_file(exp):
    (exp / "delta_opts").unlink()
    assert import_kaldi(KaldiFolder(exp)).front_end.steps == (Normalisation(by="speaker"), Deltas())


@pytest.mark.parametrize("offset", [False, True])
def test_a_final_mat_follows_splicing(exp, offset):
    matrix = np.arange(2.0 * (3 + offset)).reshape(2, -1)
    (exp / "final.mat").write_text(f" [\n{str(matrix).translate({91: '', 93: ''})} ]\n")
    (exp / "splice_opts").write_text("--left-context=2 --right-context=0\n")
    (exp / "mfcc.conf").write_text("--num-ceps=1\n")
    _, splice, transform = import_kaldi(KaldiFolder(exp)).front_end.steps
    assert splice == Splice(left=2, right=0)
    assert transform.apply(np.ones((1, 3))).tolist() == [matrix.sum(axis=1).tolist()]


def test_training_statistics_become_the_prior_of_a_lone_file(exp, tmp_path):
    (tmp_path / "stats").write_text("[\n10 20 10\n20 50 0 ]\n")
    (tmp_path / "cmvn.scp").write_text(f"one {tmp_path}/stats\ntwo {tmp_path}/stats\n")
    (step,) = import_kaldi(KaldiFolder(exp), cmvn=tmp_path / "cmvn.scp").front_end.steps
    assert (step.prior_mean, step.prior_variance) == ((1, 2), (1, 1))


def test_optional_silence_comes_from_the_lang_folder(exp, tmp_path):
    lang = tmp_path / "data/lang"
    (lang / "phones").mkdir(parents=True)
    (lang / "phones/optional_silence.txt").write_text("b\n")
    fst = f"0 1 0 0 {-np.log(0.75)}\n0 2 0 0 {-np.log(0.25)}\n2 1 1 0\n1\n"
    kaldifst.compile(fst).write(str(lang / "L.fst"))
    model = import_kaldi(KaldiFolder(exp))
    assert (model.silence, model.silence_probability) == ("b", 0.25)
    kaldifst.compile("0 0 2 1\n0\n").write(str(lang / "L.fst"))
    assert read_silence_probability(lang / "L.fst") == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("final.mdl", "<DIMENSION>", "<Nnet3>", "is an nnet3 network"),
        ("final.mdl", "<DIMENSION>", "<Nnet>", "is an nnet2 network"),
        ("final.mdl", tiny_kaldi.gaussians(), "", "nnet1"),
        ("final.mdl", "<DIMENSION>", "<SGMM>", "SGMM"),
        ("final.mdl", "<DiagGMM>", "<FullGMM>", "full-covariance"),
        ("final.mdl", "<PdfClass> 0", "<ForwardPdfClass> 0 <SelfLoopPdfClass> 1", "chain model"),
        ("tree", "3 1", "5 2", "context of 5 phones"),
        ("final.mdl", "<NUMPDFS> 7", "<NUMPDFS> 2000000000", "claims a size"),
        ("final.mdl", "<NUMPDFS> 7", "<NUMPDFS> 16000000", "cut off"),
        ("final.mdl", "<DIMENSION> 2", "<DIMENSION> 3", "width 3"),
        ("final.mdl", "0.25 0.25 ]", "0.25 -1 ]", "variance"),
        ("final.mdl", "0.25 0.25 ]", "0.25 nan ]", "variance"),
        ("final.mdl", "<Transition> 1 0.75", "<Transition> 0 0.75", "topology of SIL"),
        ("final.mdl", "<PdfClass> 1", "<PdfClass> 9999999", "topology of SIL"),
        ("tree", "CE 6", "CE 5", "not the model's"),
        ("tree", "CE 6", "NULL", "lacks a pdf of b_E"),
        ("tree", "SE 2", "SE 3", "place 3"),
        ("tree", "TE -1 2", "TE -1 2000000000", "claims a size"),
        ("tree", "ToPdf", "ToPdf" + " SE 0 [ 1 ] {" * 9 * MAX_DEPTH, "nested"),
        ("phones.txt", "#0", "c", "has 9 phones"),
    ],
    ids=lambda value: value[:20],
)
def test_other_kinds_and_damaged_files_are_refused_by_name(exp, name, old, new, complaint):
    edit(exp / name, old, new)
    with pytest.raises(InputError, match=complaint) as error:
        import_kaldi(KaldiFolder(exp))
    assert str(exp / name) in str(error.value)


# Silence, then perhaps the word `a`, again and again. The word is written before its phone.
HCLG = "0 1 3 0 0.5\n1 1 1 0 0.25\n1 2 0 1 1\n2 3 21 0 2\n3 3 20 0 0.125\n3 0 0 0\n1 4\n3 8\n"


@pytest.fixture
def graph(tmp_path):
    kaldifst.compile(HCLG, keep_state_numbering=True).write(str(tmp_path / "HCLG.fst"))
    (tmp_path / "words.txt").write_text("<eps> 0\na 1\n")
    return KaldiFolder(tmp_path)


@pytest.mark.parametrize("layout", [kaldifst.StdVectorFst, kaldifst.StdConstFst])
def test_a_path_costs_what_the_graph_says(tiny, graph, layout):
    layout(kaldifst.compile(HCLG)).write(str(graph.path / "HCLG.fst"))
    recognizer = import_kaldi_graph(tiny, graph, acoustic_scale=2.0, word_ins_penalty=0.5)
    pdfs = [0, 0, 0, 3, 3]
    frames = tiny_kaldi.MEANS[pdfs]
    acoustic = tiny_kaldi.log_likelihoods(frames)[range(5), pdfs].sum()
    cost = 0.5 + 2 * 0.25 + 1 + 2 + 0.125 + 8 + 0.5
    path = recognizer.best_path(tiny.scorer.scores(frames))
    assert path.score == pytest.approx(2 * acoustic - cost, abs=1e-4)
    assert [token[:3] for token in recognizer.timed_words(frames)] == [(0.03, 0.02, "a")]
    assert [token.label for token in recognizer.timed_phones(frames)] == ["SIL", "a"]


@pytest.mark.parametrize("pdfs", [[0, 0, 0, 3, 3], [0, 3, 0, 0, 3, 3, 0], [0, 0]])
def test_a_lattice_from_kaldis_graph_holds_the_best_path(tiny, graph, pdfs):
    recognizer = import_kaldi_graph(tiny, graph, acoustic_scale=2.0, word_ins_penalty=0.5)
    path, lattice = path_and_lattice(recognizer, tiny.scorer.scores(tiny_kaldi.MEANS[pdfs]), 50.0)
    assert not lattice.word_aligned
    assert best_words(lattice) == {"": recognizer.words_along(path)}
    best = best_paths(lattice)
    assert lattice.arc_frames[best.arcs].sum() == len(pdfs)
    assert best.score[0] == pytest.approx(path.score, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0 1 99 0\n1\n", "transition id 99"),
        ("0 1 3 7\n1\n", "lacks its word 7"),
        ("0 1 3 0\n1 1 20 0\n1\n", "self-loops"),
        ("0 1 0 0\n1 0 0 0\n1\n", "cycle"),
    ],
)
def test_the_graph_of_another_model_is_refused(tiny, graph, text, complaint):
    kaldifst.compile(text).write(str(graph.path / "HCLG.fst"))
    with pytest.raises(InputError, match=f"HCLG.fst: .*{complaint}"):
        import_kaldi_graph(tiny, graph)


@pytest.mark.parametrize("layout", [kaldifst.StdVectorFst, kaldifst.StdConstFst])
def test_a_graph_that_is_cut_off_or_claims_too_much_is_refused(tmp_path, layout):
    path = tmp_path / "HCLG.fst"
    layout(kaldifst.compile(HCLG)).write(str(path))
    whole, states = path.read_bytes(), struct.pack("<qq", 0, 4)
    damaged = [whole[:size] for size in range(len(whole))]
    damaged += [whole.replace(states, struct.pack("<qq", 0, n)) for n in (-1, 1 << 30, 1 << 60)]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"HCLG\.fst"):
            read_fst(path)
