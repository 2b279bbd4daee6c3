"""Stages that take models and graphs from Kaldi, and give models back."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from asrcrf.data.kaldi_folder import (
    FIRST_PASS_FILE,
    SILENCE_FILE,
    TARGET_FILE,
    KaldiFolder,
    read_optional_silence,
    read_silence_probability,
)
from asrcrf.errors import InputError, unknown
from asrcrf.models.acoustic import AcousticModel
from asrcrf.models.gaussians import Gaussians
from asrcrf.options import Option
from asrcrf.recognition.kaldi_export import export_model
from asrcrf.recognition.kaldi_import import import_graph, import_model, with_adapter
from asrcrf.recognition.recognizer import BEAM, MAX_ACTIVE, Recognizer, Search
from asrcrf.search.transition_ids import SELF_LOOP_SCALE
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.kaldi_front_end import read_front_end, with_prior, write_front_end

log = logging.getLogger(__name__)

_CMVN_PRIOR_FRAMES = 100.0
_SILENCE_PROBABILITY = 0.5


@dataclass(frozen=True)
class KaldiExport:
    """A model that is saved as Kaldi's files."""

    model: AcousticModel


def _save_export(folder: Path, export: KaldiExport) -> None:
    folder.mkdir()
    export_model(folder, export.model)
    write_front_end(folder, export.model.front_end)


KALDI_FOLDER = Codec(
    load=KaldiFolder,
    also_loads=("KaldiExport",),
    refers_to=lambda path: KaldiFolder(path).files_nearby(),
)
KALDI_EXPORT = Codec(
    load=lambda path: KaldiExport(import_kaldi(KaldiFolder(path))), save=_save_export
)


def import_kaldi(
    exp: KaldiFolder,
    *,
    lang: Annotated[Path | None, Option("the lang folder, if not data/lang beside exp")] = None,
    feature_config: Annotated[
        Path | None, Option("mfcc.conf, plp.conf or fbank.conf, if not in conf beside exp")
    ] = None,
    cmvn: Annotated[
        Path | None, Option("the training set's cmvn.scp, which helps with short lone files")
    ] = None,
    silence: Annotated[str, Option("the phone for pauses; by default the lang folder's")] = "",
    silence_probability: Annotated[
        float | None, Option("of a pause between words; by default that of L.fst", 0, 0.99)
    ] = None,
) -> AcousticModel:
    """Import a GMM-HMM, with its front end, from a Kaldi folder such as exp/tri1.

    A model with a final.alimdl adapts to each speaker, as under steps/decode_fmllr.sh.
    """
    model_file, tree_file = exp.require("final.mdl"), exp.require("tree")
    phones_file = exp.lang_file("phones.txt", lang)
    if phones_file is None:
        raise InputError(f"{lang or exp.path} holds no phones.txt; name the model's lang folder")
    front_end = read_front_end(exp.path, feature_config or _only_config(exp))
    if cmvn:
        front_end = with_prior(front_end, cmvn, _CMVN_PRIOR_FRAMES)
    model = import_model(model_file, tree_file, phones_file, front_end)
    _check_dimension(exp, model)

    if silence_probability is None and (lexicon := exp.lang_file("L.fst", lang)):
        silence_probability = read_silence_probability(lexicon)
    model = replace(
        model,
        silence=_silence(silence, exp.lang_file(SILENCE_FILE, lang), model.hmms.phones),
        silence_probability=(
            _SILENCE_PROBABILITY if silence_probability is None else silence_probability
        ),
    )
    if not (exp.path / FIRST_PASS_FILE).is_file():
        return model
    target_file = exp.path / TARGET_FILE
    return with_adapter(
        model, exp.path / FIRST_PASS_FILE, target_file if target_file.is_file() else model_file
    )


def import_kaldi_graph(
    model: AcousticModel,
    graph: KaldiFolder,
    *,
    acoustic_scale: Annotated[
        float | None, Option("Kaldi's --acwt; by default the model's, 0.1 for an HMM", 1e-6, 1000)
    ] = None,
    word_ins_penalty: Annotated[float, Option("cost of each word")] = 0.0,
    beam: Annotated[float, Option("how far below the best a path may fall", 1)] = BEAM,
    max_active: Annotated[int, Option("most states to keep at a frame", 1)] = MAX_ACTIVE,
    min_active: Annotated[int, Option("fewest states to keep, whatever the beam", 0, 10**9)] = 200,
) -> Recognizer:
    """Make a recogniser of a model and a folder with Kaldi's HCLG.fst and words.txt."""
    scale = acoustic_scale or model.acoustic_scale
    search = Search(scale, -word_ins_penalty, beam, max_active, min_active)
    return import_graph(model, graph.path / "HCLG.fst", graph.path / "words.txt", search)


def export_kaldi(model: AcousticModel) -> KaldiExport:
    """Write a model as final.mdl, tree, phones.txt, topo and the options of its front end.

    An imported model, and a hidden CRF trained from it, keep Kaldi's transition ids and pdfs, so
    existing graphs, alignments and lattices stay valid.
    """
    if not isinstance(model.scorer, Gaussians):
        log.warning(
            "the model has no Gaussians, so final.mdl holds its transitions alone; feed "
            "latgen-faster-mapped from `asrcrf compute-likes`"
        )
    if model.acoustic_scale != SELF_LOOP_SCALE:
        log.warning(
            "decode this model with an acoustic scale (--acwt) near %g, not Kaldi's usual 0.1, and "
            "score it with LM weights near %g",
            *(model.acoustic_scale, 1 / model.acoustic_scale),
        )
    return KaldiExport(model)


def _only_config(exp: KaldiFolder) -> Path | None:
    configs = exp.feature_configs()
    if len(configs) > 1:
        raise InputError(
            f"the features may have been made with {' or '.join(map(str, configs))}; "
            "say which with feature-config"
        )
    if not configs:
        log.warning(
            "found no mfcc.conf, plp.conf or fbank.conf for %s, so the model takes features but "
            "not audio; name one with feature-config",
            exp.path,
        )
    return configs[0] if configs else None


def _check_dimension(exp: KaldiFolder, model: AcousticModel) -> None:
    extraction = model.front_end.extraction
    if extraction and not model.front_end.leads_to(model.scorer.dimension):
        raise InputError(
            f"{exp.path}: {extraction.dimension} {extraction.kind} features do not lead to the "
            f"model's {model.scorer.dimension} dimensions; name the right feature-config "
            "(Kaldi's pitch features cannot be imported)"
        )


def _silence(named: str, file: Path | None, phones: tuple[str, ...]) -> str | None:
    if phone := named or (read_optional_silence(file) if file else ""):
        if phone not in phones:
            raise InputError(f"{'silence' if named else file}: {unknown('phone', phone, phones)}")
        return phone
    alike = [phone for phone in phones if phone.casefold() == "sil"]
    if not alike:
        log.warning("found no %s, so there are no pauses; name a phone as silence", SILENCE_FILE)
    return alike[0] if alike else None
