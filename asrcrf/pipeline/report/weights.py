"""The strongest weights of those CRFs whose weights have names."""

import heapq
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from asrcrf.data.attributes import PHONE_CLASS
from asrcrf.models.frame_crf import DetectorScorer
from asrcrf.models.segmental.design import is_general
from asrcrf.pipeline.report.stored_run import StoredRun
from asrcrf.pipeline.summary import SystemSummary
from asrcrf.recognition.saved import load_model
from asrcrf.recognition.saved_rescorer import load_weights
from asrcrf.stages.artifacts import codec_of

_MOST = 12

Weight = tuple[str, float]


class Weights(NamedTuple):
    """Lists of weights, by what they are weights of."""

    system: str
    lists: dict[str, list[Weight]]


def strongest(run: StoredRun, system: SystemSummary) -> Weights | None:
    model = run.folder / system.model
    if (model / "rescorer.json").is_file():
        lists = _of_rescorer(model)
    elif run.is_frame_crf(system):
        lists = _of_frame_crf(model)
    elif system.kind == "ChainCRF":
        lists = _of_chain(model)
    else:
        return None
    largest = {
        title: heapq.nlargest(_MOST, weights, key=lambda weight: abs(weight[1]))
        for title, weights in lists.items()
    }
    return Weights(system.name, {title: top for title, top in largest.items() if top and top[0][1]})


def _of_rescorer(folder: Path) -> Mapping[str, Iterable[Weight]]:
    weights = load_weights(folder)[0].items()
    return {
        "general features": (pair for pair in weights if is_general(pair[0])),
        "particular words and units": (pair for pair in weights if not is_general(pair[0])),
    }


def _of_frame_crf(folder: Path) -> Mapping[str, Iterable[Weight]]:
    model = load_model(folder)
    scorer, hmms = cast(DetectorScorer, model.scorer), model.hmms
    phones = [hmms.phones[phone] for phone in hmms.column_phone]
    states = [f"{phone}/{phones[:place].count(phone) + 1}" for place, phone in enumerate(phones)]
    inputs, matrix = scorer.detectors.column_names("linear"), scorer.linear.weights
    if scorer.form == "klt":  # Principal components mean nothing to a reader, but their inputs do.
        matrix = scorer.detectors.klt.weights @ matrix
    if scorer.tests:
        tests = scorer.tests.tests
        inputs = [" & ".join(f"{inputs[c]} at {shift:+}" for c, shift in test) for test in tests]
    lists: dict[str, list[Weight]] = {}
    for observed, row in zip(inputs, matrix.tolist(), strict=True):
        kind = "phone" if observed.startswith(f"{PHONE_CLASS}=") else "attribute"
        named = ((f"{observed} → {state}", w) for state, w in zip(states, row, strict=True) if w)
        lists.setdefault(f"{kind} detector → state", []).extend(named)
    return lists


def _of_chain(path: Path) -> Mapping[str, Iterable[Weight]]:
    crf = codec_of("ChainCRF").load(path)
    tables = {"feature → label": crf.state_features_, "label → label": crf.transition_features_}
    return {
        title: [(" → ".join(map(str, key)), weight) for key, weight in table.items()]
        for title, table in tables.items()
    }
