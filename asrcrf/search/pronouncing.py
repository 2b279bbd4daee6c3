"""From graphs of words to graphs of phones, with variants and optional silence."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from asrcrf.data.lexicon import Lexicon, Pronunciation
from asrcrf.data.ragged import owned_ranges
from asrcrf.errors import InputError
from asrcrf.search.arcs import NONE, WORD_BEGIN, WORD_END, arc_columns, end_node


def phone_lexicon(phones: Iterable[str]) -> Lexicon:
    """For transcripts that are already phones: each phone is a word."""
    return Lexicon({phone: (Pronunciation((phone,)),) for phone in phones})


class Pronouncer:
    """A lexicon as flat arrays of numbers. Words are numbered in the lexicon's order.

    `silence` may come, with `silence_probability`, at the start and after every word.
    """

    def __init__(
        self,
        lexicon: Lexicon,
        phones: Sequence[str],
        silence: str | None,
        silence_probability: float = 0.5,
    ) -> None:
        phone_ids = {phone: number for number, phone in enumerate(phones)}
        if unknown := sorted(set(lexicon.phones) - set(phones)):
            raise InputError(
                f"the lexicon has phones that the model lacks: {' '.join(unknown)}; "
                f"the model's phones are {' '.join(phones)}"
            )
        variants = [variant for entry in lexicon.entries.values() for variant in entry]
        self.lexicon = lexicon
        self.words = tuple(lexicon.entries)
        self.word_ids = {word: number for number, word in enumerate(self.words)}
        self.first_variant = np.cumsum([0, *map(len, lexicon.entries.values())])
        self.variant_weight = np.log([variant.probability for variant in variants])
        self.first_phone = np.cumsum([0, *(len(variant.phones) for variant in variants)])
        self.phones = np.array([phone_ids[p] for variant in variants for p in variant.phones])
        self.silence = phone_ids[silence] if silence and silence_probability > 0 else None
        self.silence_probability = silence_probability

    def transcript(self, words: Sequence[str]) -> np.ndarray:
        """The phone graph of all the ways to say `words`."""
        labels = np.array([*(self.word_ids[word] for word in words), NONE])
        nodes = np.arange(len(labels))
        return self.pronounce(arc_columns(nodes, target=nodes + 1, label=labels))

    def pronounce(self, word_arcs: np.ndarray) -> np.ndarray:
        """Replace each word by its variants. No arc may enter the start node.

        A word node becomes two nodes, before and after its optional silence. The nodes inside a
        word are numbered just below its target, so a transcript stays in the order of time.
        """
        is_epsilon = word_arcs["label"] == NONE
        epsilons, words = word_arcs[is_epsilon], word_arcs[~is_epsilon]
        words = words[np.argsort(words["target"], kind="stable")]
        word, variant = _parts(self.first_variant, words["label"])
        chain, place = _parts(self.first_phone, variant)
        word, variant = word[chain], variant[chain]
        begins = place == self.first_phone[variant]
        ends = place == self.first_phone[variant + 1] - 1
        target = words["target"][word]

        inner_nodes = np.bincount(target[~ends], minlength=end_node(word_arcs) + 1)
        after_silence = np.cumsum(inner_nodes + 2) - 1
        before_silence = after_silence - 1
        targets = np.where(ends, before_silence[target], np.cumsum(~ends) - 1 + 2 * target)
        phones = arc_columns(
            np.where(begins, after_silence[words["source"][word]], np.roll(targets, 1)),
            target=targets,
            label=self.phones[place],
            word=np.where(begins, words["label"][word], NONE),
            marks=begins * WORD_BEGIN + ends * WORD_END,
            feature=np.where(begins, words["feature"][word], NONE),
            weight=np.where(begins, words["weight"][word] + self.variant_weight[variant], 0),
        )
        epsilons["source"] = after_silence[epsilons["source"]]
        epsilons["target"] = after_silence[epsilons["target"]]
        pauses = before_silence[np.union1d(0, target)]
        choices = [
            arc_columns(pauses, target=pauses + 1, label=label, weight=math.log(probability))
            for label, probability in self.pause_choices()
        ]
        return np.concatenate([phones, epsilons, *choices])

    def pause_choices(self) -> list[tuple[int, float]]:
        """What may come between words, a phone or NONE, with its probability."""
        if self.silence is None:
            return [(NONE, 1.0)]
        return [(self.silence, self.silence_probability), (NONE, 1 - self.silence_probability)]


def _parts(first: np.ndarray, wholes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return owned_ranges(first[wholes], first[wholes + 1] - first[wholes])
