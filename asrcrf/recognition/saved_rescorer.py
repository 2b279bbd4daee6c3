"""A rescorer as a folder that holds all it needs: weights, lexicons and language models."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from asrcrf.data.arpa import read_arpa, write_arpa
from asrcrf.data.lexicon import read_lexicon, write_lexicon
from asrcrf.data.stored import DAMAGE, read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.models.segmental.custom import SegmentFeature, by_name
from asrcrf.models.segmental.durations import CONDITIONS, Durations, Lengths
from asrcrf.models.segmental.features import FAMILIES, LM_NAMES, MAXIMUM_ORDER, FeatureSet
from asrcrf.models.segmental.model import Decoder, Rescorer
from asrcrf.models.segmental.units import StreamLexicon
from asrcrf.search.lattice.rescoring import LatticeLm
from asrcrf.search.lattice.scales import Scales

_KIND = "rescorer"


def save_rescorer(folder: Path | str, model: Rescorer) -> None:
    folder, features = Path(folder), model.features
    folder.mkdir(parents=True, exist_ok=True)
    write_lexicon(folder / "lexicon.txt", features.lexicon)
    for place, stream in enumerate(features.streams.values()):
        write_lexicon(folder / f"stream-{place}.txt", stream.lexicon)
    for name, lm in features.lms.items():
        write_arpa(folder / f"{name}.arpa", lm.model)
    settings = {
        "decoder": model.decoder,
        "families": features.families,
        "order": features.order,
        "arcs_per_second": features.arcs_per_second,
        "costs_are_edits": features.costs_are_edits,
        "frame_shift": features.frame_shift,
        "first_pass": asdict(features.first_pass),
        "streams": {name: stream.kind for name, stream in features.streams.items()},
        "lms": list(features.lms),
        "functions": list(features.functions),
        "durations": asdict(features.durations),
        "features": list(model.weights),
    }
    write_stored(folder, _KIND, settings, {"weights": np.array([*model.weights.values()], float)})


def load_rescorer(folder: Path | str, functions: Sequence[SegmentFeature] = ()) -> Rescorer:
    """`functions` are any of the user's own that the model was trained with."""
    folder, named = Path(folder), by_name(functions)
    settings, arrays = read_stored(folder, _KIND)
    try:
        wanted = set(map(str, settings["functions"]))
        model = _rescorer(folder, settings, arrays["weights"], named)
    except DAMAGE as error:
        raise InputError(f"{folder}: the stored rescorer is damaged ({error})") from None
    if wanted != set(named):
        raise InputError(
            f"{folder} was trained with the Python features [{', '.join(sorted(wanted))}]; pass "
            "those functions to asrcrf.load_rescorer(folder, functions)"
        )
    return model


def load_weights(folder: Path) -> tuple[dict[str, float], Scales]:
    """A rescorer's weights and its first pass's scales, without the cost of reading its LMs."""
    settings, arrays = read_stored(folder, _KIND)
    weights = dict(zip(settings["features"], arrays["weights"].tolist(), strict=True))
    return weights, Scales(**settings["first_pass"])


def _rescorer(
    folder: Path, settings: dict[str, Any], weights: np.ndarray, named: dict[str, SegmentFeature]
) -> Rescorer:
    checks = {
        "weights": weights.ndim == 1 and np.isfinite(weights).all(),
        "decoder": settings["decoder"] in get_args(Decoder),
        "families": set(settings["families"]) <= set(FAMILIES),
        "order": settings["order"] in range(1, MAXIMUM_ORDER + 1),
        "lms": set(settings["lms"]) <= set(LM_NAMES),
        "durations": len(settings["durations"]["effects"]) == len(CONDITIONS),
    }
    if wrong := [name for name, is_right in checks.items() if not is_right]:
        raise ValueError(f"see its {wrong[0]}")
    durations = settings["durations"]
    features = FeatureSet(
        tuple(settings["families"]),
        read_lexicon(folder / "lexicon.txt"),
        Scales(**{name: float(value) for name, value in settings["first_pass"].items()}),
        int(settings["order"]),
        int(min(max(settings["arcs_per_second"], 1), 2**31))
        if settings["arcs_per_second"]
        else None,
        Durations(
            _lengths(**durations["plain"]),
            [*map(float, durations["effects"])],
            _lengths(**durations["adjusted"]),
        ),
        {
            name: StreamLexicon(kind, read_lexicon(folder / f"stream-{place}.txt"))
            for place, (name, kind) in enumerate(settings["streams"].items())
        },
        {name: LatticeLm(read_arpa(folder / f"{name}.arpa")) for name in settings["lms"]},
        named,
        bool(settings["costs_are_edits"]),
        float(settings.get("frame_shift", FeatureSet.frame_shift)),
    )
    names = map(str, settings["features"])
    return Rescorer(features, dict(zip(names, weights.tolist(), strict=True)), settings["decoder"])


def _lengths(intercept: float, slope: float, variance: float, words: dict[str, Any]) -> Lengths:
    for mean, spread in [(intercept + slope, variance), *words.values()]:
        if not (math.isfinite(mean) and 0 < spread < math.inf):
            raise ValueError("see its durations")
    return Lengths(intercept, slope, variance, words)
