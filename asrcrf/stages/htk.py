"""Stages that take over HTK's features and models."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from asrcrf.data.htk.config import HtkConfig, read_config
from asrcrf.data.htk.definitions import HtkModels, read_models
from asrcrf.data.htk.kinds import Kind
from asrcrf.data.htk.listings import Listed, by_id, list_folder, read_script
from asrcrf.data.htk.parameters import Parameters, read_parameters
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.recordings import Recordings
from asrcrf.data.shards import FeatureStream
from asrcrf.errors import InputError, blaming
from asrcrf.features.corpus import Intake, extract_all
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.htk_config import converted, extraction_of, qualifiers_of, unreproducible
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.recognition.htk_import import import_models
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.htk_files import IdParts

log = logging.getLogger(__name__)

_SUFFIXES = (".mfc", ".mfcc", ".plp", ".fbk", ".fea", ".htk")
_USUAL_PERIOD = 100_000

SampleFrequency = Annotated[
    float | None, Option("the audio's rate in Hz, in place of SOURCERATE", 1, 10**6)
]
TargetKind = Annotated[str, Option("such as MFCC_0_D_A_Z, in place of TARGETKIND")]


@dataclass(frozen=True)
class HtkScript:
    """Parameter files, as a script file lists them or as a folder holds them."""

    path: Path
    files: tuple[Listed, ...]


class HtkSystem(NamedTuple):
    model: AcousticModel
    lexicon: Lexicon


def htk_feats(
    htk_config: HtkConfig,
    data: Recordings,
    *,
    kind: TargetKind = "",
    sample_frequency: SampleFrequency = None,
    intake: Intake,
) -> FeatureStream:
    """Compute the features that HCopy would, given its config."""
    target = Kind.parse(kind).content if kind else htk_config.target_kind
    if settings := unreproducible(htk_config, target):
        raise InputError(_cannot_reproduce(htk_config, settings))
    extraction = extraction_of(htk_config, target, sample_frequency)
    return extract_all(data, extraction, (qualifiers_of(htk_config, target),), intake)


def copy_feats_from_htk(
    script: HtkScript,
    htk_config: HtkConfig | None = None,
    *,
    kind: TargetKind = "",
    id_parts: IdParts = 1,
) -> FeatureStream:
    """Read HTK's parameter files, from a script file that lists them or from a folder.

    Given a kind or a config, derivatives and the like are added, as HTK's tools add them.
    """
    target = Kind.parse(kind).content if kind else htk_config and htk_config.target_kind
    config = htk_config or HtkConfig((Path(),), {})
    with blaming(script.path):
        files = by_id(((file.name, file) for file in script.files), id_parts)
        if not files:
            raise InputError("the script lists no files; write the name of one on each line")

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        for key, stored in zip(files, _read_alike(files.values()), strict=True):
            with blaming(files[key].path):
                yield key, converted(stored, config, target or stored.kind.content)

    return FeatureStream(entries())


def import_htk(
    dictionary: Lexicon,
    htk_config: HtkConfig | None = None,
    *,
    mmf: Annotated[tuple[Path, ...], Option("model definitions, in the order of HTK's -H")],
    hmm_list: Annotated[Path | None, Option("the list of models, such as tiedlist")] = None,
    sample_frequency: SampleFrequency = None,
    silence: Annotated[str, Option("the model that may come between words")] = "sil",
    silence_probability: Annotated[
        float, Option("of a pause before, between or after words; 0 for none", 0, 0.99)
    ] = 0.5,
    cross_word: Annotated[
        bool | None, Option("contexts cross word boundaries; by default, if silence is one")
    ] = None,
) -> HtkSystem:
    """Import HTK's GMM-HMMs and their dictionary.

    With HCopy's config the model takes audio, and otherwise features from copy-feats-from-htk.
    """
    models = read_models(mmf, hmm_list)
    alike = [name for name in models.hmms if name.casefold() == silence.casefold()]
    if not alike and silence_probability:
        raise InputError(
            f"no model is called {silence}; name another, or set silence-probability=0"
        )
    pause = silence if silence in alike else next(iter(alike), None)
    front_end = _front_end(models, htk_config, sample_frequency) if htk_config else FrontEnd(None)
    with blaming(", ".join(map(str, mmf))):
        return HtkSystem(
            *import_models(models, dictionary, front_end, pause, silence_probability, cross_word)
        )


def _front_end(models: HtkModels, config: HtkConfig, sample_frequency: float | None) -> FrontEnd:
    """The qualifiers are the models' own, since HTK may add them only as it loads features."""
    if (stored := config.target_kind).base != models.kind.base:
        raise InputError(f"{config.path} makes {stored}, but the models take {models.kind}")
    if settings := unreproducible(config, models.kind):
        log.warning("%s. The model will take no audio", _cannot_reproduce(config, settings))
        return FrontEnd(None)
    extraction = extraction_of(config, models.kind, sample_frequency)
    if extraction.sample_frequency is None:
        raise InputError(f"{config.path} has no SOURCERATE; give the models' sample-frequency")
    step = qualifiers_of(config, models.kind)
    if (dimension := step.output_dimension(extraction.dimension)) != models.dimension:
        raise InputError(
            f"{config.path} gives {dimension} dimensions of {models.kind}, but the models take "
            f"{models.dimension}; give the config that made their features"
        )
    return FrontEnd(extraction, (step,))


def _cannot_reproduce(config: HtkConfig, settings: list[str]) -> str:
    return (
        f"{config.path}: asrcrf cannot reproduce {', '.join(settings)}; make the features with "
        "HCopy, and read them with copy-feats-from-htk"
    )


def _read_alike(files: Iterable[Listed]) -> Iterator[Parameters]:
    first = None
    for _, path, rows in files:
        frames, kind, period = read_parameters(path)
        layout = f"{kind.content} of {frames.shape[1]} columns every {period / 10**4:g} ms"
        if first is None and period != _USUAL_PERIOD:
            log.warning("%s holds %s, but times will assume 10 ms", path, layout)
        if layout != (first := first or layout):
            raise InputError(f"{path} holds {layout}, and the first file {first}; make all alike")
        if rows is not None and not rows.start < rows.stop <= len(frames):
            raise InputError(
                f"{path} has {len(frames)} frames, so no [{rows.start},{rows.stop - 1}]"
            )
        yield Parameters(frames[rows.start : rows.stop] if rows else frames, kind, period)


def _load_script(path: Path) -> HtkScript:
    if path.is_dir():
        return HtkScript(path, tuple(list_folder(path, _SUFFIXES)))
    is_one_file = path.suffix.lower() in _SUFFIXES
    return HtkScript(path, (Listed(path.name, path),) if is_one_file else tuple(read_script(path)))


HTK_CONFIG = Codec(load=read_config, refers_to=lambda path: read_config(path).files)
HTK_SCRIPT = Codec(
    load=_load_script,
    also_loads=("HtkFiles",),
    refers_to=lambda path: [file.path for file in _load_script(path).files],
)
