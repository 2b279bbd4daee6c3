"""Which features a model gets, and the carrying over of weights from an earlier model."""

from collections.abc import Hashable, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np

from asrcrf.errors import InputError
from asrcrf.models.chain.conjunctions import ConjunctionEncoder
from asrcrf.models.chain.encoding import Encoder, SparseEncoder
from asrcrf.models.chain.features import Biases, DenseTable, SparseTable, Table
from asrcrf.models.chain.labels import LabelGraph, SecondOrder, Tier
from asrcrf.models.chain.model import ChainModel
from asrcrf.models.chain.sequences import SparseRows
from asrcrf.models.chain.structure import Structure
from asrcrf.training.chain.graphs import Labelled, label_graph
from asrcrf.training.chain.relief import ranked_inputs
from asrcrf.training.chain.settings import Settings

MAX_WEIGHTS = 1 << 27

Counts = tuple[np.ndarray, np.ndarray]  # Rising keys, and how often each occurs.


def design(settings: Settings, data: Labelled, graph: LabelGraph | None = None) -> Structure:
    """Without a `graph`, the settings choose one."""
    labels, truth, encoder, sequences = data
    inputs, biased = _wishes(settings, encoder)
    order = 2 if Tier.TRIPLE in (*inputs, *biased) else 1
    if graph is None:
        graph = label_graph(labels, truth, sequences.bounds, settings.transitions, order)
    elif order == 2 and not isinstance(graph, SecondOrder):
        raise InputError("this CRF is of order 1, and takes no features of three labels")
    if settings.selection != "none":
        ranked = np.array([*ranked_inputs(data, settings.selection, settings.random_state)], int)
        inputs = {tier: _first_of(mask, ranked, settings.keep) for tier, mask in inputs.items()}
    counted = _occurrences(settings, data, graph, inputs)
    tables: list[Table] = []
    for tier, chosen in inputs.items():
        outcomes = len(graph.outcomes[tier])
        if tier in counted:
            tables.append(_sparse_table(settings, tier, outcomes, len(chosen), *counted[tier]))
        else:
            _require_room(int(chosen.sum()) * outcomes)
            tables.append(DenseTable(tier, outcomes, np.flatnonzero(chosen)))
    tables += [Biases(tier, len(graph.outcomes[tier])) for tier in biased]
    return Structure(graph, tuple(tables))


def _wishes(settings: Settings, encoder: Encoder) -> tuple[dict[Tier, np.ndarray], list[Tier]]:
    """The tiers that see inputs, each with a mask over the inputs; and the tiers with biases."""
    wanted: Sequence[Any]
    if isinstance(encoder, SparseEncoder) and (lines := encoder.templates) is not None:
        used = {line[0] for line in lines if line not in ("B", "T")}
        wanted = [prefix in used and [prefix] for prefix in "UBT"]
        pairs, triples = "B" in lines, "T" in lines
    else:
        wanted = [settings.state_features, settings.transition_features, settings.triple_features]
        pairs, triples = True, settings.triple_features is not False
    inputs = {
        Tier(tier): _mask(choice, encoder)
        for tier, choice in enumerate(wanted)
        if choice is not False
    }
    biased = {
        Tier.PAIR: pairs,
        Tier.TRIPLE: triples or settings.order == 2,
        Tier.EDGE: settings.boundary_biases,
    }
    return inputs, [tier for tier in biased if biased[tier]]


def _first_of(mask: np.ndarray, ranked: np.ndarray, count: int) -> np.ndarray:
    return np.isin(np.arange(len(mask)), ranked[mask[ranked]][:count])


def _mask(choice: Any, encoder: Encoder) -> np.ndarray:
    if choice is True:
        return np.ones(encoder.width, bool)
    choices = tuple(choice) if np.iterable(choice) and not isinstance(choice, str) else (choice,)
    if not isinstance(encoder, SparseEncoder):
        if wrong := [column for column in choices if column not in range(encoder.width)]:
            raise InputError(f"{wrong[0]!r} is not a column; they are 0 to {encoder.width - 1}")
        return np.isin(np.arange(encoder.width), choices)
    names = encoder.attributes.names
    for prefix in choices:
        if not isinstance(prefix, str) or not any(map(str.startswith, names, repeat(prefix))):
            raise InputError(f"no feature's name starts with {prefix!r}")
    return np.array([False, *map(str.startswith, names, repeat(choices))])


def _occurrences(
    settings: Settings, data: Labelled, graph: LabelGraph, inputs: dict[Tier, np.ndarray]
) -> dict[Tier, Counts]:
    """For sparse rows, how often each tier has each chosen attribute, or that with an outcome."""
    found: dict[Tier, Counts] = {}
    for span, part in data.sequences.parts():
        if not isinstance(rows := part.rows, SparseRows):
            break
        seen = graph.path_outcomes(graph.path(data.truth[span], part.bounds), part.bounds)
        for tier, chosen in inputs.items():
            outcome = np.repeat(seen[tier], np.diff(rows.first))
            counted = chosen[rows.columns] & (outcome >= 0)
            keys = rows.columns[counted].astype(np.int64)
            if not settings.all_possible_states:
                keys = keys * len(graph.outcomes[tier]) + outcome[counted]
            more = np.unique(keys, return_counts=True)
            found[tier] = _added(found[tier], more) if tier in found else more
    return found


def _added(some: Counts, more: Counts) -> Counts:
    keys, which = np.unique(np.append(some[0], more[0]), return_inverse=True)
    return keys, np.bincount(which, np.append(some[1], more[1]), len(keys))


def _sparse_table(
    settings: Settings, tier: Tier, outcomes: int, width: int, keys: np.ndarray, counts: np.ndarray
) -> SparseTable:
    """Features are kept by how often they occur, never by the sign or size of their values."""
    keys = keys[counts >= settings.min_count]
    if settings.all_possible_states:
        _require_room(len(keys) * outcomes)
        keys = (keys[:, None] * outcomes + np.arange(outcomes)).ravel()
    return SparseTable.of_keys(tier, outcomes, width, keys)


def _require_room(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"one kind of feature would have {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}; choose fewer inputs, raise min_count or restrict the transitions"
        )


def carried_weights(
    old: ChainModel, labels: Sequence[Hashable], encoder: Encoder, structure: Structure
) -> np.ndarray:
    """Give each feature its weight in `old`, matched by names, or zero if it is new."""
    if isinstance(old.encoder, SparseEncoder) and isinstance(encoder, SparseEncoder):
        columns = np.append(0, encoder.attributes.columns(old.encoder.attributes.names))
    elif isinstance(old.encoder, ConjunctionEncoder):
        column_of = dict(zip(encoder.names, count()))
        columns = np.array([column_of.get(name, -1) for name in old.encoder.names], np.int64)
    elif old.encoder == encoder:
        columns = np.arange(encoder.width)
    else:
        raise InputError("a warm start needs inputs of the same kind and width as before")
    index_of = dict(zip([*labels, None], count()))
    relabelled = np.array([index_of.get(label, -1) for label in (*old.labels, None)])
    weights = np.zeros(len(structure))
    shares = {(type(new), new.tier): (new, share) for new, share in structure.shares(weights)}
    for table, values in old.structure.shares(old.weights):
        if (type(table), table.tier) not in shares:
            continue
        new, share = shares[type(table), table.tier]
        place_of = dict(zip(map(tuple, structure.graph.outcomes[new.tier].tolist()), count()))
        spelt = relabelled[old.structure.graph.outcomes[table.tier]].tolist()
        places = np.array([place_of.get(tuple(outcome), -1) for outcome in spelt], np.int64)
        (attributes, outcomes), (new_attributes, new_outcomes) = table.features(), new.features()
        # One spare outcome for each attribute takes the features whose labels are gone.
        keys = np.append(columns, -1)[attributes] * (new.outcomes + 1) + places[outcomes]
        new_keys = new_attributes * (new.outcomes + 1) + new_outcomes
        _, before, after = np.intersect1d(keys, new_keys, return_indices=True)
        share[after] = values[before]
    return weights
