"""The features of many utterances, made on threads and delivered as a stream."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from asrcrf.data.audio import Audio, resample
from asrcrf.data.recordings import Batch, Recordings
from asrcrf.data.shards import Features, FeatureStream
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.encoders.files import at_its_copy
from asrcrf.features.encoders.settings import Encoder
from asrcrf.features.extraction import Extraction, extract
from asrcrf.features.front_end import FrontEnd
from asrcrf.features.options import MelOptions
from asrcrf.features.steps import Moments, Normalisation, Step
from asrcrf.options import Option
from asrcrf.parallel import map_in_order, map_shards
from asrcrf.progress import track

logger = logging.getLogger(__name__)

_MAX_PROBLEMS = 20


@dataclass(frozen=True)
class Intake:
    """Which audio is used."""

    channel: Annotated[int, Option("channel to use, from 0; -1 expects mono", -1)] = -1
    min_duration: Annotated[float, Option("leave out, and list, what has fewer seconds", 0)] = 0.0
    allow_downsample: Annotated[bool, Option("resample down to sample-frequency")] = True
    allow_upsample: Annotated[bool, Option("resample up to sample-frequency")] = True


class _Extracted(NamedTuple):
    key: str
    rate: int  # of the audio as it was stored
    duration: float
    features: np.ndarray | None  # None if shorter than the least duration


def extract_all(
    recordings: Recordings,
    options: Extraction,
    steps: tuple[Step, ...] = (),
    intake: Intake = Intake(),
    warps: Mapping[str, float] | None = None,
) -> FeatureStream:
    """Extract in the input's order. `warps` gives each utterance its own VTLN factor."""
    settings: dict[str, Any] = {}
    durations: dict[str, float] = {}

    def extract_one(key: str, audio: Audio) -> _Extracted:
        if audio.duration < intake.min_duration:
            return _Extracted(key, audio.rate, audio.duration, None)
        if warps is not None and key not in warps:
            raise InputError(f"utterance {key} has no warp factor; add it to vtln-map or utt2spk")
        own = _settled(options, audio.rate, None if warps is None else warps[key])
        _check_resampling(key, audio.rate, own.rate, intake)
        raw = extract(resample(audio, own.rate).samples, own, key)
        return _Extracted(key, audio.rate, audio.duration, FrontEnd(own, steps).apply_steps(raw))

    def extract_batch(batch: Batch) -> list[_Extracted | InputError]:
        outcomes: list[_Extracted | InputError] = []
        try:
            for key, audio in batch(None if intake.channel < 0 else intake.channel):
                try:
                    outcomes.append(extract_one(key, audio))
                except InputError as error:
                    outcomes.append(error)
        except InputError as error:
            outcomes.append(error)
        return outcomes

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        total = len(recordings.batches) if isinstance(recordings.batches, Sequence) else None
        batches = track(map_shards(extract_batch, recordings.batches), options.kind, total)
        outcomes = (outcome for batch in batches for outcome in batch)
        for key, rate, duration, features in _reviewed(outcomes, options, recordings.permissive):
            assert features is not None
            if not settings:
                extraction = _settled(options, rate, None)
                settings.update(FrontEnd(extraction, steps).to_settings())
            durations[key] = duration
            yield key, features

    return FeatureStream(entries(), settings, durations)


def pooled_moments(features: Features, groups: Mapping[str, str]) -> dict[str, Moments]:
    """The moments of each group, such as a speaker, given the group of each utterance."""

    def measure(shard: Sequence[str]) -> list[tuple[str, Moments]]:
        return [(groups[key], Moments.of(features[key])) for key in shard]

    pooled: dict[str, Moments] = {}
    for measured in map_in_order(measure, features.shards):
        for group, moments in measured:
            pooled[group] = pooled[group] + moments if group in pooled else moments
    return pooled


def transform_all(
    features: Features, steps: Sequence[Step], moments: Mapping[str, Moments]
) -> FeatureStream:
    """Apply `steps`. A first step that normalises uses any `moments` given for an utterance."""
    front_end = FrontEnd.from_settings(features.settings).then(*steps)
    shards = map_in_order(partial(_transform_shard, features, steps, moments), features.shards)
    tracked = track(shards, "transform", len(features.shards))
    entries = (entry for shard in tracked for entry in shard)
    return FeatureStream(entries, front_end.to_settings(), speakers=features.speakers)


def _transform_shard(
    features: Features, steps: Sequence[Step], moments: Mapping[str, Moments], keys: Sequence[str]
) -> list[tuple[str, np.ndarray]]:
    entries = []
    for key in keys:
        matrix = features[key]
        for position, step in enumerate(steps):
            if position == 0 and isinstance(step, Normalisation) and key in moments:
                matrix = step.apply_moments(matrix, moments[key])
            else:
                matrix = step.apply(matrix)
        entries.append((key, matrix))
    return entries


def _settled(options: Extraction, audio_rate: int, warp: float | None) -> Extraction:
    if isinstance(options, Encoder):
        return at_its_copy(options)
    return _warped(options, audio_rate, warp)


@lru_cache(maxsize=64)
def _warped(options: MelOptions, audio_rate: int, warp: float | None) -> MelOptions:
    warp = options.vtln_warp if warp is None else warp
    return replace(options, sample_frequency=options.sample_frequency or audio_rate, vtln_warp=warp)


def _check_resampling(key: str, rate: int, wanted: int, intake: Intake) -> None:
    if rate != wanted and not (intake.allow_upsample if rate < wanted else intake.allow_downsample):
        raise InputError(
            f"utterance {key} is at {rate} Hz, not {wanted} Hz; convert it, or set "
            f"allow-{'up' if rate < wanted else 'down'}sample"
        )


def _reviewed(
    outcomes: Iterable[_Extracted | InputError], options: Extraction, permissive: bool
) -> Iterator[_Extracted]:
    """Pass on what went well, and then report the rest all together."""
    problems: list[str] = []
    short: list[str] = []
    rates: Counter[int] = Counter()
    first = None
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            problems.append(str(outcome))
            if len(problems) == _MAX_PROBLEMS and not permissive:
                break
        elif outcome.features is None:
            short.append(outcome.key)
        else:
            first = first or outcome
            if options.sample_frequency is None and outcome.rate != first.rate:
                raise InputError(
                    f"utterance {outcome.key} is at {outcome.rate} Hz, but {first.key} is at "
                    f"{first.rate} Hz; convert the audio, or name a sample-frequency to resample to"
                )
            rates[outcome.rate] += 1
            yield outcome
    problems = list(dict.fromkeys(problems))
    if problems and not permissive:
        raise InputError(itemize(f"cannot make {options.kind} features", problems))
    for reason, left_out in (("the p flag", problems), ("min-duration", short)):
        if left_out:
            heading = f"{len(left_out)} left out, as {reason} asks"
            logger.warning("%s", itemize(heading, left_out, len(left_out)))
    if not rates:
        raise InputError("no utterance gave features; check that the input is not empty")
    for rate, count in rates.items():
        if options.sample_frequency not in (None, rate):
            logger.warning("resampled %d utterances from %d to %d Hz", count, rate, options.rate)
