"""Align a recording of any length with its transcript, and say where they disagree."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrcrf.data.annotation import Annotation, Mark
from asrcrf.data.lexicon import Lexicon
from asrcrf.data.ragged import runs
from asrcrf.data.tables import itemize
from asrcrf.errors import InputError
from asrcrf.models.acoustic import AcousticModel
from asrcrf.parallel import map_in_order
from asrcrf.progress import track
from asrcrf.recognition.anchors import Stretch, stretches
from asrcrf.recognition.forced import Forced, Forcer
from asrcrf.recognition.heard import merged
from asrcrf.recognition.vocabulary import in_phones_of, with_pauses

log = logging.getLogger(__name__)

_JUDGED_PHONES = 20  # The fit of fewer says little.
_LEAST_FIT = 0.62
_UNEXPLAINED, _UNEXPLAINED_SECONDS = "there is sound that the transcript lacks", 1.0
_QUOTED_WORDS = 6


def align_frames(
    model: AcousticModel,
    lexicon: Lexicon,
    words: Sequence[str],
    pieces: Sequence[np.ndarray],
    edges: np.ndarray,
    name: str,
) -> Annotation:
    """`pieces` hold the frames, which meet at the seconds `edges`. `lexicon` has all the words."""
    if not words:
        log.warning("%s has an empty transcript", name)
    model = with_pauses(model)
    if writes_pauses := model.silence in words:
        model = replace(model, silence_probability=0.0)
    # With no words, any entry will do to make a graph of silence.
    spoken = dict.fromkeys(words or [next(iter(lexicon.entries))])
    lexicon = in_phones_of(model, Lexicon({word: lexicon.entries[word] for word in spoken}))
    forcer, frames = Forcer.of(model, lexicon), np.concatenate(pieces)

    def align(stretch: Stretch) -> Forced | None:
        return forcer.align(words[stretch.words], frames, stretch.frames)

    parts = stretches(model, lexicon, words, pieces)
    word_marks: list[Mark] = []
    phone_marks: list[Mark] = []
    unaligned: list[str] = []
    problems: list[tuple[float, float, str]] = []
    results = track(map_in_order(align, parts), "aligning", len(parts))
    for stretch, forced in zip(parts, results, strict=True):
        own_edges = edges[stretch.frames.start : stretch.frames.stop + 1]
        if forced is None:
            unaligned += words[stretch.words]
            left_out = f"no place was found for {_quoted(words[stretch.words])}"
            problems.append((own_edges[0], own_edges[-1], left_out))
            continue
        word_marks += forced.heard.words.marks(own_edges)
        phone_marks += forced.heard.phones.marks(own_edges)
        problems += [
            (own_edges[sound[0]], own_edges[sound[-1] + 1], _UNEXPLAINED)
            for sound in forced.unexplained
            if len(sound) * model.front_end.frame_shift >= _UNEXPLAINED_SECONDS
        ]
    if unaligned and not word_marks:
        raise InputError(
            f"{name} cannot be aligned: {_why_not(model, lexicon, words, len(frames))}; "
            "check that the transcript is this recording's"
        )
    if problems := sorted([*problems, *_poor_fits(word_marks, phone_marks, model.silence)]):
        lines = [f"{start:.2f} to {end:.2f} s: {problem}" for start, end, problem in problems]
        log.warning("%s", itemize(f"{name} and its transcript disagree; check these places", lines))
    pauses = [] if writes_pauses else [model.silence]
    return Annotation(
        float(edges[-1]), tuple(word_marks), merged(phone_marks, pauses), {}, tuple(unaligned)
    )


def _poor_fits(
    words: Sequence[Mark], phones: Sequence[Mark], silence: str | None
) -> list[tuple[float, float, str]]:
    """The runs of phones that fit badly on average, with their words."""
    spoken = [phone for phone in phones if phone.label != silence]
    if not spoken:
        return []
    width = min(_JUDGED_PHONES, len(spoken))
    sums = np.convolve([phone.confidence or 0 for phone in spoken], np.ones(width), "valid")
    # The fewer the phones, the worse they must fit.
    is_poor = sums / width < _LEAST_FIT * (width / _JUDGED_PHONES) ** 0.1
    covered = np.convolve(is_poor, np.ones(width)) > 0
    found = []
    for first, after in runs(covered):
        start, end = spoken[first].start, spoken[after - 1].end
        inside = [word.label for word in words if word.end > start and word.start < end]
        found.append((start, end, f"the sound is unlike {_quoted(inside)}"))
    return found


def _quoted(words: Sequence[str]) -> str:
    if len(words) <= _QUOTED_WORDS:
        return f'"{" ".join(words)}"'
    half = _QUOTED_WORDS // 2
    return f'"{" ".join(words[:half])} ... {" ".join(words[-half:])}" ({len(words)} words)'


def _why_not(model: AcousticModel, lexicon: Lexicon, words: Sequence[str], frames: int) -> str:
    phones = sum(min(len(one.phones) for one in lexicon.entries[word]) for word in words)
    if frames < phones * np.diff(model.hmms.first_state).max():
        return f"its {frames} frames are too few for the transcript's {phones} phones"
    return "no run of the transcript's words can be heard in it"
