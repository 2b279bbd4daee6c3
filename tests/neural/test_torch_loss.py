import itertools

import pytest
import torch

import asrcrf
from asrcrf.errors import InputError

PHONES = ["a", "b", "sil"]


def randomised(*arguments):
    torch.manual_seed(0)
    loss = asrcrf.CrfLoss(PHONES, *arguments).double()
    with torch.no_grad():
        loss.bigram.normal_()
    return loss, torch.randn(2, 4, 6, dtype=torch.float64, requires_grad=True)


def paths(scores, bigram):
    """The phones and the score of every sequence of columns that is a path."""
    for columns in itertools.product(range(6), repeat=len(scores)):
        if all(
            now % 2 == 0 or now // 2 == was // 2 for was, now in itertools.pairwise((-2, *columns))
        ):
            phones = [column // 2 for column in columns if column % 2 == 0]
            total = (
                scores[range(len(scores)), columns].sum() + bigram[[3, *phones], [*phones, 3]].sum()
            )
            yield tuple(PHONES[phone] for phone in phones), total


def by_enumeration(scores, bigram, accepted):
    strings, totals = zip(*paths(scores, bigram), strict=True)
    totals = torch.stack(totals)
    return totals.logsumexp(0) - totals[[string in accepted for string in strings]].logsumexp(0)


def test_loss_gradient_and_best_path_match_enumeration():
    loss, scores = randomised()
    lengths, transcripts = [4, 1], [("a", "a", "b"), ("b",)]
    found = loss(scores, torch.tensor(lengths), transcripts)
    utterances = [own[:length] for own, length in zip(scores, lengths, strict=True)]
    wanted = torch.stack(
        [
            by_enumeration(own, loss.bigram, {said})
            for own, said in zip(utterances, transcripts, strict=True)
        ]
    )
    torch.testing.assert_close(found, wanted)
    gradients = (torch.autograd.grad(each.sum(), (scores, loss.bigram)) for each in (found, wanted))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)  # Posteriors are single precision.
    best = [max(paths(own, loss.bigram), key=lambda path: path[1])[0] for own in utterances]
    assert loss.decode(scores, lengths) == best


def test_words_sum_over_pronunciations_and_pauses(tmp_path):
    (lexicon := tmp_path / "lexicon.txt").write_text("X a\nX b a\n")
    loss, scores = randomised(lexicon, "sil")
    pauses = [(), ("sil",)]
    accepted = {a + b + c for a in pauses for b in [("a",), ("b", "a")] for c in pauses}
    torch.testing.assert_close(
        loss(scores[:1], [4], [["X"]])[0], by_enumeration(scores[0], loss.bigram, accepted)
    )


def test_gradcheck():
    loss, scores = randomised()

    def losses(scores, transitions, bigram):
        weights = {"transitions": transitions, "bigram": bigram}
        return torch.func.functional_call(loss, weights, (scores, [4, 3], [["a", "b"], ["sil"]]))

    transitions = torch.randn_like(loss.transitions, requires_grad=True)
    assert torch.autograd.gradcheck(losses, (scores, transitions, loss.bigram))


def test_extreme_and_half_precision_scores_give_a_finite_loss_and_gradient():
    loss, scores = randomised()
    scores = (1000 * scores.detach()).bfloat16().requires_grad_()
    found = loss(scores, [4, 4], [["a", "b"], ["b"]])
    wanted = by_enumeration(scores[0].double(), loss.bigram, {("a", "b")})
    found.sum().backward()
    assert found[0].item() == pytest.approx(wanted.item(), rel=1e-5)
    assert scores.grad.isfinite().all()


@pytest.mark.parametrize(
    ("fill", "lengths", "transcripts", "message"),
    [
        (0.0, [4, 1], [["a"], ["a", "b"]], "item 1: 1 frames are too few"),
        (0.0, [4, 5], [["a"], ["a"]], "item 1: its length must be from 1 to 4"),
        (0.0, [4], [["a"]], r"expected \(1, frames, 6\)"),
        (0.0, [4, 4], ["a b", "a"], "each a list of tokens"),
        (0.0, [4, 4], [["a"], []], "item 1: its transcript is empty"),
        (0.0, [4, 4], [["a"], ["zz"]], "zz"),
        (torch.nan, [4, 4], [["a"], ["a"]], "item 0: a score is NaN"),
    ],
)
def test_bad_input_is_named(fill, lengths, transcripts, message):
    with pytest.raises(InputError, match=message):
        asrcrf.CrfLoss(PHONES)(torch.full((2, 4, 6), fill), lengths, transcripts)
