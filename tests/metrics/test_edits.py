import re
import shutil
import subprocess

import jiwer
import numpy as np
import pytest

from asrcrf.data.tables import write_lines
from asrcrf.errors import InputError
from asrcrf.metrics.edits import CORRECT, DELETION, INSERTION, SUBSTITUTION, align, count_errors


def random_pairs():
    """Few letters make many ties, and the lengths lie around the 64 bits of a block."""
    random = np.random.default_rng(0)
    lengths = [0, 1, 2, 3, 5, 8, 63, 64, 65, 128, 150]
    pairs = [(rows, columns) for rows in lengths for columns in lengths]
    return [
        [random.choice(list("abc"), n).tolist() for n in side] for side in zip(*pairs, strict=True)
    ]


def aligned(references, hypotheses, convention):
    edits, offsets = align(references, hypotheses, convention)
    return [piece.tolist() for piece in np.split(edits, offsets[1:-1])]


def textbook(reference, hypothesis, convention):
    substitution, gap = (4, 3) if convention == "sclite" else (1, 1)
    best = {(0, 0): (0, [])}
    for i, j in list(np.ndindex(len(reference) + 1, len(hypothesis) + 1))[1:]:
        wrong = i and j and reference[i - 1] != hypothesis[j - 1]
        gaps = [((i, j - 1), gap, INSERTION), ((i - 1, j), gap, DELETION)]
        diagonal = [((i - 1, j - 1), substitution * wrong, SUBSTITUTION if wrong else CORRECT)]
        moves = {
            "kaldi": gaps + diagonal,
            "sclite": diagonal + gaps,
            "diagonal": diagonal + gaps[::-1],
        }[convention]
        cell, cost, edit = min(
            (move for move in moves if move[0] in best), key=lambda move: best[move[0]][0] + move[1]
        )
        best[i, j] = (best[cell][0] + cost, [*best[cell][1], edit])
    return best[len(reference), len(hypothesis)][1]


@pytest.mark.parametrize("convention", ["kaldi", "sclite", "diagonal"])
def test_alignments_follow_the_textbook_recurrence_and_the_tie_rule(convention):
    references, hypotheses = random_pairs()
    expected = [textbook(*pair, convention) for pair in zip(references, hypotheses, strict=True)]
    assert aligned(references, hypotheses, convention) == expected


def test_counting_agrees_with_aligning():
    references, hypotheses = random_pairs()
    expected = [np.count_nonzero(edits) for edits in aligned(references, hypotheses, "kaldi")]
    assert list(map(count_errors, references, hypotheses)) == expected


def test_an_hour_of_words_has_as_many_errors_as_jiwer_finds():
    random = np.random.default_rng(0)
    said = random.integers(500, size=10_000)
    heard = np.where(random.random(10_000) < 0.1, 7, said).repeat(random.binomial(2, 0.5, 10_000))
    reference, hypothesis = said.astype(str).tolist(), heard.astype(str).tolist()
    peer = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
    expected = peer.substitutions + peer.deletions + peer.insertions
    assert np.count_nonzero(align([reference], [hypothesis])[0]) == expected
    assert count_errors(reference, hypothesis) == expected


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite, from the sctk package")
def test_counts_are_those_of_sclite(tmp_path):
    sides = random_pairs()
    for name, side in zip(["ref", "hyp"], sides, strict=True):
        write_lines(tmp_path / name, [f"{' '.join(w)} (s-{i:03})" for i, w in enumerate(side)])
    command = "sctk sclite -r ref trn -h hyp trn -i rm -o pralign stdout"
    report = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    expected = [list(map(int, row.split())) for row in re.findall(r"#I\) (.*)", report)]
    assert [list(map(edits.count, range(4))) for edits in aligned(*sides, "sclite")] == expected


def test_an_utterance_past_the_limit_is_refused():
    with pytest.raises(InputError, match="70000 tokens is too long"):
        align(["a" * 70_000], ["b" * 70_000])
