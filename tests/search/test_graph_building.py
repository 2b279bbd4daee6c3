import itertools
import math

import numpy as np
import pytest

from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns
from asrcrf.search.backoff import backoff_automaton, score_sentence, step
from asrcrf.search.beam import EXACT, best_path, trellis
from asrcrf.search.context import choose_hmms
from asrcrf.search.graph import expand
from asrcrf.search.paths import phone_spans, word_spans
from asrcrf.search.phone_bigram import estimate_bigram, phone_loop, restrict_loop
from asrcrf.search.pronouncing import Pronouncer
from asrcrf.search.topology import left_to_right, monophones, tied_hmms
from asrcrf.search.word_graph import word_graph
from asrcrf.search.word_lattice import word_arcs
from asrcrf.training.ngram import estimate_ngram
from tests.search.paths_by_enumeration import all_paths, path_score, random_phone_graph, strings

PHONES = "abc_"
# A prefix of another word, two homophones, and variants that can be confused across a boundary.
SPELLINGS = {"A": {"a": 1.0, "ab": 0.5}, "BC": {"bc": 1.0, "c": 0.25}, "EH": {"a": 1.0}}
LEXICON = Lexicon(
    {
        word: tuple(Pronunciation(tuple(phones), share) for phones, share in variants.items())
        for word, variants in SPELLINGS.items()
    }
)
PRONOUNCER = Pronouncer(LEXICON, PHONES, "_", 0.2)
SENTENCES = [["A", "BC"], ["BC", "BC", "EH"], ["A", "BC", "A"], ["EH"]]
LM = estimate_ngram(SENTENCES, 2)
ONE_STATE = monophones(PHONES, [left_to_right(1)] * 4)


def ways_to_say(words):
    """Each choice of variants and pauses, with its log probability."""
    pause = [("", 0.8), ("_", 0.2)]
    slots = [pause, *(slot for word in words for slot in (SPELLINGS[word].items(), pause))]
    for choice in itertools.product(*slots):
        yield "".join(part for part, _ in choice), sum(math.log(share) for _, share in choice)


def spelt(labels):
    return "".join(PHONES[label] for label in labels)


@pytest.mark.parametrize("words", [(), ("A",), ("A", "BC"), ("BC", "EH", "BC")])
def test_a_transcript_has_every_variant_and_pause(words):
    found = strings(PRONOUNCER.transcript(words), 99)
    assert sorted((spelt(labels), round(weight, 9)) for labels, _, weight in found) == sorted(
        (phones, round(weight, 9)) for phones, weight in ways_to_say(words)
    )


def test_the_restricted_loop_has_each_phone_string_once():
    ways = [phones for phones, _ in ways_to_say(["A", "BC"])]
    assert len(set(ways)) < len(ways)
    table = np.random.default_rng(0).normal(size=(5, 5))
    arcs = restrict_loop(4, PRONOUNCER.transcript(["A", "BC"]))
    arcs["weight"] = table.ravel()[arcs["feature"]]
    found = strings(arcs, 99)
    assert sorted(spelt(labels) for labels, _, _ in found) == sorted(set(ways))
    for labels, _, weight in found:
        assert weight == pytest.approx(table[[4, *labels], [*labels, 4]].sum())


def test_the_phone_loop_shares_states_and_its_bigram_is_normalised():
    assert np.count_nonzero(expand(phone_loop(4), ONE_STATE).column != NONE) == 4
    bigram = estimate_bigram(4, [np.array([0, 1, 0, 1]), np.array([2])])
    np.testing.assert_allclose(np.exp(bigram).sum(axis=1), 1)
    assert bigram[0].argmax() == 1


def best_with_free_backing_off(automaton, history, words):
    if words:
        following, score = step(automaton, history, words[0])
        score += best_with_free_backing_off(automaton, following, words[1:])
    else:
        score = automaton.final_weight[history]
    if (shorter := automaton.backoff_target[history]) < 0:
        return score
    backed_off = best_with_free_backing_off(automaton, shorter, words)
    return max(score, automaton.backoff_weight[history] + backed_off)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_decoding_graph_scores_sentences_as_the_lm_and_lexicon_do(order):
    lm = estimate_ngram([*SENTENCES, ["A", "UNSPELT", "EH"]], order)
    automaton, best = backoff_automaton(lm), {}
    for labels, words, weight in strings(word_graph(PRONOUNCER, lm), 4):
        key = spelt(labels), tuple(PRONOUNCER.words[word] for word in words)
        best[key] = max(weight, best.get(key, -math.inf))
    expected = {}
    for words in (each for n in range(5) for each in itertools.product(SPELLINGS, repeat=n)):
        numbers = [lm.word_index[word] for word in words]
        lm_score = best_with_free_backing_off(automaton, automaton.start, numbers)
        assert lm_score >= score_sentence(automaton, numbers) - 1e-9
        for phones, weight in ways_to_say(words):
            if len(phones) <= 4:
                key = phones, words
                expected[key] = max(weight + lm_score, expected.get(key, -math.inf))
    assert best == pytest.approx(expected)


def test_words_that_begin_or_end_alike_share_those_phones():
    spellings = ["abca", "abcb", "abc", "cbca"]
    lexicon = Lexicon({word: (Pronunciation(tuple(word)),) for word in spellings})
    arcs = word_graph(Pronouncer(lexicon, PHONES, None), estimate_ngram([], 1, spellings))
    heard = {(spelt(labels), words) for labels, words, _ in strings(arcs, 4)}
    assert heard == {("", ()), *((word, (place,)) for place, word in enumerate(spellings))}
    assert np.count_nonzero(arcs["label"] != NONE) == len("abc" + "cbc" + "abc")


def test_an_lm_in_another_letter_case_is_matched_and_a_foreign_one_refused():
    lower = estimate_ngram([["a", "bc", "unknown"]], 2)
    assert set(word_graph(PRONOUNCER, lower)["word"]) == {NONE, 0, 1}
    with pytest.raises(InputError, match="share no word"):
        word_graph(PRONOUNCER, estimate_ngram([["x", "y"]], 2))
    with pytest.raises(InputError, match="phones that the model lacks: c"):
        Pronouncer(LEXICON, "ab", None)


def test_of_two_spellings_in_an_lm_the_likelier_stands_for_the_word(caplog):
    lm = estimate_ngram([["bc"], ["bc"], ["bc"], ["Bc", "a", "a"], ["A"]], 2, (), "witten-bell")
    found = strings(word_graph(Pronouncer(LEXICON, PHONES, None), lm), 2)
    best = max(weight for labels, words, weight in found if (spelt(labels), words) == ("bc", (1,)))
    variant = next(each for each in LEXICON.entries["BC"] if each.phones == ("b", "c"))
    expected = score_sentence(backoff_automaton(lm), [lm.word_index["bc"]])
    assert best == pytest.approx(expected + math.log(variant.probability), abs=2e-3)
    assert caplog.messages[-1].startswith("2 words of the LM go unused")
    assert set(caplog.messages[-1].split()[-2:]) == {"Bc", "a"}


@pytest.mark.parametrize("shape", [(4, 3, 4), (1, 3, 4), (4, 3, 1), (1, 3, 1)])
@pytest.mark.parametrize("seed", range(5))
def test_context_relabels_each_path_by_its_neighbours(seed, shape):
    arcs = random_phone_graph(np.random.default_rng(seed))
    # Each phone has up to three HMMs, so contexts are tied.
    tying = np.random.default_rng(seed).integers(3, size=shape) + 3 * np.arange(3)[:, None]
    full = np.broadcast_to(tying, (4, 3, 4))
    expected = [
        (tuple(full[[3, *labels][:-1], labels, [*labels, 3][1:]].tolist()), words, weight)
        if labels
        else (labels, words, weight)
        for labels, words, weight in strings(arcs, 4)
    ]
    found, expected = sorted(strings(choose_hmms(arcs, tying), 4)), sorted(expected)
    assert [path[:2] for path in found] == [path[:2] for path in expected]
    assert [path[2] for path in found] == pytest.approx([path[2] for path in expected])


def test_many_contexts_are_told_apart():
    tying = np.arange(71 * 70 * 71).reshape(71, 70, 71)
    phones, nodes = np.array([69, 31, 32, 64]), np.arange(4)
    arcs = arc_columns(nodes, target=nodes + 1, label=phones)
    [(hmms, _, _)] = strings(choose_hmms(arcs, tying), 4)
    assert list(hmms) == tying[[70, 69, 31, 32], phones, [31, 32, 64, 70]].tolist()


def test_contexts_that_share_an_hmm_share_its_states():
    hmms = tied_hmms(PHONES, [left_to_right(1)] * 4, [np.full((1, 5, 1), p) for p in range(4)])
    assert np.count_nonzero(expand(phone_loop(4), hmms).column != NONE) == 4


def test_triphones_read_the_columns_of_their_context():
    tables = [np.arange(25).reshape(5, 5, 1) + 25 * phone for phone in range(4)]
    hmms = tied_hmms(PHONES, [left_to_right(1)] * 4, tables)
    graph = expand(Pronouncer(LEXICON, PHONES, None).transcript(["EH", "BC"]), hmms)
    a, b, c, edge = 0, 1, 2, 4
    expected = [25 * a + 5 * edge + b, 25 * b + 5 * a + c, 25 * c + 5 * b + edge]
    assert expected in [columns for _, columns in all_paths(graph, 3)]


def test_words_and_phones_get_their_own_frames():
    graph = expand(word_graph(PRONOUNCER, LM), ONE_STATE)
    heard = [PHONES.index(phone) for phone in "__bbcc_a"]
    scores = np.float32(100 * np.eye(4)[heard])
    path = best_path(graph, graph.weigh(np.zeros(len(ONE_STATE.transitions))), scores).arcs
    words, phones = word_spans(graph, path), phone_spans(graph, ONE_STATE, path)
    assert PRONOUNCER.words[words.unit[0]] == "BC"
    assert (words.start.tolist(), words.end.tolist()) == ([2, 7], [6, 8])
    assert (spelt(phones.unit), phones.end.tolist()) == ("_bc_a", [2, 4, 6, 7, 8])
    assert np.count_nonzero(path["marks"] == WORD_BEGIN) == np.count_nonzero(
        path["marks"] == WORD_END
    )


@pytest.mark.parametrize("seed", range(8))
def test_lattice_paths_are_paths_of_the_graph_and_include_the_best(seed):
    random = np.random.default_rng(seed)
    graph = expand(word_graph(PRONOUNCER, LM), ONE_STATE)
    weights = graph.weigh(random.normal(size=len(ONE_STATE.transitions)))
    scores = np.float32(2 * random.normal(size=(4, 4)))
    real = set()
    for path in all_paths(graph, 4):
        taken = graph.arcs[path[0]]
        timed = tuple(map(tuple, np.column_stack(word_spans(graph, taken)).tolist()))
        real.add(
            (round(path_score(path, weights, scores), 5), round(taken["weight"].sum(), 5), timed)
        )

    _, states = trellis(graph, weights, scores, 1.0, EXACT)
    arcs = word_arcs(graph, weights, graph.arcs["weight"].copy(), scores, 1.0, states, 6.0)

    def walk(node, time, score, language, timed):
        if node == 0:
            yield round(score, 5), round(language, 5), timed
        for _, target, word, frames, more, more_language in (
            row for row in zip(*arcs[:-1], strict=True) if row[0] == node
        ):
            said = ((word, time, time + frames),) * int(word != NONE)
            yield from walk(
                target, time + frames, score + more, language + more_language, timed + said
            )

    found = set(walk(arcs.source.max(), 0, 0.0, 0.0, ()))
    assert found <= real
    assert max(found) == max(real)
    assert len({tuple(word for word, _, _ in timed) for _, _, timed in found}) > 2
