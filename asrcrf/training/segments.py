"""From time marks in seconds to a label for each frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asrcrf.data.ctm import Ctm, Token
from asrcrf.data.shards import Features
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.features.front_end import FrontEnd
from asrcrf.spool import spooled
from asrcrf.training.examples import report_left_out

_MOST_UNMARKED = 0.05  # Seconds of gap or overlap between two marks.
_MOST_AT_AN_END = 0.25  # Seconds between the marks and either end of the frames.
_USUAL_SHIFT, _CTM_ROUNDING = 0.01, 0.00051  # Seconds.


@dataclass(frozen=True, eq=False)
class Segments:
    """Phone `k` of an utterance covers the frames `edges[k]:edges[k + 1]`, which may be none."""

    phones: tuple[str, ...]
    edges: np.ndarray

    def labels(self, numbers: Mapping[str, int], states: int = 1) -> np.ndarray:
        """Each frame's `phone number * states + state`. A phone's states share its time evenly."""
        lengths = np.diff(self.edges)
        owner = np.repeat(np.arange(len(lengths)), lengths)
        progress = (np.arange(len(owner)) - self.edges[owner] + 0.5) / lengths[owner]
        phones = np.array([numbers[phone] for phone in self.phones])
        return phones[owner] * states + (progress * states).astype(int)

    def at_least(self, frames: int) -> "Segments":
        """Lengthen short phones to `frames`, at the cost of those on both sides."""
        needed = frames * np.arange(len(self.edges))
        spare = self.edges - needed
        later, earlier = np.maximum.accumulate(spare), np.minimum.accumulate(spare[::-1])[::-1]
        spare = np.clip((later + earlier) // 2, 0, spare[-1])
        spare[0], spare[-1] = 0, self.edges[-1] - needed[-1]
        return Segments(self.phones, spare + needed)


def segments_of(marks: Ctm, feats: Features, least_frames: int = 0) -> Mapping[str, Segments]:
    """The segments of each utterance of `feats`, where each phone has `least_frames` or more.

    Utterances with no marks or too few frames are left out and listed, if they are few.
    """
    front_end = FrontEnd.from_settings(feats.settings)
    shift = front_end.frame_shift
    is_timed = front_end.extraction is not None and not _counts_frames(marks, front_end)
    delay = front_end.frame_delay if is_timed else 0.0
    kept, left_out, misfits = [], [], []

    def found() -> Iterator[Segments]:
        for key in feats:
            tokens, frames = marks.get(key, ()), feats.lengths[key]
            if not tokens:
                left_out.append(f"{key}: it has no time marks")
            elif misfit := _misfit(tokens, frames, shift):
                misfits.append(f"{key}: {misfit}")
            elif frames < least_frames * len(tokens):
                left_out.append(f"{key}: {frames} frames are too few for {len(tokens)} phones")
            else:
                starts = np.rint([(token.start - delay) / shift for token in tokens[1:]])
                edges = np.array([0, *starts.clip(0, frames), frames], np.int64)
                kept.append(key)
                yield Segments(tuple(token.label for token in tokens), edges).at_least(least_frames)

    segments = spooled(kept, found())  # It reads `kept` once that is full.
    if misfits:
        heading = (
            "the time marks do not cover the frames; make both from the same audio, mark "
            "silences too, and give imported features a shift of 10 ms"
        )
        raise InputError(itemize(heading, misfits))
    report_left_out(left_out, len(feats), "cannot be labelled")
    return segments


def phones_in(segments: Iterable[Segments]) -> tuple[str, ...]:
    return tuple(sorted({phone for each in segments for phone in each.phones}))


def _counts_frames(marks: Ctm, front_end: FrontEnd) -> bool:
    """Aligners write frame numbers times their shift. Only true times include a frame's delay."""

    def is_on_grid(tokens: Sequence[Token], shift: float) -> bool:
        starts = np.array([token.start for token in tokens])
        return bool(np.all(abs(starts - np.rint(starts / shift) * shift) <= _CTM_ROUNDING))

    return any(
        all(is_on_grid(tokens, shift) for tokens in marks.values())
        for shift in (_USUAL_SHIFT, FrontEnd(front_end.extraction).frame_shift)
    )


def _misfit(tokens: Sequence[Token], frames: int, shift: float) -> str | None:
    starts = np.array([token.start for token in tokens])
    ends = starts + [token.duration for token in tokens]
    if max(starts[0], abs(ends[-1] - frames * shift)) > _MOST_AT_AN_END:
        return (
            f"the marks run from {starts[0]:.2f} to {ends[-1]:.2f} s, but {frames} frames of "
            f"{1000 * shift:g} ms last {frames * shift:.2f} s"
        )
    if len(breaks := np.flatnonzero(np.abs(starts[1:] - ends[:-1]) > _MOST_UNMARKED)):
        first = breaks[0]
        return f"a mark ends at {ends[first]:.2f} s, and the next starts at {starts[first + 1]:.2f}"
    return None
