"""Stages that exchange a model's features, log-likelihoods and alignments with Kaldi."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.corpus import Corpus
from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.matrices import encode_array, read_integers
from asrcrf.data.recordings import recordings_of
from asrcrf.data.shards import Features, FeatureStream, write_features
from asrcrf.data.specifiers import is_specifier
from asrcrf.data.transcripts import Transcripts
from asrcrf.errors import InputError
from asrcrf.features.corpus import extract_all
from asrcrf.features.options import MelOptions
from asrcrf.models.acoustic import AcousticModel
from asrcrf.options import Option
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.recognizer import Recognizer, phone_recognizer
from asrcrf.search.transition_ids import KaldiIds
from asrcrf.spool import scratch_folder, spooled
from asrcrf.stages.acoustic import word_examples
from asrcrf.stages.artifacts import Codec
from asrcrf.stages.features import apply_to_corpus
from asrcrf.stages.fitting import brought_to, heard_by
from asrcrf.training.best_paths import read_best_paths


@dataclass(frozen=True)
class Alignments:
    """For each utterance, Kaldi's transition id of each frame."""

    ids: Mapping[str, np.ndarray]


def _read_tables(*rspecifiers: str) -> Alignments:
    keys: dict[str, None] = {}

    def alignments() -> Iterator[np.ndarray]:
        for rspecifier in rspecifiers:
            for key, alignment in read_entries(rspecifier, read_integers):
                if key in keys:
                    raise InputError(f"{rspecifier}: {key} is in an earlier archive too; keep one")
                keys[key] = None
                yield alignment

    if not (ids := spooled(keys, alignments())):
        raise InputError(f"{rspecifiers[0]} holds no alignments; check that it is the right file")
    return Alignments(ids)


def _load(path: Path) -> Alignments:
    files = sorted(path.glob("ali.*.gz")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no ali.1.gz; give a folder that Kaldi's aligning wrote")
    if path.is_file() and path.name.rstrip().endswith("|"):
        raise InputError(f"{path} looks like a command; rename the file")
    return _read_tables(*(f"ark:{file.absolute()}" for file in files))


def _write_table(wspecifier: str, alignments: Alignments) -> None:
    write_entries(wspecifier, alignments.ids.items(), encode_array)


ALIGNMENTS = Codec(
    load=_load,
    save=lambda path, alignments: _write_table(f"ark:{path.absolute()}", alignments),
    is_specifier=is_specifier,
    read_specifier=_read_tables,
    write_specifier=_write_table,
)


def model_feats(
    model: AcousticModel,
    data: Corpus,
    *,
    vtln_warp: Annotated[float, Option("warp the frequency axis, for perturbed", 0.1, 10)] = 1.0,
) -> FeatureStream:
    """Make a corpus's features with a model's own front end, normalised as in its training."""
    extraction = model.front_end.known_extraction()
    if vtln_warp != 1:
        if not isinstance(extraction, MelOptions):
            raise InputError("only mel filters can be warped; leave out vtln-warp")
        extraction = replace(extraction, vtln_warp=vtln_warp)
    raw = write_features(scratch_folder(), extract_all(recordings_of(data), extraction))
    return replace(apply_to_corpus(raw, data, model.front_end.steps), speakers=data.speakers)


def compute_likes(
    model: AcousticModel,
    feats: Features,
    *,
    adapt: Annotated[bool, Option("apply each speaker's fMLLR, if the model expects it")] = True,
) -> FeatureStream:
    """Score every frame against every pdf, unscaled, as gmm-compute-likes does.

    A model that adapts takes a first pass over phones.
    """
    adapts = adapt and model.adapter
    feats = heard_by(phone_recognizer(model), feats) if adapts else brought_to(model, feats)
    scores = track(map_in_order(model.scorer.scores, feats.values()), "scoring", len(feats))
    return FeatureStream(zip(feats, scores, strict=True))


def decode_likes(recognizer: Recognizer, likes: FeatureStream) -> Transcripts:
    """Recognise speech from matrices of log-likelihoods, frames by pdfs."""
    columns = recognizer.model.hmms.columns

    def decode(entry: tuple[str, np.ndarray]) -> tuple[str, tuple[str, ...]]:
        key, scores = entry
        if scores.shape[1:] != (columns,):
            raise InputError(
                f"utterance {key} has scores of shape {scores.shape}, but the model has {columns} "
                "pdfs; give the log-likelihoods of a model with the same tree"
            )
        return key, recognizer.words_along(recognizer.best_path(scores))

    return Transcripts(dict(map_in_order(decode, likes.entries)))


def align_transitions(
    model: AcousticModel, data: Transcripts, feats: Features, lexicon: Lexicon | None = None
) -> Alignments:
    """Align known transcripts, as transition ids of the final.mdl that export-kaldi writes."""
    ids = KaldiIds(model.hmms)
    ids.require_expressible()
    examples = word_examples(model, data, feats, lexicon)
    taken = read_best_paths(model, examples, lambda _, arcs: ids.of_frames(arcs["label"]))
    return Alignments(spooled(examples.ids, track(taken, "aligning", len(examples))))


def ali_to_marks(model: AcousticModel, alignments: Alignments) -> Ctm:
    """Turn Kaldi's alignments into timed phones, on which detectors and frame CRFs train.

    `model` is the imported model that made them.
    """
    ids = KaldiIds(model.hmms)

    def marks_of(key: str) -> tuple[Token, ...]:
        try:
            spans = ids.phones_of(alignments.ids[key])
        except InputError as error:
            raise InputError(f"alignment {key}: {error}; give the model that made it") from None
        return spans.tokens(model.hmms.phones, model.front_end.frame_shift)

    return Ctm(spooled(alignments.ids, map(marks_of, alignments.ids)))
