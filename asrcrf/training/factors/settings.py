"""The parameters that all CRFs on factor graphs have."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from asrcrf.errors import InputError
from asrcrf.search.factors.propagation import Schedule, Sweeps
from asrcrf.training.factors.likelihood import Likelihood, em_iterates
from asrcrf.training.optimisers import Minimum, Point, Stopping, conjugate_gradient, descend, lbfgs
from asrcrf.training.optimisers.adam import adam_epochs
from asrcrf.training.parameters import Parameters

Optimizer = Literal["lbfgs", "cg", "adam", "em"]
Decoding = Literal["max", "marginal"]


@dataclass(eq=False, repr=False, kw_only=True)
class Settings(Parameters):
    """See docs/factor-graphs.md."""

    l1: float = 0.0
    l2: float = 1.0
    optimizer: Optimizer = "lbfgs"
    max_iterations: int = 100
    tolerance: float = 1e-5
    learning_rate: float = 0.03
    batch_size: int = 4
    schedule: Schedule = "tree"
    damping: float = 0.0
    max_sweeps: int = 50
    sweep_tolerance: float = 1e-4
    decoding: Decoding = "max"
    without: Collection[str] = ()
    random_state: int = 0

    @property
    def _sweeps(self) -> Sweeps:
        return Sweeps(self.schedule, self.damping, self.max_sweeps, self.sweep_tolerance)

    def _check(self) -> None:
        self._require_numbers("l1", "l2", "tolerance", "learning_rate", "sweep_tolerance")
        self._require_counts("max_iterations", "random_state")
        self._require_counts("batch_size", least=1)
        self._require_choice("optimizer", Optimizer)
        self._require_choice("decoding", Decoding)
        if isinstance(self.without, str) or not isinstance(self.without, Collection):
            raise InputError(f"without must be a list of templates, not {self.without!r}")
        if self.l1 and self.optimizer != "lbfgs":
            raise InputError(f"{self.optimizer} cannot apply an L1 penalty; use lbfgs, or l1=0")

    def _minimise(self, loss: Likelihood, start: np.ndarray) -> Minimum:
        stopping = Stopping(self.max_iterations, self.tolerance)
        match self.optimizer:
            case "lbfgs":
                return lbfgs(loss, start, stopping, l1=float(self.l1))
            case "cg":
                return conjugate_gradient(loss, start, stopping)
            case "em":
                return descend(em_iterates(loss, start), stopping)
            case "adam":
                first, rate = Point(start, *loss(start)), self.learning_rate
                epochs = adam_epochs(
                    loss, first, len(loss), self.batch_size, rate, self.random_state
                )
                return descend(epochs, stopping)
