"""Each operation against enumeration on small random lattices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf.data.lattice_assembly import LatticeArrays, concatenate, lattices_from
from asrcrf.data.ngram import LOG_10
from asrcrf.errors import InputError
from asrcrf.metrics.edits import count_errors
from asrcrf.search.backoff import score_sentence
from asrcrf.search.lattice.best import best_paths, best_words, path_words
from asrcrf.search.lattice.mbr import consensus
from asrcrf.search.lattice.nbest import nbest_list, nbest_paths
from asrcrf.search.lattice.oracle import grid_errors, oracle_paths
from asrcrf.search.lattice.paths import forward_backward, viterbi
from asrcrf.search.lattice.pruning import prune
from asrcrf.search.lattice.rescoring import LatticeLm, rescore
from asrcrf.search.lattice.scales import Scales
from asrcrf.training.ngram import estimate_ngram

SCALES = Scales(acoustic_scale=0.4, lm_scale=1.5, word_ins_penalty=0.3)


@pytest.fixture(scope="module")
def scored(every_path):
    """A lattice's paths as (score, words, arcs), best first."""

    def paths(lattices, place):
        found = []
        for arcs, node in every_path(lattices, place):
            words = tuple(lattices.words[word] for word in lattices.arc_word[arcs] if word)
            graph = lattices.arc_graph[arcs].sum(dtype=float) + lattices.final_graph[node]
            acoustic = lattices.arc_acoustic[arcs].sum(dtype=float) + lattices.final_acoustic[node]
            found.append((-(1.5 * graph + 0.4 * acoustic + 0.3 * len(words)), words, arcs))
        return sorted(found, reverse=True)

    return paths


@pytest.fixture(scope="module")
def references(lattices):
    rng = np.random.default_rng(1)
    return {key: tuple(rng.choice(list("abcz"), rng.integers(0, 5))) for key in lattices.ids}


def test_sorting_keeps_every_path_of_the_shuffled_arrays(drafts, lattices, every_path):
    def count(arrays, node):
        onward = sum(count(arrays, target) for target in arrays.target[arrays.source == node])
        return onward + (arrays.final_graph[node] < np.inf)

    counts = [len(list(every_path(lattices, place))) for place in range(len(lattices))]
    assert counts == [count(arrays, arrays.start) for arrays in drafts.values()]
    assert 0 < len(lattices.empty_ids) == counts.count(0) < 60 and max(counts) > 10


def test_selecting_and_joining_restore_the_set(lattices, assert_same_paths):
    pieces = [lattices.select(range(50)), lattices.select([]), lattices.select(range(50, 120))]
    assert_same_paths(concatenate(pieces), lattices)


def test_the_record_refuses_what_would_mislead_a_kernel(lattices):
    for change, problem in [
        ({"arc_target": lattices.arc_source}, "not sorted"),
        ({"arc_word": lattices.arc_word + 5}, "outside the table"),
        ({"arc_graph": lattices.arc_graph * np.nan}, "not finite"),
        ({"transitions": lattices.transitions[:3]}, "too few transition ids"),
        ({"node_time": lattices.node_time[1:]}, "should hold"),
        ({"frame_shift": 0}, "frame shift"),
    ]:
        with pytest.raises(InputError, match=problem):
            replace(lattices, **change)


@pytest.mark.parametrize("spread", [1, 3000])
def test_posteriors_and_best_paths_under_any_scores(lattices, every_path, spread):
    rng = np.random.default_rng(2)
    arc_scores = spread * rng.normal(size=len(lattices.arc_word))
    arc_scores[rng.random(len(arc_scores)) < 0.2] = -np.inf
    final_scores = np.where(lattices.is_final, rng.normal(size=len(lattices.node_time)), -np.inf)
    found = forward_backward(lattices.graph, arc_scores, final_scores)
    best = viterbi(lattices.graph, arc_scores, final_scores)
    arc_mass, final_mass = np.zeros(len(arc_scores)), np.zeros(len(final_scores))
    for place in range(len(lattices)):
        paths = [
            (arc_scores[a].sum() + final_scores[n], a, n) for a, n in every_path(lattices, place)
        ]
        paths = [path for path in paths if path[0] > -np.inf]
        total = logsumexp([path[0] for path in paths]) if paths else -np.inf
        for score, arcs, node in paths:
            arc_mass[arcs] += np.exp(score - total)
            final_mass[node] += np.exp(score - total)
        score, arcs, node = max(paths, default=(-np.inf, [], -1))
        assert (found.log_total[place], best.score[place]) == pytest.approx((total, score))
        assert best.arcs[best.first[place] : best.first[place + 1]].tolist() == arcs
        assert best.end[place] == node
    np.testing.assert_allclose(found.arc, arc_mass, atol=1e-10)
    np.testing.assert_allclose(found.final, final_mass, atol=1e-10)


def test_scores_that_are_nan_are_refused(lattices):
    arc_scores, final_scores = SCALES.scores(lattices)
    with pytest.raises(InputError, match="NaN"):
        viterbi(lattices.graph, arc_scores * np.nan, final_scores)


def test_nbest_lists_hold_the_best_distinct_strings(lattices, scored):
    wanted = {}
    for place, key in enumerate(lattices.ids):
        strings = list(dict.fromkeys(words for _, words, _ in scored(lattices, place)))
        wanted |= {f"{key}-{rank}": words for rank, words in enumerate(strings[:4] or [()], 1)}
    assert best_words(nbest_list(lattices, 4, SCALES)) == wanted


def test_nbest_is_quick_where_all_paths_tie():
    source, zeros = np.arange(400) // 2, np.zeros(400, int)
    finals = np.append(np.full(200, np.inf), 0)
    arrays = LatticeArrays(source, source + 1, np.arange(400) % 2 + 1, *[zeros] * 3, finals, finals)
    ties = lattices_from({"u": arrays}, "-ab", frame_shift=0.01, word_aligned=None)
    assert len(set(path_words(ties, nbest_paths(ties, 20)[0]))) == 20


def test_the_oracle_is_the_best_path_of_those_with_fewest_errors(lattices, references, scored):
    paths, errors = oracle_paths(lattices, references, SCALES)
    for place, (said, heard) in enumerate(
        zip(references.values(), path_words(lattices, paths), strict=True)
    ):
        ranked = [(count_errors(said, w), -score, w) for score, w, _ in scored(lattices, place)]
        fewest, _, words = min(ranked, default=(len(said), 0, ()))
        assert (errors[place], heard) == (fewest, words)


def test_a_grid_counts_the_errors_of_each_best_path(lattices, references):
    grid = [Scales(inv_acoustic_scale=w, word_ins_penalty=p) for w in (0.2, 9) for p in (-2, 2)]
    wanted = [
        [count_errors(references[key], words) for key, words in best_words(lattices, one).items()]
        for one in grid
    ]
    assert grid_errors(lattices, references, grid).tolist() == wanted


@pytest.mark.parametrize("beam", [0, 1.5])
def test_pruning_keeps_the_arcs_of_paths_within_the_beam(lattices, scored, beam):
    pruned, kept = prune(lattices, beam, SCALES), set()
    for place in range(len(lattices)):
        paths = scored(lattices, place)
        kept.update(arc for score, _, arcs in paths if score >= paths[0][0] - beam for arc in arcs)
    assert pruned.arc_graph.tolist() == lattices.arc_graph[sorted(kept)].tolist()
    np.testing.assert_allclose(best_paths(pruned, SCALES).score, best_paths(lattices, SCALES).score)


def test_the_risk_bounds_the_expected_errors_and_decoding_lowers_it(lattices, scored):
    gains = []
    pairs = zip(consensus(lattices, SCALES), consensus(lattices, SCALES, False), strict=True)
    for place, (decoded, plain) in enumerate(pairs):
        paths, words = scored(lattices, place), [token.label for token in decoded.tokens]
        total = logsumexp([path[0] for path in paths]) if paths else 0
        expected = sum(np.exp(score - total) * count_errors(words, w) for score, w, _ in paths)
        assert expected - 1e-9 <= decoded.risk <= plain.risk + 1e-4
        assert tuple(token.label for token in plain.tokens) == (paths[0][1] if paths else ())
        np.testing.assert_allclose(decoded.slot_posteriors.sum(axis=1), 1)
        gains.append(plain.risk - decoded.risk)
    assert max(gains) > 0.05


def _lm(seed, order, vocabulary="abcd"):
    rng = np.random.default_rng(seed)
    sentences = [rng.choice(list(vocabulary), rng.integers(1, 6)).tolist() for _ in range(12)]
    return LatticeLm(estimate_ngram(sentences, order, vocabulary))


def test_rescoring_changes_each_path_by_its_two_sentence_scores(lattices, scored):
    def log_probability(lm, words):
        return score_sentence(lm.automaton, [lm.model.word_index[word] for word in words])

    old, new = _lm(0, 2), _lm(1, 4)
    rescored = rescore(lattices, [(old, -1), (new, 1)])
    for place in range(len(lattices)):
        wanted = sorted(
            (words, score + 1.5 * (log_probability(new, words) - log_probability(old, words)))
            for score, words, _ in scored(lattices, place)
        )
        found = sorted((words, score) for score, words, _ in scored(rescored, place))
        assert found == [(words, pytest.approx(score, abs=1e-4)) for words, score in wanted]


def test_rescoring_with_the_same_lm_changes_no_path(lattices, assert_same_paths):
    lm = _lm(0, 3)
    assert_same_paths(rescore(lattices, [(lm, -1), (lm, 1)]), lattices)


def test_an_expansion_names_its_origins_and_penalises_unknown_words(lattices):
    lm = _lm(0, 3, "abc")
    found = lm.expand(lattices)
    expanded, known = found.lattices, found.lm_arc >= 0
    assert (found.node_origin[expanded.arc_target] == lattices.arc_target[found.arc_origin]).all()
    states = found.node_state[expanded.arc_target]
    assert (lm.automaton.arc_target[found.lm_arc[known]] == states[known]).all()
    assert len(set(zip(found.node_origin, found.node_state, strict=True))) == len(found.node_state)
    assert set(found.lm_score[expanded.arc_word == 4]) == {-7 * LOG_10}
    assert lm.unknown_words(lattices) == {"d": (lattices.arc_word == 4).sum()}
