from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from asrcrf import Evidence
from asrcrf.data.ctm import Token
from asrcrf.metrics.edits import count_errors
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.models.segmental.every_segment import Segmentation, every_segment
from asrcrf.models.segmental.features import FAMILIES, FeatureSet
from asrcrf.models.segmental.model import Rescorer, decode
from asrcrf.models.segmental.units import StreamLexicon
from asrcrf.search.backoff import score_sentence
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.lattice.scales import UNSCALED
from asrcrf.training.ngram import estimate_ngram
from asrcrf.training.segmental.fitting import Problem
from asrcrf.training.segmental.loss import Batch
from asrcrf.training.segmental.spooled import parts_of, spool_batches
from asrcrf.training.segmental.targets import find_targets
from tests.segmental.toy_lattices import LEXICON, WORDS, lattices_of, toy_set

EVIDENCE, TEXT = toy_set("u", 6, 5, longest=3)
SENTENCES = list(toy_set("v", 40, 6)[1].values())
FEATURES = FeatureSet(
    FAMILIES,
    LEXICON,
    UNSCALED,
    order=2,
    streams={"phones": StreamLexicon("units", LEXICON)},
    lms={
        name: LatticeLm(estimate_ngram(SENTENCES, order, WORDS[1:]))
        for name, order in (("lm", 3), ("old-lm", 2))
    },
)


def batch_of(evidence, text=TEXT, normalisation=PLAIN, features=FEATURES):
    targets = find_targets(evidence.lattices, text, UNSCALED, normalisation)
    design = features.design(evidence, features.tempo(evidence))
    return Batch.of(design, targets, normalisation)


def random_weights(names):
    return np.random.default_rng(1).normal(0, 0.3, len(names))


def every_path(design, place):
    """Yield each path's words, arcs and feature totals."""
    lattices, features = design.lattices, (design.uses @ design.values).toarray()
    stack = [([], lattices.first_node[place])]
    while stack:
        arcs, node = stack.pop()
        if lattices.is_final[node]:
            words = tuple(lattices.words[word] for word in lattices.arc_word[arcs] if word)
            yield words, arcs, features[[*arcs, len(lattices.arc_word) + node]].sum(axis=0)
        for arc in np.flatnonzero(lattices.arc_source == node):
            stack.append(([*arcs, arc], lattices.arc_target[arc]))


@pytest.mark.parametrize("margin", [0.0, 1.5])
@pytest.mark.parametrize("rules", [PLAIN, Normalisation(replace=("mat=cat", "the="))])
def test_the_loss_and_its_gradient_are_those_of_enumeration(margin, rules):
    batch = batch_of(EVIDENCE, normalisation=rules)
    weights = random_weights(batch.design.names)
    loss, gradient = 0.0, np.zeros(len(weights))
    for place, key in enumerate(EVIDENCE.lattices.ids):
        words, arcs, totals = zip(*every_path(batch.design, place), strict=True)
        scores = np.array(totals) @ weights
        is_right = [rules.apply(one) == rules.apply(TEXT[key]) for one in words]
        boosted = scores + margin * np.array([batch.costs[path].sum() for path in arcs])
        for sign, side in ((1, boosted), (-1, np.where(is_right, scores, -np.inf))):
            loss += sign * logsumexp(side)
            gradient += sign * np.exp(side - logsumexp(side)) @ np.array(totals)
    found_loss, found_gradient = batch.loss(weights, margin)
    assert found_loss == pytest.approx(loss, rel=1e-10)
    np.testing.assert_allclose(found_gradient, gradient, atol=1e-8)


def test_the_gradient_agrees_with_finite_differences():
    ids = EVIDENCE.lattices.ids
    halves = (batch_of(EVIDENCE.select(part)) for part in (ids[:2], ids[2:]))
    problem = Problem(spool_batches(map(parts_of, halves)))
    weights = random_weights(problem.names)
    slopes = [
        (problem.loss(weights + step, 1.0)[0] - problem.loss(weights - step, 1.0)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(weights))
    ]
    np.testing.assert_allclose(problem.loss(weights, 1.0)[1], slopes, atol=1e-6)


def test_decoding_finds_the_best_enumerated_path():
    design = batch_of(EVIDENCE).design
    weights = random_weights(design.names)
    found = decode(design, dict(zip(design.names, weights, strict=True)), "best-path")
    for place, key in enumerate(EVIDENCE.lattices.ids):
        assert found[key] == max(every_path(design, place), key=lambda path: path[2] @ weights)[0]


def test_each_paths_lm_features_are_those_of_its_sentence():
    design = batch_of(EVIDENCE).design
    is_arc = np.array([name.startswith("lm-arc") for name in design.names])
    for words, _, totals in every_path(design, 0):
        for name, lm in FEATURES.lms.items():
            wanted = score_sentence(lm.automaton, [lm.model.word_index[word] for word in words])
            assert totals[design.names.index(name)] == pytest.approx(wanted)
        assert totals[is_arc].sum() == len(words) + 1
        marked = f" <s> {' '.join(words)} </s> "
        for place in np.flatnonzero(is_arc * totals):
            assert f"{design.names[place].removeprefix('lm-arc')} " in marked


def test_costs_bound_word_errors_and_are_zero_on_the_target():
    batch = batch_of(EVIDENCE)
    for place, key in enumerate(EVIDENCE.lattices.ids):
        costs = [
            (batch.costs[arcs].sum(), words) for words, arcs, _ in every_path(batch.design, place)
        ]
        assert all(cost >= count_errors(TEXT[key], words) for cost, words in costs)
        assert min(costs) == (0, TEXT[key])


def test_a_batchs_loss_is_the_sum_of_its_lattices_losses():
    features = replace(FEATURES, families=tuple(set(FAMILIES) - {"duration"}))
    whole = batch_of(EVIDENCE, features=features)
    weights = dict(zip(whole.design.names, random_weights(whole.design.names), strict=True))
    singles = [batch_of(EVIDENCE.select([key]), features=features) for key in TEXT]
    losses = [one.loss(one.design.vector(weights), 0.0)[0] for one in (whole, *singles)]
    assert losses[0] == pytest.approx(sum(losses[1:]))
    assert min(losses) >= 0


def test_an_absent_reference_gives_way_to_the_nearest_path_and_no_negative_loss():
    arcs = [("cat", 0, 10, 2.0), ("mat", 0, 10, 1.0), ("sat", 10, 20, 1.0), ("key", 10, 20, 2.0)]
    evidence = Evidence(lattices_of({"u": arcs, "empty": []}), {"phones": {}})
    text = {"u": ("cat", "sea"), "empty": ("the",)}
    targets = find_targets(evidence.lattices, text, UNSCALED, PLAIN)
    assert [token.label for token in targets["u"]] == ["cat", "sat"]
    batch = batch_of(evidence, text)
    assert batch.loss(np.zeros(len(batch.design.names)), 0.0)[0] == pytest.approx(np.log(4))
    for size in (1, 1000):
        loss, gradient = batch.loss(size * random_weights(batch.design.names), 0.0)
        assert loss >= -1e-9
        assert np.isfinite(gradient).all()


STREAMS = {
    "phones": {"u": [Token(n / 100, 0.01, one) for n, one in enumerate(["k", "iy", "s", "iy"])]}
}
TWO_WORDS = ("key", "sea")


def tilings(frames, cap):
    """Every way to cover the frames with words of at most `cap`, and silences of one."""
    if not frames:
        yield ()
    pieces = [("<eps>", 1), *((word, size) for word in TWO_WORDS for size in range(1, cap + 1))]
    for piece in pieces:
        if piece[1] <= frames:
            yield from ((piece, *rest) for rest in tilings(frames - piece[1], cap))


def unconstrained(cap):
    segmentation = Segmentation(max_seconds=cap / 100, step=0.01, beam=1e9)
    (lattices,) = every_segment(STREAMS, FEATURES.streams, TWO_WORDS, segmentation)
    return Evidence(lattices, STREAMS)


@pytest.mark.parametrize("cap", [1, 2, 4])
def test_with_no_lattice_every_segmentation_under_the_cap_is_a_path(cap):
    evidence = unconstrained(cap)
    design = FEATURES.design(evidence, FEATURES.tempo(evidence))
    words, frames = (
        np.array(design.lattices.words)[design.lattices.arc_word],
        design.lattices.arc_frames,
    )
    found = [
        tuple(zip(words[arcs], frames[arcs], strict=True)) for _, arcs, _ in every_path(design, 0)
    ]
    assert sorted(found) == sorted(tilings(4, cap))


def test_with_no_lattice_the_words_come_from_the_stream():
    model = Rescorer(FEATURES, {"phones:match": 1.0, "word": -0.1})
    assert model.rescore(unconstrained(2)) == {"u": TWO_WORDS}


def test_a_reference_word_longer_than_the_cap_gives_no_negative_loss():
    batch = batch_of(unconstrained(1), {"u": ("key",)})
    assert batch.loss(100 * random_weights(batch.design.names), 0.0)[0] >= 0
