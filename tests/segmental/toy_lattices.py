"""Made-up lattices, whose acoustic costs often mislead, with a phone stream that seldom does."""

import numpy as np

from asrcrf.data.ctm import Token, write_ctm
from asrcrf.data.lattice_assembly import EMPTY_LATTICE, LatticeArrays, lattices_from
from asrcrf.data.lexicon import Lexicon, Pronunciation, write_lexicon
from asrcrf.data.slf import slf_lines
from asrcrf.data.tables import write_lines, write_table
from asrcrf.metrics.score import score
from asrcrf.models.segmental.evidence import Evidence


def lexicon_of(**spellings):
    """Variants are parted by bars."""
    return Lexicon(
        {
            word: tuple(Pronunciation(tuple(one.split())) for one in variants.split("|"))
            for word, variants in spellings.items()
        }
    )


LEXICON = lexicon_of(
    the="dh ah|dh iy", cat="k ae t", cats="k ae t s", sat="s ae t", mat="m ae t", met="m eh t",
    seat="s iy t", key="k iy", sea="s iy", mess="m eh s",
)  # fmt: skip
WORDS = ("<eps>", *LEXICON.entries)
COMMON = WORDS[1:-1]  # "mess" is in no training lattice or transcript.


def lattices_of(utterances):
    """Each utterance is a list of (word, start, end, acoustic cost), with a node for each time."""
    parts = {}
    for key, arcs in utterances.items():
        parts[key] = EMPTY_LATTICE
        if arcs:
            word, start, end, cost = map(np.array, zip(*arcs, strict=True))
            times = np.union1d(start, end)
            ending = np.where(times == times[-1], 0.25, np.inf)
            parts[key] = LatticeArrays(
                *np.searchsorted(times, [start, end]), np.array([*map(WORDS.index, word)]),
                np.full(len(arcs), 0.5), cost, end - start, ending, ending,
            )  # fmt: skip
    return lattices_from(parts, WORDS, frame_shift=0.01, word_aligned=True)


def tokens_at(**frames):
    """Two-frame tokens whose midpoints are at the given frames."""
    return tuple(Token((frame - 1) / 100, 0.02, label) for label, frame in frames.items())


def toy_set(name, size, seed, longest=4):
    """Return the evidence and the text of `size` utterances by four speakers."""
    rng, arcs, text, phones = np.random.default_rng(seed), {}, {}, {}
    for number in range(size):
        key = f"{name}{number % 4}-{number:03}"
        text[key] = tuple(rng.choice(COMMON, rng.integers(1, longest + 1)).tolist())
        arcs[key], phones[key], start = [("<eps>", 0, 10, 1.0)], [Token(0, 0.1, "sil")], 10
        for word in text[key]:
            end = start + 30
            rivals = rng.choice([one for one in COMMON if one != word], 4, replace=False).tolist()
            arcs[key] += [(word, start, end, rng.normal(20, 4))]
            arcs[key] += [(rival, start, end, rng.normal(25, 4)) for rival in rivals[:2]]
            arcs[key] += [(rivals[2], start, start + 15, 15.0), (rivals[3], start + 15, end, 15.0)]
            arcs[key] += [("<eps>", start + 15, end, 19.0), (word, start, start + 15, 14.0)]
            said = LEXICON.entries[word][0].phones
            for place, phone in enumerate(said):
                heard = phone if rng.random() > 0.05 else str(rng.choice(LEXICON.phones))
                length = 0.3 / len(said)
                phones[key].append(Token(start / 100 + place * length, length, heard))
            start = end
        rng.shuffle(arcs[key])  # Earlier arcs win ties.
    return Evidence(lattices_of(dict(sorted(arcs.items()))), {"phones": phones}), text


def write_folder(folder, sets):
    """Write sets for the rescore recipe, and return its variables."""
    for name, (evidence, _) in sets.items():
        (folder / "lattices" / name).mkdir(parents=True)
        for place, key in enumerate(evidence.lattices.ids):
            write_lines(folder / f"lattices/{name}/{key}.slf", slf_lines(evidence.lattices, place))
        for stream, tokens in evidence.streams.items():
            write_ctm(folder / f"lattices/{name}.{stream}.ctm", tokens)
    write_table(
        folder / "text", {key: row for _, text in sets.values() for key, row in text.items()}
    )
    write_lexicon(folder / "lexicon", LEXICON)
    return [f"{name}={folder / name}" for name in ("lattices", "text", "lexicon")]


def errors(text, words):
    return score({key: text[key] for key in words}, words).errors
