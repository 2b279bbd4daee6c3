"""A chain model as JSON settings and arrays, and back. What is read is checked before any use."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.attributes import Attributes
from asrcrf.models.chain.conjunctions import ConjunctionEncoder, Conjunctions
from asrcrf.models.chain.encoding import DenseEncoder, Encoder, SparseEncoder
from asrcrf.models.chain.features import Biases, DenseTable, SparseTable, Table
from asrcrf.models.chain.kernels import KernelEncoder
from asrcrf.models.chain.labels import FirstOrder, LabelGraph, SecondOrder, Tier
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.structure import Structure
from asrcrf.models.chain.templates import template_lines


def plain(value: Any) -> Any:
    """`value` in JSON's types."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [plain(member) for member in value]
    if not isinstance(value, str | int | float | None):
        raise InputError(f"cannot save {value!r}; use strings, numbers and tuples of those")
    return value


def frozen(value: Any) -> Any:
    """`value` with tuples for lists, since labels must be hashable."""
    if isinstance(value, dict):
        return {name: frozen(member) for name, member in value.items()}
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def pack(model: ChainModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    graph, encoder = model.structure.graph, model.encoder
    settings = {"labels": plain(model.labels), "tiers": [t.tier for t in model.structure.tables]}
    arrays = {"weights": model.weights, "allowed": graph.allowed}
    _pack_encoder(encoder, settings, arrays)
    if isinstance(graph, SecondOrder):
        arrays["triples"] = graph.triples
    for place, table in enumerate(model.structure.tables):
        if isinstance(table, DenseTable):
            arrays[f"columns{place}"] = table.columns
        elif isinstance(table, SparseTable):
            arrays |= {f"first{place}": table.first, f"paired{place}": table.paired}
    return settings, arrays


def unpack(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> ChainModel:
    """Raises KeyError, TypeError, IndexError or ValueError if the parts do not fit together."""
    labels, allowed = frozen(settings["labels"]), arrays["allowed"].astype(bool)
    _require(allowed.shape == (len(set(labels)) + 1,) * 2 == (len(labels) + 1,) * 2, "labels")
    graph = SecondOrder(allowed, arrays["triples"]) if "triples" in arrays else FirstOrder(allowed)
    _require(graph.arcs is not None, "arcs")  # Making them checks them.
    encoder = _unpack_encoder(settings, arrays)
    tables = (
        _table(Tier(tier), place, arrays, graph, encoder)
        for place, tier in enumerate(settings["tiers"])
    )
    structure, weights = Structure(graph, tuple(tables)), arrays["weights"].astype(np.float64)
    _require(weights.shape == (len(structure),) and bool(np.isfinite(weights).all()), "weights")
    return ChainModel(labels, encoder, structure, weights)


def _pack_encoder(encoder: Encoder, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    match encoder:
        case DenseEncoder():
            settings["width"] = encoder.width
        case SparseEncoder():
            settings |= {"templates": encoder.templates, "attributes": encoder.attributes.names}
        case KernelEncoder():
            arrays |= vars(encoder)
        case ConjunctionEncoder():
            _pack_encoder(encoder.base, settings, arrays)
            arrays["tests"] = encoder.conjunctions.to_array()


def _unpack_encoder(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Encoder:
    if "centres" in arrays:
        return KernelEncoder(arrays["centres"], arrays["scales"], arrays["basis"])
    base: Encoder
    if "width" in settings:
        base = DenseEncoder(operator.index(settings["width"]))
    else:
        _require(len(set(settings["attributes"])) == len(settings["attributes"]), "attributes")
        lines = settings["templates"]
        templates = None if lines is None else tuple(template_lines(lines))
        base = SparseEncoder(Attributes(settings["attributes"]), templates)
    if "tests" in arrays:
        return ConjunctionEncoder(base, Conjunctions.of_array(base.width, arrays["tests"]))
    return base


def _table(
    tier: Tier, place: int, arrays: Mapping[str, np.ndarray], graph: LabelGraph, encoder: Encoder
) -> Table:
    outcomes, dense = len(graph.outcomes[tier]), isinstance(encoder, DenseEncoder | KernelEncoder)
    if (columns := arrays.get(f"columns{place}")) is not None:
        _require(dense and bool(((columns >= 0) & (columns < encoder.width)).all()), "columns")
        return DenseTable(tier, outcomes, columns)
    if (first := arrays.get(f"first{place}")) is not None:
        _require(not dense and first.shape == (encoder.width + 1,), "attributes")
        paired = arrays[f"paired{place}"].ravel()
        return SparseTable(tier, outcomes, first.astype(np.uint32), paired.astype(np.uint32))
    return Biases(tier, outcomes)


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} do not fit the rest")
