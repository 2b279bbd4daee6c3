"""The parameters of a ChainCRF, as scikit-learn's conventions want them."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from asrcrf.errors import InputError, unknown
from asrcrf.training.parameters import Parameters

Optimizer = Literal[
    "lbfgs",
    "preconditioned-lbfgs",
    "owlqn",
    "cg",
    "preconditioned-cg",
    "mixed-cg",
    "gis",
    "sgd",
    "adam",
]
Restriction = Literal["all", "seen", "seen-triples"]
Selection = Literal["none", "relief", "relieff"]
# All inputs, none, some columns of arrays, or the attributes whose names have some prefixes.
Inputs = bool | Sequence[int] | Sequence[str]

MOST_ITERATIONS = 10_000  # When no limit is given.
# By name, in lower case and without punctuation.
_OPTIMIZERS: dict[str, Optimizer] = {
    **{name.replace("-", ""): name for name in get_args(Optimizer)},
    **dict.fromkeys(("plaincg", "conjugategradient"), "cg"),
    **dict.fromkeys(("asgd", "averagedsgd", "l2sgd"), "sgd"),
    "pcg": "preconditioned-cg",
}


@dataclass(eq=False, repr=False, kw_only=True)
class Settings(Parameters):
    """Parameters are stored as given, and checked by `fit`."""

    l1: float = 0.0
    l2: float = 1.0
    optimizer: str = "lbfgs"
    max_iterations: int | None = 100
    tolerance: float = 1e-5
    learning_rate: float = 0.03
    order: int = 1
    transitions: Restriction | Collection[tuple[Hashable, Hashable]] = "all"
    boundary_biases: bool = False
    state_features: Inputs = True
    transition_features: Inputs = False
    triple_features: Inputs = False
    templates: str | Sequence[str] | None = None
    all_possible_states: bool = False
    min_count: int = 1
    selection: Selection = "none"
    keep: int = 100
    warm_start: bool = False
    random_state: int | None = 0

    @property
    def method(self) -> Optimizer:
        """The usual name of `optimizer`, which may be written as in L-BFGS or OWL-QN."""
        if method := _OPTIMIZERS.get(re.sub("[-_ ]", "", str(self.optimizer).lower())):
            return method
        raise InputError(unknown("optimizer", str(self.optimizer), get_args(Optimizer)))

    @property
    def iteration_limit(self) -> int:
        return MOST_ITERATIONS if self.max_iterations is None else self.max_iterations

    @property
    def has_default_features(self) -> bool:
        chosen = (self.state_features, self.transition_features, self.triple_features)
        return list(map(repr, chosen)) == ["True", "False", "False"]

    def _check(self) -> None:
        self._require_numbers("l1", "l2", "tolerance", "learning_rate")
        given = (
            name for name in ("max_iterations", "random_state") if vars(self)[name] is not None
        )
        self._require_counts("min_count", *given)
        if self.order not in (1, 2):
            raise InputError(f"order must be 1 or 2, not {self.order!r}")
        if not self.method.endswith(("lbfgs", "owlqn")) and self.l1:
            raise InputError(f"{self.optimizer} cannot apply an L1 penalty; use owlqn, or l1=0")
        if isinstance(self.transitions, str):
            self._require_choice("transitions", Restriction)
        self._require_choice("selection", Selection)
        self._require_counts("keep", least=1)
        if self.templates is not None and not self.has_default_features:
            raise InputError("templates choose the features; leave the *_features parameters unset")
