"""The graph of all phone strings under a bigram, and its restriction to a transcript.

A bigram over P phones is a (P + 1, P + 1) table of weights, [phone, next phone], where index P is
the edge of the utterance. An arc's feature is its place in the flattened table.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, Arc, arc_columns, arc_table, end_node


def estimate_bigram(phones: int, strings: Iterable[np.ndarray]) -> np.ndarray:
    """Log probabilities by Witten-Bell's method, over unigrams with one extra count each."""
    counts = np.zeros((phones + 1, phones + 1))
    for string in strings:
        np.add.at(counts, (np.append(phones, string), np.append(string, phones)), 1)
    unigram = counts.sum(axis=0) + 1
    novelty = np.maximum(np.count_nonzero(counts, axis=1, keepdims=True), 1)
    smoothed = counts + novelty * unigram / unigram.sum()
    return np.log(smoothed / smoothed.sum(axis=1, keepdims=True))


def phone_loop(phones: int) -> np.ndarray:
    """Every string of phones, each phone also written as a word."""
    edge = phones
    features = np.arange((phones + 1) ** 2)
    previous, phone = np.divmod(features, phones + 1)
    label = np.where(phone == edge, NONE, phone)
    return arc_columns(
        np.where(previous == edge, 0, previous + 1),
        target=phone + 1,
        label=label,
        word=label,
        marks=(phone != edge) * (WORD_BEGIN | WORD_END),
        feature=features,
    )


def restrict_loop(phones: int, transcript: np.ndarray, marked: bool = False) -> np.ndarray:
    """The paths of `phone_loop` that an acyclic phone graph allows, each exactly once.

    Two choices of variants may give the same phones. Counting both could make a transcript more
    likely than all strings together, so a node here is a set of the transcript's nodes. If
    `marked`, the marks are kept, and a phone in another position counts as another phone.
    """
    edge, end = phones, end_node(transcript)
    leaving = defaultdict(list)
    for source, target, label, marks in transcript[["source", "target", "label", "marks"]].tolist():
        leaving[source].append((label, marks * marked, target))

    def closure(nodes: list[int]) -> tuple[int, ...]:
        for node in nodes:
            nodes.extend(target for label, _, target in leaving[node] if label == NONE)
        return tuple(sorted(set(nodes)))

    start, finish = (closure([0]), edge), ((end + 1,), edge)
    steps, pending, seen = [], [start], {start}
    while pending:
        nodes, _ = state = pending.pop()
        onward = defaultdict(list)
        for node in nodes:
            for label, marks, target in leaving[node]:
                if label != NONE:
                    onward[label, marks].append(target)
        for (phone, marks), targets in onward.items():
            steps.append((state, marks, following := (closure(targets), phone)))
            if following not in seen:
                seen.add(following)
                pending.append(following)
        if end in nodes:
            steps.append((state, 0, finish))

    number = {state: place for place, state in enumerate([*sorted(seen), finish])}
    return arc_table(
        Arc(
            number[state],
            number[following],
            label=NONE if following == finish else following[1],
            marks=marks,
            feature=state[1] * (phones + 1) + following[1],
        )
        for state, marks, following in steps
    )
