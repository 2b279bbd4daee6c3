"""Labels, which are strings or integers, and the states that stand for them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asrcrf.errors import InputError, unknown
from asrcrf.models.cliques import Unrolled, unknown_variable
from asrcrf.search.factors.propagation import HIDDEN


class Labels(NamedTuple):
    """Of the variables of one kind in one graph: which are labelled, and with what."""

    known: np.ndarray
    values: np.ndarray


def as_array(labels: Any) -> np.ndarray:
    """Python's lists keep their types, where NumPy would turn numbers among strings into text."""
    try:
        return labels if isinstance(labels, np.ndarray) else np.array(labels, object)
    except ValueError:
        raise InputError("the labels have rows of unequal length; make them alike") from None


def read_labels(given: Any, kinds: Sequence[str]) -> dict[str, Labels]:
    """None leaves a variable hidden, and so does leaving out its kind."""
    if not isinstance(given, Mapping):
        raise InputError("expected a dict of each kind of variable and its labels")
    read = {}
    for kind, labels in given.items():
        if kind not in kinds:
            raise InputError(unknown("kind of variable", str(kind), kinds))
        values = as_array(labels)
        known = np.ones(values.shape, bool)
        if values.dtype == object and values.ndim == 1:
            known = np.array([value is not None for value in values], bool)
            types = {np.dtype(each).kind for each in set(map(type, values[known]))}
            values = np.array(values[known].tolist()) if len(types) <= 1 else values
        if values.ndim != 1 or (values.size and values.dtype.kind not in "Uiub"):
            raise InputError(f"the labels of {kind!r} must be a list of strings, or of integers")
        read[kind] = Labels(known, values)
    return read


def classes_of(kind: str, labellings: Iterable[Mapping[str, Labels]]) -> list[Any]:
    found = {
        label
        for labelling in labellings
        if kind in labelling
        for label in np.unique(labelling[kind].values).tolist()
    }
    if not found:
        raise InputError(f"no {kind!r} has a label; give some, or name the kind in `latent`")
    if len({isinstance(label, str) for label in found}) > 1:
        raise InputError(f"the labels of {kind!r} mix strings and integers; use one or the other")
    return sorted(found)


def observed_states(
    graph: Unrolled, labelling: Mapping[str, Labels], classes: Mapping[str, Sequence[Any]]
) -> np.ndarray:
    observed = np.full(len(graph.layout.sizes), HIDDEN)
    for kind, (known, values) in labelling.items():
        own = observed[graph.variables[kind]]
        if len(known) > len(own):
            raise unknown_variable(kind, len(own))
        if len(known) < len(own):
            raise InputError(f"{kind!r} has {len(own)} variables but {len(known)} labels")
        own[known] = np.searchsorted(classes[kind], values)
    return observed
