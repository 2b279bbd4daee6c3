"""The parameters of a ChainCRF, as scikit-learn's conventions want them."""

import math
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

from asrcrf.errors import InputError, unknown

Optimizer = Literal[
    "lbfgs", "preconditioned-lbfgs", "owlqn", "cg", "preconditioned-cg", "mixed-cg", "gis", "sgd"
]
Restriction = Literal["all", "seen", "seen-triples"]
# All inputs, none, some columns of arrays, or the attributes whose names have some prefixes.
Inputs = bool | Sequence[int] | Sequence[str]

# By name, in lower case and without punctuation.
_OPTIMIZERS: dict[str, Optimizer] = {
    **{name.replace("-", ""): name for name in get_args(Optimizer)},
    **dict.fromkeys(("plaincg", "conjugategradient"), "cg"),
    **dict.fromkeys(("asgd", "averagedsgd", "l2sgd"), "sgd"),
    "pcg": "preconditioned-cg",
}


@dataclass(eq=False, repr=False, kw_only=True)
class Settings:
    """Parameters are stored as given, and checked by `fit`."""

    l1: float = 0.0
    l2: float = 1.0
    optimizer: str = "lbfgs"
    max_iterations: int | None = 100
    tolerance: float = 1e-5
    order: int = 1
    transitions: Restriction | Collection[tuple[Hashable, Hashable]] = "all"
    boundary_biases: bool = False
    state_features: Inputs = True
    transition_features: Inputs = False
    triple_features: Inputs = False
    templates: str | Sequence[str] | None = None
    all_possible_states: bool = False
    min_count: int = 1
    warm_start: bool = False
    random_state: int | None = 0
    n_jobs: int | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise InputError(unknown("parameter", name, self.get_params()))
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def method(self) -> Optimizer:
        """The usual name of `optimizer`, which may be written as in L-BFGS or OWL-QN."""
        if method := _OPTIMIZERS.get(re.sub("[-_ ]", "", str(self.optimizer).lower())):
            return method
        raise InputError(unknown("optimizer", str(self.optimizer), get_args(Optimizer)))

    def _check(self) -> None:
        for name in ("l1", "l2", "tolerance"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} must be a number from 0 up, not {value!r}")
        for name in ("max_iterations", "min_count", "random_state"):
            value = getattr(self, name)
            if value is None and name != "min_count":
                continue
            if not isinstance(value, Integral) or int(value) < 0:
                raise InputError(f"{name} must be a whole number from 0 up, not {value!r}")
        if self.order not in (1, 2):
            raise InputError(f"order must be 1 or 2, not {self.order!r}")
        if not self.method.endswith(("lbfgs", "owlqn")) and self.l1:
            raise InputError(f"{self.optimizer} cannot apply an L1 penalty; use owlqn, or l1=0")
        if isinstance(self.transitions, str) and self.transitions not in get_args(Restriction):
            raise InputError(unknown("transitions", self.transitions, get_args(Restriction)))
        chosen = (self.state_features, self.transition_features, self.triple_features)
        if self.templates is not None and list(map(repr, chosen)) != ["True", "False", "False"]:
            raise InputError("templates choose the features; leave the *_features parameters unset")
