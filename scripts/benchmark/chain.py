"""ChainCRF against python-crfsuite, on seeded synthetic data, in CPU seconds on one core.

Both sides get the same features, penalty and limit of L-BFGS iterations, and ours must reach as low
a loss. Turning dense arrays into the dicts that python-crfsuite needs is not charged to it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite

from asrcrf import ChainCRF
from asrcrf.data.tables import write_lines
from scripts.benchmark.jobs import Inputs, Job, compare
from scripts.benchmark.timing import Bench, Cost, Row, call

PEER = "python-crfsuite"
ITERATIONS = 40
Dataset = tuple[list[Any], list[list[str]]]

_TEMPLATES = "U0:%x[-1,0]", "U1:%x[0,0]", "U2:%x[1,0]", "U3:%x[0,1]", "U4:%x[-1,1]/%x[0,1]", "B"
_COMMANDS = (
    Job(f"train-chain --template=templates --max-iterations={ITERATIONS} columns model"),
    Job("tag model columns"),
)


def measure(bench: Bench) -> Iterator[Row]:
    model = str(bench.folder / "model")
    for count in (2, bench.size(200)):
        frames, labels = dense_data(count)
        names = [str(column) for column in range(frames[0].shape[1])]
        items = [[dict(zip(names, row, strict=True)) for row in x.tolist()] for x in frames]
        _, ours, theirs = _compare_fits(frames, items, labels, model)
        yield Row(f"`ChainCRF.fit`, {300 * count:,} dense frames", ours, PEER, theirs)

    sizes = []
    for count in (10, bench.size(4000)):
        sentences, tags = sparse_data(2 * count)
        seen, unseen, label = sentences[:count], sentences[count:], f"{count:,} sentences"
        crf, ours, theirs = _compare_fits(seen, seen, tags[:count], model)
        yield Row(f"`ChainCRF.fit`, {label} of dicts", ours, PEER, theirs)

        # Both sides tag with a model read from disk, so neither gains from having just trained.
        crf.save(saved := bench.folder / f"ours-{count}")
        trials = [_compare_tagging(saved, model, unseen) for _ in range(3)]
        ours, theirs = map(min, zip(*trials, strict=True))
        yield Row(f"`ChainCRF.predict`, {label} of dicts", ours, PEER, theirs)
        sizes.append(Inputs(label, _write_columns(bench.folder / str(count), seen, tags)))
    yield from compare(_COMMANDS, *sizes)


def _write_columns(folder: Path, sentences: list[Any], tags: list[list[str]]) -> Path:
    folder.mkdir()
    write_lines(folder / "templates", _TEMPLATES)
    blocks = (
        "".join(f"{x['0:lower']} {x['0:tag']} {y}\n" for x, y in zip(*pair, strict=True))
        for pair in zip(sentences, tags, strict=False)
    )
    write_lines(folder / "columns", blocks)
    return folder


def dense_data(sequences: int, labels: int = 48, inputs: int = 105) -> Dataset:
    """Noisy posteriors of labels that last eight frames or so, 300 frames to a sequence."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(labels, inputs))
    frames, names = [], []
    for _ in range(sequences):
        truth = np.repeat(random.integers(labels, size=100), random.integers(3, 14, 100))[:300]
        odds = np.exp(centres[truth] + 2.5 * random.normal(size=(300, inputs))).reshape(300, 7, -1)
        frames.append((odds / odds.sum(axis=2, keepdims=True)).reshape(300, inputs))
        names.append([f"p{label}" for label in truth])
    return frames, names


def sparse_data(sequences: int, labels: int = 23, words: int = 20000) -> Dataset:
    """Sentences of Zipfian words, with the usual features of a named-entity tagger."""
    random = np.random.default_rng(0)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (words, 8))
    spellings = ["".join(row[: 3 + index % 6]) for index, row in enumerate(letters)]
    spellings[::5] = map(str.title, spellings[::5])
    onward = random.dirichlet(np.full(labels, 0.3), labels).cumsum(axis=1)
    sentences, tags = [], []
    for length in random.integers(5, 40, sequences):
        truth = [0]
        for draw in random.random(length):
            truth.append(min(int(np.searchsorted(onward[truth[-1]], draw)), labels - 1))
        kinds = np.where(random.random(length) < 0.8, truth[1:], random.integers(0, labels, length))
        chosen = (random.zipf(1.3, length) * labels + kinds) % words
        tokens = [(spellings[word], f"T{word % 37}") for word in chosen]
        sentences.append([_token_features(tokens, place) for place in range(length)])
        tags.append([f"L{label}" for label in truth[1:]])
    return sentences, tags


def _token_features(tokens: list[tuple[str, str]], place: int) -> dict[str, Any]:
    word = tokens[place][0]
    features: dict[str, Any] = {"bias": 1.0, "suffix3": word[-3:], "suffix2": word[-2:]}
    for offset in (-1, 0, 1):
        if 0 <= place + offset < len(tokens):
            word, tag = tokens[place + offset]
            features[f"{offset}:lower"] = word.lower()
            features[f"{offset}:title"] = word.istitle()
            features[f"{offset}:upper"] = word.isupper()
            features[f"{offset}:tag"] = tag
            features[f"{offset}:tag2"] = tag[:2]
        else:
            features[f"{offset}:edge"] = True
    return features


def _compare_fits(
    inputs: list[Any], items: list[Any], labels: list[list[str]], model: str
) -> tuple[Any, Cost, Cost]:
    last: dict[str, Any] = {}

    def fit_peer() -> None:
        trainer = pycrfsuite.Trainer("lbfgs", verbose=False)
        for sequence, truth in zip(items, labels, strict=True):
            trainer.append(sequence, truth)
        trainer.set_params({"c2": 1.0, "max_iterations": ITERATIONS, "epsilon": 0, "delta": 0})
        trainer.set("feature.possible_transitions", True)
        trainer.train(model)
        last.update(trainer.logparser.last_iteration)

    ChainCRF(max_iterations=3).fit(inputs[:2], labels[:2]).predict(inputs[:2])  # Load the kernels.
    crf = ChainCRF(l2=1.0, max_iterations=ITERATIONS, tolerance=0, n_jobs=1)
    ours, theirs = call(lambda: crf.fit(inputs, labels), 1), call(fit_peer, 1)
    if crf.loss_ > last["loss"] * 1.001:
        raise RuntimeError(
            f"unequal work: loss {crf.loss_} after {crf.n_iter_} iterations, "
            f"against {last['loss']} after {last['num']}"
        )
    return crf, ours, theirs


def _compare_tagging(our_model: Path, peer_model: str, sentences: list[Any]) -> tuple[Cost, Cost]:
    crf, tagger = ChainCRF.load(our_model), pycrfsuite.Tagger()
    with tagger.open(peer_model):
        ours = call(lambda: crf.predict(sentences), 1)
        theirs = call(lambda: [tagger.tag(sentence) for sentence in sentences], 1)
    return ours, theirs
