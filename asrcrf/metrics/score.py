"""Error rates: total errors over total reference tokens, from one alignment per utterance."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.metrics.bootstrap import bootstrap_interval
from asrcrf.metrics.edits import CORRECT, DELETION, INSERTION, SUBSTITUTION, Convention, align
from asrcrf.metrics.normalisation import PLAIN, Normalisation

AlignedPair = tuple[str | None, str | None]


@dataclass(frozen=True, eq=False)
class Score:
    """`references` and `hypotheses` hold the tokens as scored, under the same ids in one order."""

    references: Mapping[str, tuple[str, ...]]
    hypotheses: Mapping[str, tuple[str, ...]]
    missing: tuple[str, ...] = ()  # Utterances that had no hypothesis, scored as empty.
    normalisation: Normalisation = PLAIN
    convention: Convention = "kaldi"
    unit: str = "word"
    seed: int = 0

    @cached_property
    def _edits(self) -> tuple[np.ndarray, np.ndarray]:
        return align([*self.references.values()], [*self.hypotheses.values()], self.convention)

    @cached_property
    def counts(self) -> np.ndarray:
        """(utterances, 4): the numbers correct, substituted, deleted and inserted."""
        edits, offsets = self._edits
        first_cells = np.arange(0, 4 * len(self.references), 4)
        cells = np.repeat(first_cells, np.diff(offsets)) + edits
        return np.bincount(cells, minlength=4 * len(self.references)).reshape(-1, 4)

    @property
    def substitutions(self) -> int:
        return int(self.counts[:, SUBSTITUTION].sum())

    @property
    def deletions(self) -> int:
        return int(self.counts[:, DELETION].sum())

    @property
    def insertions(self) -> int:
        return int(self.counts[:, INSERTION].sum())

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def tokens(self) -> int:
        return int(self.utterance_tokens.sum())

    @property
    def rate(self) -> float | None:
        """Errors per hundred reference tokens, or None if there are no such tokens."""
        return 100 * self.errors / self.tokens if self.tokens else None

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% bootstrap interval of the rate, or None where the data cannot give one."""
        return bootstrap_interval(self.utterance_errors, self.utterance_tokens, self.seed)

    @property
    def utterance_errors(self) -> np.ndarray:
        return self.counts[:, [SUBSTITUTION, DELETION, INSERTION]].sum(axis=1)

    @property
    def utterance_tokens(self) -> np.ndarray:
        return self.counts[:, [CORRECT, SUBSTITUTION, DELETION]].sum(axis=1)

    def alignments(
        self, places: Iterable[int] | None = None
    ) -> Iterator[tuple[str, list[AlignedPair]]]:
        """Yield each id with its pairs of reference and hypothesis tokens. None is a gap.

        `places` picks some of the utterances.
        """
        (edits, offsets), ids = self._edits, list(self.references)
        for index in range(len(ids)) if places is None else places:
            said, heard = iter(self.references[ids[index]]), iter(self.hypotheses[ids[index]])
            pairs = [
                (
                    None if edit == INSERTION else next(said),
                    None if edit == DELETION else next(heard),
                )
                for edit in edits[offsets[index] : offsets[index + 1]].tolist()
            ]
            yield ids[index], pairs

    @cached_property
    def confusions(self) -> Counter[AlignedPair]:
        """How often each pair of different tokens is aligned. None is a gap."""
        edits, _ = self._edits

        def wrong(side: Mapping[str, tuple[str, ...]], gap: int) -> np.ndarray:
            column = np.full(len(edits), None)
            column[edits != gap] = np.fromiter(chain.from_iterable(side.values()), object)
            return column[edits != CORRECT]

        said, heard = wrong(self.references, INSERTION), wrong(self.hypotheses, DELETION)
        return Counter(zip(said, heard, strict=True))

    def summary(self) -> dict[str, Any]:
        """Return the totals and how they were reached, as plain values for JSON."""
        return {
            "unit": self.unit,
            "errors": self.errors,
            "tokens": self.tokens,
            "rate": self.rate,
            "substitutions": self.substitutions,
            "deletions": self.deletions,
            "insertions": self.insertions,
            "interval": self.interval,
            "utterances": len(self.references),
            "utterances_with_errors": int(np.count_nonzero(self.utterance_errors)),
            "missing": self.missing,
            "convention": self.convention,
            "normalisation": asdict(self.normalisation),
            "seed": self.seed,
        }


def score(
    references: Mapping[str, Sequence[str]],
    hypotheses: Mapping[str, Sequence[str]],
    normalisation: Normalisation = PLAIN,
    *,
    convention: Convention = "kaldi",
    unit: str = "word",
    seed: int = 0,
) -> Score:
    """Score every reference. One that has no hypothesis counts as deleted, and is listed."""
    if unknown := sorted(set(hypotheses).difference(references)):
        heading = "these hypotheses have no reference; check that both sides are of the same set"
        raise InputError(itemize(heading, unknown))
    utterances = sorted(references)
    result = Score(
        normalisation.apply_to_all({key: references[key] for key in utterances}),
        normalisation.apply_to_all({key: hypotheses.get(key, ()) for key in utterances}),
        tuple(key for key in utterances if key not in hypotheses),
        normalisation,
        convention,
        unit,
        seed,
    )
    if convention == "positions":
        said, heard = result.references, result.hypotheses
        if unlike := [key for key in utterances if len(said[key]) != len(heard[key])]:
            heading = "to be compared by position, these need as many labels as their references"
            raise InputError(itemize(heading, unlike))
    return result
