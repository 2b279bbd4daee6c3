"""An n-gram model as a deterministic automaton that backs off only where no arc matches."""

from collections.abc import Sequence
from operator import index
from typing import NamedTuple

import numpy as np

from asrcrf.compiled import kernel, subroutine
from asrcrf.data.lattice import LatticeGraph
from asrcrf.data.ngram import SENTENCE_END, SENTENCE_START, NgramModel, Ngrams
from asrcrf.errors import InputError

ROOT = 0
NO_WORD = -2  # To `expand_graph`, an arc that leaves the history as it is.


class BackoffAutomaton(NamedTuple):
    """States are histories, shortest first; `ROOT` is the empty one. Weights are natural logs.

    The arcs of state `s` are `first_arc[s]:first_arc[s + 1]`, sorted by word. The root has an arc
    for every word but the sentence marks, which label no arc. Indices are int32, weights float64.
    """

    start: int
    first_arc: np.ndarray  # (states + 1,)
    arc_word: np.ndarray  # (arcs,) index into the model's words
    arc_target: np.ndarray  # (arcs,)
    arc_weight: np.ndarray  # (arcs,)
    backoff_target: np.ndarray  # (states,) always an earlier state; -1 at the root
    backoff_weight: np.ndarray  # (states,)
    final_weight: np.ndarray  # (states,) log P(</s> | state), back-off included


def step(automaton: BackoffAutomaton, state: int, word: int) -> tuple[int, float]:
    """Return the next state and log P(word | state): the root and -inf for a word with no arc."""
    if not 0 <= index(state) < len(automaton.final_weight):
        raise InputError(f"the states run from 0 to {len(automaton.final_weight) - 1}, not {state}")
    return _step(automaton, index(state), index(word))


@subroutine
def _step(automaton: BackoffAutomaton, state: int, word: int) -> tuple[int, float]:
    arc, weight = find_arc(automaton, state, word)
    return (automaton.arc_target[arc] if arc >= 0 else ROOT), weight


@subroutine
def find_arc(automaton: BackoffAutomaton, state: int, word: int) -> tuple[int, float]:
    """Return the arc that takes `word` after any backing off, or -1, and log P(word | state)."""
    weight = 0.0
    while state >= 0:
        arc, end = automaton.first_arc[state], automaton.first_arc[state + 1]
        remaining = end - arc
        while remaining > 1:  # A binary search with no branch to mispredict.
            half = remaining >> 1
            arc += half * (automaton.arc_word[arc + half] <= word)
            remaining -= half
        if arc < end and automaton.arc_word[arc] == word:
            return arc, weight + automaton.arc_weight[arc]
        weight += automaton.backoff_weight[state]
        state = automaton.backoff_target[state]
    return -1, -np.inf


@kernel
def score_words(automaton: BackoffAutomaton, words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the log probability of each word and each sentence end, in order of occurrence.

    `words` holds sentences of the given `lengths`, one after another, without sentence marks.
    """
    scores = np.empty(len(words) + len(lengths))
    position = 0
    for sentence in range(len(lengths)):
        state = automaton.start
        for _ in range(lengths[sentence]):
            state, scores[position + sentence] = _step(automaton, state, words[position])
            position += 1
        scores[position + sentence] = automaton.final_weight[state]
    return scores


@kernel
def expand_graph(
    automaton: BackoffAutomaton,
    graph: LatticeGraph,
    words: np.ndarray,
    latest: np.ndarray,
    nodes: np.ndarray,
    arcs: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """Pair lattice nodes with the states that reach them; see `asrcrf.search.lattice.rescoring`.

    Fill the rows of `nodes` (old node, state) and `arcs` (old arc, LM arc, source, target), and
    return how many of each there are, or -1 if `arcs` is too short. `latest` (states,) starts as
    zeros, and holds one more than the last new node of each state. Until its target is reached,
    a new arc waits in a linked list, with the state that it leads to in place of that target.
    """
    waiting = np.full(graph.first_node[-1], -1, np.int32)
    next_waiting = np.empty(len(arcs), np.int32)
    node_count = arc_count = first_out = 0
    for lattice in range(len(graph.first_node) - 1):
        for node in range(graph.first_node[lattice], graph.first_node[lattice + 1]):
            first_copy, arc = node_count, waiting[node]
            if arc < 0:
                nodes[node_count, 0], nodes[node_count, 1] = node, automaton.start
                node_count += 1
            while arc >= 0:
                state = arcs[arc, 3]
                if latest[state] <= first_copy:
                    nodes[node_count, 0], nodes[node_count, 1] = node, state
                    node_count += 1
                    latest[state] = node_count
                arcs[arc, 3], arc = latest[state] - 1, next_waiting[arc]
            end = first_out
            while end < len(words) and graph.source[end] == node:
                end += 1
            if arc_count + (node_count - first_copy) * (end - first_out) > len(arcs):
                return -1, -1
            for copy in range(first_copy, node_count):
                for old in range(first_out, end):
                    state, lm_arc, weight = nodes[copy, 1], -1, 0.0
                    if words[old] != NO_WORD:
                        lm_arc, weight = find_arc(automaton, state, words[old])
                        state = automaton.arc_target[lm_arc] if lm_arc >= 0 else ROOT
                    arcs[arc_count, 0], arcs[arc_count, 1] = old, lm_arc
                    arcs[arc_count, 2], arcs[arc_count, 3] = copy, state
                    weights[arc_count], next_waiting[arc_count] = weight, waiting[graph.target[old]]
                    waiting[graph.target[old]] = arc_count
                    arc_count += 1
            first_out = end
    return node_count, arc_count


def score_sentence(automaton: BackoffAutomaton, words: Sequence[int]) -> float:
    """Return the log probability of a sentence of word indices, its end included."""
    indices = np.array([*map(index, words)], np.int64)
    return float(score_words(automaton, indices, np.array([len(indices)])).sum())


def backoff_automaton(model: NgramModel) -> BackoffAutomaton:
    """Build the automaton. It is exact even where an n-gram's history is not itself listed."""
    size = len(model.words)
    start_mark, end_mark = model.word_index[SENTENCE_START], model.word_index[SENTENCE_END]
    ngrams = [_possible(order, start_mark, end_mark) for order in model.ngrams]
    state_keys, ngram_keys = _number_histories(ngrams, size, end_mark)
    states = len(state_keys) + 1

    arc_keys = _union([ngram_keys, state_keys])
    listed = np.searchsorted(arc_keys, ngram_keys)
    arc_weight, arc_backoff = np.full(len(arc_keys), np.nan), np.zeros(len(arc_keys))
    arc_weight[listed] = np.concatenate([order.log_probability for order in ngrams])
    arc_backoff[listed] = np.concatenate([order.backoff for order in ngrams])
    entering = np.searchsorted(arc_keys, state_keys)
    arc_target = np.full(len(arc_keys), -1, np.int32)
    arc_target[entering] = np.arange(1, states)

    automaton = BackoffAutomaton(
        start=ROOT,
        first_arc=np.searchsorted(arc_keys, np.arange(states + 1) * size).astype(np.int32),
        arc_word=(arc_keys % size).astype(np.int32),
        arc_target=arc_target,
        arc_weight=arc_weight,
        backoff_target=np.full(states, -1, np.int32),
        backoff_weight=np.append(0.0, arc_backoff[entering]),
        final_weight=np.empty(states),
    )
    _link(automaton, end_mark)
    kept = (automaton.arc_word != start_mark) & (automaton.arc_word != end_mark)
    dropped_before = np.searchsorted(np.flatnonzero(~kept), automaton.first_arc)
    return automaton._replace(
        start=int(arc_target[start_mark]),
        first_arc=(automaton.first_arc - dropped_before).astype(np.int32),
        arc_word=automaton.arc_word[kept],
        arc_target=arc_target[kept],
        arc_weight=arc_weight[kept],
    )


def _possible(ngrams: Ngrams, start_mark: int, end_mark: int) -> Ngrams:
    """Leave out n-grams that span two sentences, which some toolkits write."""
    spanning = np.zeros(len(ngrams.words), bool)
    for earlier, later in zip(ngrams.words.T[:-1], ngrams.words.T[1:], strict=True):
        spanning |= (earlier == end_mark) | (later == start_mark)
    return Ngrams(*(column[~spanning] for column in ngrams)) if spanning.any() else ngrams


def _number_histories(
    ngrams: list[Ngrams], size: int, end_mark: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of states 1, 2, ... and of all n-grams, each in increasing order.

    The key of a word sequence is `state of all but its last word * size + last word`. A sequence
    is a state if it begins a longer n-gram or has a back-off weight.
    """
    keys = [order.words[:, 0].astype(np.int64) for order in ngrams]
    state_keys: list[np.ndarray] = []
    first_state = 1
    for length, order in enumerate(ngrams, 1):
        weighted = (order.backoff != 0) & (order.words[:, -1] != end_mark)
        histories = _union([keys[length - 1][weighted], *keys[length:]])
        for longer in range(length, len(ngrams)):
            state = first_state + np.searchsorted(histories, keys[longer])
            keys[longer] = state * size + ngrams[longer].words[:, length]
        state_keys.append(histories)
        first_state += len(histories)
    return np.concatenate(state_keys), np.concatenate(keys)


def _union(sorted_arrays: list[np.ndarray]) -> np.ndarray:
    merged = np.sort(np.concatenate(sorted_arrays), kind="stable")  # Merges runs in linear time.
    is_first = np.ones(len(merged), bool)
    is_first[1:] = merged[1:] != merged[:-1]
    return merged[is_first]


@kernel
def _link(automaton: BackoffAutomaton, end_mark: int) -> None:
    """Fill in back-off targets, final weights, arc targets of -1 and arc weights of NaN.

    As with Aho-Corasick failure links, each comes from taking the same word in the back-off
    state, which is shorter and so already complete.
    """
    for state in range(len(automaton.final_weight)):
        shorter = automaton.backoff_target[state]
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            target, weight = _step(automaton, shorter, automaton.arc_word[arc])
            if automaton.arc_target[arc] < 0:
                automaton.arc_target[arc] = target
            else:
                automaton.backoff_target[automaton.arc_target[arc]] = target
            if np.isnan(automaton.arc_weight[arc]):
                automaton.arc_weight[arc] = automaton.backoff_weight[state] + weight
        automaton.final_weight[state] = _step(automaton, state, end_mark)[1]
