"""`FactorCRF`: a CRF made of whatever clique templates its user declares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from asrcrf.errors import InputError, unknown
from asrcrf.models.cliques import Cliques
from asrcrf.search.factors.layout import LARGEST_TABLE
from asrcrf.training.factors.estimator import Design, GraphEstimator


@dataclass(eq=False, repr=False)
class FactorCRF(GraphEstimator):
    """An input is a dict of `Cliques` by template. Its labels are a dict of lists by kind.

    Args:
        templates: the kinds of variable that each template joins, as in {"pair": ("tag", "tag")}.
        latent: the kinds that never have labels, and how many states each has.
        forbidden: by template, the combinations of labels that are impossible.
    """

    templates: Mapping[str, Sequence[str]]
    latent: Mapping[str, int] | None = None
    forbidden: Mapping[str, Sequence[Sequence[Any]]] | None = None

    def _design(self) -> Design:
        if not isinstance(self.templates, Mapping) or not self.templates:
            raise InputError("give templates as a dict, such as {'pair': ('tag', 'tag')}")
        templates = {
            name: read_names(kinds, f"the kinds of {name!r}", distinct=False)
            for name, kinds in self.templates.items()
        }
        if not isinstance(self.latent, Mapping | None):
            raise InputError("give latent as a dict, such as {'state': 4}")
        if not isinstance(self.forbidden, Mapping | None) or not all(
            isinstance(entries, Collection) for entries in (self.forbidden or {}).values()
        ):
            raise InputError("give forbidden as a dict, such as {'pair': [('O', 'I')]}")
        design = Design(templates, dict(self.latent or {}), dict(self.forbidden or {}))
        for kind, states in design.latent.items():
            if kind not in design.kinds:
                raise InputError(f"no factor knows the latent {kind!r}; name it in a template")
            if not isinstance(states, Integral) or not 1 <= states <= LARGEST_TABLE:
                raise InputError(f"{kind!r} needs 1 to {LARGEST_TABLE:,} states, not {states!r}")
        for name in design.forbidden.keys() - templates:
            raise InputError(unknown("template", str(name), templates))
        return design

    def _cliques(self, x: Any) -> Mapping[str, Cliques]:
        return x


def read_names(names: Any, what: str, distinct: bool = True) -> tuple[str, ...]:
    if not isinstance(names, list | tuple) or {*map(type, names)} != {str}:
        raise InputError(f"{what} must be a tuple of one or more names, not {names!r}")
    if distinct and len(set(names)) < len(names):
        raise InputError(f"{what} must differ from each other, unlike {names!r}")
    return tuple(names)
