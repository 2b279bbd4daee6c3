"""Stages that make, transform and copy features."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from asrcrf.data.corpus import Corpus
from asrcrf.data.recordings import Recordings
from asrcrf.data.shards import Features, FeatureStream
from asrcrf.data.tables import itemize, read_table
from asrcrf.errors import InputError
from asrcrf.features.corpus import Intake, extract_all, pooled_moments, transform_all
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import FbankOptions, MelOptions, MfccOptions, PlpOptions
from asrcrf.features.steps import Deltas, Normalisation, Splice, Stack, Step
from asrcrf.options import Option


@dataclass(frozen=True)
class ExtractionOptions(Intake):
    """The options of Kaldi's extraction programs that are not about a single frame."""

    subtract_mean: Annotated[bool, Option("subtract each utterance's mean")] = False
    vtln_map: Annotated[Path | None, Option("warp factors by utterance or speaker")] = None
    utt2spk: Annotated[Path | None, Option("speakers, if vtln-map is by speaker")] = None


def mfcc(data: Recordings, *, options: MfccOptions, more: ExtractionOptions) -> FeatureStream:
    """Compute mel-frequency cepstral coefficients."""
    return _extract(data, options, more)


def plp(data: Recordings, *, options: PlpOptions, more: ExtractionOptions) -> FeatureStream:
    """Compute perceptual linear prediction cepstra."""
    return _extract(data, options, more)


def fbank(data: Recordings, *, options: FbankOptions, more: ExtractionOptions) -> FeatureStream:
    """Compute log mel filter-bank energies."""
    return _extract(data, options, more)


def add_deltas(
    feats: FeatureStream,
    *,
    delta_order: Annotated[int, Option("highest derivative", 1, 9)] = 2,
    delta_window: Annotated[int, Option("frames on each side", 1, 99)] = 2,
) -> FeatureStream:
    """Append derivatives to features."""
    return _apply(Deltas(order=delta_order, window=delta_window), feats)


def splice_feats(
    feats: FeatureStream,
    *,
    left_context: Annotated[int, Option("earlier frames", 0, 99)] = 4,
    right_context: Annotated[int, Option("later frames", 0, 99)] = 4,
) -> FeatureStream:
    """Put each frame's neighbours beside it."""
    return _apply(Splice(left=left_context, right=right_context), feats)


def normalise(
    feats: Features,
    data: Corpus | None = None,
    like: Features | None = None,
    *,
    by: Annotated[
        Literal["speaker", "utterance", "none"], Option("whose mean to subtract")
    ] = "speaker",
    norm_vars: Annotated[bool, Option("also scale to unit variance")] = False,
    prior_frames: Annotated[
        float, Option("weight of the training set's statistics when a lone file is transcribed", 0)
    ] = 100.0,
    delta_order: Annotated[int, Option("highest derivative; 0 for none", 0, 9)] = 2,
    delta_window: Annotated[int, Option("frames on each side of a derivative", 1, 99)] = 2,
    stack: Annotated[int, Option("frames to join into one, for a lower frame rate", 1, 9)] = 1,
    lone: Annotated[
        bool, Option("treat each utterance as a saved model treats a file by an unknown speaker")
    ] = False,
) -> FeatureStream:
    """Normalise features by speaker or utterance, and append derivatives.

    `data` names the speakers, and the result remembers them. For a dev or test set, give the
    normalised training features as `like`: their settings and prior then stand in for the options.
    """
    if like is not None:
        steps = _remaining_steps(feats, like)
    else:
        if by == "none" and norm_vars:
            raise InputError("norm-vars needs statistics; set `by` to speaker or utterance")
        steps = [Deltas(order=delta_order, window=delta_window)] if delta_order else []
        if by != "none":
            steps.insert(0, Normalisation(by=by, norm_vars=norm_vars, prior_frames=prior_frames))
        if stack > 1:
            steps.append(Stack(frames=stack))
    if lone:
        if like is None:
            raise InputError("`lone` needs the training set's statistics; give it as `like`")
        return replace(transform_all(feats, steps, {}), speakers={key: key for key in feats})
    stream = apply_to_corpus(feats, data, steps, learns_prior=like is None)
    return replace(stream, speakers=_speakers(feats, data)) if data else stream


def apply_to_corpus(
    feats: Features, data: Corpus | None, steps: Sequence[Step], learns_prior: bool = False
) -> FeatureStream:
    """Apply `steps`, of which the first may pool the statistics of each speaker in `data`."""
    if not steps or not isinstance(steps[0], Normalisation):
        return transform_all(feats, steps, {})
    groups = _speakers(feats, data) if steps[0].by == "speaker" else {key: key for key in feats}
    moments = pooled_moments(feats, groups)
    if learns_prior:
        steps = [steps[0].with_prior(reduce(add, moments.values())), *steps[1:]]
    return transform_all(feats, steps, {key: moments[groups[key]] for key in feats})


def _extract(data: Recordings, options: MelOptions, more: ExtractionOptions) -> FeatureStream:
    steps = (Normalisation(by="utterance"),) if more.subtract_mean else ()
    return extract_all(data, options, steps, more, _warps(more.vtln_map, more.utt2spk))


def _warps(vtln_map: Path | None, utt2spk: Path | None) -> dict[str, float] | None:
    if vtln_map is None:
        if utt2spk:
            raise InputError("utt2spk serves only to look up warp factors; give vtln-map too")
        return None
    warps = {}
    for key, fields in _read_text_table(vtln_map).items():
        try:
            (warps[key],) = map(float, fields)
        except ValueError:
            raise InputError(f"{vtln_map}: expected one number after {key}") from None
    if utt2spk is None:
        return warps
    speakers = {key: " ".join(fields) for key, fields in _read_text_table(utt2spk).items()}
    return {key: warps[speaker] for key, speaker in speakers.items() if speaker in warps}


def _read_text_table(path: Path) -> dict[str, tuple[str, ...]]:
    """Kaldi's scripts write `ark:` before the name of such a file."""
    return read_table(re.sub(r"^ark(,\w+)*:", "", str(path)))


def _apply(step: Step, feats: FeatureStream) -> FeatureStream:
    def entries() -> Iterator[tuple[str, np.ndarray]]:
        for key, matrix in feats.entries:
            if matrix.ndim != 2 or matrix.size == 0:
                raise InputError(f"utterance {key} has no feature frames; leave it out")
            yield key, step.apply(matrix)

    settings = FrontEnd.from_settings(feats.settings).then(step).to_settings()
    return replace(feats, entries=entries(), settings=settings)


def _remaining_steps(feats: Features, like: Features) -> list[Step]:
    """The steps that would make `feats` the same kind of features as `like`."""
    start, goal = FrontEnd.from_settings(feats.settings), FrontEnd.from_settings(like.settings)
    done = len(start.steps)
    start.require_same(replace(goal, steps=goal.steps[:done]), "these features", "those of `like`")
    dimension = feats.dimension
    for step in goal.steps[done:]:
        dimension = step.output_dimension(dimension)
    if dimension != like.dimension:
        raise InputError(
            f"these features would have {dimension} dimensions, but those of `like` have "
            f"{like.dimension}; extract both with the same settings"
        )
    return list(goal.steps[done:])


def _speakers(feats: Features, data: Corpus | None) -> Mapping[str, str]:
    if data is None:
        raise InputError("normalising by speaker needs `data`; give it, or set `by` to utterance")
    speakers = data.speakers
    if strangers := [key for key in feats if key not in speakers]:
        heading = "`data` lacks these utterances; give the corpus that the features came from"
        raise InputError(itemize(heading, strangers))
    return speakers
