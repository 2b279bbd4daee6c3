import math
import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf.search.arcs import NONE, Arc, arc_columns, arc_table
from asrcrf.search.beam import Beam, best_path, forced_path, trellis
from asrcrf.search.forward_backward import forward_backward
from asrcrf.search.graph import Graph, expand
from asrcrf.search.phone_bigram import phone_loop
from asrcrf.search.topology import left_to_right, monophones
from tests.search.paths_by_enumeration import HMMS, all_paths, path_score, random_problem


def chain(phones, hmms):
    nodes = np.arange(len(phones))
    graph = expand(arc_columns(nodes, target=nodes + 1, label=np.array(phones)), hmms)
    return graph, graph.weigh(np.zeros(len(hmms.transitions)))


@pytest.mark.parametrize("beam", [math.inf, 200.0], ids=["logs", "plain"])
@pytest.mark.parametrize("spread", [1.0, 1000.0])
@pytest.mark.parametrize("seed", range(12))
def test_sums_equal_enumeration(seed, spread, beam):
    graph, weights, scores = random_problem(seed, spread)
    paths = all_paths(graph, len(scores))
    totals = np.array([path_score(path, weights, scores) for path in paths])
    columns, arcs = np.zeros(scores.shape), np.zeros(len(weights))
    for (taken, read), share in zip(paths, np.exp(totals - logsumexp(totals)), strict=True):
        columns[np.arange(len(read)), read] += share
        np.add.at(arcs, taken, share)

    found = forward_backward(graph, weights, scores, beam)
    assert found.total == pytest.approx(logsumexp(totals), abs=1e-8)
    np.testing.assert_allclose(found.columns, columns, atol=1e-6)  # They are float32.
    np.testing.assert_allclose(found.arcs, arcs, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_best_path_equals_enumeration(seed):
    graph, weights, scores = random_problem(seed)
    best = max(
        all_paths(graph, len(scores)), key=lambda path: path_score(path, weights, scores / 2)
    )
    found = best_path(graph, weights, scores, scale=0.5)
    assert found.complete
    assert found.score == pytest.approx(path_score(best, weights, scores / 2))
    assert graph.columns_along(found.arcs).tolist() == best[1]


@pytest.mark.parametrize("beam", [math.inf, 20.0])
def test_too_few_frames_give_no_path_and_no_nan(beam):
    hmms = monophones("a", [left_to_right(3)])
    graph, weights = chain([0], hmms)
    scores = np.zeros((2, 3), np.float32)
    found = forward_backward(graph, weights, scores, beam)
    assert (found.total, found.columns.any(), found.arcs.any()) == (-math.inf, False, False)
    assert not best_path(graph, weights, scores, beam=Beam(beam)).complete


def test_an_impossible_frame_gives_no_path_and_no_nan():
    graph, weights, scores = random_problem(3)
    scores[1] = -np.inf
    found = forward_backward(graph, weights, scores, 20.0)
    assert (found.total, found.columns.any()) == (-math.inf, False)
    assert best_path(graph, weights, scores).score == -math.inf


def test_a_beam_that_loses_the_end_is_widened():
    hmms = monophones("ab", [left_to_right(1)] * 2)
    graph, weights = chain([0, 1, 1], hmms)
    scores = np.tile(np.float32([0, -900]), (6, 1))
    assert not best_path(graph, weights, scores, beam=Beam(20)).complete
    assert forced_path(graph, weights, scores, 1.0).score == -1800
    assert forward_backward(graph, weights, scores, 20.0).total == pytest.approx(-1800)


def test_a_long_transcript_does_not_underflow():
    """Equal scores make the total a count of paths, which is a binomial coefficient."""
    phones, frames = 1500, 4000
    graph, weights = chain([0] * phones, monophones("a", [left_to_right(1)]))
    paths = math.lgamma(frames) - math.lgamma(phones) - math.lgamma(frames - phones + 1)
    found = forward_backward(graph, weights, np.full((frames, 1), -80, np.float32), 300.0)
    assert found.total == pytest.approx(paths - 80 * frames, abs=1e-6)
    np.testing.assert_allclose(found.columns, 1, atol=1e-5)


def test_a_long_search_forgets_dead_paths_and_keeps_the_best():
    hmms = monophones(list(map(str, range(40))), [left_to_right(1)] * 40)
    graph = expand(phone_loop(40), hmms)
    weights = graph.weigh(np.zeros(len(hmms.transitions)), np.zeros(41 * 41))
    scores = np.random.default_rng(0).normal(size=(60_000, 40)).astype(np.float32)
    found = best_path(graph, weights, scores)
    np.testing.assert_array_equal(graph.columns_along(found.arcs), scores.argmax(axis=1))


@pytest.mark.parametrize("seed", range(6))
def test_the_beam_keeps_the_states_that_a_plain_search_keeps(seed):
    graph, weights, _ = random_problem(seed)
    scores = np.float32(2 * np.random.default_rng(seed).normal(size=(30, HMMS.columns)))
    _, found = trellis(graph, weights, scores, 1.0, Beam(4.0))
    source, target = graph.arcs["source"], graph.arcs["target"]
    reads = graph.column[target] != NONE
    best = np.where(np.arange(len(graph.column)) == 0, 0.0, -np.inf)
    for t, frame in enumerate(scores):
        floor = best.max() - 4.0
        best[best <= floor] = -np.inf
        for arc in np.flatnonzero(~reads):
            if (onward := best[source[arc]] + weights[arc]) > floor:
                best[target[arc]] = max(best[target[arc]], onward)
        kept = slice(*found.first[t : t + 2])
        alive = dict(zip(found.node[kept], found.score[kept], strict=True))
        assert alive == pytest.approx({node: best[node] for node in np.flatnonzero(best > floor)})
        offers = best[source] + weights + frame[graph.column[target]]
        best = np.full(len(best), -np.inf)
        np.maximum.at(best, target[reads], offers[reads])


def test_few_active_states_follow_the_locally_best_path():
    hmms = monophones("abcd", [left_to_right(1)] * 4)
    arcs = arc_table([Arc(0, 1, 0), Arc(0, 2, 1), Arc(1, 3, 2), Arc(2, 3, 3)])
    graph = expand(arcs, hmms)
    weights = graph.weigh(np.zeros(len(hmms.transitions)))
    scores = np.float32([[1, 0, 0, 0], [0, 0, 0, 5]])
    assert best_path(graph, weights, scores).score == 5
    assert best_path(graph, weights, scores, beam=Beam(max_active=1)).score == 1


def test_a_narrow_beam_widens_to_keep_the_fewest_states_asked_for():
    graph = expand(phone_loop(40), monophones(list(map(str, range(40))), [left_to_right(1)] * 40))
    weights = np.zeros(len(graph.arcs))
    scores = np.tile(-np.arange(40, dtype=np.float32), (2, 1))
    for fewest, most, kept in (0, 99, 3), (2, 99, 3), (10, 99, 10), (50, 99, 40), (10, 5, 5):
        _, found = trellis(graph, weights, scores, 1.0, Beam(2.5, most, fewest))
        columns = graph.column[found.node[found.first[1] : found.first[2]]]
        assert sorted(columns[columns != NONE]) == list(range(kept))


def test_nothing_out_of_bounds_reaches_a_kernel():
    graph, weights, scores = random_problem(2)
    for search in (best_path, forward_backward):
        with pytest.raises(ValueError, match="weights"):
            search(graph, weights[1:], scores)
        with pytest.raises(ValueError, match="lack columns"):
            search(graph, weights, scores[:, :0])
    with pytest.raises(ValueError, match="more weights"):
        graph.weigh(np.zeros(1))
    for field, value in [("target", len(graph.column)), ("source", -1), ("target", 0)]:
        arcs = graph.arcs.copy()
        arcs[field][-1] = value
        with pytest.raises(ValueError, match="out of range or out of order"):
            Graph(arcs, graph.column)
    with pytest.raises(ValueError, match="cycle"):
        expand(arc_table([Arc(0, 1, 0), Arc(1, 2, NONE), Arc(2, 1, NONE), Arc(2, 3, 0)]), HMMS)


def test_a_long_utterance_that_loses_the_end_is_not_summed_in_full():
    hmms = monophones("ab", [left_to_right(1)] * 2)
    graph, weights = chain([0, 1] * 1000, hmms)
    scores = np.tile(np.float32([[0, -30], [-30, 0]]), (1000, 1))
    scores[1001] = 0, -100  # The only complete path falls behind here.
    forward_backward(graph, weights, scores[:4], 50.0)  # Compiling takes memory too.
    tracemalloc.start()
    found = forward_backward(graph, weights, scores, 50.0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.total == pytest.approx(-100)
    np.testing.assert_allclose(found.columns, np.tile(np.eye(2), (1000, 1)), atol=1e-6)
    assert peak < 8 * len(scores) * len(graph.column) / 2
