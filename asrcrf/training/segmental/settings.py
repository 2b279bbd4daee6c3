"""What a user may say about training. A list is a set of candidates, for held-out data to judge."""

from dataclasses import dataclass
from typing import Annotated

from asrcrf.errors import InputError, unknown
from asrcrf.metrics.normalisation import PLAIN, Normalisation
from asrcrf.models.segmental.features import FAMILIES, MAXIMUM_ORDER, Family
from asrcrf.models.segmental.model import Decoder
from asrcrf.options import Option
from asrcrf.training.optimisers import Stopping
from asrcrf.training.segmental.fitting import Penalties


@dataclass(frozen=True)
class Settings:
    without: Annotated[tuple[Family, ...], Option("Feature families to leave out")] = ()
    order: Annotated[int, Option("Longest n-gram of detected units", 1, MAXIMUM_ORDER)] = 2
    transcript_order: Annotated[int, Option("Order of the transcripts' own LM", 2, 6)] = 4
    arcs_per_second: Annotated[int, Option("Prune to this before an n-gram LM is applied", 10)] = (
        150
    )
    margin: Annotated[
        tuple[float, ...], Option("Margins for each word error; 0 is plain likelihood", 0, 100)
    ] = (1.0, 2.0)
    l1: Annotated[tuple[float, ...], Option("Weights of the L1 penalty", 0, 1e6)] = (0.0,)
    l2: Annotated[tuple[float, ...], Option("Weights of the L2 penalty", 0, 1e6)] = (
        30.0, 10.0, 3.0, 1.0, 0.3,
    )  # fmt: skip
    decoder: Annotated[
        tuple[Decoder, ...], Option("The best path, or the least expected word error")
    ] = ("best-path", "mbr")
    recalibrate: Annotated[bool, Option("Refit the word bonus and the scales on dev")] = True
    max_iterations: Annotated[int, Option("Most L-BFGS steps for each candidate", 1)] = 100
    normalisation: Normalisation = PLAIN

    def __post_init__(self) -> None:
        for name in ("margin", "l1", "l2", "decoder"):
            if not getattr(self, name):
                raise InputError(f"{name} needs at least one value")
        if min(*self.margin, *self.l1, *self.l2) < 0:
            raise InputError("margin, l1 and l2 cannot be negative")
        if strays := set(self.without).difference(FAMILIES):
            raise InputError(unknown("feature family", min(strays), FAMILIES))

    @property
    def candidates(self) -> list[Penalties]:
        """Stronger penalties come first: they win ties, and start the search for the next."""
        return [
            Penalties(margin, l1, l2)
            for l2 in sorted(set(self.l2), reverse=True)
            for l1 in sorted(set(self.l1), reverse=True)
            for margin in sorted(set(self.margin))
        ]

    @property
    def stopping(self) -> Stopping:
        return Stopping(self.max_iterations, tolerance=3e-3, period=4)


DEFAULTS = Settings()
