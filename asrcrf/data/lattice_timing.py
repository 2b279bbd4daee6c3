"""Whether the times of lattices can be trusted: the frame shift, and word alignment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from asrcrf.data.lattice import EPSILON, Lattices
from asrcrf.errors import InputError

_SLACK_SECONDS, _SLACK_SHARE = 0.15, 0.1  # Framing and an unwritten sentence end lose a little.
_SUSPECT_SHARE = 0.03  # Of arcs. A one-frame phone said twice looks like a cut inside a state.


def require_durations(lattices: Lattices, durations: Mapping[str, float]) -> None:
    """Check the frame shift against the utterances' seconds, where those are given.

    A few lattices may stop early, as when a decoder gave up; most of them may not.
    """
    pairs = [
        (key, frames, durations[key])
        for key, frames in zip(lattices.ids, lattices.lengths.tolist(), strict=True)
        if frames and key in durations
    ]
    misfits = [
        (key, frames, seconds)
        for key, frames, seconds in pairs
        if abs(frames * lattices.frame_shift - seconds) > _SLACK_SECONDS + _SLACK_SHARE * seconds
    ]
    if 2 * len(misfits) > len(pairs):
        key, frames, seconds = misfits[0]
        raise InputError(
            f"lattice {key} has {frames} frames, or {frames * lattices.frame_shift:.2f} s at a "
            f"frame shift of {lattices.frame_shift:g} s, but the utterance lasts {seconds:.2f} s; "
            f"set the frame shift, which seems to be {seconds / frames:.2g}"
        )


def require_word_aligned(lattices: Lattices) -> None:
    """Refuse lattices that are known not to be word-aligned, or that show it."""
    if reason := misalignment(lattices):
        raise InputError(
            f"the lattices are not word-aligned ({reason}), so their words' times are wrong; "
            "align them with lattice-align-words, given final.mdl and word_boundary.int, or set "
            "word-aligned if you know that they are"
        )


def misalignment(lattices: Lattices) -> str | None:
    """Why an arc's frames cannot be taken for its word's, or None if nothing says so."""
    if lattices.word_aligned or not lattices.arc_word.any():
        return None
    if not lattices.arc_frames.any():
        return "they have no times"
    if lattices.word_aligned is False:
        return "they do not mark where words end"
    counts, examples = Counter[str](), dict[str, str]()
    for part in lattices.parts():
        for reason, is_suspect in _suspects(part).items():
            counts[reason] += int(is_suspect.sum())
            if is_suspect.any():
                examples.setdefault(reason, part.ids[part.arc_lattice[is_suspect.argmax()]])
    for reason, count in counts.items():
        if count > _SUSPECT_SHARE * len(lattices.arc_word):
            return f"as in {examples[reason]}, {reason}"
    return None


def trusted(shard: Lattices) -> Lattices:
    """A shard of a set that was judged as a whole is not judged again alone."""
    return replace(shard, word_aligned=True) if shard.word_aligned is None else shard


def _suspects(lattices: Lattices) -> dict[str, np.ndarray]:
    frames, has_word = lattices.arc_frames, lattices.arc_word != EPSILON
    span = lattices.node_time[lattices.arc_target] - lattices.node_time[lattices.arc_source]
    return {
        "paths to one node differ in length": (frames != span) & has_word,
        "words have no frames": (frames == 0) & has_word,
        "arcs start in the middle of an HMM state": _starts_inside_state(lattices),
    }


def _starts_inside_state(lattices: Lattices) -> np.ndarray:
    """(arcs,) does an arc begin with a transition id on which an arc before it ends?"""
    found = np.zeros(len(lattices.arc_word), bool)
    if len(lattices.transitions):
        arcs = np.flatnonzero(lattices.arc_frames)
        first = lattices.arc_first_transition[arcs]
        last = first + lattices.arc_frames[arcs] - 1
        leaving = (lattices.arc_source[arcs].astype(np.int64) << 32) + lattices.transitions[first]
        entering = (lattices.arc_target[arcs].astype(np.int64) << 32) + lattices.transitions[last]
        # Converters from other formats fill whole arcs with one id, which then says nothing.
        if (lattices.transitions[first] != lattices.transitions[last]).any():
            entering.sort()  # `np.isin` hashes, which takes ten times as long on large sets.
            found[arcs] = entering.take(entering.searchsorted(leaving), mode="clip") == leaving
    return found
