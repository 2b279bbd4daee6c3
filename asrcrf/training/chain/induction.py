"""Chains on binary tests: `ConjunctionCRF` is given its tests, and `InducedCRF` finds them."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from asrcrf import curves
from asrcrf.errors import InputError
from asrcrf.models.chain.conjunctions import ConjunctionEncoder, Conjunctions, Test, thresholded
from asrcrf.models.chain.encoding import Encoder, as_sequences
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.sequences import Sequences, SparseRows, bounds_of, sparse_matrix
from asrcrf.models.chain.templates import MAX_OFFSET
from asrcrf.training.chain.base import accuracy
from asrcrf.training.chain.design import design
from asrcrf.training.chain.estimator import ChainCRF
from asrcrf.training.chain.fitting import fit_model
from asrcrf.training.chain.gains import Gains
from asrcrf.training.chain.graphs import Labelled, require_same_lengths
from asrcrf.training.optimisers import Minimum

log = logging.getLogger(__name__)

_MOST_FRAMES = 30_000  # Of those badly labelled, in one round's gains.
_PARENTS, _ATOMS = 300, 100  # So many tests of the model are each joined to so many atoms.
_HELD_OUT = 10


@dataclass(eq=False, repr=False, kw_only=True)
class ConjunctionCRF(ChainCRF):
    """A `ChainCRF` on `tests` of the columns of arrays, each a tuple of (column, shift)."""

    KIND = "conjunction-crf"

    tests: Sequence[Test] = ()

    def _encode(self, observations: Sequence[Any]) -> tuple[Encoder, Sequences]:
        base, sequences = super()._encode(observations)
        tests = ConjunctionEncoder(base, Conjunctions(base.width, self.tests))
        return tests, tests.apply(thresholded(sequences))


@dataclass(eq=False, repr=False, kw_only=True)
class InducedCRF(ChainCRF):
    """A chain that starts with no state features, and in each round adds those that gain most.

    A feature is a test: that some inputs, at some shifts, all exceed 0.5. It has a weight for each
    label that it is seen with. The other parameters are those of `ChainCRF`. A warm start keeps the
    tests as they are.

    Args:
        shifts: the frames that a test may look at, relative to the one in question.
        max_rounds: rounds end sooner when the dev error stops falling.
        features_per_round: the most tests that a round adds.
        round_iterations: of the optimiser after a round. The last fit takes `max_iterations`.
        threshold: gains count only the frames whose own label has a marginal below this.
    """

    KIND = "induced-crf"

    shifts: Sequence[int] = (-2, -1, 0, 1, 2)
    max_rounds: int = 10
    features_per_round: int = 180
    round_iterations: int = 6
    threshold: float = 0.9
    optimizer: str = "preconditioned-lbfgs"

    def fit(self, X: Any, y: Any, dev: tuple[Any, Any] | None = None) -> Self:
        """`dev` is another X and y. Without it, the rounds leave out every tenth sequence."""
        if dev is not None:
            if not isinstance(dev, tuple | list) or len(dev) != 2:
                raise InputError("dev must be a pair (X, y)")
            dev = as_sequences(dev[0], "dev's X"), as_sequences(dev[1], "dev's y")
            require_same_lengths(*dev)
        return self._fit(X, y, partial(self._induce, dev))

    def _check(self) -> None:
        super()._check()
        self._require_counts("max_rounds", "features_per_round", "round_iterations", least=1)
        self._require_numbers("threshold")
        shifts = list(self.shifts) if np.iterable(self.shifts) else []
        if not shifts or any(shift not in range(-MAX_OFFSET, MAX_OFFSET + 1) for shift in shifts):
            raise InputError(f"shifts must be a list of whole numbers of at most {MAX_OFFSET}")
        if self.templates or self.selection != "none" or not self.has_default_features:
            raise InputError(
                "InducedCRF chooses its features; unset templates, selection, *_features"
            )

    def _encode(self, observations: Sequence[Any]) -> tuple[Encoder, Sequences]:
        if self._earlier:
            base = cast(ConjunctionEncoder, self._earlier.encoder).base
            return base, thresholded(base.encode(observations))
        base, sequences = super()._encode(observations)
        return base, thresholded(sequences)

    def _induce(self, dev: tuple[Any, Any] | None, data: Labelled) -> tuple[ChainModel, Minimum]:
        graph = design(replace(self, state_features=False), data).graph

        def fit(
            part: Labelled, tests: Sequence[Test], start: ChainModel | None, iterations: int | None
        ) -> tuple[ChainModel, Minimum]:
            encoder = ConjunctionEncoder(part.encoder, Conjunctions(part.encoder.width, tests))
            tested = part._replace(encoder=encoder, sequences=encoder.apply(part.sequences))
            settings = replace(self, max_iterations=iterations)
            return fit_model(settings, tested, design(self, tested, graph), start)

        if model := self._earlier:
            return fit(data, _tests(model).conjunctions.tests, model, self.max_iterations)
        if dev is None:
            train, flags, truth = _hold_out(data)
        else:
            train, flags, truth = data, thresholded(data.encoder.encode(dev[0])), dev[1]
        random, least, tests = np.random.default_rng(self.random_state), np.inf, list[Test]()
        model, _ = fit(train, tests, None, 1)
        for number in range(1, self.max_rounds + 1):
            if not (found := self._best_tests(model, train, random)):
                break
            grown, _ = fit(train, tests + found, model, self.round_iterations)
            error = _error(grown, flags, truth)
            log.info("round %d: %d tests, dev error %.2f%%", number, len(tests + found), error)
            curves.record("dev error, %", error, "round", number)
            if error >= least:
                break
            model, tests, least = grown, tests + found, error
        if not tests:
            raise InputError("no test gains anything; give more data, with inputs that are 0 or 1")
        return fit(data, tests, model, self.max_iterations)

    def _best_tests(
        self, model: ChainModel, data: Labelled, random: np.random.Generator
    ) -> list[Test]:
        """Candidates are all atoms, and the best of those joined to the model's best tests."""
        frames, marginals = self._badly_labelled(model, data, random)
        gains, inputs = Gains(marginals, data.truth[frames], self.l2), data.encoder.width

        def holds(tests: Sequence[Test]) -> Any:
            rows = Conjunctions(inputs, tests).holding(data.sequences, frames)
            return sparse_matrix(rows, len(tests))

        def best(tests: Sequence[Test], count: int) -> list[Test]:
            summed = gains.estimates(holds(tests)).sum(axis=1)
            return [tests[place] for place in np.argsort(-summed, kind="stable")[:count]]

        atoms = [((column, int(shift)),) for column in range(inputs) for shift in self.shifts]
        known = _tests(model).conjunctions.tests
        pairs = itertools.product(best(known, _PARENTS), best(atoms, _ATOMS))
        joined = (tuple(sorted({*test, *atom})) for test, atom in pairs)
        tests = sorted({*atoms, *joined}.difference(known))
        return [tests[place] for place in gains.choose(holds(tests), self.features_per_round)]

    def _badly_labelled(
        self, model: ChainModel, data: Labelled, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some such frames, from sequences taken at random, and their marginals."""
        batches, frames, marginals = list(data.sequences.batches(_MOST_FRAMES // 20)), [], []
        for number in random.permutation(len(batches)):
            span, flags = batches[number]
            rows = np.concatenate(model.marginals(_tests(model).apply(flags)))
            bad = np.flatnonzero(rows[np.arange(len(rows)), data.truth[span]] < self.threshold)
            frames.append(span.start + bad)
            marginals.append(rows[bad])
            if sum(map(len, frames)) >= _MOST_FRAMES:
                break
        return np.concatenate(frames), np.concatenate(marginals)


def _tests(model: ChainModel) -> ConjunctionEncoder:
    return cast(ConjunctionEncoder, model.encoder)


def _error(model: ChainModel, flags: Sequences, truth: Sequence[Any]) -> float:
    """In percent, of each frame's most probable label."""
    best = (rows.argmax(axis=1) for rows in model.marginals(_tests(model).apply(flags)))
    return 100 * (1 - accuracy([[model.labels[label] for label in run] for run in best], truth))


def _hold_out(data: Labelled) -> tuple[Labelled, Sequences, list[list[Any]]]:
    """The sequences to train on; and the inputs and labels of the others."""
    bounds = np.unique(data.sequences.bounds)
    if len(bounds) < 3:
        raise InputError("induction needs two sequences or more, or dev data")
    lengths, rows = np.diff(bounds), cast(SparseRows, data.sequences.rows)
    held = np.arange(len(lengths)) % _HELD_OUT == 1

    def part(chosen: np.ndarray) -> Labelled:
        frames = np.flatnonzero(np.repeat(chosen, lengths))
        sequences = Sequences(rows.take(frames), bounds_of(iter(lengths[chosen])))
        return data._replace(truth=data.truth[frames], sequences=sequences)

    dev = part(held)
    runs = np.split(dev.truth, dev.sequences.bounds[1:-1])
    return part(~held), dev.sequences, [[data.labels[label] for label in run] for run in runs]
