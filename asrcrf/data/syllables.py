"""Cut pronunciations into syllables."""

from collections.abc import Collection, Iterable
from itertools import pairwise

Phones = tuple[str, ...]


def syllabify(words: Iterable[Phones], vowels: Collection[str]) -> dict[Phones, list[Phones]]:
    """Each vowel takes the longest run of consonants before it with which some word begins."""
    nuclei = {word: [at for at, phone in enumerate(word) if phone in vowels] for word in words}
    onsets = {(), *(word[: places[0]] for word, places in nuclei.items() if places)}
    syllables = {}
    for word, places in nuclei.items():
        cuts = [
            next(cut for cut in range(before + 1, vowel + 1) if word[cut:vowel] in onsets)
            for before, vowel in pairwise(places)
        ]
        syllables[word] = [word[start:end] for start, end in pairwise([0, *cuts, len(word)])]
    return syllables
