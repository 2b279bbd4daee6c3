"""What estimators with scikit-learn's conventions share."""

import math
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self, get_args

from asrcrf.errors import InputError, unknown
from asrcrf.parallel import threads


class NotFittedError(InputError, AttributeError):
    """An AttributeError too, so that `hasattr(crf, "classes_")` is false before `fit`."""


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """The fields of a subclass are its parameters: stored as given, and checked by `fit`."""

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
            for field in sorted(fields(self), key=lambda field: field.name == "n_jobs")
            if repr(getattr(self, field.name)) != repr(field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this. Not a classifier to it: y holds structures."""
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def _require_numbers(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} must be a number from 0 up, not {value!r}")

    def _require_counts(self, *names: str, least: int = 0) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")

    def _require_choice(self, name: str, literal: Any) -> None:
        if (value := getattr(self, name)) not in get_args(literal):
            raise InputError(unknown(name, str(value), get_args(literal)))

    def _require_fitted(self) -> None:
        if not hasattr(self, "loss_"):
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not trained; call fit or {name}.load first")

    def _threads(self) -> AbstractContextManager[None]:
        """Without `n_jobs`, use the threads of the recipe or command that is running, if any."""
        if self.n_jobs is None:
            return nullcontext()
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs must be a number of threads, or -1; not {self.n_jobs!r}")
        spare = (os.cpu_count() or 1) + 1 + self.n_jobs
        return threads(self.n_jobs if self.n_jobs > 0 else max(spare, 1))
