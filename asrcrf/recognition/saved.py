"""Acoustic models and recognisers as self-contained folders. Loading one runs no code."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from asrcrf.data.arpa import read_arpa, write_arpa
from asrcrf.data.lexicon import read_lexicon, write_lexicon
from asrcrf.data.stored import DAMAGE, read_stored, write_stored
from asrcrf.errors import InputError
from asrcrf.features.encoders.files import copy_encoder
from asrcrf.features.encoders.settings import Encoder
from asrcrf.features.front_end import FrontEnd
from asrcrf.models.acoustic import AcousticModel, SpeakerAdapter
from asrcrf.models.detectors import Detectors
from asrcrf.models.gaussians import Gaussians
from asrcrf.recognition.confidence import Calibration
from asrcrf.recognition.recognizer import Language, Recognizer, Search
from asrcrf.search.arcs import Arc, arc_columns
from asrcrf.search.graph import Graph
from asrcrf.search.topology import HmmSet

_SCORERS = {
    "gaussians": "asrcrf.models.gaussians:Gaussians",
    "detectors": "asrcrf.models.frame_crf:DetectorScorer",
    "neural": "asrcrf.models.neural:NeuralScorer",
    "templates": "asrcrf.recognition.template_crf:TemplateScorer",
}
_HMM_ARRAYS = [field.name for field in fields(HmmSet) if field.name != "phones"]
_LEXICON, _LM, _ENCODER = "lexicon.txt", "lm.arpa", "encoder"

Owner = TypeVar("Owner", AcousticModel, Detectors)


def save_model(folder: Path, model: AcousticModel) -> None:
    write_stored(folder, "model", *model_to_parts(model))
    _save_encoder(folder, model.front_end)


def load_model(folder: Path) -> AcousticModel:
    settings, arrays = read_stored(folder, "model")
    with reporting_damage(folder):
        return _with_encoder(folder, model_from_parts(settings, arrays))


def model_to_parts(model: AcousticModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    scorer_settings, scorer_arrays = model.scorer.to_parts()
    settings = {
        "front_end": model.front_end.to_settings(),
        "phones": model.hmms.phones,
        "silence": model.silence,
        "silence_probability": model.silence_probability,
        "acoustic_scale": model.acoustic_scale,
        "scorer": {"kind": model.scorer.kind, **scorer_settings},
    }
    arrays = {
        "transitions": model.transitions,
        "phone_bigram": model.phone_bigram,
        **{f"hmms.{name}": getattr(model.hmms, name) for name in _HMM_ARRAYS},
        **_named("scorer.", scorer_arrays),
    }
    if model.origin:
        arrays |= _named("origin.", model.origin.to_parts()[1])
    if adapter := model.adapter:
        first_pass = adapter.first_pass
        settings["adapter"] = {"acoustic_scale": first_pass.acoustic_scale}
        arrays |= {
            "adapter.stiffness": adapter.stiffness,
            "adapter.transitions": first_pass.transitions,
            "adapter.phone_bigram": first_pass.phone_bigram,
            **_named("adapter.first_pass.", first_pass.scorer.to_parts()[1]),
            **_named("adapter.target.", adapter.target.to_parts()[1]),
        }
    return settings, arrays


def model_from_parts(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> AcousticModel:
    for name, array in arrays.items():
        is_vector = name.endswith(("first_component", "biases", "centre", "spread"))
        if array.dtype == np.float16 or (is_vector and array.ndim != 1):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
    scorer = pkgutil.resolve_name(_SCORERS[settings["scorer"]["kind"]])
    model = AcousticModel(
        FrontEnd.from_settings(settings["front_end"]),
        HmmSet(_names(settings["phones"]), **arrays_within("hmms.", arrays)),
        scorer.from_parts(settings["scorer"], arrays_within("scorer.", arrays)),
        arrays["transitions"],
        arrays["phone_bigram"],
        settings["silence"],
        float(settings["silence_probability"]),
        float(settings["acoustic_scale"]),
        origin=Gaussians(**origin) if (origin := arrays_within("origin.", arrays)) else None,
    )
    if not model.front_end.leads_to(model.scorer.dimension):
        raise ValueError("the front end does not lead to the scorer's dimension")
    if "adapter" not in settings:
        return model
    first_pass = replace(
        model,
        scorer=Gaussians(**arrays_within("adapter.first_pass.", arrays)),
        transitions=arrays["adapter.transitions"],
        phone_bigram=arrays["adapter.phone_bigram"],
        acoustic_scale=float(settings["adapter"]["acoustic_scale"]),
        origin=None,
    )
    target = Gaussians(**arrays_within("adapter.target.", arrays))
    return replace(model, adapter=SpeakerAdapter(first_pass, target, arrays["adapter.stiffness"]))


def save_detectors(folder: Path, detectors: Detectors) -> None:
    write_stored(folder, "detectors", *detectors.to_parts())
    _save_encoder(folder, detectors.front_end)


def load_detectors(folder: Path) -> Detectors:
    """Load detectors, alone or from within a frame CRF."""
    if (folder / "model.json").is_file():
        if detectors := getattr(load_model(folder).scorer, "detectors", None):
            return _with_encoder(folder, detectors)
        raise InputError(
            f"{folder} is a model without detectors; give a frame CRF, such as `crf`, or `neural`"
        )
    settings, arrays = read_stored(folder, "detectors")
    with reporting_damage(folder):
        return _with_encoder(folder, Detectors.from_parts(settings, arrays))


def save_recognizer(folder: Path, recognizer: Recognizer) -> None:
    save_model(folder, recognizer.model)
    if recognizer.language:
        lexicon, lm = recognizer.language()
        write_lexicon(folder / _LEXICON, lexicon)
        write_arpa(folder / _LM, lm)
    settings = {
        "search": asdict(recognizer.search),
        "has_language": recognizer.language is not None,
        "words": recognizer.words,
        "calibration": asdict(recognizer.calibration),
    }
    arcs = {f"arcs.{name}": recognizer.graph.arcs[name] for name in Arc._fields}
    write_stored(folder, "recognizer", settings, {"column": recognizer.graph.column, **arcs})


def load_recognizer(folder: Path) -> Recognizer:
    if (folder / "ensemble.json").exists():
        raise InputError(
            f"{folder} combines several recognisers; give one, such as {folder / 'first-pass'}"
        )
    if folder.is_dir() and not (folder / "recognizer.json").exists():
        raise InputError(
            f"{folder} holds no recognizer; give a recipe's DIR/models/SYSTEM, "
            "or what `asrcrf tune` makes of an acoustic model"
        )
    settings, arrays = read_stored(folder, "recognizer")
    model = load_model(folder)

    def language() -> Language:
        lexicon = read_lexicon(folder / _LEXICON)
        if lacking := set(settings["words"]).difference(lexicon.entries):
            raise InputError(
                f"{folder / _LEXICON} lacks the model's word {min(lacking)}; copy it again"
            )
        return Language(lexicon, read_arpa(folder / _LM))

    with reporting_damage(folder):
        return Recognizer(
            model,
            Graph(arc_columns(**arrays_within("arcs.", arrays)), arrays["column"]),
            _names(settings["words"]),
            _search(**settings["search"]),
            language if settings["has_language"] else None,
            Calibration.from_settings(settings.get("calibration", {})),
        )


def _save_encoder(folder: Path, front_end: FrontEnd) -> None:
    if isinstance(front_end.extraction, Encoder):
        copy_encoder(front_end.extraction, folder / _ENCODER)


def _with_encoder(folder: Path, owner: Owner) -> Owner:
    """Point a pretrained front end at the copy of its encoder in `folder`."""
    if not isinstance(encoder := owner.front_end.extraction, Encoder):
        return owner
    carried = replace(encoder, copy=folder.absolute() / _ENCODER)
    return replace(owner, front_end=replace(owner.front_end, extraction=carried))


def _search(max_active: int, **scales: float) -> Search:
    """In the types that kernels take, whatever the size of the stored numbers."""
    floats: dict[str, Any] = {name: float(value) for name, value in scales.items()}
    return Search(max_active=int(min(max_active, 2**31)), **floats)


def _names(listed: Any) -> tuple[str, ...]:
    """Phones or words, which will be printed."""
    if not isinstance(listed, list | tuple):
        raise TypeError("names are not in a list")
    "".join(listed).encode()  # Raises for whatever is not text.
    return tuple(listed)


def _named(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def arrays_within(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays[name] for name in names}


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(
            f"{folder}: the model is damaged, or from a newer asrcrf ({error}); "
            "copy or train it again"
        ) from error
