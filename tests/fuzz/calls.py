"""The Python interface: for each entry, a function and sound arguments for the fuzzer to damage."""

from functools import cache, partial

import numpy as np

import asrcrf
from asrcrf.data.arpa import read_arpa
from asrcrf.data.ctm import Token
from asrcrf.data.lattice_assembly import LatticeArrays, lattices_from
from asrcrf.data.lattice_sources import read_lattices
from asrcrf.metrics.score import score
from asrcrf.search import backoff
from asrcrf.search.lattice.best import best_words
from asrcrf.search.lattice.paths import forward_backward, viterbi
from tests.fuzz.samples import FRAMES, RATE, SOUND, STORED, as_example, estimators


def features():
    def call(kind, samples, rate, options):
        assert np.isfinite(getattr(asrcrf, kind)(samples, rate, **options)).all()

    options = {
        "frame_length": 25, "frame_shift": 10, "num_mel_bins": 23, "low_freq": 20, "dither": 1,
        "high_freq": 0, "vtln_warp": 0.9, "vtln_low": 100, "vtln_high": -500, "energy_floor": 0,
        "snip_edges": False, "round_to_power_of_two": False, "seed": 0,
    }  # fmt: skip
    cepstral = options | {"num_ceps": 13, "cepstral_lifter": 22}
    kinds = {
        "mfcc": cepstral | {"pitch": True},
        "plp": cepstral | {"lpc_order": 12, "compress_factor": 0.33, "cepstral_scale": 1},
        "fbank": options | {"htk_mode": True},
    }
    return [(partial(call, kind), [SOUND, RATE, own]) for kind, own in kinds.items()]


def training():
    def call(kind, options, X, y, unseen):
        crf = kind(max_iterations=2, **options).fit([as_example(kind, x) for x in X], y)
        crf.score([as_example(kind, unseen)], y[:1])
        crf.predict_marginals([as_example(kind, unseen)])

    return [
        (partial(call, kind), [options, [x, x], [y, y], x])
        for kind, options, x, y in estimators().values()
    ] + [(asrcrf.relief_scores, [[FRAMES, -FRAMES], [np.arange(12) % 2] * 2])]


def factor_graph():
    def call(states, factors, observed):
        graph = asrcrf.FactorGraph(states, factors)
        graph.marginals(observed)
        graph.best(observed)
        graph.sample(observed, sweeps=3, burn_in=1, chains=2)

    factors = {
        "own": (np.array([[0], [2]]), np.array([[0, 1], [-np.inf, 0]])),
        "pairs": (np.array([[0, 1], [1, 2], [2, 0]]), np.eye(2)),
        "three": ([[0, 1, 3]], np.ones((2, 2, 3))),
    }
    return [(call, [np.array([2, 2, 2, 3]), factors, {1: 0}])]


def torch_loss():
    import torch

    def call(phones, scores, lengths, transcripts, bigram):
        loss = asrcrf.CrfLoss(phones)
        loss.bigram.data = torch.tensor(bigram.copy())
        scores = torch.tensor(scores.copy(), requires_grad=True)
        loss.decode(scores, lengths)
        loss(scores, lengths, transcripts).sum().backward()

    scores, bigram = np.resize(FRAMES, (2, 5, 4)), np.zeros((3, 3), np.float32)
    return [(call, [["a", "b"], scores, np.array([5, 3]), [["a", "b"], ["b"]], bigram])]


def lattices():
    def search(arc_scores, final_scores):
        forward_backward(stored.graph, arc_scores, final_scores)
        viterbi(stored.graph, arc_scores, final_scores)

    def make(arrays, words):
        parts = {"u": LatticeArrays(*arrays)}
        best_words(lattices_from(parts, words, frame_shift=0.01, word_aligned=True))

    stored = _model()[1]
    scores = -stored.arc_graph, -stored.final_graph
    ends, costs = np.array([np.inf, np.inf, 0]), np.ones(3)
    arcs = [*np.array([[0, 0, 1], [1, 2, 2], [1, 2, 0]]), costs, costs, np.array([1, 2, 1])]
    return [
        (search, scores),
        (make, [[*arcs, ends, ends, np.ones(4, int), np.array([0, 1, 3]), 0], ["-", "a", "b"]]),
    ]


def language():
    automaton = backoff.backoff_automaton(read_arpa(STORED / "scrf/transcript-lm.arpa"))
    return [
        (partial(backoff.step, automaton), [1, 2]),
        (partial(backoff.score_sentence, automaton), [np.array([2, 3])]),
        (score, [{"u": ["a", "b"]}, {"u": ["b"]}]),
    ]


def recognition():
    model, stored = _model()

    def rescore(streams, baseline):
        def timed(rows):
            return dict.fromkeys(stored.ids[:2], [Token(*row) for row in rows])  # noqa: RUF024

        streams = {name: timed(rows) for name, rows in streams.items()}
        model.rescorer.rescore(asrcrf.Evidence(stored.select([0, 1]), streams, timed(baseline)))

    heard = [[0.0, 0.3, "BA", 0.5], [0.3, 0.1, "DA", 0.5]]
    return [
        *((member.timed_words, [FRAMES]) for member in model.members),
        (rescore, [{"crf": heard}, [[0.0, 0.3, "BA"], [0.3, 0.1, "DA"]]]),
    ]


@cache
def _model():
    return asrcrf.load(STORED / "scrf"), read_lattices(STORED / "lattices")


CALLS = {
    f"python-{each.__name__.replace('_', '-')}": each
    for each in (features, training, factor_graph, torch_loss, lattices, language, recognition)
}
